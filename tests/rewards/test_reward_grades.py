"""`evalspec.grader` gives the grades of `evalspec grade`, from only the columns that grading reads."""

import json
import re

import pytest
from project import compare_sections, needs_sandbox

import evalspec
from evalspec import EvalspecError

WEATHER = [{"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}]
IN_ROME = {"tools": WEATHER, "ideal": [{"weather": {"city": ["Rome"]}}]}
ADDING = {"tests": "assert add(1, 2) == 3"}
ADD = "def add(a, b):\n    return a + b"
OWN = """
from evalspec import Eval

def short(sample, answer):
    return 1 / len(answer.text) if len(answer.text) <= sample.row["most"] else None

class Longer(Eval):
    than: int = 0
    needs_ideal = False

    def grade(self, sample, answer):
        return len(answer.text) > self.than
"""


def calling(city):
    call = {"type": "function", "function": {"name": "weather", "arguments": {"city": city}}}
    return [{"role": "assistant", "tool_calls": [call]}]


def judge(request):
    prompt = request.body["messages"][0]["content"]
    if "<reference>" in prompt:
        return compare_sections(request)
    if "Rome" in prompt and "Rhymes" not in prompt and "Names" not in prompt:  # a pair
        return "Verdict: A" if 0 < prompt.find("Paris") < prompt.find("Rome") else "Verdict: B"
    return "Verdict: Yes" if len(re.findall("Paris", prompt)) == 2 else "Verdict: No"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)


def scores(spec, replies, rows, overrides=()):
    with evalspec.grader(spec, overrides) as grader:
        return [None if grade.correct is None else grade.credit for grade in grader.grade(replies, rows)]


CHECKS = [
    {"name": "city", "template": "includes"},
    {"name": "right", "template": "judge"},
    {"name": "long", "template": "own_rewards:Longer", "settings": {"than": 6}},
]
CASES = {
    "match": ({"grading": {"extract": "number", "mode": "number"}}, {"ideal": 7}, ["So 7.", "<think>7</think>8", ""]),
    "json": ({}, {"ideal": {"a": 1}}, ['{"a": 1}', "{"]),
    "choice": ({"data": {"fields": {"choices": "of"}}}, {"of": ["x", "y"], "ideal": "B"}, ["Answer: B", "Answer: A"]),
    "calls": ({"data": {"fields": {"tools": "tools"}}}, IN_ROME, [calling("Rome"), calling("Oslo"), "No."]),
    "code": ({}, ADDING, [ADD, "add = max"]),
    "rubric": ({"data": {"fields": {"criteria": "of"}}}, {"of": ["Names Paris", "Rhymes"]}, ["Paris", "Rome"]),
    "pairwise": ({"data": {"fields": {"baseline": "other"}}}, {"other": "Rome"}, ["Paris", "Oslo"]),
    "translation": ({}, {"ideal": "It is in Paris"}, ["It is in Paris", "It is in Rome"]),
    "checks": ({"checks": CHECKS}, {"ideal": "Paris"}, ["It is Paris", "Paris", "Rome"]),
    "own_rewards:short": ({}, {"most": 4}, ["a", "abcd", "abcde"]),
}


@pytest.mark.parametrize("template", [pytest.param(t, marks=[needs_sandbox] * (t == "code")) for t in CASES])
def test_the_grades_are_those_of_the_command(project, serve, template):
    settings, row, replies = CASES[template]
    spec, row = {"template": template} | settings, row | {"input": "Where?"}
    if template in ("rubric", "pairwise", "checks"):
        spec["judge"] = {"model": {"name": "j", "base_url": serve(judge).url}}
    project.write("own_rewards.py", OWN)
    project.write("spec.yaml", json.dumps(spec))
    said = [{"prediction" if isinstance(reply, str) else "messages": reply} for reply in replies]
    project.write("answers.jsonl", [row | {"id": f"q{n}"} | each for n, each in enumerate(said)])
    summary = project.json("grade", "spec.yaml", "answers.jsonl", code=3 if ":" in template else 0)
    exported = sorted(project.rows(summary), key=lambda own: own["id"])

    with evalspec.grader(spec) as grader:
        grades = grader.grade(replies, [row] * len(replies))

    assert [(grade.correct, grade.reason) for grade in grades] == [(own["correct"], own["reason"]) for own in exported]
    assert [grade.credit for grade in grades] == [own["score"] or float(bool(own["correct"])) for own in exported]
    assert grades[0].credit > grades[1].credit


@pytest.mark.parametrize(
    ("spec", "row", "right", "wrong"),
    [
        ("gsm8k", {"answer": "3 + 4 is 7\n#### 7"}, "#### 7", "#### 3"),
        ("gsm8k", {"ideal": 7}, "#### 7", "#### 3"),
        ("gsm8k", {"ground_truth": "7", "id": None}, "#### 7", "#### 3"),
        ("mmlu", {"answer": 2}, "Answer: C", "Answer: B"),
        ("mmlu", {"ideal": "C"}, "Answer: C", "Answer: B"),
        ("mmlu", {"ground_truth": 2}, "Answer: C", "Answer: B"),
        ("math500", {"ideal": r"\frac{1}{2}"}, r"\boxed{0.5}", r"\boxed{2}"),
        ("ifeval", {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}, "Yes", "Yes, sir"),
    ],
)
def test_a_shipped_spec_needs_no_data_and_writes_no_file(project, spec, row, right, wrong):
    assert scores(spec, [right, wrong], [row, row]) == [1, 0]
    assert not list(project.path.iterdir())


def test_a_mapping_may_inherit_and_be_overridden():
    assert scores({"defaults": ["trivia"]}, ["paris"], [{"ideal": "Paris"}]) == [1]
    assert scores({"defaults": ["trivia"]}, ["paris"], [{"ideal": "Paris"}], ["grading.ignore_case=false"]) == [0]


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("hellaswag", [], "scored by log-probability"),
        ("lambada", [], "scored by log-probability"),
        ("gpqa-diamond", [], "Set choice.shuffle=false"),
        ("gsm8k", ["data.fields.ideal='{{ answers | random }}'"], "draws at random"),
        ("gsm8k", ["budget.tokens=5"], "budget has no effect"),
        ({"template": "match", "gradng": {}}, [], 'Did you mean "grading"'),
        ({"template": "match", "code": {"timeout": 1}}, [], "code has no effect"),
        ({}, [], "template is missing"),
        ({"template": len}, [], "module:name"),
    ],
)
def test_a_spec_that_cannot_work_is_refused(spec, overrides, message):
    with pytest.raises(EvalspecError, match=message):
        evalspec.grader(spec, overrides)


