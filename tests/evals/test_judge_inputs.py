"""What a judge is shown, and which runs count as judged alike."""

import re
from pathlib import Path

import pytest
from project import add, compare_sections, model, sums

from evalspec import EvalspecError
from evalspec.compiler import compile_spec

LABELS = "---\nlabels: {Good: true, Bad: false}\n---\n"
JUDGE = "judge: {model: {name: j, base_url: 'http://127.0.0.1:9/v1'}}\n"


def judged_by(endpoint):
    return model(endpoint, "j", "judge.model")


def refusal(project, rows, text, *overrides):
    """No text if the spec compiles."""
    project.write("data.jsonl", rows)
    try:
        compile_spec(project.write("spec.yaml", JUDGE + text), overrides, dry=True)
    except EvalspecError as error:
        return str(error)
    return ""


def test_runs_that_differ_in_their_filters_have_folders_of_their_own_and_share_replies(project, serve):
    judge = serve(compare_sections)
    command = ("run", project.spec(sums(3), "template: judge\n"), *model(serve(lambda r: f"{add(r)} x")))
    plain, filtered, same = (
        project.json(*command, *judged_by(judge), *settings)
        for settings in ([], ["grading.filters=[{regex: x}]"], ["grading.filters=[strip]"])
    )
    assert len({plain["path"], filtered["path"], same["path"]}) == 3
    assert [all(row["correct"] for row in project.rows(summary)) for summary in (plain, filtered)] == [True, False]
    assert len(judge.requests) == 6


def test_every_setting_of_a_judged_run_changes_its_folder(project):
    spec = project.path / project.spec(sums(1), "template: judge\n" + JUDGE)
    settings = ["grading.extract=number", "grading.until=x", "grading.truncated=wrong", "grading.filters=[strip]"]
    settings += ["judge.metrics.mine=Correct", "judge.metrics.mine=Incorrect", "seed=0"]
    assert len({compile_spec(spec, [setting], dry=True).path for setting in settings}) == len(settings)


def test_a_prompt_without_the_answer_is_refused_before_any_request(project, serve):
    project.write("own.jinja", LABELS + "Is {answer} the same as {ideal}?")
    server = serve(add)
    command = ("run", project.spec(sums(1), "template: judge\n"), *model(server), *judged_by(server))
    said = project(*command, "judge.prompt=own.jinja", code=2).stderr
    assert "Write {answer} with two braces" in said and "Write {ideal} with two braces" in said
    assert not server.requests


@pytest.mark.parametrize(
    ("template", "prompt", "unseen"),
    [
        ("judge", "{{ question }} {# {{ answer }} #}", "answer"),
        ("judge", "{{ answer }} ${question}", "question"),
        ("rubric", "{{ answer }}", "criterion"),
        ("pairwise", "{{ first }} {second}", "second"),
        ("judge", "{{ transcript }} {question}", None),
        ("judge", r"{{ answer }} \boxed{ideal} {verdict} {{ '{context}' }}", None),
        ("judge", "{{ answer }} {{ ideals }} Reply as {answer} or {ideal}", None),
    ],
)
def test_a_prompt_must_show_what_it_is_meant_to(project, template, prompt, unseen):
    prompt = project.write("own.jinja", LABELS + prompt)
    field = {"judge": "input", "rubric": "criteria", "pairwise": "baseline"}[template]
    text = f"template: {template}\ndata: {{path: data.jsonl, fields: {{{field}: input}}}}\n"
    said = refusal(project, sums(1), text, f"judge.prompt={prompt}")
    assert f"never uses {{{{ {unseen} }}}}" in said if unseen else not said


CONTEXTS = [{"input": str(n), "text": text} for n, text in enumerate(["known", "", None, [], [" "]])]
WITH_CONTEXT = "template: judge\ndata: {path: data.jsonl, fields: {context: text}}\n"


def test_rows_without_the_context_that_a_judge_needs_are_refused(project, serve):
    project.write("data.jsonl", CONTEXTS)
    server = serve(add)
    command = ("run", project.write("spec.yaml", WITH_CONTEXT), *model(server), *judged_by(server))
    said = project(*command, "judge.prompt=faithfulness", code=2).stderr
    assert re.findall(r"data.jsonl:(\d): the context is empty", said) == list("2345")
    assert not server.requests


