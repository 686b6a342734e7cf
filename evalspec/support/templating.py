"""Sandboxed Jinja over a row. An undefined name is an error, and values are never read as templates."""

import copy
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from random import Random
from typing import Any

from evalspec.support import jsonio
from evalspec.support.cells import BadCell, Reading, number_in
from evalspec.support.literals import read_literal
from evalspec.support.pickled import unpickle

_DRAWS = "the draws"  # with a space, so that no template can name it
_ONLY_ROW = Reading()
_CHARACTERS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_CHARACTERS}]|[^\W_][^\s{_CHARACTERS}]*"


def find_column(row: Mapping[str, Any], name: str) -> str | None:
    """The row's own spelling of a column, whose letter case and outer spaces do not count."""
    return name if name in row else _find_column(tuple(row), name)


def cell_of(row: Mapping[str, Any], name: str) -> Any:
    """The value in that column, or None if the row has none."""
    return row.get(find_column(row, name) or name)


@functools.lru_cache(maxsize=1024)
def _find_column(columns: tuple[str, ...], name: str) -> str | None:
    found = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    if len(found) > 1:
        raise ValueError(f'the columns "{found[0]}" and "{found[1]}" differ only in case or spaces')
    return found[0] if found else None


class UnknownName(ValueError):
    """A template, or a field, names something that the row does not have."""


class NotJson(ValueError):
    """`fromjson` was given a text that is none."""


class Template:
    """Raises ValueError for bad syntax, and when rendering fails.

    `names` are the variables that it uses, `row_columns` the columns that it reads as row.NAME or row["NAME"], and
    `flags` the casefolded ones that it tests for truth.
    """

    def __init__(self, source: str, *, keep_value: bool = False, reading: Reading | None = _ONLY_ROW) -> None:
        """With `keep_value`, a template that is one {{ expression }} gives its value, such as a list, not text.

        Without a `reading`, it means just what it does in plain Jinja.
        """
        from jinja2 import TemplateSyntaxError, meta, nodes

        from evalspec.support.rewriting import Rewriter, lone_expression, refuse_constants, row_columns

        self._environment = environment = _environment(is_plain=reading is None)
        try:
            tree = environment.parse(source)
            if reading:  # here, since looking for the names folds constants
                refuse_constants(node.left for node in tree.find_all((nodes.And, nodes.Or)))
            self.names = meta.find_undeclared_variables(tree)
            columns = list(row_columns(tree))
            self.row_columns = list(dict.fromkeys(columns))
            self._mentioned = Counter(node.name for node in tree.find_all(nodes.Name))  # also Jinja's, such as range
            self.draws = any(node.name in ("random", "shuffle") for node in tree.find_all(nodes.Filter))
            self.uses_whole_row = self._mentioned["row"] > len(columns)
            lone = lone_expression(source, tree)
            if reading and reading.is_condition and lone is None:
                raise ValueError("a text, and so always true, since it is not one expression")
            self.tree: Any = lone if keep_value and lone else tree
            self.flags: set[str] = set()
            if reading:
                rewriter = Rewriter(tree, self.names, reading)
                self.tree = (rewriter.test if reading.is_condition else rewriter.visit)(self.tree)
                self.flags = rewriter.flags
            self._render = _compiled(environment, self.tree)
        except TemplateSyntaxError as error:
            raise ValueError(f"not valid Jinja on its line {error.lineno} ({error.message})") from None
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def part(self, node: Any) -> "Template":
        """One expression within its `tree`."""
        part = copy.copy(self)
        part.tree, part._render = node, _compiled(self._environment, node)
        return part

    def render(self, variables: dict[str, Any], seed: object = None) -> Any:
        """`seed` decides what the random and shuffle filters draw. By default the row or else the question does."""
        draws = _Draws(seed or variables.get("row") or variables.get("question"))
        try:
            return _plain(self._render(variables | {_DRAWS: draws}))
        except BadCell:
            raise
        except NotJson as error:
            raise ValueError(f"fromjson got text that is not JSON ({error})") from error
        except Exception as error:
            from jinja2 import UndefinedError

            if isinstance(error, UndefinedError):
                raise UnknownName(str(error)) from None
            raise ValueError(f"{type(error).__name__}: {error}") from error

    def over(self, row: dict[str, Any], **more: Any) -> Any:
        """Render with the row's columns as variables, and the whole row as `row`. A column hides one of `more`."""
        columns = {name: row[column] for name in self._mentioned if (column := find_column(row, name))}
        return self.render({"row": row} | more | columns, seed=row)


def _compiled(environment: Any, tree: Any) -> Callable[[dict[str, Any]], Any]:
    """A function of the variables, which gives a template's text or an expression's value."""
    from jinja2 import nodes
    from jinja2.environment import TemplateExpression

    is_text = isinstance(tree, nodes.Template)
    whole = tree if is_text else nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree)])
    compiled = environment.from_string(whole.set_lineno(1).set_environment(environment))
    compiled.globals = dict(compiled.globals)  # Jinja copies its ChainMap for each rendering, which is slow
    render: Callable[[dict[str, Any]], Any] = compiled.render
    return render if is_text else TemplateExpression(compiled, undefined_to_none=False)


def section(text: object, name: str, *others: str) -> str:
    """The text between <name> tags. Nothing in it can close them, or pose as one of the usual or `others` sections."""
    inside = str(text)
    if "<" in inside:
        names = "|".join(map(re.escape, (name, *others, "question", "reference", "response")))
        inside = re.sub(rf"(?i)<(?=[^\w<]{{0,20}}(?:{names})\b)", "&lt;", inside)
    return f"<{name}>\n{inside}\n</{name}>"


