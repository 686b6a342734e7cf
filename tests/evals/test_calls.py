"""The calls template, through the real command."""

import json

import pytest
from endpoint import chat
from openai.types.chat import ChatCompletionFunctionToolParam
from project import model, needs_shared, shared_rows, some_and_all
from pydantic import TypeAdapter

ADD = {"name": "math.add", "parameters": {"type": "dict", "properties": {"x": {"type": "float"}}, "required": ["x"]}}
ONE = [{"math.add": {"x": [1.0]}}]


def spec(project, rows, more=""):
    project.write("data.jsonl", rows)
    return project.write("spec.yaml", f"template: calls\ndata: {{path: data.jsonl, fields: {{tools: f}}}}\n{more}").name


def tool_calls(*arguments):
    functions = [{"name": "math_add", "arguments": text} for text in arguments]
    return [{"id": f"call{n}", "type": "function", "function": each} for n, each in enumerate(functions)]


def calling(*arguments):
    return chat(None, "tool_calls", tool_calls=tool_calls(*arguments))


def test_functions_are_offered_once_and_the_calls_are_graded(project, serve):
    replies = {
        "right": calling('{"x": 1}'),
        "wrong": calling('{"x": 2}'),
        "twice": calling('{"x": 1}', '{"x": 1}'),
        "broken": calling('{"x": '),
        "as text": '[{"name": "math_add", "arguments": {"x": 1}}]',
        "empty": "",
    }
    server = serve(lambda request: replies[request.last])
    rows = [{"input": text, "f": [ADD], "ideal": ONE} for text in replies]
    done = project("run", spec(project, rows), *model(server), "--json", code=3)
    graded = project.rows(json.loads(done.stdout))
    assert [row["correct"] for row in graded] == [True, False, False, False, None, False]
    assert json.loads(graded[0]["extracted"]) == [{"name": "math_add", "arguments": {"x": 1}}]
    assert "parser" in graded[4]["error"] and len(server.requests) == len(rows)
    [tool] = server.requests[0].body["tools"]
    assert TypeAdapter(ChatCompletionFunctionToolParam).validate_python(tool) == tool
    assert (tool["function"]["name"], tool["function"]["parameters"]["type"]) == ("math_add", "object")

    replies["as text"] = calling('{"x": 1}')
    rows[0]["f"], rows[1]["ideal"] = [ADD | {"description": "Adds."}], [{"math_add": {"x": [2]}}]
    summary = project.json("run", spec(project, rows), *model(server))
    assert (summary["metrics"]["accuracy"], len(server.requests)) == (3 / 6, len(rows) + 2)


def test_a_python_model_that_takes_tools_is_given_the_rows_functions(project):
    code = """
def app(messages, tools):
    function = {"name": tools[0]["function"]["name"], "arguments": '{"x": 1}'}
    return {"role": "assistant", "tool_calls": [{"id": "1", "type": tools[0]["type"], "function": function}]}
"""
    project.write("mine.py", code)
    summary = project.json("run", spec(project, [{"input": "q", "f": [ADD], "ideal": ONE}]), "model=python:mine:app")
    assert summary["metrics"]["accuracy"] == 1


def test_a_python_model_keeps_its_own_tools_where_a_row_offers_none(project):
    project.write("mine.py", "def app(messages, tools=('mine',)):\n    return tools[0]\n")
    summary = project.json("run", project.spec([{"input": "q", "ideal": "mine"}]), "model=python:mine:app")
    assert summary["metrics"]["accuracy"] == 1


def test_validate_shows_the_functions(project):
    stdout = project("validate", spec(project, [{"input": "q", "f": [ADD], "ideal": ONE}])).stdout
    assert '[function] {"name": "math_add"' in stdout