JUDGE = {"model": {"name": "j", "base_url": "http://127.0.0.1:9/v1"}}  # never asked
FACTS = {"template": "checks", "checks": [{"name": "facts", "template": "includes", "ideal": "facts"}]}
RUBRIC = {"template": "rubric", "judge": JUDGE, "data": {"fields": {"criteria": "of"}}}


@pytest.mark.parametrize(
    ("spec", "row", "message"),
    [
        ("gsm8k", {"solution": "7"}, "answer.*Its columns are: solution"),
        ("gsm8k", {"ideal": "seven"}, "<rows>:1: .*not a number"),
        ("ifeval", {"ideal": "7"}, "instruction_id_list"),
        ({"template": "judge", "judge": JUDGE}, {"ideal": "7"}, "no question"),
        (FACTS, {"fact": "7"}, '"facts", which is no column'),
        (RUBRIC, {"input": "?", "of": [{"text": "Rhymes", "points": -2}]}, "rubric.weight=points"),
    ],
)
def test_a_row_that_cannot_be_graded_is_refused(spec, row, message):
    with pytest.raises(EvalspecError, match=message):
        scores(spec, ["7"], [row])


def test_a_check_may_apply_to_no_row_of_a_call():
    spec = FACTS | {"checks": [*FACTS["checks"], {"name": "city", "template": "includes"}]}
    assert scores(spec, ["Paris"], [{"ideal": "Paris", "facts": None}]) == [1]


@needs_sandbox
def test_rows_that_share_an_id_are_each_graded_by_their_own_tests():
    rows = [{"id": "a", **ADDING}, {"id": "a", "tests": "assert neg(1) == -1"}]
    reply = f"```python\n{ADD}\n```\n\n```python\ndef neg(a):\n    return -a\n```"
    assert scores({"template": "code"}, [reply, reply], rows) == [1, 1]


@needs_sandbox
def test_tests_that_pass_unsolved_are_refused_in_any_call_and_in_that_alone():
    with evalspec.grader({"template": "code"}) as grader:
        assert grader.grade([ADD], [ADDING])[0].correct
        with pytest.raises(EvalspecError, match="pass with no solution"):
            grader.grade([ADD], [{"tests": "try:\n    assert add(1, 2) == 3\nexcept NameError:\n    pass"}])
        assert grader.grade([ADD], [ADDING])[0].correct