def fromjson(value: Any) -> Any:
    """JSON, or else a Python literal."""
    try:
        return only_json(value)
    except NotJson as error:
        try:
            return read_literal(value)
        except ValueError:
            raise error from None


def only_json(value: Any) -> Any:
    """A value that is no text is kept, so that one spec reads both a CSV cell and a list in JSON."""
    if not isinstance(value, str):
        return _plain(value)
    try:
        return jsonio.loads(value) if value.strip() else None  # a blank cell
    except ValueError as error:
        raise NotJson(error) from None


def regex_search(text: Any, pattern: str) -> str | None:
    """The first match's first group, or else the whole match. None if there is none."""
    found = re.search(as_pattern(pattern), _text(text))
    return found[1 if found.re.groups else 0] if found else None


def regex_replace(text: Any, pattern: str, replacement: str, count: int = 0) -> str:
    return re.sub(as_pattern(pattern), replacement, _text(text), count=count)


def as_pattern(text: str) -> str:
    r"""Jinja, JSON and YAML in double quotes turn \b into a backspace, which nobody searches for."""
    return text.replace("\b", r"\b")


def _strict(name: str, convert: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja's int or float filter, which would take what is no number for 0 even if it is given no such default."""

    def converted(value: Any, *arguments: Any, **named: Any) -> Any:
        if arguments or "default" in named:
            return convert(value, *arguments, **named)
        if isinstance(value, float) and math.isnan(value):
            return value
        number = convert(value, None, **named)
        if number is None or (isinstance(value, str) and not named and number_in(value) is None):
            raise ValueError(f'"{str(value)[:40]}" is no plain number (the filter {name}(0) takes it for 0)')
        return number

    return converted


def _count_words(reply: Any) -> int:
    """As a word processor does: what stands between spaces, and each character of Chinese and Japanese."""
    return len(re.findall(_WORD, _text(reply)))


def _keeping_fractions(to_int: Callable[..., Any]) -> Callable[..., Any]:
    def converted(value: Any, *arguments: Any, **named: Any) -> Any:
        number = number_in(value) if isinstance(value, str) else None
        return number if number and number % 1 else to_int(value, *arguments, **named)

    return converted


def _text(value: Any) -> str:
    if not isinstance(_plain(value), str | int | float):
        raise ValueError("a pattern needs text, and this value is null, a list or an object")
    return str(value)


class _Draws:
    """The chance in one rendering. No draw depends on those from other lists, so all fields of a row agree."""

    def __init__(self, seed: object) -> None:
        self._seed = seed
        self._earlier: list[list[Any]] = []

    def random(self, values: Iterable[Any]) -> Any:
        items = list(values)
        if not items:
            raise ValueError("random has no item to draw")
        rng = Random(jsonio.digest(self._seed, len(items), self._earlier.count(items)))
        self._earlier.append(items)
        return items[int(rng.random() * len(items))]

    def shuffle(self, values: Iterable[Any]) -> list[Any]:
        # Only random() is promised to give the same numbers in every version of Python.
        rng = Random(jsonio.digest(self._seed))
        return sorted(values, key=lambda _: rng.random())


def in_braces(source: str) -> str:
    """An expression, written with or without {{ }} around it, as a template."""
    return "{{ " + source.strip().removeprefix("{{").removesuffix("}}") + " }}"


def expression(source: str) -> Template:
    return Template(in_braces(source), keep_value=True)


def _plain(value: Any) -> Any:
    """As JSON would hold it. The text of a generator or a function would end up in a prompt unnoticed."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable):  # an undefined name raises here
        return [_plain(item) for item in value]
    raise TypeError(f"the value is a {type(value).__name__}, not data (a call needs its brackets)")


@functools.cache
def _environment(*, is_plain: bool) -> Any:
    from jinja2 import StrictUndefined, pass_context
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    from evalspec.support.rewriting import FILTERS, Generator, PatternLexer

    verdicts: dict[tuple[type, str], bool] = {}

    class Environment(ImmutableSandboxedEnvironment):
        code_generator_class = Generator
        lexer = functools.cached_property(PatternLexer)

        # It depends on the type alone, and working it out takes a third of a judge prompt's time.
        def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
            if (type(obj), attr) not in verdicts:
                verdicts[type(obj), attr] = super().is_safe_attribute(obj, attr, value)
            return verdicts[type(obj), attr]

        # Columns come before methods, or row.items would never be the column "items".
        def getattr(self, obj: Any, attribute: str) -> Any:
            if isinstance(obj, dict) and (column := find_column(obj, attribute)):
                return obj[column]
            if isinstance(obj, dict) and not hasattr(dict, attribute):  # a row's own attributes are no columns
                return self.undefined(obj=obj, name=attribute)
            return super().getattr(obj, attribute)

        def getitem(self, obj: Any, argument: Any) -> Any:
            if isinstance(obj, dict) and isinstance(argument, str):
                return self.getattr(obj, argument)
            return super().getitem(obj, argument)

    def refuse_null(value: Any) -> Any:
        if value is None:
            raise ValueError("a value is null, and would be written as the word None")
        return value if isinstance(value, str) else _plain(value)

    environment = Environment(undefined=StrictUndefined, finalize=refuse_null)
    environment.filters |= {
        "section": section,
        "fromjson": fromjson,
        "only json": only_json,
        "unpickle": unpickle,
        "regex_search": regex_search,
        "regex_replace": regex_replace,
        "random": pass_context(lambda context, values: context[_DRAWS].random(values)),
        "shuffle": pass_context(lambda context, values: context[_DRAWS].shuffle(values)),
    }
    if not is_plain:
        environment.filters |= FILTERS | {name: _strict(name, environment.filters[name]) for name in ("int", "float")}
        environment.filters["reply words"] = _count_words
        environment.filters["reply number"] = _keeping_fractions(environment.filters["int"])
    return environment