def test_only_a_finished_reply_that_tries_no_call_declines(project, serve):
    declining = {"text": "I cannot.", "empty": "", "named": "I only have math_add(x), which adds."}
    others = {
        "call": calling('{"x": 1}'),
        "nameless": chat(None, "tool_calls", tool_calls=[{"id": "1", "function": {"arguments": "{}"}}]),
        "malformed": chat(None, "MALFORMED_FUNCTION_CALL"),
        "broken": '<tool_call>{"name": "math_add", "arguments": {"x": }}</tool_call>',
        "cut": chat("Let me", "length"),
        "thinking": "<think>Perhaps I should",
    }
    replies = declining | others
    rows = [{"input": text, "f": [ADD]} for text in replies]
    server = serve(lambda request: replies[request.last])
    summary = project.json("run", spec(project, rows, "calls: {none: true}"), *model(server))
    assert [row["correct"] for row in project.rows(summary)] == [True] * len(declining) + [False] * len(others)
    assert len(server.requests) == len(rows)


def test_compat_has_bfcls_own_rules(project):
    say = {"name": "say", "parameters": {"properties": {"text": {"type": "string"}}}}
    cases = [([{"say": {"text": ["-5"]}}], '[say(text="5")]'), ([], "[say(text="), ([{"tell": {}}], "[say()]")]
    rows = [{"input": reply, "f": [say], "ideal": ideal, "prediction": reply} for ideal, reply in cases]
    summary = project.json("grade", spec(project, rows, "grading: {compat: bfcl}"), "data.jsonl")
    assert summary["metrics"]["accuracy"] == 1


def test_a_recorded_call_that_its_server_did_not_parse_is_not_graded(project):
    rows = [{"input": "q", "f": [ADD], "ideal": ONE, "prediction": '[TOOL_CALLS]math_add[ARGS]{"x": 1}'}]
    [row] = project.rows(project.json("grade", spec(project, rows), "data.jsonl", code=3))
    assert row["correct"] is None and "parser" in row["reason"]


def test_only_the_last_reply_of_a_conversation_is_graded(project, serve):
    server = serve(lambda request: calling('{"x": 1}' if request.last == "No, one." else '{"x": 2}'))
    name = spec(project, [{"input": "Add two.", "then": "No, one.", "f": [ADD], "ideal": ONE}])
    assert project.json("run", name, *model(server), "data.fields.turns=then")["metrics"]["accuracy"] == 1


def test_a_check_on_calls_brings_no_false_warning(project, serve):
    name = spec(project, [{"input": "q", "f": [ADD], "ideal": ONE}], "checks: [{name: call, template: calls}]")
    done = project("run", name, "template=checks", *model(serve(lambda request: calling('{"x": 1}'))), "--min", 1)
    assert "warning" not in done.stderr


def test_recorded_messages_and_predictions_are_graded_and_equal_calls_vote_alike(project):
    asked = [{"role": "user", "content": "q"}]
    answers = [
        {"messages": [*asked, {"role": "assistant", "content": None, "tool_calls": tool_calls('{"x":1}')}]},
        {"input": "q", "prediction": "[math.add(x=1)]"},
        {"input": "q", "prediction": [{"math.add": {"x": 2}}]},
    ]
    files = [project.write(f"{number}.jsonl", [answer]) for number, answer in enumerate(answers)]
    summary = project.json("grade", spec(project, [{"input": "q", "f": [ADD], "ideal": ONE}]), *files)
    assert (summary["per_rollout"], summary["metrics"]["majority@3"]) == ([1, 1, 0], 1)


