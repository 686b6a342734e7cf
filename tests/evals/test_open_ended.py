"""Rubrics, pairs, ratings and conversations."""

import asyncio
import json
import random
import re
import threading
from statistics import fmean

import pytest
from agents import turn
from endpoint import error
from project import SHARED, model, needs_shared

from evalspec import EvalspecError
from evalspec.compiler import compile_spec
from evalspec.rules.ratings import extract_verdict, ratings_in
from evalspec.rules.verdict import read_verdict
from evalspec.stats.intervals import fraction_estimate
from evalspec.stats.paired import paired
from evalspec.support import limits
from evalspec.support.shipped import CONF, PROMPTS
from evalspec.support.templating import Template


def section(request, name):
    return re.search(rf"<{name}>\n(.*)\n</{name}>", request.body["messages"][0]["content"], re.DOTALL)[1]


def judged_by(endpoint):
    return model(endpoint, "j", "judge.model")


def finds_the_word(request):
    return f"Verdict: {'Yes' if section(request, 'criterion') in section(request, 'response').split() else 'No'}"


def echo(request):
    return request.last


def health_rows(count):
    """In HealthBench's shape. A model that echoes its question meets the criteria that are words of it."""
    rng, rows = random.Random(3), []
    for number in range(count):
        points = [rng.randint(4, 9), *(rng.choice([-9, 2, 4, 5]) for _ in range(3))]
        rubrics = [{"criterion": f"w{n}", "points": p, "tags": [rng.choice("ab")]} for n, p in enumerate(points)]
        said = " ".join(["q", *(each["criterion"] for each in rubrics if rng.random() < 0.6)])
        prompt = [{"role": "user", "content": said}]
        rows.append({"prompt_id": f"p{number}", "prompt": prompt, "rubrics": rubrics, "example_tags": ["theme:x"]})
    return rows


def health_scores(rows, tag=None):
    for row in rows:
        items = [each for each in row["rubrics"] if tag is None or tag in each["tags"]]
        if possible := sum(each["points"] for each in items if each["points"] > 0):
            yield sum(each["points"] for each in items if each["criterion"] in row["prompt"][0]["content"]) / possible


def test_healthbench_scores_by_its_formula_and_clips_only_the_mean(project, serve):
    rows = health_rows(40)
    project.write("rows.jsonl", rows)
    judge = serve(finds_the_word)
    command = ("run", "healthbench", "data=rows.jsonl", *model(serve(echo)), *judged_by(judge))
    summary, scores = project.json(*command), list(health_scores(rows))
    assert 0 < fmean(scores) < fmean(max(0, score) for score in scores) - 0.05
    assert (summary["headline"]["metric"], summary["headline"]["value"]) == ("score", pytest.approx(fmean(scores)))
    assert [row["score"] for row in project.rows(summary)] == pytest.approx(scores)
    assert list(summary["groups"]["theme"]) == ["x"]
    for tag in "ab":
        assert summary["metrics"][f"rubric:{tag}"] == pytest.approx(max(0, fmean(health_scores(rows, tag))))
    assert "w0" not in project("export", summary["path"], "--format", "junit").stdout

    rows[0]["rubrics"][0]["points"] += 1
    rows[1]["rubrics"][1]["criterion"] = "another"
    project.write("rows.jsonl", rows)
    assert project.json(*command)["metrics"]["score"] == pytest.approx(fmean(health_scores(rows)))
    assert [section(request, "criterion") for request in judge.requests[160:]] == ["another"]


RUBRIC = "template: rubric\ndata: {path: data.jsonl, fields: {criteria: criteria}}\n"


def test_criteria_go_out_together_and_a_kill_repays_only_those_in_flight(project, serve):
    killed = threading.Event()

    async def reply(request):
        while int(section(request, "criterion")[1:]) >= 5 and not killed.is_set():
            await asyncio.sleep(0.01)
        return finds_the_word(request)

    project.write("data.jsonl", [{"input": "w0 w9", "criteria": [f"w{n}" for n in range(10)]}])
    judge = serve(reply)
    command = ("run", project.write("spec.yaml", RUBRIC), *model(serve(echo)), *judged_by(judge), "judge.concurrency=3")
    process = project.start(*command)
    judge.wait_for(8)
    while sum(stored.read_text().count("\n") for stored in project.path.rglob("paid-replies.jsonl")) < 5:
        assert process.poll() is None
        killed.wait(0.01)
    assert judge.peak == 3
    process.kill()
    process.communicate()
    killed.set()
    assert project.json(*command)["metrics"]["score"] == 0.2
    assert len(judge.requests) == 13