@pytest.mark.parametrize("shown", ["{% if context %}Given: {{ context }}{% endif %}", "{{ context or 'none' }}"])
def test_a_prompt_may_provide_for_an_empty_context(project, shown):
    prompt = project.write("own.jinja", LABELS + "{{ answer }} " + shown)
    assert not refusal(project, CONTEXTS, WITH_CONTEXT, f"judge.prompt={prompt}")


RUBRIC = "template: rubric\ndata: {path: data.jsonl, fields: {criteria: criteria}}\n"


def test_points_are_refused_until_the_spec_says_what_they_are(project, serve):
    criteria = [{"text": "a", "points": 5}, {"text": "b", "points": -10}]
    project.write("data.jsonl", [{"input": "q", "criteria": criteria}])
    server = serve(lambda request: "Verdict: Yes")
    command = ("run", project.write("spec.yaml", RUBRIC), *model(server), *judged_by(server))
    assert "set rubric.weight=points" in project(*command, code=2).stderr
    assert not server.requests
    assert [project.json(*command, f"rubric.weight={key}")["metrics"]["score"] for key in ("points", 1)] == [0, 1]


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        ({"score": "5"}, {"score": "-1.5"}, True),
        ({"weight": 2}, {"points": -10}, True),
        ({}, {"points": 3}, True),
        ({"points": -1}, {"points": -1}, True),
        ({"points": 2}, {"points": 2}, False),
        ({"id": 1, "criterion_id": 7}, {"id": 2, "criterion_id": 8}, False),
        ({"Weight": 1, "year": 1999}, {"Weight": 2, "year": 2000}, False),
        ({"tags": 1, "is_new": True}, {"tags": 2, "is_new": False}, False),
    ],
)
def test_only_a_number_that_could_be_a_weight_is_refused(project, first, second, is_refused):
    said = refusal(project, [{"input": "q", "criteria": [{"text": "a"} | first, {"text": "b"} | second]}], RUBRIC)
    assert "which nothing reads" in said if is_refused else not said


def test_a_formula_may_not_take_the_name_of_a_metric(project):
    text = "template: judge\ndata: data.jsonl\n"
    assert "judge.metrics.accuracy has the name" in refusal(project, sums(1), text, "judge.metrics.accuracy=Correct")


def test_live_fails_a_rubric_judge_that_passes_everything(project, serve):
    project.write("data.jsonl", [{"input": word, "criteria": word} for word in "ab"])
    server = serve(lambda request: "Verdict: Yes")
    command = ("validate", project.write("spec.yaml", RUBRIC), *model(server), *judged_by(server), "--live")
    assert "Do not trust this judge: it lets nonsense pass" in project(*command, code=2).stderr


class Personas:
    """A baseline run of one question under several system messages, and pairs against it."""

    def __init__(self, project, serve, personas):
        self.project, self.judge = project, serve(lambda request: "Verdict: Tie")
        self.model = model(serve(lambda request: f"as {request.body['messages'][0]['content']}"))
        project.write("spec.yaml", "template: match\ndata: {path: data.jsonl, fields: {system: who}}\n")
        self.baseline = Path(self.run(personas)["path"])

    def write(self, personas):
        self.project.write("data.jsonl", [{"input": "q", "ideal": "a", "who": who} for who in personas])

    def run(self, personas, *settings, code=0):
        self.write(personas)
        return self.project.json("run", "spec.yaml", *self.model, *settings, code=code)

    @property
    def against(self):
        return ["template=pairwise", f"pairwise.run={self.baseline}", *judged_by(self.judge)]

    def baselines(self, personas, code=0):
        rows = self.project.rows(self.run(personas, *self.against, code=code))
        return [(row.get("values") or {}).get("baseline") for row in rows]


def test_reordered_rows_meet_the_baseline_of_their_own_system_message(project, serve):
    personas = Personas(project, serve, ["pirate", "judge"])
    assert personas.baselines(["cook", "judge", "pirate"], code=3) == [None, "as judge", "as pirate"]


def test_a_question_that_is_asked_once_meets_its_baseline_under_any_system_message(project, serve):
    assert Personas(project, serve, ["pirate"]).baselines(["cook"]) == ["as pirate"]


def test_rows_that_only_their_position_would_pair_are_refused(project, serve):
    personas = Personas(project, serve, ["pirate", "judge"])
    personas.write(["a judge", "a pirate"])
    assert "in data.fields.id" in project("run", "spec.yaml", *personas.model, *personas.against, code=2).stderr
