"""What reproducing a research agent takes, through the real command."""

import asyncio
import io
import json
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing

import pytest
from agents import by_id, native, question, rows_for, scripted, searching, tagged, turn
from endpoint import chat, error
from project import model
from web import SERPER_KEY, Reply, Web

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
TREES = {"/oak": "oak", "/elm": "elm"}
CORPUS = [{"id": name, "title": name, "text": f"The {name} is {len(name)} m tall."} for name in ("oak", "elm", "birch")]


@pytest.fixture(autouse=True)
def own_cache(project):
    project.env["EVALSPEC_CACHE"] = str(project.path / "home")


def searches_then_repeats(request):
    """Searches for its question and for a word that all share, and is right if the results name a page."""
    if turn(request) == 0:
        return native(("search", {"query": [question(request), "trees"]}))
    return "yes" if "A page at" in request.last else "no"


def test_a_sweep_makes_each_search_once_and_replays_without_server_or_key(project, serve):
    sweep = ["-m", "model=a,b", f"model.base_url={serve(searches_then_repeats).url}", "rollouts=3", "--json"]
    with Web(TREES) as web:
        text = f"template: match\nagent:\n  cache: kept\n  tools: [search: {{engine: serper, url: '{web.url}'}}]"
        spec = project.spec(rows_for(["oak", "elm", "moon"]), text)
        project.env["SERPER_API_KEY"] = SERPER_KEY
        recorded = [json.loads(line) for line in project("run", spec, *sweep).stdout.splitlines()]
    assert sorted(json.loads(request.body)["q"] for request in web.requests) == ["elm", "moon", "oak", "trees"]
    assert [sum(run["cache"][key] for run in recorded) for key in ("paid", "hits")] == [4, 32]

    del project.env["SERPER_API_KEY"]
    replay = [*sweep, "agent.cache.mode=replay", "output=replayed"]
    replayed = [json.loads(line) for line in project("run", spec, *replay).stdout.splitlines()]
    assert [run["cache"] for run in replayed] == [{"hits": 18, "paid": 0}] * 2
    assert [run["metrics"] for run in replayed] == [run["metrics"] for run in recorded]
    assert replayed[0]["metrics"]["accuracy"] == pytest.approx(2 / 3)


@pytest.mark.slow
def test_the_cache_survives_a_kill_and_is_shared_by_processes(project, serve):
    endpoint, reached, release = serve(searches_then_repeats), threading.Event(), threading.Event()
    with Web(TREES) as web:

        def held_at_elm(request):
            if request.query["q"] == "elm" and not reached.is_set():
                reached.set()
                release.wait(120)
            return web.search(request)

        web.pages["/search"] = held_at_elm
        spec = project.spec(rows_for(["oak", "elm"]), searching(web, "  cache: kept\nconcurrency: 1"))
        project.write("data.jsonl", rows_for(["oak"]))
        project("run", spec, *model(endpoint, "first"))
        project.write("data.jsonl", rows_for(["oak", "elm"]))
        killed = project.start("run", spec, *model(endpoint, "killed"))
        assert reached.wait(120)
        others = [project.start("run", spec, *model(endpoint, name), "--json") for name in "ab"]
        killed.kill()
        killed.communicate()
        release.set()
        assert [json.loads(project.finish(other).stdout)["metrics"]["accuracy"] for other in others] == [1, 1]
    assert sorted(request.query["q"] for request in web.requests) == ["elm", "elm", "oak", "trees"]


@pytest.mark.slow
def test_recall_is_the_share_of_the_evidence_that_was_shown(project, serve):
    project.write("specs/corpus.jsonl", CORPUS)
    scripts = {
        "half": [native(("search", {"query": "oak"})), "yes"],
        "all": [native(("search", {"query": "elm"})), native(("visit", {"url": "corpus://birch"})), "yes"],
        "none": ["yes"],
        "no evidence": ["yes"],
    }
    evidence = [["oak", "elm"], '["elm", "birch"]', "oak", []]
    rows = [row | {"needs": needs} for row, needs in zip(rows_for(scripts), evidence, strict=True)]
    project.write("specs/data.jsonl", rows)
    text = "template: match\ndata: {path: data.jsonl, fields: {evidence: needs}}\n"
    project.write("specs/s.yaml", f"{text}agent: {{tools: [search: {{engine: corpus, path: corpus.jsonl}}, visit]}}")
    endpoint = serve(scripted(scripts))
    run = ["run", "specs/s.yaml", *model(endpoint)]
    summary = project.json(*run)
    assert summary["metrics"]["recall"] == (0.5 + 1 + 0) / 3
    assert "The birch is 5 m tall." in by_id(project, summary)["all"]["transcript"][3]["content"]

    project.write("specs/data.jsonl", [row | {"needs": "oak"} for row in rows])
    assert project.json(*run)["metrics"]["recall"] == 1 / 4
    assert len(endpoint.requests) == 7