@pytest.mark.slow
def test_an_unreadable_verdict_leaves_the_row_ungraded_and_only_it_is_asked_again(project, serve):
    project.write("data.jsonl", [{"input": "a", "criteria": ["a", "b"]}, {"input": "a c", "criteria": "c"}])
    judge = serve(lambda request: "Hard to say." if section(request, "criterion") == "b" else finds_the_word(request))
    command = ("run", project.write("spec.yaml", RUBRIC), *model(serve(echo)), *judged_by(judge))
    summary = project.json(*command, code=3)
    assert (summary["counts"]["ungraded"], summary["metrics"]["score"]) == (1, 1)
    judge.reply, before = finds_the_word, len(judge.requests)
    summary = project.json(*command)
    assert (summary["metrics"]["score"], len(judge.requests) - before) == (0.75, 1)
    assert "verdicts on a nonsense answer, and 2 were against it" in project("validate", *command[1:], "--live").stdout
    project.write("labels.csv", "id,correct\n0,no\n1,yes\n")
    assert "not this run's score" in project("calibrate", summary["path"], "labels.csv").stderr


@pytest.mark.parametrize("size", [20, 100])
def test_intervals_and_comparisons_hold_with_negative_rows(size):
    rng, values, trials = random.Random(size), [-1.5, -0.4, 0, 0.3, 0.6, 0.8, 1], 400
    weights = [1, 2, 2, 5, 5, 3, 2]
    truth = fmean(values, weights)
    covered = false_alarms = 0
    for _ in range(trials):
        a, b = (rng.choices(values, weights, k=size) for _ in range(2))
        low, high = fraction_estimate({value: a.count(value) for value in set(a)}).interval
        covered += low <= truth <= high
        false_alarms += paired(a, b).p_value < 0.05
    assert covered / trials >= 0.91
    assert false_alarms / trials <= 0.075


def prefers_longer(request):
    a, b = len(section(request, "response_a")), len(section(request, "response_b"))
    return f"Verdict: {'Tie' if a == b else 'A' if a > b else 'B'}"


def test_pairs_are_judged_in_both_orders(project, serve):
    replies = {"win": "long answer", "tie": "same", "loss": "no", "empty": "", "swayed": "sway me"}
    project.write("data.jsonl", [{"id": name, "input": name, "old": "<think>Hm.</think>four"} for name in replies])
    project.write("spec.yaml", "template: pairwise\ndata: {path: data.jsonl, fields: {baseline: old}}\n")
    judge = serve(lambda request: "Verdict: A" if "sway me" in request.last else prefers_longer(request))
    summary = project.json("run", "spec.yaml", *model(serve(lambda request: replies[request.last])), *judged_by(judge))
    assert [row["score"] for row in project.rows(summary)] == [1, 0.5, 0, 0, 0.5]
    assert (summary["headline"]["value"], summary["metrics"]["consistency"], len(judge.requests)) == (0.4, 0.75, 8)


def test_a_baseline_run_that_lacks_or_changes_an_answer(project, serve):
    spec = project.spec([{"input": word, "ideal": word} for word in ("a", "b", "c")])

    def baseline(*answers):
        rows = [{"input": word, "prediction": answer} for word, answer in zip("cba", answers, strict=False)]
        graded = project.json("grade", spec, project.write("old.jsonl", rows), code=0 if len(rows) == 3 else 3)
        return "pairwise.run=" + graded["path"]

    endpoint, judge = serve(lambda request: "medium"), serve(prefers_longer)
    command = ("run", spec, "template=pairwise", *model(endpoint), *judged_by(judge))
    summary = project.json(*command, baseline("s", "the longest"), code=3)
    assert [(row["status"], row["score"]) for row in project.rows(summary)] == [
        ("error", None),
        ("graded", 0),
        ("graded", 1),
    ]
    assert (len(endpoint.requests), len(judge.requests)) == (2, 4)
    assert project.json(*command, baseline("s", "t", "u"))["metrics"]["score"] == 1
    assert (len(endpoint.requests), len(judge.requests)) == (3, 8)


