"""What a row's program does with a solution, and whether its tests can fail one."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

from evalspec.rules.solution import Use
from evalspec.rules.source import (
    BUILTINS,
    Definition,
    bound_names,
    free_names,
    imports_in,
    is_literal,
    name_of,
    nodes_in,
    outer_nodes,
)

# It stands for the solution in a program that is only looked at.
PLACEHOLDER = "evalspec_solution"
_STREAMS = re.compile(r"\b(?:stdin|stdout|redirect_stdout|builtins)\b|\binput *=|def input\b")
_MAY_RAISE = re.compile(r"(?i)assert|raises|exit$|^quit$|fail|^check|expect|verif|validate|^exec$|^eval$|^run_path$")
_ONLY_COMPARES = re.compile(r"allclose|isclose|array_equal|equals|seed|set_?\w+|use")
_QUIET_RUNNER = re.compile(r"unittest\.main\(.*exit=False|unittest\.TextTestRunner\(.*\)\.run\(|pytest\.main\(")
_FINDS_ANY = {"globals", "locals", "vars", "dir", "getmembers", "getattr", "eval", "exec", "testmod", "pytest.main"}
_FINDS_CLASSES = {"main", "TestLoader", "defaultTestLoader", "TextTestRunner", "__subclasses__"}
_CATCHES_ASSERTS = {"AssertionError", "Exception", "BaseException"}


def use_of(program: str, statements: list[ast.stmt] | None) -> Use:
    """`program` has the PLACEHOLDER for its solution. `statements` is None if it is meant for another Python."""
    nodes = list(nodes_in(statements or ()))
    has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    wanted = set() if has_star else free_names(statements or ()) - {PLACEHOLDER}
    if function := next(filter(None, map(_left_open, statements or ())), None):
        parameters = bound_names(ast.walk(function.args))
        is_script = not parameters and not wanted - BUILTINS and bool(_STREAMS.search(program))
        return Use(is_script, frozenset({*wanted, function.name}), frozenset(parameters))
    is_text = not any(map(is_placeholder, nodes)) if statements else f'"{PLACEHOLDER}"' in program
    is_script = not wanted - BUILTINS and bool(is_text or _STREAMS.search(program.partition(PLACEHOLDER)[0]))
    return Use(is_script, frozenset(wanted))


def flaw_of(statements: list[ast.stmt]) -> str | None:
    """Why the tests would pass a wrong solution, as far as their text shows it."""
    reached = _reached(statements)
    nodes = list(nodes_in(reached))
    for statement in sorted(set(statements).difference(reached), key=lambda each: each.lineno):
        if isinstance(statement, Definition) and _is_test(statement):
            return f"its tests are never run, as nothing calls {statement.name}"
    if any(isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts for node in nodes):
        return "a test cannot fail, as it asserts a tuple, which is always true"
    if any(map(_drops_verdict, nodes)):
        return "its tests cannot fail, as nothing asserts the result of their runner"
    own = {node.name for node in nodes if isinstance(node, Definition)}
    outside = {name for package, name in imports_in(nodes) if package not in sys.stdlib_module_names}
    if not any(_can_fail(node, own, outside) for node in _uncaught(reached)):
        return "its tests cannot fail, as nothing that is run asserts or raises anything"
    return None


def needs_solution(statements: list[ast.stmt], use: Use) -> bool:
    """True if the program is sure to fail without one. Otherwise only running it tells."""
    lacking = use.wanted - BUILTINS - bound_names(outer_nodes(statements))
    for test in _first_tests(statements):
        nodes = list(outer_nodes([test]))
        is_sure_to_run = not any(isinstance(node, ast.comprehension | ast.BoolOp | ast.IfExp) for node in nodes)
        if is_sure_to_run and any(isinstance(node, ast.Name) and node.id in lacking for node in nodes):
            return True
    # A function that is left open gives None, whether the tests call it themselves or hand it to a function of theirs.
    functions = {each.name: each for each in statements if isinstance(each, ast.FunctionDef)}
    empty = {name for name, function in functions.items() if _left_open(function)}
    match statements[-1]:
        case ast.Expr(ast.Call(ast.Name(name), [ast.Name(given)])) if name in functions and given in empty:
            statements, empty = functions[name].body, bound_names(ast.walk(functions[name].args))
    return any(_wants_a_value(test, empty) for test in _first_tests(statements))


def packages_of(statements: list[ast.stmt]) -> set[str]:
    """Those that the top level imports, and that do not come with Python."""
    return {package for package, _ in imports_in(statements)} - sys.stdlib_module_names


def _first_tests(statements: list[ast.stmt]) -> Iterator[ast.expr]:
    """What is asserted before any statement that could skip it."""
    for statement in statements:
        if isinstance(statement, ast.Assert):
            yield statement.test
        elif isinstance(statement, ast.Return | ast.If | ast.For | ast.While | ast.Try | ast.With):
            return


def _wants_a_value(test: ast.expr, functions: set[str]) -> bool:
    match test:
        case ast.Compare(ast.Call(ast.Name(name)), [ast.Eq() | ast.Is()], [expected]) if name in functions:
            is_value = isinstance(expected, ast.Constant) and expected.value is not None
            return is_value or isinstance(expected, ast.List | ast.Tuple | ast.Dict)
    return False


def _left_open(statement: ast.stmt) -> ast.FunctionDef | None:
    """The statement, if it is a function with no more than a docstring and imports before the solution."""
    if not isinstance(statement, ast.FunctionDef):
        return None
    first = next((each for each in statement.body if not isinstance(each, ast.Import) and not is_literal(each)), None)
    return statement if first and is_placeholder(first) else None


def is_placeholder(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and name_of(node.value) == PLACEHOLDER


def _reached(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Without the functions and classes that nothing names, and that no runner would find."""
    definitions = [each for each in statements if isinstance(each, Definition)]
    by_name = {each.name: each for each in definitions}
    found_by: dict[str, list[ast.stmt]] = defaultdict(list)
    for each in definitions:
        # The program's own decorators may put it in a list of tests, which is among the names that they use.
        decorators = set(map(name_of, nodes_in(each.decorator_list))) - {""}
        registries = free_names(by_name[name] for name in decorators & by_name.keys())
        finders = _FINDS_ANY | _FINDS_CLASSES if isinstance(each, ast.ClassDef) else _FINDS_ANY
        for name in {each.name, *decorators, *registries, *finders}:
            found_by[name].append(each)
    reached = [each for each in statements if not isinstance(each, Definition)]
    seen = set(reached)
    for statement in reached:  # the list grows as it is read
        for node in ast.walk(statement):
            is_pytest = isinstance(node, ast.Attribute) and (name_of(node.value), node.attr) == ("pytest", "main")
            found = [
                each for each in found_by.pop("pytest.main" if is_pytest else name_of(node), ()) if each not in seen
            ]
            reached += found
            seen.update(found)
    return reached


