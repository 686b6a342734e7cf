"""An `assert` as and, or and not over its clauses, so that it can be judged when only some of them are known."""

from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import nodes

from evalspec.grading.assertion_mistakes import patterns
from evalspec.rules.text import compiled
from evalspec.support.cells import BlankCell, Reading
from evalspec.support.templating import Template, in_braces

MEASURES = ("seconds", "tokens", "tool_calls")
OF_THE_REPLY = ("answer", "calls", "context", "response")
VARIABLES = (*OF_THE_REPLY, "row", *MEASURES)

_READING = Reading(replies=("answer", "context"), is_condition=True, blanks="skip")
_NOTHING_SAID = {"answer": "", "tokens": 0, "tool_calls": 0, "calls": []}

Variables = dict[str, Any]


class _Clause:
    """`row_parts` are its largest expressions that need only the row."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self._names = _names(template.tree)
        self._row_parts = [template.part(node) for node in _row_parts(template.tree)]
        self._row_patterns = [template.part(node) for node in patterns(template.tree) if _names(node) == {"row"}]

    def value(self, variables: Variables) -> bool:
        return bool(self._template.render(variables))

    def before_answer(self, variables: Variables) -> bool | None:
        if self._names <= {"row"}:
            return self.value(variables)
        for part in self._row_parts:
            part.render(variables)
        for pattern in self._row_patterns:
            compiled(str(pattern.render(variables)))
        return None

    def if_settled(self, variables: Variables) -> bool | None:
        """None if saying nothing gives the same. The rest of a reply that was cut off might then have changed it."""
        value = self.value(variables)
        if self._names.isdisjoint(_NOTHING_SAID):
            return value
        try:
            return None if value == self.value(variables | _NOTHING_SAID) else value
        except ValueError:
            return value


class Assertion:
    """Raises ValueError for bad syntax, as its methods do for what cannot be evaluated."""

    def __init__(self, source: str, *, negate: bool) -> None:
        self.template = template = Template(in_braces(source), keep_value=True, reading=_READING)
        self.names, self.columns = template.names, template.row_columns
        self._tree = nodes.Not(template.tree) if negate else template.tree
        self._clauses = {id(node): _Clause(template.part(node)) for node in _clauses(self._tree)}

    def check_patterns(self) -> None:
        """Those that are the same for all rows."""
        for node in patterns(self._tree):
            if not _names(node):
                compiled(str(self.template.part(node).render({})))

    def applies_to(self, row: Variables) -> bool:
        """False if some answer would have it use a blank cell."""
        try:
            self._value(self._tree, lambda clause: clause.before_answer({"row": row}))
        except BlankCell:
            return False
        return True

    def holds(self, variables: Variables) -> bool:
        return bool(self._value(self._tree, lambda clause: clause.value(variables)))

    def is_settled(self, variables: Variables) -> bool:
        """Whether it holds by what a reply has said, and not by what the reply lacks."""
        return bool(self._value(self._tree, lambda clause: clause.if_settled(variables)))

    def _value(self, node: nodes.Node, judge: Callable[[_Clause], bool | None]) -> bool | None:
        """None stands for unknown."""
        match node:
            case nodes.Not():
                value = self._value(node.node, judge)
                return None if value is None else not value
            case nodes.And() | nodes.Or():
                deciding = isinstance(node, nodes.Or)
                if (left := self._value(node.left, judge)) is deciding:
                    return deciding
                right = self._value(node.right, judge)
                return right if left is not None or right is deciding else None
            case nodes.CondExpr(expr2=nodes.Node() as otherwise):
                if (test := self._value(node.test, judge)) is not None:
                    return self._value(node.expr1 if test else otherwise, judge)
                first, second = self._value(node.expr1, judge), self._value(otherwise, judge)
                return first if first is second else None
        return judge(self._clauses[id(node)])


def _clauses(node: nodes.Node) -> Iterator[nodes.Node]:
    if isinstance(node, nodes.Not | nodes.And | nodes.Or | nodes.CondExpr):
        for child in node.iter_child_nodes():
            yield from _clauses(child)
    else:
        yield node


def _row_parts(node: nodes.Node) -> Iterator[nodes.Node]:
    is_method = isinstance(node, nodes.Getattr)  # a cell is within a filter that sees whether it is blank
    if isinstance(node, nodes.Expr) and not isinstance(node, nodes.Slice) and not is_method and _names(node) == {"row"}:
        yield node
    else:
        for child in node.iter_child_nodes():
            yield from _row_parts(child)


def _names(node: nodes.Node) -> set[str]:
    return {own.name for own in (node, *node.find_all(nodes.Name)) if isinstance(own, nodes.Name)} & {*VARIABLES}
