"""Divides a row's program between the process of the model's code and that of the tests."""

import ast
import re
import symtable
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evalspec.rules.objects import (
    classes_of_code,
    lent_by,
    mixed_operation,
    needs_one_process,
    unused_functions,
    uses_results_as_objects,
)
from evalspec.rules.program import PLACEHOLDER, is_placeholder
from evalspec.rules.source import Definition, is_literal, name_of, nodes_in, parsed

_OWN_LINE = re.compile(rf"^[ \t]*{PLACEHOLDER}[ \t]*$", re.MULTILINE)
# They look for the code's text in their own file.
_NEEDS_ONE_FILE = {"__file__", "testmod", "run_docstring_examples", "getsource", "getsourcelines"}
# Tests may count on the code to import these, and it could put an object of its own in their place.
_MODULE = re.compile(r"(?<![\w.])(c?math|collections|copy|functools|itertools|json|numpy|operator|os|re|sys)\.[^\W\d]")
_CAPITAL_IN_USE = re.compile(r"\b(?!True|False|None)[A-Z]\w*[][(),.]")  # spares most tests a walk of their tree
_ATTRIBUTE = re.compile(r"\.[^\W\d]")  # as does this
_MAY_NEED_ONE_PROCESS = re.compile(r"\b(?:class|async) |\.(?:DataFrame|Series|warns)\b")  # and this
_FINDS_ANY_NAME = {"eval", "exec", "globals", "locals", "vars"}


class Sides(NamedTuple):
    """Both run the `shared_lines` at the start, and only the tests the `test_lines` at the end."""

    shared_lines: int
    test_lines: int
    opened: tuple[str, ...]  # the functions and classes that are left open for the code
    reads: tuple[str, ...]  # the names that the tests do not define, if none is left open
    modules: tuple[str, ...]  # well-known ones that they use
    expects_objects: bool  # of the code's classes, and not only plain data
    lent_names: tuple[str, ...]  # that the code may take from them
    lent: tuple[str, ...]  # the statements that define those


def sides_of(
    program_with: Callable[[str], str], program: str, statements: list[ast.stmt] | None, question: str
) -> Sides | None:
    """None if the program uses the code only as a value. Raises ValueError if its tests cannot run apart.

    `program` has the PLACEHOLDER for its code, and `program_with` gives it with any other.
    """
    if not statements or not _is_left_open(_holder(statements)):  # else it may just have joined a helper before it
        programs = (program_with(indent + PLACEHOLDER) for indent in ("", " " * 4, " " * 8))
        program, statements = next(((own, body) for own in programs if (body := parsed(own))), (program, None))
    if statements is None:
        if _OWN_LINE.search(program):
            raise ValueError("this Python cannot read its program")
        return None
    if not (holder := _holder(statements)):
        return None
    position = statements.index(holder)
    shared, tests = statements[:position], statements[position + 1 :]
    if not (is_placeholder(holder) or isinstance(holder, Definition)) or _asserts(holder):
        raise ValueError("its program has the code inside another statement")
    if not tests or (program.count(PLACEHOLDER) > 1 and _holder(tests)):
        raise ValueError("its program does not have the code once, and the tests after it")
    lines = program.split("\n")
    first = min(node.lineno for node in [holder, *getattr(holder, "decorator_list", ())]) - 1
    own_text = "\n".join(lines[holder.end_lineno :])
    if any(word in own_text for word in (*_NEEDS_ONE_FILE, "pytest")) and (name := next(_one_file(tests), None)):
        raise ValueError(f"its tests use {name}, which needs the code in their own file")

    opened = [each.name for each in (*shared, holder) if isinstance(each, Definition) and _is_open(each, holder)]
    reads = set() if opened else _globals_read("\n".join([*lines[:first], own_text]))
    if reads and shared and isinstance(last := shared[-1], ast.FunctionDef) and not _asserts(last):
        reads.add(last.name)  # the code may be the rest of it
    modules = tuple(sorted(set(_MODULE.findall(own_text))))
    reads = set() if reads & _FINDS_ANY_NAME else reads
    for helper in unused_functions(tests) if "(" in question else ():
        if re.search(rf"\b{helper}\(", question):
            raise ValueError(f"the question offers {helper}, which must then be defined before the code")
    if _MAY_NEED_ONE_PROCESS.search(own_text) and (need := needs_one_process(shared, tests, opened)):
        raise ValueError(f"they {need}")
    classes = classes_of_code([*shared, *tests], opened) if _CAPITAL_IN_USE.search(own_text) else set()
    if operation := mixed_operation(tests, classes):
        raise ValueError(f"`{operation:.80}` sets an object of the code against a plain value")
    expects_objects = bool(classes) or (bool(_ATTRIBUTE.search(own_text)) and uses_results_as_objects(tests, opened))
    names = tuple(opened), tuple(sorted(reads)), modules
    return Sides(first, len(lines) - (holder.end_lineno or 0), *names, expects_objects, *lent_by(tests))


def _holder(statements: list[ast.stmt]) -> ast.stmt | None:
    """The first that has the code as lines of its own."""
    return next((each for each in statements if any(map(is_placeholder, _inner_statements(each)))), None)


def _inner_statements(statement: ast.AST) -> Iterator[ast.AST]:
    yield statement
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(statement, field, ()):
            yield from _inner_statements(inner)


def _asserts(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Assert) for node in _inner_statements(statement))


def _is_left_open(statement: ast.stmt | None) -> bool:
    return isinstance(statement, ast.FunctionDef) and all(map(_does_nothing, statement.body))


def _is_open(definition: Definition, holder: ast.stmt) -> bool:
    """Starter code is there to be replaced, unlike a helper."""
    if definition is holder:
        return True
    if isinstance(definition, ast.ClassDef):
        methods = [each for each in definition.body if isinstance(each, Definition)]
        return not definition.bases and bool(methods) and _is_open(methods[-1], holder)
    return all(map(_does_nothing, definition.body))


def _does_nothing(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Raise):
        return "NotImplementedError" in map(name_of, ast.walk(statement))
    is_idle = isinstance(statement, ast.Pass | ast.Import | ast.ImportFrom)
    return is_idle or is_literal(statement) or is_placeholder(statement)


def _one_file(tests: list[ast.stmt]) -> Iterator[str]:
    for node in nodes_in(tests):
        if name_of(node) in _NEEDS_ONE_FILE:
            yield name_of(node)
        elif isinstance(node, ast.Attribute) and (name_of(node.value), node.attr) == ("pytest", "main"):
            yield "pytest.main"


def _globals_read(source: str) -> set[str]:
    """Unlike `free_names`, it tells a global from a parameter of the same name."""
    try:
        tables = [symtable.symtable(source, "", "exec")]
    except SyntaxError:  # which running it will show
        return set()
    bound = {each.get_name() for each in tables[0].get_symbols() if each.is_assigned() or each.is_imported()}
    for table in tables:  # the list grows as it is read
        tables += table.get_children()
    symbols = (each for table in tables for each in table.get_symbols())
    return {each.get_name() for each in symbols if each.is_referenced() and each.is_global()} - bound