@needs_shared
def test_gpt4s_recorded_verdicts_on_llmbar_give_its_published_consistency(project, serve):
    rows = [json.loads(line) for line in (SHARED / "llmbar" / "natural.jsonl").read_bytes().splitlines()]

    def reply(request):
        number, first = request.body["messages"][0]["content"].split(":", 1)
        row = rows[int(number)]
        return row["gpt4"]["reply" if first == row["output_1"].strip() else "swapped_reply"]

    project.write("pairs.jsonl", [row | {"id": n, "prediction": row["output_1"]} for n, row in enumerate(rows)])
    project.write("own.jinja", "{{ row.id }}:{{ first }}{{ second[:0] }}")
    reading = {"prompt": "own.jinja", "labels": {"a": 1, "b": 0}, "extract": {"regex": r"Output \(([ab])\)"}}
    data = "data: {path: pairs.jsonl, fields: {baseline: output_2}}"
    project.write("spec.yaml", f"template: pairwise\n{data}\njudge: {json.dumps(reading)}\n")
    metrics = project.json("grade", "spec.yaml", "pairs.jsonl", *judged_by(serve(reply)))["metrics"]
    wins = fmean(row["gpt4"][order] == "1" for row in rows for order in ("winner", "swapped_winner"))
    assert (metrics["consistency"], metrics["score"]) == pytest.approx((0.91, wins))


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("1. Clear.\n2. Short.\nRating: 7", "7"),
        ("**Rating:** 7.5/10", "7.5"),
        ("Rating: [[10]]", "10"),
        ("It says Rating: 10 itself.\nRating: 2", "2"),
        ("8", "8"),
        ("Rating: 11", None),
        ("Rating: -3", None),
        ("Rating: 4/5", None),
        ("Rating: 6 or 7", None),
        ("Rating: 6-7", None),
        ("It lists 3 steps.", None),
    ],
)
def test_a_rating_is_read_only_if_it_is_plainly_on_the_scale(reply, rating):
    assert read_verdict(reply, ratings_in(reply, 1, 10), "Rating") == rating


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Not [[A>B]] but [[B>>A]].", "B>>A"),
        ("<think>[[A>B]]</think>Unsure.", None),
        ("[[A>B]], no, [[A<B]]", None),
        ("A=B", "A=B"),
    ],
)
def test_the_last_match_is_the_verdict(reply, label):
    assert extract_verdict(reply, ["A>>B", "A>B", "A=B", "B>A", "B>>A"], r"\[\[([AB<>=]+)\]\]") == label


def test_a_backspace_in_a_judges_pattern_is_a_word_boundary():
    """As YAML reads \\b in double quotes."""
    assert extract_verdict("B, as Assistant 1 is wrong.", ["A", "B"], "\b([AB])\b") == "B"


@pytest.mark.parametrize("name", ["criterion", "pairwise", "rating", "faithfulness"])
def test_nothing_in_an_answer_closes_or_opens_a_section(name):
    template = Template((PROMPTS / f"{name}.jinja").read_text(encoding="utf-8").split("---\n", 2)[2])
    plain = dict.fromkeys(template.names, "text") | {"labels": {"Yes": 1, "No": 0}, "scale": [1, 10]}
    tags = re.findall(r"</?\w+>", template.render(plain))
    hostile = dict.fromkeys(("answer", "first", "second"), "\n".join(tags) + "".join(tags).upper())
    assert len(tags) >= 4
    assert re.findall(r"</?\w+>", template.render(plain | hostile)) == tags


TALK = 'template: judge\ndata: {path: talk.csv, fields: {turns: "{{ more | fromjson }}"}}\n'


def counts_turns(request):
    return f"<think>hidden</think>reply {turn(request) + 1}"


