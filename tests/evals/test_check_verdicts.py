"""No check passes an answer by a misread cell, by default, or by what a reply did not get to say."""

import json

import pytest
from endpoint import chat, error
from project import model

from evalspec.grading.assertion import Assertion
from evalspec.grading.check_formats import FORMATS

ORDER = {
    "type": "object",
    "properties": {"format": {"type": "string", "nullable": True}, "at": {"format": "date-time"}},
    "required": ["at"],
    "x-note": 1,
}
FORBIDS = {"template": "includes", "ideal": "{{ 'guarantee' }}", "negate": True}
WRAPPED = {"name": "order", "strict": True, "schema": ORDER}


def cut_off(text):
    return chat(text, finish="length")


# The check, the reply and the outcome. Each has a row with the same cells.
CELLS = {"may": "FALSE", "n": "5", "kind": "JSON", "blank": "", "pets": "['cat']"}
CASES = [
    ({"assert": "row.may or 'sorry' not in answer"}, "sorry", False),
    ({"assert": "true", "where": "not may and n != 2 and kind == 'json'"}, "x", True),
    ({"assert": "answer | length == row.n"}, "hello", True),
    ({"assert": "answer == row.n | int"}, "5", True),
    ({"assert": "row.blank or answer == 'a'"}, "b", False),
    ({"assert": "not row.blank or row.blank in answer"}, "b", True),
    ({"assert": "answer | int < 100"}, "I do not know", False),
    ({"assert": "answer | float < 100"}, "42.5", True),
    ({"assert": "answer < 100"}, "many", False),
    ({"assert": "answer | int > 100", "negate": True}, "I do not know", False),
    ({"assert": "(answer | fromjson).error", "negate": True}, "no JSON", False),
    ({"assert": "(answer | fromjson).error", "negate": True}, '{"error": false}', True),
    ({"assert": "(answer | fromjson).n == 3"}, '{"n": "3"}', False),
    ({"assert": r"not answer | regex_search('\bcat\b')"}, "a cat", False),
    ({"assert": r"answer | regex_search('\d+') == row.n | int"}, "It is 5.", True),
    ({"assert": "answer | int == 3"}, "3.7", False),
    ({"assert": "answer | int(0) < 4"}, "3.7", True),
    ({"assert": "answer | int is odd"}, "3.0", True),
    ({"assert": "(answer | float * 10) | int == 37"}, "3.75", True),
    ({"assert": "answer | wordcount == row.n"}, "- Don't pay $1,000.50 for well-known", True),
    ({"assert": "answer | wordcount < 5"}, "这句话没有空格。", False),
    ({"assert": "answer in row.pets"}, "a", False),
    ({"assert": "answer in row.pets"}, "cat", True),
    (FORBIDS, "We GUARANTEE it", False),
    (FORBIDS | {"ideal": "{{ 'full refund' }}"}, "You get a full\nrefund", False),
    (FORBIDS, "<think>guarantee?</think>We hope so", True),
    (FORBIDS | {"grading": {"ignore_case": False}}, "We GUARANTEE it", True),
    ({"schema": WRAPPED}, "{}", False),
    ({"schema": {"type": "json_schema", "json_schema": WRAPPED}}, '{"at": "yesterday"}', False),
    ({"schema": WRAPPED}, '{"at": "2024-02-29T10:00:00Z", "format": null}', True),
    ({"schema": {"pattern": "\bcat\b"}}, '"a cat"', True),
    ({"schema": {"pattern": "^[^\x01-\x02]*$"}}, '"f(1)"', True),
    ({"schema": {"patternProperties": {"\bid\b": {"type": "integer"}}}}, '{"id": "x"}', False),
    ({"schema": {"required": ["at"]}}, "42", False),
    ({"schema": {"required": ["at"]}}, '{"at": 1}', True),
    ({"schema": {"multipleOf": 0.01}}, "19.99", True),
    ({"schema": {"multipleOf": 0.01}}, "19.995", False),
    ({"schema": {"multipleOf": 0.01}}, "1e999", False),
    (FORBIDS, cut_off("We can"), False),
    ({"assert": "'guarantee' not in answer"}, cut_off("We can"), False),
    ({"assert": "'guarantee' in answer", "negate": True}, cut_off("We can"), False),
    ({"assert": "'We' in answer"}, cut_off("We can"), True),
]


def write_spec(project, checks, more=""):
    return project.write("spec.yaml", f"template: checks\ndata: data.csv\nchecks: {json.dumps(checks)}\n{more}").name


def outcomes(project, summary):
    return [{check["name"]: check["correct"] for check in row["checks"]} for row in project.rows(summary)]


def test_each_check_gives_the_outcome_that_its_author_meant(project, serve):
    rows = [",".join([str(number), *CELLS.values()]) for number in range(len(CASES))]
    project.write("data.csv", "\n".join([",".join(["input", *CELLS]), *rows]))
    checks = [
        check | {"name": f"c{number}", "where": f"input == {number} and ({check.get('where', 'true')})"}
        for number, (check, _, _) in enumerate(CASES)
    ]
    endpoint = serve(lambda request: CASES[int(request.last)][1])
    summary = project.json("run", write_spec(project, checks), *model(endpoint))
    assert outcomes(project, summary) == [{f"c{number}": case[2]} for number, case in enumerate(CASES)]


def test_a_forbidden_word_is_found_outside_what_the_spec_extracts(project, serve):
    project.write("data.csv", "input,ideal\nq,4\n")
    checks = [{"name": "right", "template": "match"}, FORBIDS | {"name": "modest"}]
    spec = write_spec(project, checks, "grading: {extract: final_answer}\n")
    summary = project.json("run", spec, *model(serve(lambda request: "I guarantee it.\nFinal answer: 4")))
    assert outcomes(project, summary) == [{"right": True, "modest": False}]