def test_bad_rows_are_reported_before_any_request(project, serve):
    server = serve(lambda request: "")
    changes = [{}, {"f": None}, {"ideal": "math.add"}, {"ideal": [{"math.add": {"x": 1}}]}, {"ideal": [{"sum": {}}]}]
    rows = [{"input": str(n), "f": [ADD], "ideal": ONE} | change for n, change in enumerate(changes)]
    stderr = project("run", spec(project, rows), *model(server), code=2).stderr
    causes = [
        "the tools are not a list",
        "the ideal is not a list of calls",
        "the ideal has no list",
        "the ideal expects",
    ]
    assert all(f"data.jsonl:{line}: {cause}" in stderr for line, cause in enumerate(causes, 2)), stderr
    assert not server.requests


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("data.fields.tools=null", "Name their column"), ("model.api=completions", "cannot be offered functions")],
)
def test_settings_under_which_no_call_can_be_made_are_refused(project, serve, setting, cause):
    name = spec(project, [{"input": "q", "f": [ADD], "ideal": ONE}])
    assert cause in project("validate", name, *model(serve(lambda request: "")), setting, code=2).stderr


@needs_shared
@some_and_all(5)
def test_recorded_calls_get_the_official_flags(project, step):
    rows = shared_rows("bfcl/calls.jsonl")[::step]
    summary = project.json("grade", "bfcl", project.write("rows.jsonl", rows), "data.fields.prediction=result")
    assert {row["id"]: row["correct"] for row in project.rows(summary)} == {row["id"]: row["valid"] for row in rows}
    assert list(summary["groups"]["category"]) == ["multiple", "parallel", "parallel_multiple", "simple_python"]


TEXTS = {"type": "array", "items": {"type": "string"}}
NULLABLE = {"anyOf": [{"type": "string"}, {"type": "null"}]}
FILTER = {"type": "object", "properties": {"tags": TEXTS}}
FIND = {"name": "find", "parameters": {"properties": {"tags": TEXTS, "unit": NULLABLE, "filter": FILTER}}}


def graded_finds(project, cases, more=""):
    rows = [
        {"input": str(number), "f": [FIND], "ideal": [{"find": allowed}], "prediction": [{"find": arguments}]}
        for number, (allowed, arguments) in enumerate(cases)
    ]
    return [row["correct"] for row in project.rows(project.json("grade", spec(project, rows, more), "data.jsonl"))]


def test_null_leaves_out_a_parameter_whose_schema_has_it(project):
    cases = [({}, {"unit": None}), ({"unit": ["km", ""]}, {"unit": None})]
    cases += [({"unit": ["km"]}, {"unit": None}), ({}, {"unit": "km"}), ({}, {"tags": None})]
    assert graded_finds(project, cases) == [True, True, False, False, False]


def test_a_list_inside_an_object_is_compared_like_any_other(project):
    allowed = {"filter": [{"tags": [["new york", "b"]]}]}
    cases = [(allowed, {"filter": {"tags": ["New York", "b"]}}), (allowed, {"filter": {"tags": ["b", "new york"]}})]
    assert graded_finds(project, cases) == [True, False]
    assert graded_finds(project, cases, "grading: {compat: bfcl}") == [False, False]


@pytest.mark.parametrize(
    ("ideal", "cause"),
    [
        ({"find": {"tags": ["a", "b"]}}, '"tags" is an array'),
        ({"find": {"filter": [{"tags": ["a"]}]}}, '"tags" is an array'),
        ({"find": {"units": ["km"]}}, '"units", which is no parameter of find'),
        ({"math.add": {}}, 'no value for "x"'),
    ],
)
def test_an_ideal_that_no_right_call_could_meet_is_refused(project, ideal, cause):
    name = spec(project, [{"input": "q", "f": [ADD, FIND], "ideal": [ideal]}])
    assert cause in project("validate", name, code=2).stderr


def test_a_call_among_a_recorded_messages_parts_is_read(project):
    part = {"type": "tool_use", "id": "1", "name": "math_add", "input": {"x": 1}}
    messages = [{"role": "user", "content": "q"}, {"role": "assistant", "content": [part]}]
    name = spec(project, [{"input": "q", "f": [ADD], "ideal": ONE, "messages": messages}])
    assert project.json("grade", name, "data.jsonl")["metrics"]["accuracy"] == 1