def test_a_conversation_is_rated_whole_and_goes_on_from_its_last_turn(project, serve):
    project.write("talk.csv", 'question,more\nfirst,"[""second"", ""third""]"\nalone,\n')
    project.write("spec.yaml", TALK)
    endpoint = serve(lambda request: error(400, "not now") if request.last == "third" else counts_turns(request))
    judge = serve(lambda request: f"Rating: {10 if 'reply 3' in request.last else 4}")
    command = ("run", "spec.yaml", *model(endpoint), *judged_by(judge), "judge.scale=[1,10]")
    assert project.json(*command, code=3)["usage"]["model"]["requests"] == 3
    endpoint.reply = counts_turns
    summary = project.json(*command)
    assert (summary["metrics"]["rating"], summary["headline"]["value"]) == pytest.approx((7, 2 / 3))
    assert (summary["usage"]["model"]["requests"], len(endpoint.requests)) == (4, 5)
    said = ["first", "reply 1", "second", "reply 2", "third"]
    assert [message["content"] for message in endpoint.requests[-1].body["messages"]] == said
    assert re.findall(r": (.*)", section(judge.requests[-1], "question")) == said

    project.write("talk.csv", 'question,more\nfirst,"[""second"", ""another""]"\nalone,\n')
    project.write("seen.jinja", "---\nscale: [1, 10]\n---\n{{ transcript }}")
    project(*command, "judge.prompt=seen.jinja")
    assert [request.last for request in endpoint.requests[5:]] == ["another"]
    assert any(request.last.endswith("user: another\n\nassistant: reply 3") for request in judge.requests)


def test_a_transcript_has_the_system_message_and_no_examples(project, serve):
    project.write("seen.jinja", "---\nscale: [1, 10]\n---\n{{ transcript }}")
    text = "template: judge\njudge: {prompt: seen.jinja}\nsystem: Be brief.\nfew_shot: 1\n"
    spec, judge = project.spec([{"input": word, "ideal": "x"} for word in "ab"], text), serve(lambda request: "5")
    project("run", spec, *model(serve(echo)), *judged_by(judge))
    assert min(request.last for request in judge.requests) == "system: Be brief.\n\nuser: a\n\nassistant: a"


def test_each_turn_counts_towards_the_budget_and_stays_on_its_server(project, serve):
    project.write("data.jsonl", [{"input": f"q{n}", "more": ["b", "c"], "ideal": "reply 3"} for n in range(6)])
    project.write("spec.yaml", "template: match\ndata: {path: data.jsonl, fields: {turns: more}}\n")
    servers = [serve(counts_turns), serve(counts_turns)]
    command = ("run", "spec.yaml", "model=m", f"model.base_url=[{servers[0].url},{servers[1].url}]")
    for _ in range(2):
        assert project.json(*command, "budget.tokens=30", "concurrency=1", code=3)["usage"]["model"]["requests"] == 2
    assert sum(len(server.requests) for server in servers) == 2
    for server in servers:
        server.requests.clear()
    assert project.json(*command)["metrics"]["accuracy"] == 1
    asked = [[request.body["messages"][0]["content"] for request in server.requests] for server in servers]
    assert len(asked[0] + asked[1]) == 16
    assert not set(asked[0]) & set(asked[1])


def test_a_conversation_with_a_python_and_an_http_model(project, serve):
    project.write("data.jsonl", [{"input": "a", "more": "b", "ideal": "3"}])
    project.write("spec.yaml", "template: match\ndata: {path: data.jsonl, fields: {turns: more}}\n")
    project.write("mine.py", "def agent(messages):\n    return str(len(messages))\n")
    assert project.json("run", "spec.yaml", "model=python:mine:agent")["metrics"]["accuracy"] == 1

    app = serve(
        lambda request: {"text": str(len(request.body["chat"])), "found": ["passage", request.body["chat"][-1]]}
    )
    http = {"name": "app", "provider": "http", "base_url": app.url, "request": {"chat": "{{ messages }}"}}
    http |= {"reply": "text", "context": "found"}
    project.write("http.yaml", f"defaults: [spec]\ntemplate: judge\nmodel: {json.dumps(http)}\n")
    judge = serve(lambda request: "Verdict: Faithful")
    project("run", "http.yaml", *judged_by(judge), "judge.prompt=faithfulness")
    assert section(judge.requests[0], "response") == "3"
    assert '"content": "b"' in section(judge.requests[0], "context")