def test_evidence_that_is_in_no_document_is_refused(project, serve):
    project.write("corpus.jsonl", CORPUS)
    endpoint = serve(lambda request: "yes")
    rows = [{"input": "q", "ideal": "yes", "needs": ["oak", "ash"]}]
    spec = project.spec(rows, "template: match\nagent: {tools: [search: {path: corpus.jsonl}]}")
    said = project("run", spec, *model(endpoint), "data.fields.evidence=needs", code=2).stderr
    assert 'data.jsonl:1: the corpus has no document "ash",' in said and endpoint.requests == []


def test_unreadable_evidence_is_reported_together_with_a_mistake_in_the_corpus(project):
    project.write("corpus.jsonl", [*CORPUS, CORPUS[0]])
    rows = [{"input": "q", "ideal": "yes", "needs": needs} for needs in ("[oak", "oak")]
    spec = project.spec(rows, "template: match\nagent: {tools: [search: {path: corpus.jsonl}]}")
    said = project("validate", spec, "data.fields.evidence=needs", code=2).stderr
    assert "data.jsonl:1: the evidence is no id or list of ids" in said
    assert 'corpus.jsonl:4: the id "oak" is already used' in said


def test_a_visit_prompt_that_never_shows_the_page_is_refused(project):
    blind = ["{page}", "{{ goal }} at {{ url }}", "{% if page %}Sum it up.{% endif %}", "{{ page | length }}"]
    prompts = [*blind, "{{ page[:200] | upper }}", "{% if page | length > 99 %}{{ page[-99:] }}{% endif %}"]
    tools = [{"visit": {"prompt": project.write(f"{n}.jinja", text).name}} for n, text in enumerate(prompts)]
    spec = project.spec(rows_for(["q"]), f"template: match\nagent: {json.dumps({'tools': tools})}")
    said = project("validate", spec, code=2).stderr
    assert [f"{n}.jinja: the prompt never shows" in said for n in range(6)] == [True] * 4 + [False] * 2


def test_the_run_stops_at_the_first_result_that_the_cache_cannot_keep(project, serve):
    endpoint = serve(lambda request: "yes" if turn(request) else native(("search", {"query": question(request)})))
    with Web(TREES) as web:
        spec = project.spec(rows_for("abcdef"), searching(web, "  cache: kept\nconcurrency: 1"))
        project("run", spec, *model(endpoint), "limit=1")
        with closing(sqlite3.connect(project.path / "kept/cache.sqlite")) as database:
            database.execute("CREATE TRIGGER full BEFORE INSERT ON results BEGIN SELECT RAISE(FAIL, 'no room'); END")
        assert "cannot be written (no room)" in project("run", spec, *model(endpoint), code=3).stderr
    assert (len(web.requests), len(endpoint.requests)) == (2, 3)


def visiting(web, settings, more=""):
    return f"template: match\nagent:\n  tools: [visit: {{allow_hosts: ['{web.host}'], {settings}}}]\n{more}"


@pytest.mark.slow
def test_summaries_are_retried_stored_and_counted_under_their_own_role(project, serve):
    def summarise(request):
        if len(small.requests) == 1:
            return error(503, "Busy")
        if "elm" in request.last and is_broken:
            return error(400, "Broken")
        return chat(f"<think>Hm.</think>Short: {request.last}", usage=(100, 7))

    small, is_broken = serve(summarise), True
    project.write("model/small.yaml", f"name: tiny\nbase_url: {small.url}\nprice: {{input: 1000, output: 0}}")
    project.write("mine.jinja", "\ufeff{{ goal }} in {{ page }}\r\n")
    with Web({"/oak": Reply("oak {{ 7 * 7 }}", "text/plain"), "/elm": Reply("elm", "text/plain")}) as web:
        calls = [native(("visit", {"url": f"{web.url}/{name}", "goal": "height"})) for name in ("oak", "elm")]
        agent = serve(scripted({"q": [*calls, "yes"]}))
        spec = project.spec(rows_for(["q"]), visiting(web, "model: small, prompt: mine.jinja"))
        assert small.url in project("validate", spec, *model(agent)).stdout
        assert project.json("run", spec, *model(agent), code=3)["counts"]["errors"] == 1
        is_broken = False
        summary = project.json("run", spec, *model(agent))
    assert agent.requests[1].last == f"# {web.url}/oak\n\nShort: height in oak {{{{ 7 * 7 }}}}"
    assert {request.body["model"] for request in small.requests} == {"tiny"}
    assert sum("oak" in request.last for request in small.requests) == 2  # once for the 503
    usage = summary["usage"]
    assert (usage["model"]["requests"], usage["summary"]["requests"], usage["summary"]["input_tokens"]) == (3, 2, 200)
    assert usage["summary"]["usd"] == pytest.approx(0.2)


