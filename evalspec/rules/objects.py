"""What tests that run apart expect of the code's classes, and what the code may expect of theirs."""

import ast
import copy
import re
from collections.abc import Iterator

from evalspec.rules.source import BUILTINS, Definition, bound_names, free_names, name_of, nodes_in

_CLASS_NAME = re.compile(r"[A-Z]\w*")
_ERROR_NAME = re.compile(r"Error|Exception|Warning")  # such classes are made anew for the tests
# It only holds the function that is asked for.
_NO_CLASS = {"Solution"}
# These libraries' values cross as data, so every operator works on them.
_DATA = {"Counter", "OrderedDict", "Decimal"}
# The code's logs and warnings do not reach the tests.
_LISTENERS = {"assertLogs", "assertWarns", "assertWarnsRegex", "warns"}
_SCALING = ast.Mult | ast.Div | ast.Pow
_ORDERING = ast.Lt | ast.LtE | ast.Gt | ast.GtE
_BLANKS = (None, 0, 1, "")


def classes_of_code(statements: list[ast.stmt], opened: list[str]) -> set[str]:
    """The names that the tests take from the code and write as those of classes."""
    names = (free_names(statements) - BUILTINS).union(opened)
    return set(filter(_CLASS_NAME.fullmatch, names)) - _NO_CLASS - _DATA


def mixed_operation(tests: list[ast.stmt], classes: set[str]) -> str | None:
    """The first that sets an object of the code against a plain value, which the object may not be asked about."""
    nodes = list(nodes_in(tests)) if classes else []
    variables = _variables(nodes)
    # A function may have a capital too.
    sure = classes.intersection(_class_of(each, variables) for node in nodes for each in _used_as_objects(node))
    for node in nodes:
        for pair in _operands(node):
            if any(_class_of(own, variables) in sure and _is_value(other) for own, other in (pair, pair[::-1])):
                return ast.unparse(node).removeprefix("assert ")
    return None


def needs_one_process(shared: list[ast.stmt], tests: list[ast.stmt], opened: list[str]) -> str | None:
    """What the tests do that no reference allows, so that right answers would fail."""
    nodes = list(nodes_in(tests))
    has_star = "*" in bound_names(nodes_in([*shared, *tests]))  # then any name may be an imported one
    of_code = set(opened) if has_star else (free_names([*shared, *tests]) - BUILTINS).union(opened)
    variables = _variables(nodes)
    coroutines = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    for node in nodes:
        match node:
            case ast.ClassDef(bases=[ast.Name(base), *_]) if base in of_code and not _ERROR_NAME.search(base):
                return f"derive a class from {base}"
            case ast.Attribute(attr=name) if name in _LISTENERS:
                return f"use {name}"
            case ast.Attribute(ast.Name("pd" | "pandas"), "DataFrame" | "Series"):  # pandas takes no reference for one
                return f"use {ast.unparse(node)}"
        if (name := _class_of(_used_asynchronously(node), variables)) in of_code:
            return f"use {name} with async for or async with"
        for name, given in _given_to(node):
            if name in of_code and given in coroutines:
                return f"have {name} await their {given}"
    return None