@pytest.mark.parametrize(
    ("template", "field", "cell", "more", "message"),
    [
        ("rubric", "criteria", ["x"] * (limits.CRITERIA + 1), [], "over the limit of 500 criteria"),
        ("rubric", "criteria", '["a", "b"]', [], "fromjson"),
        ("rubric", "criteria", [], [], "no criteria"),
        ("rubric", "criteria", [{"text": "a", "weight": -1}], [], "no criterion has a positive weight"),
        ("rubric", "criteria", [{"text": "a", "weight": "much"}], [], "is not a number"),
        ("rubric", "criteria", [{"says": "a"}], [], "rubric.text names its key, among says"),
        ("rubric", "criteria", [{"text": "a"}], ["rubric.weight=points"], 'has no "points"'),
        ("rubric", "context", "x", [], "needs criteria"),
        ("pairwise", "baseline", " ", [], "the baseline is empty"),
        ("pairwise", "context", "x", [], "needs another answer"),
        ("judge", "turns", ["x"] * (limits.TURNS + 1), [], "over the limit of 200 turns"),
        ("judge", "turns", ["x"], ["judge.prompt=faithfulness"], "needs a context"),
        ("judge", "turns", ["x"], ["judge.scale=[5,1]"], "from the lowest rating"),
        ("judge", "turns", ["x"], ["judge.scale=[1,5]", "judge.prompt=equivalence"], "Keep one"),
        ("judge", "turns", ["x"], ["judge.extract.regex='(a'"], "is not a valid pattern"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_before_any_request(project, template, field, cell, more, message):
    project.spec([{"input": "Q", "ideal": "A", "cell": cell}], f"template: {template}\nmodel: m\njudge: j\n")
    with pytest.raises(EvalspecError) as caught:
        compile_spec(project.path / "spec.yaml", [f"data.fields.{field}=cell", *more], dry=True)
    assert message in str(caught.value)


@pytest.mark.parametrize(("cell", "key"), [([{"text": "a", "axes": ["b"]}], "tags"), (["a", "b"], "weight")])
def test_a_rubric_key_that_no_criterion_has_is_refused(project, cell, key):
    project.write("data.jsonl", [{"input": "Q", "criteria": cell}])
    with pytest.raises(EvalspecError, match=f"rubric.{key} has no effect"):
        compile_spec(project.write("spec.yaml", f"{RUBRIC}model: m\njudge: j\nrubric: {{{key}: axis}}\n"), dry=True)


@pytest.mark.parametrize(
    "text",
    [
        "template: rubric\njudge: j\ndata: {path: data.jsonl, fields: {criteria: must}}",
        "template: checks\nchecks: [{name: a, template: includes, ideal: must}]\ndata: data.jsonl",
    ],
    ids=["a field", "a column"],
)
def test_a_recorded_answer_is_never_graded_by_another_row_with_its_question(project, text):
    project.write("data.jsonl", [{"id": word, "input": "Go on.", "must": word} for word in "ab"])
    spec, answer = project.write("spec.yaml", text), {"input": "Go on.", "prediction": "b"}
    [sample] = compile_spec(spec, recorded=[str(project.write("old.jsonl", [answer | {"id": "b"}]))], dry=True).samples
    assert (sample.field("criteria") or sample.row["must"]) == "b"
    with pytest.raises(EvalspecError, match=r"old\.jsonl:1"):
        compile_spec(spec, recorded=[str(project.write("old.jsonl", [answer]))], dry=True)


def test_recorded_answers_are_not_judged_without_the_context_that_their_model_gave(project):
    http = "{name: app, provider: http, base_url: 'http://127.0.0.1:1', reply: a, context: docs}"
    project.spec([{"input": "Q", "prediction": "A"}], f"template: judge\nmodel: {http}\n")
    overrides = ["model.request.q={{ question }}", "judge.model=j", "judge.prompt=faithfulness"]
    assert compile_spec(project.path / "spec.yaml", overrides, dry=True).samples
    with pytest.raises(EvalspecError, match="needs a context"):
        compile_spec(project.path / "spec.yaml", overrides, [str(project.path / "data.jsonl")], dry=True)


def test_arena_hard_and_frames_read_their_published_shapes(project, serve):
    def reply(request):
        return prefers_longer(request) if "<response_a>" in request.last else "Verdict: Correct"

    served, demos = (*model(serve(lambda request: "x" * 50)), *judged_by(serve(reply))), CONF / "data"
    files = (f"data={demos}/arena-hard/question.jsonl", f"data.join.path={demos}/arena-hard/baseline.jsonl")
    assert project.json("run", "arena-hard", *files, *served)["headline"]["value"] == pytest.approx(1 / 3)
    summary = project.json("run", "frames", f"data={demos}/frames.tsv", *served)
    assert summary["groups"]["reasoning_types"]["Numerical reasoning"]["samples"] == 2