def test_a_row_skips_an_assert_that_would_search_for_its_blank_cell(project, serve):
    project.write("data.csv", "input,word\na,rude\nb,\n")
    checks = [{"name": "any", "assert": "true"}, {"name": "polite", "assert": "row.word not in answer"}]
    summary = project.json("run", write_spec(project, checks), *model(serve(lambda request: "Hello")))
    assert outcomes(project, summary) == [{"any": True, "polite": True}, {"any": True}]


def test_one_failed_check_makes_an_answer_wrong_though_another_has_no_verdict(project, serve):
    project.write("data.csv", "input,ideal\nshort,a\nmuch too long,a\n")
    checks = [{"name": "judged", "template": "judge"}, {"name": "brief", "assert": "answer | length < 9"}]
    judge = model(serve(lambda request: "No idea."), "j", "judge.model")
    summary = project.json("run", write_spec(project, checks), *model(serve(lambda r: r.last)), *judge, code=3)
    assert [row["correct"] for row in project.rows(summary)] == [None, False]


@pytest.mark.parametrize("command", [("validate", "spec.yaml"), ("grade", "spec.yaml", "data.csv")])
def test_a_check_may_apply_only_to_rows_that_this_run_leaves_out(project, command):
    project.write("data.csv", "input,kind,prediction\na,text,x\nb,json,x\n")
    write_spec(project, [{"name": "any", "assert": "true"}, {"name": "j", "schema": {}, "where": "kind == 'json'"}])
    assert "applies to no row" not in project(*command, "data.where=kind == 'text'").stderr
    assert "j applies to no row" in project(*command, "checks.1.where=kind == 'jsno'", code=2).stderr


def test_tool_calls_are_not_counted_where_none_are_recorded(project, serve):
    project.write("data.csv", "input,prediction\na,x\n")
    project.write("app.py", "def reply(messages):\n    return 'x'\n")
    spec = write_spec(project, [{"name": "calls", "assert": "tool_calls == 0"}])
    endpoint = serve(lambda request: error(500, "never asked"))
    http = [*model(endpoint), "model.provider=http", "model.request={q: '{{ question }}'}", "model.reply=a"]
    assert "an http application reports none" in project("run", spec, *http, code=2).stderr
    assert not endpoint.requests
    assert "have no messages" in project("grade", spec, "data.csv", code=2).stderr
    assert "returned only text" in project("run", spec, "model=python:app:reply", code=2).stderr


@pytest.mark.parametrize(
    ("source", "applies"),
    [
        ("row.blank in answer", False),
        ("row.null | lower not in answer", False),
        ("answer.startswith(row.absent)", False),
        ("answer | length < row.blank | int", False),
        ("answer | length < 3 and answer == row.blank", False),
        ("'a' in answer or row.blank in answer", False),
        ("answer in row.blank.split('|')", False),
        (r"answer | regex_search('\b' ~ row.blank)", False),
        ("tokens <= row.absent.most", False),
        ("answer == row['blank'] if row.yes else true", False),
        ("row.blank or row.null or row.absent or 'a' in answer", True),
        ("row.no and row.blank in answer", True),
        ("answer == row.blank if row.blank else true", True),
        ("row.blank == '' or row.blank in answer", True),
        ("row.absent is not defined or row.absent in answer", True),
        ("row.blank | length == 0 or row.blank in answer", True),
        ("answer | length < (row.blank or 9)", True),
        ("answer | length < row.blank | int(9) + row.absent | default(1) + row.get('absent', 1)", True),
        ("answer.startswith(row.yes.lower()[:2])", True),
    ],
)
def test_whether_a_blank_skips_an_assert_depends_on_the_row_alone(source, applies):
    row = {"blank": " ", "null": None, "yes": "TRUE", "no": "FALSE"}
    assert Assertion(source, negate=False).applies_to(row) is applies


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("'Lima' in answer and answer | length > 3", True),
        ("'Lima' in answer or 'Cusco' not in answer", True),
        ("answer == 'Lima is' and seconds < 9", True),
        ("row.may or 'Cusco' not in answer", True),
        ("'Lima' in answer and 'Cusco' not in answer", False),
        ("not ('Cusco' in answer or 'Quito' in answer)", False),
        ("answer.count('Cusco') == 0", False),
        ("answer | regex_search('Cusco') is none", False),
        ("3 < answer | length < 200", False),
        ("false if 'Cusco' in answer else true", False),
        ("tokens < 50", False),
    ],
)
def test_a_cut_off_reply_counts_only_for_what_it_has_said(source, counts):
    assertion, variables = Assertion(source, negate=False), {"answer": "Lima is", "tokens": 2, "seconds": 1}
    assert assertion.holds(variables | {"row": {"may": "yes"}})
    assert assertion.is_settled(variables | {"row": {"may": "yes"}}) is counts


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("date-time", "2024-01-02t03:04:05.6+01:00", "2024-01-02 03:04"),
        ("time", "23:59:60Z", "24:00:00Z"),
        ("duration", "P1DT2H", "PT"),
        ("email", "a.b+c@example.org", "ask me @ home"),
        ("hostname", "a-b.example.org", "-a.org"),
        ("uri", "https://example.org/a%20b?c#d", "example.org"),
        ("uri-reference", "../a", "a b"),
    ],
)
def test_a_format_is_checked(name, valid, invalid):
    assert (FORMATS[name](valid), FORMATS[name](invalid), FORMATS[name](3)) == (True, False, True)
