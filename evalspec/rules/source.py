"""What a piece of Python binds and uses. Nothing here runs it."""

import ast
import builtins
import warnings
from collections.abc import Iterable, Iterator

BUILTINS = frozenset([*dir(builtins), "__file__", "__builtins__", "__annotations__"])
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError)


def syntax_error(source: str) -> str | None:
    """Unlike `parsed`, this also minds a `return` outside a function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
    except _NOT_PYTHON as error:
        return str(getattr(error, "msg", error))
    return None


def parsed(source: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except _NOT_PYTHON:
        return None


def nodes_in(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for statement in statements:
        yield from ast.walk(statement)


def outer_nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those that run when the statements do, so without the insides of functions and classes."""
    nodes = list(statements)
    for node in nodes:  # the list grows as it is read
        yield node
        if not isinstance(node, Definition | ast.Lambda):
            nodes.extend(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
    return names


def free_names(statements: Iterable[ast.AST]) -> set[str]:
    """Those that the statements read and bind nowhere, builtins among them."""
    nodes = list(nodes_in(statements))
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return (read - bound_names(nodes)) | declared


def is_literal(statement: ast.stmt) -> bool:
    """As a docstring is."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def name_of(node: ast.AST) -> str:
    """The last part of a name, with or without dots. No text for another node."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def imported_packages(source: str) -> set[str]:
    """Wherever it imports them. A function's body counts as Python here."""
    nodes = list(nodes_in(parsed(source) or parsed(f"if 1:\n{source}") or ())) if "import" in source else []
    return {package for package, _ in imports_in(nodes)}


def imports_in(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """Each package, with the name that its import binds."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = getattr(node, "module", None) or alias.name
                yield module.partition(".")[0], alias.asname or alias.name.partition(".")[0]
