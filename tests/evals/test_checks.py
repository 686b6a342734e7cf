"""template: checks, and the JUnit file that says which check failed."""

import json
from xml.etree import ElementTree

import pytest
from agents import native
from endpoint import chat, error
from project import model

from evalspec import EvalspecError
from evalspec.compiler import compile_spec
from evalspec.support import limits

SHEET = """\
id,question,must,forbidden,kind,context
both,Refund?,30 days|receipt,guarantee,text,Refunds take 30 days.
lacks,Refund again?,30 days|receipt|,,text,
promise,Delivery?,,guarantee,text,
order,Order?,,,json,
broken,Order again?,,,json,
"""
REPLIES = {
    "Refund?": "Within 30 days, with a receipt.",
    "Refund again?": "<think>A receipt?</think>Within 30 days.",
    "Delivery?": "We guarantee Monday.\x1b",
    "Order?": '```json\n{"total": 3}\n```',
    "Order again?": '{"total": "three"}',
}
SPEC = """\
template: checks
data: {path: cases.csv, fields: {context: context}}
checks:
  - {name: facts, template: includes, ideal: "{{ must.split('|') }}", all: true}
  - {name: no_promise, template: includes, ideal: forbidden, negate: true}
  - {name: shape, schema: order.schema.json, where: kind == "json"}
  - {name: faithful, template: judge, judge: {prompt: faithfulness}, weight: 2}
  - {name: fast, assert: seconds < 400}
"""
ORDER = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}


@pytest.fixture
def shop(project, serve):
    """The command that runs the spec, its model and its judge."""
    project.write("cases.csv", SHEET)
    project.write("spec.yaml", SPEC)
    project.write("order.schema.json", json.dumps(ORDER))
    endpoint, judge = serve(lambda request: REPLIES[request.last]), serve(lambda request: "Verdict: Faithful")
    return ("run", "spec.yaml", *model(endpoint), *model(judge, "j", "judge.model")), endpoint, judge