def test_summaries_count_against_the_budget(project, serve):
    small = serve(lambda request: chat("Short.", usage=(5000, 1)))
    with Web(TREES) as web:
        agent = serve(lambda request: native(("visit", {"url": f"{web.url}/oak", "goal": str(turn(request))})))
        spec = project.spec(rows_for(["q"]), visiting(web, f"model: {{name: s, base_url: '{small.url}'}}"))
        project("run", spec, *model(agent), "budget.tokens=8000", code=3)
    assert len(small.requests) == len(agent.requests) == 2


@pytest.mark.slow
def test_a_summary_in_flight_is_kept_when_another_of_its_call_fails(project, serve):
    async def summarise(request):
        if "elm" in request.last and is_broken:
            await both.wait()
            return error(400, "Broken")
        both.set()
        await asyncio.sleep(0.3)
        return "Short."

    small, is_broken, both = serve(summarise), True, asyncio.Event()
    with Web(TREES) as web:
        agent = serve(scripted({"q": [native(("visit", {"url": [web.url + path for path in TREES]})), "yes"]}))
        spec = project.spec(rows_for(["q"]), visiting(web, f"model: {{name: s, base_url: '{small.url}'}}"))
        project("run", spec, *model(agent), code=3)
        is_broken = False
        assert project.json("run", spec, *model(agent))["usage"]["summary"]["requests"] == 2
    assert sum("oak" in request.last for request in small.requests) == 1


def test_a_page_is_halved_until_it_fits_and_read_whole_if_it_gets_no_summary(project, serve):
    def summarise(request):
        if request.last.count("§") > 3000:
            return error(400, "This model's maximum context length is 4096 tokens.")
        return "Short." if "§" in request.last else ""

    small = serve(summarise)
    with Web({"/long": Reply("§" * 10_000, "text/plain"), "/odd": Reply("odd text", "text/plain")}) as web:
        agent = serve(scripted({"Which?": [native(("visit", {"url": [f"{web.url}/long", f"{web.url}/odd"]})), "yes"]}))
        spec = project.spec(rows_for(["Which?"]), visiting(web, f"model: {{name: s, base_url: '{small.url}'}}"))
        assert "wrote nothing" in project("run", spec, *model(agent)).stderr
    long, odd = agent.requests[1].last.split("\n\n---\n\n")
    assert long.endswith('Short.\n\n[Cut here. To read on, call again with "offset": 2500.]')
    assert odd.endswith("odd text") and "<goal>\nWhich?\n</goal>" in small.requests[0].last


@needs_sandbox
def test_python_reads_any_attachment_and_its_failures_go_back_as_text(project, serve):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("inner.txt", "packed words")
    (project.path / "a b.zip").write_bytes(packed.getvalue())
    project.write("other/a b.zip", "second")
    programs = {
        "import zipfile; print(zipfile.ZipFile('a b.zip').read('inner.txt').decode())": "packed words",
        "```python\nprint(open('2-a b.zip').read(), open('attachment3.txt').read())\n```": "second hi",
        "<code>\nprint('<code>' * 2)\n</code>": "<code><code>",
        "x = 1; open('note', 'w')": "printed nothing",
        "import os; print(sorted(os.listdir())); x": "'attachment3.txt']\nError: the program raised an exception.",
        "print('begun')\nwhile True: pass": "begun\nError: the program was stopped (timed out)",
        "print('é' * 5000)": "é" * 100 + "\n[Cut here, after 100 characters.",
        " ": 'Error: "code" must be',
    }
    calls = [native(("python", {"code": code})) for code in programs]
    endpoint = serve(lambda request: [*calls, "yes"][turn(request)])
    rows = [{"input": "q", "ideal": "yes", "files": ["a b.zip", "other/a b.zip", "data:text/plain;base64,aGk="]}]
    text = "template: match\nagent: {tools: [python: {timeout: 0.5, max_chars: 100}]}"
    project("run", project.spec(rows, text), *model(endpoint), "data.fields.files=files")
    assert question(endpoint.requests[0]).endswith("working folder: a b.zip, 2-a b.zip, attachment3.txt")
    for request, expected in zip(endpoint.requests[1:], programs.values(), strict=True):
        assert expected in request.last


@pytest.mark.slow
def test_without_a_sandbox_nothing_is_asked(project, serve):
    endpoint = serve(lambda request: "yes")
    spec = project.spec(rows_for(["q"]), "template: match\nagent: {tools: [python]}\nsandbox: {command: 'false'}")
    assert "sandbox" in project("run", spec, *model(endpoint), code=2).stderr
    assert endpoint.requests == []


