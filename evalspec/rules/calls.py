"""Function calls, and whether they are the expected ones."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from evalspec.rules.folding import folded, folded_by_bfcl
from evalspec.rules.tags import Call, tagged_calls
from evalspec.support.jsonio import loads

# Among a parameter's allowed values, it says that the parameter may be left out.
OPTIONAL = ""

_JSON_SCHEMA_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "any": (str,),
    "integer": (int,),
    "float": (float,),
    "number": (float, int),
    "boolean": (bool,),
    "array": (list,),
    "tuple": (list,),
    "dict": (dict,),
    "object": (dict,),
    "null": (type(None),),
}
_ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")
# How a call of any function starts, whether or not the rest can be read.
_ATTEMPT = re.compile(
    r"""</?(?:\w+:)?(?:tool|function)_calls?>\s*+\Z | <invoke\ name= | \[TOOL_CALLS\]\s*+[\w.-]*+\s*+(?:[\[{]|\Z)
      | (?:\A|\n)[ \t]*+\[\s*+[\w.]++\(\s*+(?:\w++\s*+=|\)\s*+\]?\s*+\Z)
      | \{\s*+["']?name["']?\s*+:\s*+["'][\w.-]++["']\s*+,?\s*+["']?(?:arguments|args)\b""",
    re.VERBOSE,
)
# After a function's name: values for it, which a signature such as f(x) or f(x: int) lacks.
_ARGUMENTS_GIVEN = r"""\(\s*+(?:\w++\s*+=(?!\s*+(?:\.\.\.|…|<))|[-\d"'\[{])|["']?\s*+:?\s*+\{\s*+["'}]"""

Schema = Mapping[str, Any]


class Function(NamedTuple):
    name: str
    description: str
    parameters: Schema

    def as_tool(self) -> dict[str, Any]:
        """As a request offers it."""
        parameters = _as_json_schema({"type": "object", "properties": {}, **self.parameters})
        return {"name": sent_name(self.name), "description": self.description, "parameters": parameters}


class Expected(NamedTuple):
    """A call that should be made, with each parameter's allowed values."""

    name: str
    allowed: dict[str, list[Any]]


def sent_name(name: str) -> str:
    return name.replace(".", "_")


def read_functions(value: object) -> list[Function]:
    """Functions as BFCL or the chat API describes them. Raises ValueError."""
    functions: dict[str, Function] = {}
    for item in value if isinstance(value, list) else [value]:
        described = item.get("function", item) if isinstance(item, dict) else None
        if not isinstance(described, dict) or not isinstance(name := described.get("name"), str):
            raise ValueError("the tools are not a list of functions, each with a name")
        parameters = described.get("parameters") or described.get("input_schema") or {}
        if not isinstance(parameters, dict) or not isinstance(parameters.get("properties", {}), dict):
            raise ValueError(f'the parameters of "{name}" are not a JSON schema')
        if sent_name(name) in functions:
            raise ValueError(f'two functions would be sent as "{sent_name(name)}"')
        functions[sent_name(name)] = Function(name, str(described.get("description") or ""), parameters)
    return list(functions.values())


def read_expected(ideal: object) -> list[Expected]:
    """Raises ValueError unless the ideal is a list of {name: {parameter: [allowed values]}}."""
    expected = []
    for item in ideal if isinstance(ideal, list) else [ideal]:
        if not isinstance(item, dict) or len(item) != 1 or not isinstance(next(iter(item.values())), dict):
            raise ValueError("the ideal is not a list of calls, each as {name: {parameter: [allowed values]}}")
        [(name, allowed)] = item.items()
        for parameter, values in allowed.items():
            if not isinstance(values, list):
                raise ValueError(f'the ideal has no list of allowed values for "{parameter}"')
        expected.append(Expected(name, allowed))
    return expected


def read_call(item: object) -> Call | None:
    """A call as the chat API writes it, as {name, arguments}, or as BFCL's {NAME: arguments}."""
    if not isinstance(item, dict):
        return None
    call = item["function"] if isinstance(item.get("function"), dict) else item
    key = next((key for key in _ARGUMENT_KEYS if key in call), None)
    if key and isinstance(call.get("name"), str):
        name, arguments = call["name"], call[key]
    elif len(item) == 1:
        [(name, arguments)] = item.items()
    else:
        return None
    if isinstance(arguments, str):
        arguments = _parsed(arguments.strip() or "{}")
    return Call(name, arguments if isinstance(arguments, dict) else None)


def calls_in_text(text: str) -> list[Call]:
    """The calls of a recorded answer: in <tool_call> tags, or all of it as JSON or as Python's [f(x=1), g()]."""
    value = _parsed(text)
    if value is None:
        return [Call(call.name, call.arguments) for call in tagged_calls(text) if call.name] or _python_calls(text)
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    if isinstance(value, list):
        return [call for call in map(read_call, value) if call]
    # Without a list around it, {"answer": "none"} is likelier to be data than a broken call.
    call = read_call(value)
    return [call] if call and call.arguments is not None else []


def tries_call(text: str, functions: Sequence[Function]) -> bool:
    """Whether the text has a call, however broken. To name a function, or to show its signature, is none."""
    if _ATTEMPT.search(text):
        return True
    names = {name for function in functions for name in (function.name, sent_name(function.name)) if name in text}
    return any(re.search(_attempt_at(name), text, re.MULTILINE) for name in names)


def _attempt_at(name: str) -> str:
    name = re.escape(name)
    with_arguments = rf"\b{name}(?:{_ARGUMENTS_GIVEN})"
    on_its_own = rf"(?:^[ \t`]*+|\[){name}\(\)?[ \t`\]]*+$"
    in_json = rf"""["'](?:name|function|tool)["']\s*+:\s*+["']{name}["'](?!,\s*+["']description)"""
    return f"{with_arguments}|{on_its_own}|{in_json}|<function={name}"


def _parsed(text: str) -> Any:
    try:
        return loads(text)
    except ValueError:
        return None


def _python_calls(text: str) -> list[Call]:
    if not re.fullmatch(r"\[\s*[\w.]+\(.*\)[,\s]*\]", text.strip(), re.DOTALL):
        return []
    try:
        listed = ast.parse(text.strip(), mode="eval").body
        nodes = [node for node in getattr(listed, "elts", []) if isinstance(node, ast.Call)]
        return [Call(ast.unparse(node.func), _python_arguments(node)) for node in nodes]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _python_arguments(call: ast.Call) -> dict[str, Any] | None:
    return None if call.args else {str(keyword.arg): _python_value(keyword.value) for keyword in call.keywords}


def _python_value(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_python_value(item) for item in node.elts]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ast.unparse(node)  # a variable, which BFCL compares as text


def mistake(
    calls: Sequence[Call], expected: Sequence[Expected], functions: Sequence[Function], is_bfcl: bool = False
) -> str | None:
    """Why the calls are not the expected ones, in any order. None if they are. `is_bfcl` is for its own rules."""
    if len(calls) != len(expected):
        return f"calls made: {len(calls)}; expected: {len(expected)}"
    # Both kinds of call go by their positions: mistakes[wanted][made], and for each call made, the one that it meets.
    mistakes = [[_call_mistake(call, wanted, functions, is_bfcl) for call in calls] for wanted in expected]
    meets: dict[int, int] = {}

    def find_call(wanted: int, tried: set[int]) -> bool:
        """One call may fit several expected ones, so an earlier pair gives it up if it can find another."""
        for made, found in enumerate(mistakes[wanted]):
            if found is None and made not in tried:
                tried.add(made)
                if made not in meets or find_call(meets[made], tried):
                    meets[made] = wanted
                    return True
        return False

    for wanted, (name, _) in enumerate(expected):
        if not find_call(wanted, set()):
            spare = [made for made in range(len(calls)) if made not in meets]
            nearest = next((made for made in spare if sent_name(calls[made].name) == sent_name(name)), spare[0])
            return f"{name}: {mistakes[wanted][nearest]}"
    return None


def function_for(expected: Expected, functions: Sequence[Function]) -> Function | None:
    return next((function for function in functions if sent_name(function.name) == sent_name(expected.name)), None)


def allowing_null(expected: Expected, function: Function) -> Expected:
    """Where a parameter may be left out and its schema has null, that is how a model often leaves it out."""
    allowed = dict(expected.allowed)
    for name, schema in function.parameters.get("properties", {}).items():
        values = allowed.get(name, [OPTIONAL])
        if OPTIONAL in values and type(None) in _declared_types(schema):
            allowed[name] = [*values, None]
    return Expected(expected.name, allowed)


def bare_arrays(allowed: Mapping[str, Any], schema: Schema) -> Iterator[str]:
    """The arrays, at any depth, whose items stand where the list of allowed arrays belongs."""
    for name, inner in (schema.get("properties") or {}).items():
        if not isinstance(values := allowed.get(name), list) or not isinstance(inner, dict):
            continue
        item_types = _declared_types(inner.get("items"))
        is_array = set(_declared_types(inner)) - {type(None)} == {list}
        given_types = {type(value) for value in values if value != OPTIONAL}
        if is_array and list not in given_types and given_types.intersection(item_types):
            yield name
        for value in values:
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, dict):
                    yield from bare_arrays(each, inner["items"] if item_types else inner)


def _call_mistake(call: Call, expected: Expected, functions: Sequence[Function], is_bfcl: bool) -> str | None:
    # A few of BFCL's rows have another name in the ideal, and its checker then takes the only function on offer.
    function = functions[0] if len(functions) == 1 else function_for(expected, functions)
    if function is None:
        return "it is expected, but was not offered"
    if sent_name(call.name) != sent_name(function.name):
        return f"{call.name} was called instead"
    if call.arguments is None:
        return "the arguments are not a JSON object"
    schemas = function.parameters.get("properties", {})
    needed = [name for name, allowed in expected.allowed.items() if OPTIONAL not in allowed]
    for name in [*(function.parameters.get("required") or ()), *needed]:
        if name not in call.arguments:
            return f"{name} is missing"
    for name, value in call.arguments.items():
        if name not in schemas or name not in expected.allowed:
            return f"{name} is not expected"
        if problem := _value_mistake(value, expected.allowed[name], schemas[name], is_bfcl):
            return f"{name} {problem}"
    return None


def _value_mistake(value: Any, allowed: list[Any], schema: Schema, is_bfcl: bool) -> str | None:
    declared = _declared_types(schema) or tuple(map(type, allowed))
    if float in declared and type(value) is int:
        declared = (*declared, int)
    if type(value) not in (*declared, *_type_of_first(allowed)) or not _has_item_types(value, allowed, schema):
        return "has the wrong type"
    # Allowed values of another type than the schema's, such as a variable's name, are compared as they stand.
    is_exact = not set(_type_of_first(allowed)) <= set(declared)
    is_allowed = value in allowed if is_exact else any(_is_same(value, option, is_bfcl) for option in allowed)
    return None if is_allowed else "has none of the allowed values"


def _declared_types(schema: object) -> tuple[type, ...]:
    """Empty if they are not all known. An optional parameter often has a list of types, or an anyOf."""
    if not isinstance(schema, dict):
        return ()
    name = schema.get("type")
    if isinstance(name, str):
        return _PYTHON_TYPES.get(name, ())
    members = [{"type": each} for each in name] if isinstance(name, list) else schema.get("anyOf")
    types = list(map(_declared_types, members)) if isinstance(members, list) else []
    return tuple(chain(*types)) if all(types) else ()


def _type_of_first(allowed: list[Any]) -> tuple[type, ...]:
    return next(((type(option),) for option in allowed if option != OPTIONAL), ())


def _has_item_types(value: Any, allowed: list[Any], schema: Schema) -> bool:
    """Inside a list an integer does not pass for a float. BFCL does not look if the list may be left out."""
    declared = _declared_types(schema.get("items")) if isinstance(schema, dict) else ()
    if not isinstance(value, list) or not declared:
        return True
    return any(
        not isinstance(option, list) or all(type(item) in declared + _type_of_first(option) for item in value)
        for option in allowed
    )


def _is_same(value: Any, option: Any, is_bfcl: bool) -> bool:
    if not isinstance(value, list):
        return _is_same_item(value, option, is_bfcl)
    items = [] if option == OPTIONAL else option
    if not isinstance(items, list) or len(value) != len(items):
        return False
    return all(_is_same_item(given, item, is_bfcl) for given, item in zip(value, items, strict=True))


def _is_same_item(value: Any, option: Any, is_bfcl: bool) -> bool:
    if isinstance(value, str) and isinstance(option, str):
        fold = folded_by_bfcl if is_bfcl else folded
        return fold(value) == fold(option)
    if isinstance(value, list) and not is_bfcl:  # BFCL compares an inner list as it stands
        return _is_same(value, option, is_bfcl)
    if isinstance(value, dict) and isinstance(option, dict):
        # An object's keys have allowed values of their own.
        allowed = {key: values if isinstance(values, list) else [values] for key, values in option.items()}
        return value.keys() <= allowed.keys() and all(
            any(_is_same_item(value[key], each, is_bfcl) for each in values) if key in value else OPTIONAL in values
            for key, values in allowed.items()
        )
    is_same_type = isinstance(value, bool) == isinstance(option, bool) or is_bfcl  # in Python, 1 is true
    return is_same_type and bool(value == option)


def _as_json_schema(schema: Any) -> Any:
    """With JSON Schema's names for the types, since servers refuse BFCL's."""
    if not isinstance(schema, dict):
        return schema
    converted = dict(schema)
    if isinstance(name := schema.get("type"), str):
        converted["type"] = _JSON_SCHEMA_TYPES.get(name, name)
    if isinstance(schema.get("properties"), dict):
        converted["properties"] = {key: _as_json_schema(inner) for key, inner in schema["properties"].items()}
    for key in schema.keys() & {"items", "additionalProperties"}:
        converted[key] = _as_json_schema(schema[key])
    return converted
