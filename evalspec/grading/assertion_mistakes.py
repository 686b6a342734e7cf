"""The mistakes in an `assert` that hold for every answer, and so can be refused before one is paid for."""

from collections.abc import Iterator
from typing import Any

from jinja2 import nodes

from evalspec.support.errors import did_you_mean

_TYPES = {"answer": str, "context": str, "calls": list}
_OF_A_CALL = ("name", "arguments")
_PICKING = ("selectattr", "rejectattr")


def mistakes(tree: Any) -> Iterator[str]:
    every = [tree, *tree.find_all(nodes.Node)]
    called = {id(node.node) for node in every if isinstance(node, nodes.Call)}
    for node in every:
        if isinstance(node, nodes.Getattr):
            yield from _of_member(node, is_called=id(node) in called)
        if (key := _key_of_call(node)) and key not in _OF_A_CALL:
            yield f'reads "{key}" of a call, which has none. {did_you_mean(key, _OF_A_CALL)}'


def patterns(tree: Any) -> Iterator[nodes.Node]:
    """The expressions that give a filter its pattern."""
    for node in (tree, *tree.find_all(nodes.Filter)):
        if isinstance(node, nodes.Filter) and node.name in ("regex_search", "regex_replace"):
            yield from node.args[:1] or [named.value for named in node.kwargs if named.key == "pattern"]


def _of_member(node: nodes.Getattr, *, is_called: bool) -> Iterator[str]:
    holder = node.node.name if isinstance(node.node, nodes.Name) else ""
    if not is_called and holder not in _TYPES:
        return
    kinds = [_TYPES[holder]] if holder in _TYPES else [str, list, dict, int, float]
    methods = [name for kind in kinds for name in dir(kind) if not name.startswith("_")]
    if node.attr not in methods:
        fix = did_you_mean(node.attr, methods, "Use one of Python's, or a filter, as in answer | length.")
        yield f'uses "{node.attr}", which is no method{f" of {holder}" if holder in _TYPES else ""}. {fix}'
    elif not is_called:
        yield f"never calls {holder}.{node.attr}. Add the brackets."


def _key_of_call(node: nodes.Node) -> str | None:
    """The key of a call that the node reads, if it reads one."""
    match node:
        case nodes.Getattr(node=nodes.Getitem(node=inner, arg=nodes.Const() | nodes.Neg())) if _are_calls(inner):
            return node.attr
        case nodes.Getattr(node=nodes.Filter(name="first" | "last", node=inner)) if _are_calls(inner):
            return node.attr
        case nodes.Filter(node=inner, args=[nodes.Const(value=str(path)), *_]) if node.name in _PICKING:
            return path.partition(".")[0] if _are_calls(inner) else None
        case nodes.Filter(name="map", node=inner, kwargs=[nodes.Keyword(key="attribute", value=nodes.Const())]):
            return str(node.kwargs[0].value.as_const()).partition(".")[0] if _are_calls(inner) else None
    return None


def _are_calls(node: nodes.Node | None) -> bool:
    if isinstance(node, nodes.Filter) and node.name in (*_PICKING, "list"):
        return _are_calls(node.node)
    return isinstance(node, nodes.Name) and node.name == "calls"
