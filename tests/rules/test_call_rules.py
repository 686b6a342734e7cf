"""The pure rules behind the calls template."""

import json
from itertools import permutations

import pytest

from evalspec.rules.calls import calls_in_text, mistake, read_expected, read_functions
from evalspec.rules.tags import Call


def is_right(schema, allowed, *value):
    functions = read_functions([{"name": "a.f", "parameters": {"type": "dict", "properties": {"x": schema}}}])
    call = Call("a_f", {"x": value[0]} if value else {})
    return mistake([call], read_expected([{"a.f": {"x": allowed}}]), functions) is None


TEXT, INTEGER, FLOAT, OBJECT = ({"type": name} for name in ("string", "integer", "float", "dict"))


def array(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("schema", "allowed", "right", "wrong"),
    [
        (TEXT, ["New York, NY"], "new-york ny", "York"),
        (TEXT, ["it's"], 'IT"S', "its"),
        (TEXT, ["5"], "5", 5),
        (INTEGER, [1], 1, True),
        (INTEGER, [5], 5, 5.0),
        (FLOAT, [5.0], 5, "5"),
        (array(FLOAT), [[1.0, 2.0]], [1.0, 2.0], [1, 2]),
        (array({"type": "number"}), [[1.0, 2.0]], [1, 2], [2, 1]),
        (array(TEXT), [["a b", "c"]], ["AB", "c"], ["c", "a b"]),
        (array(TEXT), [["a"], ""], [], ["b"]),
        (array(FLOAT), ["data['x']"], "data['x']", "DATA['x']"),
        (OBJECT, [{"a": ["x y"], "b": [1, ""]}], {"a": "XY"}, {"b": 1}),
        (OBJECT, [{"a": [1]}], {"a": 1}, {"a": 1, "c": 1}),
        (array(OBJECT), [[{"a": [1]}, {"a": [2]}]], [{"a": 1}, {"a": 2}], [{"a": 1}]),
        ({"type": ["string", "null"]}, ["a", None], None, "b"),
        ({"type": "any"}, [3], 3, "3"),
    ],
)
def test_values_are_compared_by_bfcls_rules(schema, allowed, right, wrong):
    assert (is_right(schema, allowed, right), is_right(schema, allowed, wrong)) == (True, False)


def test_a_parameter_may_be_left_out_only_if_the_empty_text_is_allowed():
    assert (is_right(INTEGER, [1, ""]), is_right(INTEGER, [1])) == (True, False)


FUNCTIONS = read_functions(
    [
        {
            "type": "function",
            "function": {"name": "f", "parameters": {"properties": {"x": INTEGER}, "required": ["x"]}},
        },
        {"name": "g"},
    ]
)


def test_calls_match_in_any_order_also_where_one_fits_two():
    expected = read_expected([{"f": {"x": [1, 2]}}, {"f": {"x": [1]}}, {"g": {}}])
    for calls in permutations([Call("f", {"x": 1}), Call("f", {"x": 2}), Call("g", {})]):
        assert mistake(calls, expected, FUNCTIONS) is None


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([], "calls made: 0; expected: 1"),
        ([Call("f", {"x": 1})] * 2, "calls made: 2; expected: 1"),
        ([Call("g", {})], "f: g was called instead"),
        ([Call("f", {})], "f: x is missing"),
        ([Call("f", {"x": 1, "y": 1})], "f: y is not expected"),
        ([Call("f", None)], "f: the arguments are not a JSON object"),
    ],
)
def test_a_wrong_call_is_explained(calls, reason):
    assert mistake(calls, read_expected([{"f": {"x": [1, ""]}}]), FUNCTIONS) == reason


@pytest.mark.parametrize(
    "written",
    [
        json.dumps([{"a.f": '{"x": [1]}'}]),
        json.dumps([{"a.f": {"x": [1]}}]),
        json.dumps({"name": "a.f", "arguments": {"x": [1]}}),
        json.dumps([{"id": "1", "type": "function", "function": {"name": "a.f", "arguments": '{"x": [1]}'}}]),
        "[a.f(x=(1,))]",
    ],
)
def test_recorded_calls_are_read_in_each_usual_form(written):
    assert calls_in_text(written) == [Call("a.f", {"x": [1]})]


@pytest.mark.parametrize("written", ["", "[]", "I cannot help.", '{"answer": "none"}', "[see(this]", "42"])
def test_other_text_has_no_calls(written):
    assert calls_in_text(written) == []


def test_functions_are_sent_with_json_schemas_types():
    parameters = {"type": "dict", "properties": {"type": {"type": "tuple", "items": FLOAT}, "y": {"type": "any"}}}
    [function] = read_functions([{"name": "a.f", "description": "d", "parameters": parameters}])
    sent = {"type": "object", "properties": {"type": array({"type": "number"}), "y": TEXT}}
    assert function.as_tool() == {"name": "a_f", "description": "d", "parameters": sent}


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "f", "arguments": {"x": 1}}\n</tool_call>',
        '[{"name": "f", "args": {"x": 1}}]',
        '{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"x": 1}}}]}',
        "[\n  f(x=1),\n]",
    ],
)
def test_a_recorded_call_is_never_taken_for_no_call(text):
    assert calls_in_text(text) == [Call("f", {"x": 1})]


@pytest.mark.parametrize("schema", [{"type": ["number", "null"]}, {"anyOf": [{"type": "number"}, {"type": "null"}]}])
@pytest.mark.parametrize(("value", "is_right"), [(2.0, True), (None, True), ("2", False), (3, False)])
def test_a_parameter_may_have_several_types(schema, value, is_right):
    functions = read_functions({"name": "f", "parameters": {"properties": {"x": schema}}})
    found = mistake([Call("f", {"x": value})], read_expected({"f": {"x": [2, None]}}), functions)
    assert (found is None) == is_right
