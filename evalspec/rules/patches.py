"""What tests change for the code to see, which it cannot if they run apart."""

import ast
import re
from collections import Counter

from evalspec.rules.source import bound_names, name_of, nodes_in, outer_nodes

# The code's process is given the tests' replacements for these.
_STREAM = re.compile(r"\b(?:builtins\W+(?:input|print|open)|sys\W+std(?:in|out|err))\b")
_MOCKS = {"patch", "mock", "unittest"}
_PATCH = re.compile(r"(?:\w+\.)*patch(?:\.object|\.dict|\.multiple)?\((?:(?:f?['\"]|globals\()|(?P<target>\w+))")


def check_changes(tests: list[ast.stmt], told: str) -> None:
    """Raises ValueError if they patch a module, or change something that the model is `told` of and never use it.

    It depends on the row alone. If an answer could decide it, a wrong one could escape its grade.
    """
    nodes = list(nodes_in(tests))
    imported = bound_names(node for node in nodes if isinstance(node, ast.alias))
    changed = {name for node in outer_nodes(tests) for name in _set_by(node)}
    uses = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    for node in nodes:
        match node:
            case ast.Global(names):
                changed.update(names)
            case ast.Subscript(ast.Call(ast.Name("globals")), ast.Constant(str(name)), ast.Store()):
                changed.add(name)
            case ast.Subscript(ast.Attribute(attr="environ"), ast.Constant(str(name)), ast.Store()):
                changed.add(name)
            case ast.Attribute(ctx=ast.Store()) | ast.Attribute(attr="seed") if not _STREAM.match(ast.unparse(node)):
                module = imported & {ast.unparse(node).partition(".")[0]}
                changed |= module
                uses.subtract(module)
            case ast.Call(function) if imported & _MOCKS and "patch" in map(name_of, ast.walk(function)):
                patch = _PATCH.match(call := ast.unparse(node))
                if patch and patch["target"] in (None, *imported) and not _STREAM.search(call):
                    raise ValueError(f"`{call:.80}` would not reach it")
    for name in sorted(changed):
        if not uses[name] and len(name) > 1 and re.search(rf"\b{name}\b", told):
            raise ValueError(f"they change {name}, which it would not see")


def _set_by(node: ast.AST) -> set[str]:
    """Not the variables that hold the result of a call, which are the tests' own."""
    if not isinstance(node, ast.Assign | ast.AugAssign):
        return set()
    is_result = isinstance(node.value, ast.Call) and not name_of(node.value.func).endswith("Mock")
    return set() if is_result else bound_names(outer_nodes([node]))
