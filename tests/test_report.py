"""The HTML report, read in a real browser."""

import json
import re
import shutil

import pytest
from endpoint import chat, error
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright
from project import SHARED, add, compare_sections, model, needs_shared, number_in, sums

from evalspec.report.html.names import shareable
from evalspec.report.html.texts import Texts
from evalspec.report.transcript import steps

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
MARKUP = '</script><!--<script><b id="planted">\u2028{{ 7*7 }} &amp; 汉字'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def report(browser, project):
    """Writes a report and opens it. No page may log a problem, ask for anything or name the project's folder."""
    problems, pages = [], []

    def open_report(*arguments):
        file = project.path / f"report{len(pages)}.html"
        project("report", *arguments, "--to", file)
        assert project.path.name not in file.read_text(encoding="utf-8")
        pages.append(page := browser.new_page())
        page.on("console", problems.append)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url == file.as_uri() or problems.append(request))
        page.goto(file.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture
def grade(project):
    """Grades lists of rows, one for each rollout. Returns the run's path."""
    project.write("spec.yaml", "template: match\ndata: none.jsonl\n")

    def run(name, rollouts, *overrides, code=0):
        files = [project.write(f"{name}.{number}.jsonl", rows) for number, rows in enumerate(rollouts)]
        return project.json("grade", "spec.yaml", *files, f"output={project.path}/runs", *overrides, code=code)["path"]

    return run


def marked(marks, start=0):
    """Recorded answers: 1 is right, 0 wrong and e an error."""
    answers = {"0": {"prediction": "no idea"}, "e": {"error": "lost"}}
    return [
        row | answers.get(mark, {"prediction": row["ideal"]}) | {"half": number % 2}
        for number, (row, mark) in enumerate(zip(sums(start + len(marks))[start:], marks, strict=True))
    ]


def lines(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def listed(page):
    return lines(page, ".question .id")


def find(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")
    return listed(page)


def open_everything(page):
    while page.locator("details:not([open])").count():
        page.locator("details:not([open]) > summary").first.click()
        expect(page.locator("details[open]:not(:has(> div))")).to_have_count(0)


def test_runs_are_ranked_within_their_benchmark_and_ties_are_marked(report, grade):
    best, close = grade("best", [marked("1" * 18 + "00")]), grade("close", [marked("0" + "1" * 17 + "00")])
    weak = grade("weak", [marked("11" + "0" * 17 + "e")], "group_by=half", code=3)
    other_data, other_name = grade("far", [marked("11", start=50)]), grade("named", [marked("11")], "name=second")
    page = report(weak, other_data, close, best, other_name, best)
    assert lines(page, "h1") == ["spec, question set 1", "spec, question set 2", "second"]
    first, second, third = lines(page, "#benchmark-1 .leaderboard tbody tr")
    assert first == "1 A best 90.0% 69.9% to 97.2% best 20"
    assert second.startswith("2 B close 85.0%") and "≈ tied, p = 1 -5.0 points" in second
    assert third.startswith("3 C weak incomplete accuracy bounds 10.0% to 15.0% 10.5%") and "worse, p < 0.001" in third
    assert lines(page, "#benchmark-1 h2") == ["Leaderboard", "Accuracy by half", "Behaviour", "Samples", "Setup"]
    assert "bounds 10.0% to 20.0%" in lines(page, "[aria-label='Accuracy by half'] tbody tr")[1]
    assert lines(page, ".notice li") == ["1 not scored: lost"]


def test_filters_search_and_pages_work_by_keyboard_on_questions_paired_by_their_text(report, grade):
    a = grade("a", [marked("1100" + "1" * 26), marked("100e" + "1" * 26)], "group_by=half", code=3)
    page = report(a, grade("b", [marked("1110" + "1" * 25 + "0")[::-1]]))
    assert lines(page, ".filters label") == ["All 30", "Wrong 4", "Errors 1", "Rollouts disagree 1", "Runs disagree 2"]
    page.get_by_role("radio").first.focus()
    for numbers in ([29, 3, 2, 1], [3], [1], [29, 2]):
        page.keyboard.press("ArrowRight")
        assert lines(page, ".question .words") == [f"What is {n} plus {n}?" for n in numbers]
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".question[open] h3")).to_have_text([re.compile("b✓ right"), re.compile("a$")])
    page.keyboard.press("Escape")
    expect(page.locator(".question[open]")).to_have_count(0)

    page.get_by_role("radio").first.check()
    page.get_by_role("button", name="Next").press("Enter")
    assert (len(listed(page)), lines(page, "[role=status]")) == (5, ["26 to 30 of 30"])
    assert find(page, 'IDEA "is 2 plus"') == ["27"]
    assert find(page, "(.*") == []
    assert len(find(page, "idea")) == 4
    page.get_by_label("Run", exact=True).select_option(index=1)
    assert listed(page) == ["0", "26"]
    page.get_by_label("Group", exact=True).select_option(label="half: 0")
    assert listed(page) == []


def test_text_stays_text_wherever_it_comes_from_and_fits_a_narrow_dark_window(report, grade):
    names = [MARKUP, "__proto__", "constructor"]
    rows = [{"id": name, "input": name, "ideal": name, "prediction": name, "__proto__": name} for name in names]
    rows.append({"id": "x" * 300, "input": "y" * 300, "ideal": "z", "error": MARKUP, "__proto__": "w" * 300})
    labels = [f"{key}='<b id=planted>汉字'" for key in ("model", "name", "description")]
    page = report(grade("a", [rows], "group_by=__proto__", *labels, code=3))
    open_everything(page)
    assert page.locator("#planted").count() == 0
    assert page.locator(".question").first.locator(".text").all_text_contents() == [MARKUP] * 3
    assert lines(page, "h1") == ["<b id=planted>汉字"]
    assert {"__proto__", "constructor"} < set(lines(page, "tbody th"))
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert find(page, "constructor") == ["constructor"]
    assert find(page, "汉字 <!--")[1:] == ["x" * 300]


def test_shared_instructions_and_thinking_are_kept_out_of_the_way(report, grade):
    rules = "Work it out, and give the number alone on the last line. " * 2
    rows = [{"input": rules + word, "ideal": "1", "prediction": "<think>hmm</think>1"} for word in ("one", "once")]
    page = report(grade("a", [rows]))
    assert lines(page, ".question .words") == ["…one", "…once"]
    open_everything(page)
    assert lines(page.locator(".question").first, ".text") == [f"{rules}one", "1", "1", "hmm"]


def test_private_text_is_nowhere_in_the_file_unless_it_is_revealed(project, grade):
    rows = [
        {"input": "secret-question", "ideal": "secret-ideal", "prediction": "secret-answer"},
        {"input": "secret-other", "ideal": "1", "error": "HTTP 400: cannot take secret-prompt"},
    ]
    runs = [grade("a", [rows], "data.private=true", code=3), grade("unmarked", [rows], code=3)]
    assert "--reveal" in project("report", *runs, "--to", "new/hidden.html").stderr
    project("report", *runs, "--to", "new/shown.html", "--reveal")
    hidden, shown = ((project.path / f"new/{name}.html").read_text(encoding="utf-8") for name in ("hidden", "shown"))
    assert "secret-" not in hidden and "1 not scored: HTTP 400" in hidden
    assert set(re.findall(r"secret-(\w+)", shown)) == {"question", "ideal", "answer", "other", "prompt"}


def test_agents_of_one_name_are_told_apart_and_show_transcripts_verdicts_and_cost(report, project, serve):
    def reply(request):
        body = request.body
        if body["model"] == "j":
            return f"I compared the numbers.\n{compare_sections(request)}"
        if len(body["messages"]) > 2:
            return chat(f"<think>{'x' * 60_000}</think><answer>0</answer>", usage=(1000, 0))
        call = {"name": "read_file", "arguments": '{"files": ["needle.txt"]}'}
        if "tools" in body:
            return chat(None, tool_calls=[{"id": "1", "type": "function", "function": call}], usage=(1000, 0))
        return chat(f"<tool_call>{json.dumps(call)}</tool_call>", usage=(3000, 0))

    endpoint = serve(reply)
    spec = project.spec(sums(1), "template: judge\nrollouts: 2\nagent: {tools: [read_file]}\n")
    command = ["run", spec, *model(endpoint), *model(endpoint, "j", "judge.model"), "model.price={input: 2, output: 2}"]
    page = report(*(project.json(*command, f"agent.protocol={name}")["path"] for name in ("native", "tags")))
    assert lines(page, ".leaderboard tbody th") == ["A m agent.protocol: native", "B m agent.protocol: tags"]
    assert lines(page, "[aria-label^='Accuracy against US dollars'] td:last-child") == ["$4.00", "$8.00"]
    assert page.locator("svg[aria-label^='pass@k'] circle").count() == 4
    assert find(page, "needle") == ["0"]
    open_everything(page)
    for run in page.locator(".runs > div").all():
        rollout = run.locator(".rollout").first
        kinds = [label.split()[0] for label in lines(rollout, "[data-kind] .label")]
        assert kinds == ["system", "user", "call", "result", "thinking", "assistant"]
        assert lines(rollout, "[data-kind=call]") == ['call read_file {"files": ["needle.txt"]}']
        assert lines(rollout, "[data-kind=thinking] .cut") == ["10,000 characters left out"]
        assert "I compared the numbers." in rollout.inner_text()
    assert "transcripts of over 50,000 characters are cut" in page.inner_text(".samples .caption")


def test_early_stops_shards_and_runs_with_no_grade_never_pass_for_whole_runs(report, project, serve):
    def reply(request):
        if request.body["model"] == "down":
            return error(400, f"cannot open '{project.path}/my weights/m.bin'")
        return (
            add(request) if request.body["model"] == "good" else chat("no", "length" if number_in(request) else "stop")
        )

    endpoint, spec = serve(reply), project.spec(sums(60))
    good = project.json("run", spec, *model(endpoint, "good"), "needs_tools=true")["path"]
    stopped = project.json("run", spec, *model(endpoint, "bad"), "concurrency=1", "--against", project.path / good)
    shard = project.json("run", spec, *model(endpoint, "good"), "shard=1/2")["path"]
    down = project.json("run", spec, *model(endpoint, "down"), "limit=1", code=3)["path"]
    page = report(stopped["path"], good, shard, down)
    rows = lines(page, ".leaderboard tbody tr")
    assert "closed-book" in rows[0] and "shard 1/2" in rows[1] and "nothing graded" in rows[3]
    assert re.match(r"– C bad stopped early accuracy bounds 0.0% to \S+ – see the note not ranked", rows[2])
    notes = " ".join(lines(page, ".notice li"))
    low, high = (f"{100 * end:+.1f}" for end in stopped["against"]["interval"])
    assert f"worse than run A. The 95% confidence sequence of the difference is {low} to {high} points" in notes
    assert "only the 30 shared questions are compared, of A's 60 and B's 30" in notes and "'m.bin'" in notes
    assert page.locator("[aria-label^='Accuracy against Tokens'] tbody tr").count() == 2
    assert lines(page, "[aria-label=Termination] thead th") == ["Run", "answer", "truncated"]


def test_a_demo_is_headed_as_one_and_copies_are_told_apart_by_folder(report, project, serve):
    demo = f"demo: {{model: {{name: m, base_url: '{serve(add).url}'}}}}\n"
    run = project.json("run", project.spec(sums(2), f"template: match\n{demo}"))["path"]
    shutil.copytree(project.path / "runs", project.path / "copy")
    page = report(run, run.replace("runs", "copy", 1))
    assert lines(page, "h1") == ["spec (DEMO)"]
    assert lines(page, ".leaderboard tbody th") == ["A m DEMO in runs", "B m DEMO in copy"]


@pytest.mark.parametrize(
    ("target", "message"), [("summary.json", "not an HTML file"), ("out.html", "not the folder of a run")]
)
def test_a_mistake_is_refused_and_nothing_is_written(project, target, message):
    assert message in project("report", "nowhere", "--to", target, code=2).stderr
    assert not list(project.path.iterdir())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("local:/home/me/my models/m.gguf", "local:m.gguf"),
        ("python:/srv/agent.py:ask", "python:agent.py:ask"),
        (r"cannot open 'C:\Users\A B\rows.csv' or \\host\share\x.csv", "cannot open 'rows.csv' or x.csv"),
        ("no file:///home/me/a.txt or /tmp/b.txt, 1/2 done", "no a.txt or b.txt, 1/2 done"),
        ("https://me:hunter2@example.org:80/v1/chat", "https://***@example.org:80/v1/chat"),
        ("Qwen/Qwen3-8B/main, and/or data/x/y.jsonl", "Qwen/Qwen3-8B/main, and/or data/x/y.jsonl"),
    ],
)
def test_names_and_messages_lose_absolute_paths_and_keys(text, shown):
    assert shareable(text) == shown


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ({"content": "a<tool_call>{oops</tool_call>b"}, [("assistant", "a"), ("call", "{oops"), ("assistant", "b")]),
        ({"content": "<think><tool_call>{}</tool_call></think>"}, [("thinking", "<tool_call>{}</tool_call>")]),
        ({"tool_calls": [{"name": "f", "arguments": "{"}]}, [("call", "{")]),
        ({"content": None, "refusal": "No."}, [("assistant", "No.")]),
        ({"role": "user", "content": "<tool_response>\n页\n</tool_response>"}, [("result", "页")]),
    ],
    ids=["unreadable-tag", "call-in-thought", "unreadable-arguments", "refusal", "tagged-result"],
)
def test_a_transcript_shows_what_was_written(message, shown):
    assert [step[:2] for step in steps([{"role": "assistant"} | message])] == shown


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 30_000), max_size=12), st.integers(2_000, 50_000))
def test_texts_fit_their_budget_and_a_cut_accounts_for_every_character(lengths, budget):
    texts, wholes = Texts(budget), [("abc汉😀" * length)[:length] for length in lengths]
    numbers = [texts.add(whole) for whole in wholes]
    assert len(set(numbers)) == len(set(wholes))
    assert sum(min(length, texts.limit) for length in set(lengths)) <= budget
    for whole, number in zip(wholes, numbers, strict=True):
        half = texts.limit // 2
        cut = (whole[:half], len(whole) - 2 * half, whole[-half:])
        assert texts.kept[number] == (cut if len(whole) > texts.limit else whole)


@needs_shared
def test_the_four_recorded_gsm8k_models(report, project):
    project.write("gsm8k.yaml", "template: match\ndata: x.jsonl\ngrading: {mode: number, extract: last_number}\n")
    command = ["grade", "gsm8k.yaml", SHARED / "gsm8k/example_model_solutions.jsonl"]
    command.append("data.fields.ideal={{ ground_truth.split('A:')[-1] | trim }}")
    names = [f"{size}_{method}" for method in ("finetuning", "verification") for size in ("6b", "175b")]
    page = report(*(project.json(*command, f"data.fields.prediction={name}.solution")["path"] for name in names))
    assert lines(page, ".leaderboard tbody bdi") == names[::-1]
    for index, right in enumerate([742, 515, 458, 286], 1):
        page.get_by_label("Run", exact=True).select_option(index=index)
        assert lines(page, ".filters label")[:2] == ["All 1,319", f"Wrong {1319 - right:,}"]