def _used_asynchronously(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.AsyncFor(iter=value) | ast.comprehension(iter=value, is_async=1):
            return value
        case ast.AsyncWith([ast.withitem(value), *_]):
            return value
    return None


def _given_to(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The name of a function or a decorator, with each name in what it is given."""
    match node:
        case ast.AsyncFunctionDef(name, decorator_list=[*_, last]):
            yield _class_of(last, {}) or name_of(last), name
        case ast.Call(ast.Name(name), arguments):
            inside = list(nodes_in(arguments))
            if not any(isinstance(each, ast.Await) or name_of(each) == "run" for each in inside):  # or it is a result
                yield from ((name, name_of(each)) for each in inside)


def uses_results_as_objects(tests: list[ast.stmt], opened: list[str]) -> bool:
    """Whether they read an attribute that no plain value has from what a function of the code gives."""
    nodes = list(nodes_in(tests))
    functions = (free_names(tests) - BUILTINS).union(opened) - _NO_CLASS - _DATA
    variables = _variables(nodes)
    owners = [node.value for node in nodes if isinstance(node, ast.Attribute) and not _is_plain(node.attr)]
    owners += [side for owner in owners if isinstance(owner, ast.BinOp) for side in (owner.left, owner.right)]
    return any(_class_of(owner, variables) in functions for owner in owners)


def _variables(nodes: list[ast.AST]) -> dict[str, str]:
    """Those that are only given the results of one class or function, each with its name."""
    made: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                for name, value in _assigned(target, node.value):
                    made.setdefault(name, set()).add(_class_of(value, {}))
    return {name: kinds.pop() for name, kinds in made.items() if len(kinds) == 1}


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _assigned(*pair)


def _class_of(node: ast.expr | None, variables: dict[str, str]) -> str:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id
    return variables.get(node.id, "") if isinstance(node, ast.Name) else ""


def _used_as_objects(node: ast.AST) -> Iterator[ast.expr]:
    """Those with an attribute that no plain value has, or that stand for what an operator should give."""
    if isinstance(node, ast.Attribute):
        if not _is_plain(node.attr):
            yield node.value
    elif isinstance(node, ast.Compare) and isinstance(node.left, ast.BinOp):
        yield from node.comparators


def _is_plain(attribute: str) -> bool:
    return any(hasattr(kind, attribute) for kind in (str, list, dict, set, float))


def _operands(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    match node:
        case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
            if not isinstance(operator, _SCALING) and not isinstance(getattr(left, "value", None), str):
                yield left, right
        case ast.Compare(left, [operator], [right]) if isinstance(operator, _ORDERING):
            yield left, right
        case ast.Assert(ast.Compare(left, [ast.Eq()], [right])):
            yield left, right
        case ast.Call(ast.Attribute(attr="assertEqual" | "assertLess" | "assertGreater"), [left, right, *_]):
            yield left, right


def _is_value(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_value(node.operand)
    return isinstance(node, ast.Constant | ast.List | ast.Set | ast.Dict)  # a tuple equals a named one


def unused_functions(tests: list[ast.stmt]) -> list[str]:
    """Those that the tests define and never use, which may be meant for the code to call."""
    names = [each.name for each in tests if isinstance(each, ast.FunctionDef) and not each.decorator_list]
    used = set(map(name_of, nodes_in(tests))) if names else set()
    return [name for name in names if name not in used and not name.startswith("test")]


def lent_by(tests: list[ast.stmt]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names and the sources of the tests' imports and records, such as a list's node. These give nothing away."""
    lent: list[ast.stmt] = []
    for statement in tests:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            lent.append(statement)
        elif isinstance(statement, ast.ClassDef) and (record := _as_record(statement)):
            lent.append(record)
    names = bound_names(node for each in lent for node in getattr(each, "names", [each]))
    return tuple(sorted(names)), tuple(map(ast.unparse, lent))


def _as_record(definition: ast.ClassDef) -> ast.ClassDef | None:
    """Without its named methods and its constants, which may be the tests, a solution or the expected values."""
    if any(name_of(base).endswith(("Enum", "Flag")) for base in definition.bases):
        return definition
    record = copy.copy(definition)
    record.body = [each for each in definition.body if isinstance(each, ast.AnnAssign) or _is_special(each)]
    fields = [each.value for each in record.body if isinstance(each, ast.AnnAssign) and each.value]
    starts = [each for each in record.body if isinstance(each, Definition) and each.name == "__init__"]
    stored = (node.value for node in nodes_in(starts) if isinstance(node, ast.Assign | ast.AnnAssign) and node.value)
    if any(isinstance(node, ast.Constant) and node.value not in _BLANKS for node in nodes_in([*fields, *stored])):
        return None
    record.body = record.body or [ast.Pass()]
    return record


def _is_special(statement: ast.stmt) -> bool:
    return isinstance(statement, Definition) and statement.name.endswith("__") and statement.name != "__call__"
