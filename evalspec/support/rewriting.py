"""Reads and rewrites a Jinja tree, so that its tests, comparisons and sums take each cell for what it means.

A cell that is only written out is left alone, so a prompt shows it as the file has it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.lexer import TOKEN_STRING, Lexer
from jinja2.visitor import NodeTransformer

from evalspec.support import cells
from evalspec.support.cells import Kind, Reading

_ROW = nodes.Name("row", "load")
# What comes out of these is still the cell.
_TIDYING = ("trim", "strip", "lower", "upper", "casefold", "split", "get", "default", "d")
# On a reply, Jinja's own would take a Python literal for JSON, "don't" for two words, and 3.7 for 3.
_FOR_REPLIES = {"fromjson": "only json", "wordcount": "reply words", "int": "reply number"}
_COUNTING = ("length", "count", "wordcount", "reply words", "int", "reply number", "float")
_TESTS_OF_PRESENCE = ("defined", "undefined", "none")
# An escaped backslash, or the one of a back reference.
_BACKSLASH_TO_KEEP = re.compile(r"\\\\|\\(?=[1-9](?!\d))")
_SIGNS = {"eq": "eq", "equalto": "eq", "ne": "ne", "in": "in", "lt": "lt", "le": "lteq", "gt": "gt", "ge": "gteq"}


def _or_blank(cell: Any) -> Any:
    return "" if cells.is_blank(cell) or isinstance(cell, Undefined) or callable(cell) else cell


_FUNCTIONS: list[Callable[..., Any]] = [
    cells.as_number,
    cells.calculate,
    cells.compare,
    cells.either,
    cells.filled,
    cells.is_true,
    _or_blank,
]
# With a space, so that no template can name them.
FILTERS = {f"cell {function.__name__}": function for function in _FUNCTIONS}


class PatternLexer(Lexer):
    r"""Keeps '\1' a back reference in a template with patterns. Once Jinja has read it, it is the same as '\x01'."""

    def tokeniter(self, source: str, *arguments: Any, **named: Any) -> Iterator[tuple[int, str, str]]:
        has_patterns = "regex_search" in source or "regex_replace" in source
        for line, kind, text in super().tokeniter(source, *arguments, **named):
            yield line, kind, _BACKSLASH_TO_KEEP.sub(r"\\\\", text) if has_patterns and kind == TOKEN_STRING else text


class Generator(CodeGenerator):
    """Passes the right side of an `or` as a function, so that it is worked out only if it is needed."""

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        if node.name == "cell either" and node.node:
            self.write(f"{self.filters[node.name]}(")
            self.visit(node.node, frame)
            self.write(", lambda: ")
            self.visit(node.args[0], frame)
            self.write(")")
        else:
            super().visit_Filter(node, frame)


class Rewriter(NodeTransformer):
    """`names` are the tree's variables. `flags` become the columns that it tests for truth."""

    def __init__(self, tree: nodes.Template, names: Iterable[str], reading: Reading) -> None:
        self._reading = reading
        self._columns = set(names) - {"row", *reading.replies} if reading.bare_names else set()
        self._skips, self._nan = reading.blanks == "skip", nodes.Const(reading.blanks == "nan")
        of_cells = [node for node in tree.find_all(nodes.Compare) if any(map(self._is_cell, _operands(node)))]
        self._spellings = Counter(text.strip().casefold() for text in _texts(*of_cells))
        self.flags: set[str] = set()

    def test(self, node: Any, shown: Iterable[nodes.Node] = ()) -> Any:
        """A node whose truth counts. In `{% if hint %}{{ hint }}`, where it is `shown`, only a blank is false."""
        if isinstance(node, nodes.And | nodes.Or):
            refuse_constants([node.right])
            return type(node)(self.test(node.left, shown), self.test(node.right, shown))
        if isinstance(node, nodes.Not):
            return nodes.Not(self.test(node.node, shown))
        if isinstance(node, nodes.CondExpr):
            otherwise = self.test(node.expr2 or nodes.Const(False), shown)
            return nodes.CondExpr(self.test(node.test), self.test(node.expr1, shown), otherwise)
        if not self._is_cell(node):
            visited = self.visit(node)
            return _call(cells.is_true, visited) if _is_filter(node, ("int", "float")) else visited
        if any(_column(node) == _column(own) for branch in shown for own in self._written(branch)):
            return self._cell(node)
        self.flags.add(_column(node))
        return _call(cells.is_true, self._cell(node))

    def visit(self, node: nodes.Node, *_: Any, **__: Any) -> Any:
        if not isinstance(node, nodes.Expr) or isinstance(node, nodes.Or | nodes.CondExpr) or not self._is_cell(node):
            return super().visit(node)
        return _call(cells.filled, self._cell(node)) if self._skips else node

    def visit_Assign(self, node: nodes.Assign) -> nodes.Node:
        if isinstance(node.target, nodes.Name):
            is_cell = self._is_cell(node.node)
            (self._columns.add if is_cell else self._columns.discard)(node.target.name)
        node.node = self.visit(node.node)
        return node

    def visit_If(self, node: nodes.If) -> nodes.Node:
        test = self.test(node.test, [*node.body, *node.else_])
        self.generic_visit(node := nodes.If(nodes.Const(None), node.body, node.elif_, node.else_))
        node.test = test
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        test = self.test(node.test, list(filter(None, [node.expr1, node.expr2])))
        return nodes.CondExpr(test, self.visit(node.expr1), node.expr2 and self.visit(node.expr2))

    def visit_Not(self, node: nodes.Not) -> Any:
        return self.test(node)

    def visit_And(self, node: nodes.And) -> nodes.Node:
        if not self._is_cell(node.left):
            return self.generic_visit(node)
        test = self.test(node.left, [node.right])
        return nodes.CondExpr(test, self.visit(node.right), self._cell(node.left))

    def visit_Or(self, node: nodes.Or) -> nodes.Node:
        if not self._is_cell(node.left):
            return self.generic_visit(node)
        left, right = self._cell(node.left), self.visit(node.right)
        may_be_flag = self._is_cell(node.right) or isinstance(node.right, nodes.Compare | nodes.Not | nodes.Test)
        return _call(cells.either, left, right) if may_be_flag else nodes.Or(left, right)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        if not isinstance(method := node.node, nodes.Getattr):
            return self.generic_visit(node)
        texts = _texts(*node.args)
        searches = (
            method.attr in ("startswith", "endswith") and self._reading.is_condition and self._is_cell(method.node)
        )
        node.node = method.node  # a method is no part of a cell, though it is written like one
        self.generic_visit(node)
        if searches and any(map(str.islower, texts)):
            node.node = nodes.Filter(node.node, "lower", [], [], None, None)
        node.node = nodes.Getattr(node.node, method.attr, "load")
        return node

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        if node.name in _FOR_REPLIES and self._reads_reply(node):
            node.name = _FOR_REPLIES[node.name]
        if node.name in ("int", "float", "round", "abs") and node.node and self._is_cell(node.node):
            has_default = node.name in ("int", "float") and (node.args or node.kwargs)
            node.node = self._cell(node.node) if has_default else self._number(node.node)
            return node
        if node.name in ("min", "max", "sum") and isinstance(node.node, nodes.List) and self._reading.is_condition:
            node.node.items = [self._number(item) for item in node.node.items]
            return node
        return self.generic_visit(node)

    def visit_Slice(self, node: nodes.Slice) -> nodes.Node:
        return nodes.Slice(*(end and self._number(end) for end in (node.start, node.stop, node.step)))

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        if not self._is_cell(node.node):
            return self.generic_visit(node)
        if node.name in ("true", "false"):
            return self._compare(node.node, "eq", nodes.Const(node.name == "true"))
        if node.name in _SIGNS and len(node.args) == 1:
            return self._compare(node.node, _SIGNS[node.name], node.args[0])
        return node if node.name in _TESTS_OF_PRESENCE else self.generic_visit(node)

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        operands = _operands(node)
        if not self._reading.is_condition and not any(self._kind(operand) == "cell" for operand in operands):
            return self.generic_visit(node)
        steps = zip(operands, node.ops, strict=False)
        return reduce(nodes.And, [self._compare(_copied(left), step.op, _copied(step.expr)) for left, step in steps])

    def _visit_arithmetic(self, node: nodes.BinExpr) -> nodes.Node:
        kinds = self._kind(node.left), self._kind(node.right)
        if "cell" not in kinds:
            return self.generic_visit(node)
        settings = nodes.Const(kinds), nodes.Const(self._reading.is_condition), self._nan
        return _call(
            cells.calculate, self.visit(node.left), nodes.Const(node.operator), self.visit(node.right), *settings
        )

    visit_Add = visit_Sub = visit_Mul = visit_Div = visit_FloorDiv = visit_Mod = visit_Pow = _visit_arithmetic

    def _compare(self, left: nodes.Expr, sign: str, right: nodes.Expr) -> nodes.Expr:
        kinds = self._kind(left), self._kind(right)
        if "cell" not in kinds and "reply" not in kinds:
            return nodes.Compare(
                self._operand(left, sign, right), [nodes.Operand(sign, self._operand(right, sign, left))]
            )
        # A template that compares cells with both "a" and "A" tells them apart.
        is_distinct = any(self._spellings[text.strip().casefold()] > 1 for text in _texts(left, right))
        searches_content = sign in ("in", "notin") and kinds[1] == "cell" and not self._reading.is_condition
        any_case = set(kinds) == {"cell", "literal"} and not is_distinct and not searches_content
        first, second = self._operand(left, sign, right), self._operand(right, sign, left)
        return _call(
            cells.compare, first, nodes.Const(sign), second, nodes.Const(kinds), nodes.Const(any_case), self._nan
        )

    def _operand(self, node: nodes.Expr, sign: str, other: nodes.Expr) -> Any:
        """Asking whether a cell is blank is no use of it. A cell that is set against a count must be a number."""
        if self._is_cell(node) and isinstance(other, nodes.Const) and other.value in ("", None):
            return self._cell(node)
        if isinstance(node, nodes.Filter) and node.node and node.name == "length" and isinstance(other, nodes.Const):
            node.node = self._cell(node.node) if self._is_cell(node.node) else self.visit(node.node)
            return node
        is_count = _is_filter(other, _COUNTING) or (isinstance(other, nodes.Name) and self._kind(other) == "value")
        is_number = self._skips and is_count and sign not in ("in", "notin") and other != _ROW
        return self._number(node) if is_number else self.visit(node)

    def _number(self, node: nodes.Expr) -> nodes.Expr:
        is_cell, visited = self._is_cell(node), self.visit(node)
        return _call(cells.as_number, visited, self._nan) if is_cell else visited

    def _cell(self, node: nodes.Expr) -> Any:
        """A cell that may be blank. In an assert, so is one that is null, or that this row lacks."""
        if isinstance(node, nodes.Or | nodes.CondExpr):
            return self.visit(_copied(node))
        if not self._skips or node == _ROW or _is_filter(node, ("default", "d")):
            return node
        node = _copied(node)
        holder: Any = node.node if isinstance(node, nodes.Call) else node
        holder.node = self._cell(holder.node)
        return _call(_or_blank, node)

    def _kind(self, node: nodes.Expr) -> Kind:
        if isinstance(node, nodes.List | nodes.Tuple):
            kinds = {self._kind(item) for item in node.items}
            return kinds.pop() if len(kinds) == 1 else "value"
        if isinstance(node, nodes.Const) or (isinstance(node, nodes.Neg) and isinstance(node.node, nodes.Const)):
            return "literal"
        if self._is_cell(node):
            return "cell"
        # In JSON, the model chose between "3" and 3.
        is_json = any(_is_filter(own, ("fromjson", "only json")) for own in _within(node))
        return "reply" if self._reads_reply(node) and not is_json else "value"

    def _reads_reply(self, node: nodes.Node) -> bool:
        return any(isinstance(own, nodes.Name) and own.name in self._reading.replies for own in _within(node))

    def _is_cell(self, node: nodes.Node) -> bool:
        if isinstance(node, nodes.Or):
            return self._is_cell(node.left) or self._is_cell(node.right)
        if isinstance(node, nodes.CondExpr):
            return self._is_cell(node.expr1) or bool(node.expr2 and self._is_cell(node.expr2))
        *_, source = _steps(node)
        return node != _ROW and isinstance(source, nodes.Name) and (source == _ROW or source.name in self._columns)

    def _written(self, node: nodes.Node) -> Iterator[nodes.Node]:
        """The cells whose text goes into what a node gives."""
        if isinstance(node, nodes.Compare | nodes.Not | nodes.Test):
            return
        if not isinstance(node, nodes.Or | nodes.CondExpr) and self._is_cell(node):
            yield node
            return
        for child in node.iter_child_nodes(exclude=("test",)):
            yield from self._written(child)