@pytest.mark.slow
def test_each_row_gets_its_own_checks_and_each_failure_is_named(project, shop):
    command, _, judge = shop
    summary = project.json(*command)
    rates = {name: value for name, value in summary["metrics"].items() if name.startswith("check:")}
    assert rates == {
        "check:facts": 0.5,
        "check:no_promise": 0.5,
        "check:shape": 0.5,
        "check:faithful": 1,
        "check:faithful:share:Faithful": 1,
        "check:faithful:share:Unfaithful": 0,
        "check:fast": 1,
    }
    assert (summary["headline"]["metric"], summary["headline"]["value"]) == ("accuracy", 0.4)
    assert summary["metrics"]["score"] == pytest.approx(3.5 / 5)
    assert "<context>\nRefunds take 30 days.\n</context>" in judge.requests[0].last
    assert [check["name"] for check in project.rows(summary)[0]["checks"]] == [
        "facts",
        "no_promise",
        "faithful",
        "fast",
    ]
    wrong = project("show", summary["path"], "--wrong").stdout
    for said in ('facts: expected "receipt"', 'no_promise: found "guarantee"', "shape: at $.total, 'three' is not"):
        assert said in wrong

    for _ in range(2):
        project("export", summary["path"], "--to", "results.xml")
    suite = ElementTree.parse(project.path / "results.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["5", "3", "0"]
    assert suite.find("testcase[@name='lacks']/failure").get("message") == 'facts: expected "receipt"'


@pytest.mark.slow
def test_editing_one_check_pays_for_no_other_and_the_saved_spec_runs(project, shop):
    command, endpoint, judge = shop
    project(*command)
    edited = project.json(*command, "checks.0.all=false", "checks.3.weight=5", "metric=check:facts")
    assert edited["headline"]["value"] == 1
    assert project.json("run", f"{edited['path']}/spec.yaml")["path"] == edited["path"]
    assert (len(endpoint.requests), len(judge.requests)) == (5, 1)


def test_recorded_answers_get_the_datas_columns_and_no_verdict_on_their_seconds(project, shop):
    command, _, _ = shop
    project.write("old.jsonl", [{"question": question, "prediction": reply} for question, reply in REPLIES.items()])
    grade = ("grade", "spec.yaml", "old.jsonl", *command[4:])
    summary = project.json(*grade, code=3)
    assert summary["counts"]["ungraded"] == 2  # the others fail another check
    assert project.rows(summary)[0]["reason"] == "fast: this answer's seconds were never recorded"
    assert project.json(*grade, "checks.4.assert=answer")["metrics"]["accuracy"] == 0.4


def test_junit_keeps_errors_apart_and_private_text_out(project, serve):
    def reply(request):
        return error(400, "secret refused") if "three" in request.last else "secret one"

    rows = [{"id": name, "input": f"secret {name}", "ideal": f"secret {name}"} for name in ("one", "two", "three")]
    spec = project.spec(rows, "template: checks\nchecks: [{name: same, template: match}]\nrollouts: 2\n")
    summary = project.json("run", spec, *model(serve(reply)), "data.private=true", code=3)
    text = project("export", summary["path"], "--format", "junit").stdout
    outcomes = {case.get("name"): [each.tag for each in case] for case in ElementTree.fromstring(text).iter("testcase")}
    assert outcomes == {"one": [], "two": ["failure"], "three": ["error"]}
    assert "2 of 2 rollouts: same" in text
    assert "secret" not in text


def test_a_check_may_have_its_own_judge_which_gets_nothing_of_the_others(project, serve):
    shared, own = serve(lambda request: "Verdict: Correct"), serve(lambda request: "Rating: 4")
    checks = [
        {"name": "a", "template": "judge"},
        {"name": "b", "template": "judge", "judge": {"model": {"name": "k", "base_url": own.url}, "scale": [1, 5]}},
    ]
    spec = project.spec([{"input": "Q", "ideal": "A"}], f"template: checks\nchecks: {json.dumps(checks)}\n")
    project.env["JUDGE_KEY"] = "sk-of-the-shared-judge"
    keyed = (*model(shared, "j", "judge.model"), "judge.model.api_key_env=JUDGE_KEY")
    summary = project.json("run", spec, *model(serve(lambda request: "A")), *keyed)
    assert summary["metrics"]["score"] == 0.875
    assert [summary["usage"][role]["requests"] for role in ("judge", "judge:b")] == [1, 1]
    assert "sk-of" in str(shared.requests[0].headers) and "sk-of" not in str(own.requests[0].headers)


def test_an_answer_that_an_assert_cannot_read_fails_it(project, serve):
    replies = {
        "json": chat('{"n": 2}', usage=(1, 7)),
        "prose": "Two.",
        "empty": "",
        "call": native(("look", {})),
        "text-limit": chat('{"n": 2}', usage=(1, 7)),
        "no-key": '{"m": 2}',
        "null": '{"n": null}',
    }
    rows = [{"id": name, "input": name, "most": "3" if name == "text-limit" else 3} for name in replies]
    checks = [
        {"name": "n", "assert": "(answer | fromjson).n < row.most and tokens == 7", "where": "id != 'call'"},
        {"name": "calls", "assert": "tool_calls == 1", "where": "id == 'call'"},
        {"name": "polite", "template": "includes", "ideal": "{{ 'rude' }}", "negate": True, "where": "id == 'empty'"},
    ]
    spec = project.spec(rows, f"template: checks\nchecks: {json.dumps(checks)}\n")
    found = project.rows(project.json("run", spec, *model(serve(lambda request: replies[request.last]))))
    assert [row["correct"] for row in found] == [True, False, False, True, True, False, False]
    assert [check["correct"] for check in found[2]["checks"]] == [False, False]


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ([{"name": "a", "template": "includes", "ideal": "mustt"}], 'no column. Did you mean "must"?'),
        ([{"name": "a", "template": "includes", "ideal": "must"}], "data.jsonl:2: no check applies"),
        ([{"name": "a", "template": "includes", "ideal": "{{ n.split('|') }}"}], "needs the filter string"),
        ([{"name": "a", "template": "includes"}], "has no ideal, nor has any row"),
        ([{"name": "a", "template": "include"}], 'Did you mean "includes"?'),
        ([{"name": "a", "template": "match", "negat": True}], 'Did you mean "negate"?'),
        ([{"name": "a", "template": "match", "grading": {"mode": "exat"}}], 'Did you mean "exact"?'),
        ([{"name": "a", "template": "match", "assert": "true"}], "exactly one of"),
        ([{"name": "a", "template": "judge"}], "needs a judge"),
        ([{"name": "a", "assert": "secs < 2"}], 'Did you mean "seconds"?'),
        ([{"name": "a", "assert": "answer == row.mustt"}], 'no column. Did you mean "must"?'),
        ([{"name": "a", "template": "match", "ideal": "{{ row.mustt }}"}], 'no column. Did you mean "must"?'),
        ([{"name": "a", "assert": "answer | length < row.must"}], 'the cell "x" is no plain number'),
        ([{"name": "a", "assert": "tokens < row.must.most"}], "data.jsonl:1: no check applies"),
        ([{"name": "a", "assert": "true"}, {"name": "b", "assert": "true", "where": "n > 9"}], "b applies to no row"),
        ([{"name": "a", "assert": "true", "where": "{{ n }} > {{ 9 }}"}], "always true"),
        ([{"name": "a", "assert": "true", "grading": {"mode": "exact"}}], "the check a does not use it"),
        ([{"name": "a", "assert": "{{ 1 }} < {{ 0 }}"}], "always true"),
        ([{"name": "a", "assert": "true", "all": True}], "all means nothing"),
        ([{"name": "a", "assert": "true"}] * 2, 'another check is named "a"'),
        ([{"assert": "true"}], "checks.0.name is missing"),
        ([{"name": "a", "schema": {"type": "objet"}}], "the schema is not valid"),
        ([{"name": "a", "schema": {"$ref": "other.json"}}], "under its $defs"),
        ([{"name": "a", "schema": {"$ref": "#/$defs/none"}}], "under its $defs"),
        ([{"name": "a", "schema": {"items": {"requried": ["a"]}}}], 'Did you mean "required"?'),
        ([{"name": "a", "schema": {"name": "x", "schema": {"total": {"type": "integer"}}}}], "under properties"),
        ([{"name": "a", "schema": {"format": "postcode"}}], '"postcode", which cannot be checked'),
        ([{"name": "a", "schema": {"format": "datetime"}}], 'Did you mean "date-time"?'),
        ([{"name": "a", "schema": "absent.json"}], "absent.json"),
        ([{"name": f"c{n}", "assert": "true"} for n in range(limits.CHECKS + 1)], "over the limit of 100 checks"),
    ],
)
def test_a_mistake_in_the_checks_is_named_before_any_request(project, checks, message):
    rows = [{"input": "a", "must": "x", "n": 4}, {"input": "b", "must": None, "n": 5}]
    project.spec(rows, f"template: checks\nchecks: {json.dumps(checks)}\n")
    with pytest.raises(EvalspecError) as caught:
        compile_spec(project.path / "spec.yaml", dry=True)
    assert message in str(caught.value)


def test_a_column_that_a_row_lacks_is_blank(project):
    rows = [{"input": "a", "kind": "json", "must": "x"}, {"input": "b"}, {"input": "c", "kind": None, "must": None}]
    checks = [
        {"name": "facts", "template": "includes", "ideal": "{{ row['must'].split('|') }}"},
        {"name": "prose", "assert": "answer | length > 0", "where": "kind != 'json'"},
    ]
    project.write("data.jsonl", [row | {"prediction": "x"} for row in rows])
    project.write("spec.yaml", f"template: checks\nchecks: {json.dumps(checks)}\n")
    found = project.rows(project.json("grade", "spec.yaml", "data.jsonl"))
    assert [[check["name"] for check in row["checks"]] for row in found] == [["facts"], ["prose"], ["prose"]]