@needs_sandbox
@pytest.mark.slow
def test_the_deepresearch_preset_follows_a_trajectory_in_that_agents_own_words(project, serve):
    with Web({"/oak": "The oak is 17 m tall."}) as web:
        script = [
            tagged("search", {"query": ["oak"]}),
            tagged("visit", {"url": [f"{web.url}/oak"], "goal": "its height"}),
            "<think>I could double that.</think>",
            '<tool_call>\n{"name": "PythonInterpreter", "arguments": {}}\n'
            '<code>\nprint({"m": 17 * 2})\n</code>\n</tool_call>',
            "<answer>34</answer>",
        ]
        endpoint = serve(lambda request: script[turn(request)] if "stop" in request.body else "It is 17 m.")
        tools = [f"agent.tools.0.search.url={web.url}", f"agent.tools.1.visit.allow_hosts=['{web.host}']"]
        spec = project.spec(rows_for(["q"], "34"))
        summary = project.json("run", spec, *model(endpoint), "agent=deepresearch", *tools)
    (row,) = project.rows(summary)
    _, page, reminder, printed = [message["content"] for message in row["transcript"][1::2]]
    assert "It is 17 m." in page and "<answer>" in reminder and "{'m': 34}" in printed
    assert (row["correct"], row["turns"], row["tool_calls"]) == (True, 5, 3) and row["seconds"] > 0
    assert (summary["usage"]["model"]["requests"], summary["usage"]["summary"]["requests"]) == (5, 1)


def test_an_own_prompt_is_part_of_the_request_and_asking_again_has_an_end(project, serve):
    endpoint = serve(lambda request: "yes")
    more = "  protocol: tags\n  prompt: mine.jinja\n  no_answer: ask_again\n  max_turns: 2"
    with Web() as web:
        run = ["run", project.spec(rows_for(["q"]), searching(web, more)), *model(endpoint)]
        for text in ("One {{ names }}", "Two", "Two"):
            project.write("mine.jinja", text)
            summary = project.json(*run)
    assert [request.body["messages"][0]["content"] for request in endpoint.requests[::2]] == ["One ['search']", "Two"]
    assert (summary["behavior"]["termination"], summary["metrics"]["accuracy"]) == ({"max_turns": 1}, 0)


def test_mistakes_in_an_agent_are_named_together(project):
    project.write("typo.jinja", "{{ pgae }}")
    text = (
        "template: match\nagent:\n  no_answer: ask_again\n  prompt: gone.jinja\n  tools: [visit: {prompt: typo.jinja}]"
    )
    spec = project.spec(rows_for(["q"]), text)
    said = project("validate", spec, "model=m", code=2).stderr
    for part in ("no_answer", "gone.jinja, and no shipped prompt", 'Did you mean "page"'):
        assert part in said


def test_validate_discloses_every_tool_though_no_model_is_named(project):
    visit = "visit: {model: {name: s, base_url: 'http://127.0.0.1:9/v1'}}"
    text = f"template: match\nagent: {{cache: kept, tools: [search, {visit}, python, mcp: {{command: [serve, me]}}]}}"
    said = project("validate", project.spec(rows_for(["q"]), text)).stdout
    for part in ("SERPER_API_KEY", "public pages", "127.0.0.1:9", "sandbox", "MCP command serve me", "kept"):
        assert part in said


def test_validate_checks_the_agents_prompt_though_no_model_is_named(project):
    project.write("mine.jinja", "Today is {{ dates }}.")
    spec = project.spec(rows_for(["q"]), "template: match\nagent: {prompt: mine.jinja, tools: [read_file]}")
    assert 'unknown name "dates"' in project("validate", spec, code=2).stderr


def test_a_chat_export_has_the_good_trajectories_and_their_tools(project, serve):
    search = native(("search", "{query: 'oak'}"), reasoning="Look it up.", annotations=[])
    scripts = {"good": [search, "yes"], "long": [search, search, "yes"], "wrong": ["no"], "failed": [error(400, "No")]}
    endpoint = serve(scripted(scripts))
    with Web(TREES) as web:
        summary = project.json("run", project.spec(rows_for(scripts), searching(web)), *model(endpoint), code=3)
    assert len(project.rows(summary, "--format", "chat")) == 3
    (line,) = project.rows(summary, "--format", "chat", "--where", "correct and turns < 3")
    sent = next(request.body for request in endpoint.requests if question(request) == "good" and turn(request))
    call = {"id": "c0", "type": "function", "function": {"name": "search", "arguments": '{"query": "oak"}'}}
    called = {"role": "assistant", "content": None, "reasoning_content": "Look it up.", "tool_calls": [call]}
    messages = [*sent["messages"][:2], called, sent["messages"][3], {"role": "assistant", "content": "yes"}]
    assert line == {"messages": messages, "tools": sent["tools"]}