def lone_expression(source: str, tree: Any) -> Any:
    """The expression, if the source is one with nothing but space around it."""
    if source.count("{{") != 1 or "{%" in source or not source.strip().startswith("{{"):
        return None
    written = [node for node in tree.body[0].nodes if not isinstance(node, nodes.TemplateData) or node.data.strip()]
    return written[0] if len(written) == 1 and source.strip().endswith("}}") else None


def refuse_constants(operands: Iterable[nodes.Expr]) -> None:
    """For operands of `and` and `or` whose truth counts. `level == 'easy' or 'medium'` would hold for every row."""
    for operand in operands:
        if isinstance(operand, nodes.Const) and operand.value and operand.value is not True:
            raise ValueError(f"misleading, as {operand.value!r} alone is always true (write each comparison in full)")


def row_columns(tree: Any) -> Iterator[str]:
    methods = [call.node for call in tree.find_all(nodes.Call)]
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        if node.node != _ROW or node in methods:
            continue
        if isinstance(node, nodes.Getattr):
            yield node.attr
        elif isinstance(node.arg, nodes.Const):
            yield str(node.arg.value)


def _steps(node: nodes.Node) -> Iterator[nodes.Node]:
    """The node, and those that it only tidies or looks up a key in, down to a variable."""
    yield node
    match node:
        case nodes.Filter(node=nodes.Node() as inner) if node.name in _TIDYING:
            yield from _steps(inner)
        case nodes.Call(node=nodes.Getattr(node=inner, attr=method)) if method in _TIDYING:
            yield from _steps(inner)
        case nodes.Getattr(node=inner) | nodes.Getitem(node=inner, arg=nodes.Const(value=str())):
            yield from _steps(inner)