def _is_test(definition: Definition) -> bool:
    if isinstance(definition, ast.ClassDef):
        return any(name_of(base).endswith("TestCase") for base in definition.bases) or definition.name[:4] == "Test"
    is_named = definition.name.startswith("test") or definition.name == "check"
    return is_named and any(isinstance(node, ast.Assert) for node in ast.walk(definition))


def _uncaught(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    """All nodes, but for those in a `try` that does no more about a failed assert than print."""
    nodes: list[ast.AST] = list(statements)
    for node in nodes:  # the list grows as it is read
        yield node
        if isinstance(node, ast.Try) and any(map(_catches_asserts, node.handlers)):
            nodes += [*node.handlers, *node.orelse, *node.finalbody]
        else:
            nodes.extend(ast.iter_child_nodes(node))


def _catches_asserts(handler: ast.ExceptHandler) -> bool:
    return not handler.type or not _CATCHES_ASSERTS.isdisjoint(map(name_of, ast.walk(handler.type)))


def _can_fail(node: ast.AST, own: set[str], outside: set[str]) -> bool:
    """`own` are the program's functions, which are looked into. `outside` are the names from other packages."""
    match node:
        case ast.Assert(test=test):
            return not (isinstance(test, ast.Constant) and test.value)
        case ast.Raise():
            return True
        case ast.Call(func=function, keywords=keywords):
            name = name_of(function)
            return any(each.arg == "check" for each in keywords) or bool(name not in own and _MAY_RAISE.search(name))
        case ast.Expr(value=ast.Call(func=function)) if not _ONLY_COMPARES.fullmatch(name_of(function)):
            return "*" in outside or not outside.isdisjoint(map(name_of, ast.walk(function)))
    return False


def _drops_verdict(node: ast.AST) -> bool:
    """Whether it runs a test framework in a way that goes on whatever the tests find."""
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    return is_call and bool(_QUIET_RUNNER.match(ast.unparse(node)))