def _column(cell: nodes.Node) -> str:
    """Its casefolded name, as a dotted path."""
    names = []
    for step in _steps(cell):
        match step:
            case nodes.Name(name=name) if step != _ROW:
                names.append(name)
            case nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=name)):
                names.append(name)
            case nodes.Call(node=nodes.Getattr(attr="get"), args=[nodes.Const(value=name), *_]):
                names.append(str(name))
    return ".".join(reversed(names)).casefold()


def _copied(node: Any) -> Any:
    """Visiting changes a tree, so one that is used twice needs a copy."""
    if isinstance(node, list):
        return [_copied(item) for item in node]
    return type(node)(*(_copied(value) for _, value in node.iter_fields())) if isinstance(node, nodes.Node) else node


def _operands(comparison: nodes.Compare) -> list[nodes.Expr]:
    return [comparison.expr, *(step.expr for step in comparison.ops)]


def _texts(*trees: nodes.Node) -> set[str]:
    constants = (own.value for tree in trees for own in _within(tree) if isinstance(own, nodes.Const))
    return {value for value in constants if isinstance(value, str)}


def _within(node: nodes.Node) -> list[nodes.Node]:
    return [node, *node.find_all(nodes.Node)]


def _is_filter(node: nodes.Node, names: tuple[str, ...]) -> bool:
    return isinstance(node, nodes.Filter) and node.name in names


def _call(function: Callable[..., Any], value: nodes.Expr, *arguments: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(value, f"cell {function.__name__}", list(arguments), [], None, None)
