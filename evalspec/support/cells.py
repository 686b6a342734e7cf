"""What a cell means. A CSV file has only text, and yet FALSE is false there, and 2 is a number."""

import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from evalspec.support.literals import read_literal

# Where an operand comes from: the row, the expression's own text, a model's reply, or any other calculation.
Kind = Literal["cell", "literal", "reply", "value"]

# As spreadsheets write them, in several languages.
_TRUE = {"true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda", "истина"}
_FALSE = {"false", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"}
_YES = {"yes", "y", "t", "on", "1", "ja", "oui", "是"}
_NO = {"no", "n", "f", "off", "0", "nein", "non", "否"}
_NUMBER = re.compile(r"[-+]?(\d{1,400}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
# Whether 1,200 is more than a thousand depends on who wrote it.
_UNCLEAR_NUMBER = re.compile(r"[-+$€£]?\d+([.,]\d+)*,\d+(\.\d+)?|[$€£]\d[\d.]*")
_ORDER = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}


class Reading(NamedTuple):
    """How a template takes its variables. The members of `row` are always cells."""

    bare_names: bool = False  # whether its other variables are columns too
    replies: tuple[str, ...] = ()  # those that are not, but hold free text
    is_condition: bool = False  # whether only its truth is wanted
    # A blank is an error where a number is needed, or is NaN there, or raises BlankCell wherever it is used.
    blanks: Literal["refuse", "nan", "skip"] = "refuse"


class BadCell(ValueError):
    """A cell cannot be used as an expression asks, which is no fault of a model's."""


class BlankCell(BadCell):
    pass


class BrokenCell(BadCell):
    """It holds a spreadsheet's error, or a formula without a value."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def filled(cell: Any) -> Any:
    """Raises BlankCell for a blank cell, and for what splitting one gives."""
    if is_blank(cell) or (isinstance(cell, list) and cell and all(map(is_blank, cell))):
        raise BlankCell("a cell that it needs is blank")
    return cell


def is_true(cell: Any) -> bool:
    if isinstance(cell, str):
        return not is_blank(cell) and _flag_in(cell) is not False and number_in(cell) != 0
    return bool(cell) and not (isinstance(cell, float) and math.isnan(cell))


def is_boolean(value: Any) -> bool:
    """Whether it says true or false in so many words, unlike "no" or 0, which may well be content."""
    return isinstance(value, bool) or (isinstance(value, str) and _folded(value) in _TRUE | _FALSE)


def either(left: Any, right: Callable[[], Any]) -> Any:
    """Where its value is wanted, `or` fills a blank, and keeps a 0 or a No. Between two flags it is logic."""
    if is_boolean(left) and not is_true(left) and is_boolean(flag := right()):
        return flag
    return left or right()


def number_in(text: str) -> int | float | None:
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def as_number(cell: Any, blank_is_nan: bool = False) -> Any:
    """Raises BadCell for text that is no number. NaN is neither less nor more than anything."""
    if is_blank(cell):
        if blank_is_nan:
            return math.nan
        raise BlankCell("a blank cell is no number (the filter float(0) takes it for 0)")
    if isinstance(number := _read(cell, "cell"), str):
        raise BadCell(f'the cell "{cell[:40]}" is no plain number (the filter float(0) takes it for 0)')
    return number


def compare(left: Any, sign: str, right: Any, kinds: tuple[Kind, Kind], any_case: bool, blank_is_nan: bool) -> bool:
    """`sign` is Jinja's name for the comparison."""
    if sign in ("eq", "ne"):
        return _are_equal(left, right, kinds, any_case) == (sign == "eq")
    if sign in ("in", "notin"):
        return _is_in(left, right, kinds, any_case) == (sign == "in")
    values = list(zip((left, right), kinds, strict=True))
    read = [_read(value, kind) for value, kind in values]
    if any(map(_is_number, read)) or any(kind == "cell" and is_blank(value) for value, kind in values):
        left, right = (
            as_number(own, blank_is_nan) if kind == "cell" else own for own, kind in zip(read, kinds, strict=True)
        )
    if "reply" in kinds and _is_number(left) != _is_number(right):
        raise ValueError("a number is compared with what is none")
    if any(isinstance(value, float) and math.isnan(value) for value in (left, right)):
        return False
    return bool(_ORDER[sign](left, right))


def calculate(
    left: Any, sign: str, right: Any, kinds: tuple[Kind, Kind], in_condition: bool, blank_is_nan: bool
) -> Any:
    """Outside a condition, +, * and % also build texts."""
    values = list(zip((left, right), kinds, strict=True))
    are_numbers = [_is_number(_read(value, kind) if kind == "cell" else value) for value, kind in values]
    builds_text = sign in ("+", "*", "%") and not in_condition
    if all(are_numbers) and builds_text and sign == "+" and isinstance(left, str) and isinstance(right, str):
        raise BadCell("+ could add these two cells or join them (to add, use the filter float, and to join, use ~)")
    if all(are_numbers) or (any(are_numbers) and not builds_text and not _joins_text(values)):
        left, right = (as_number(value, blank_is_nan) if kind == "cell" else value for value, kind in values)
    return _ARITHMETIC[sign](left, right)


def _joins_text(values: list[tuple[Any, Kind]]) -> bool:
    return any(isinstance(value, str) and kind != "cell" for value, kind in values)


def _are_equal(left: Any, right: Any, kinds: tuple[Kind, Kind], any_case: bool) -> bool:
    if "cell" in kinds and is_blank(left) and is_blank(right):
        return True
    if isinstance(left, str) and isinstance(right, str):
        return _folded(left) == _folded(right) if any_case else left == right
    return bool(_like(left, kinds[0], right) == _like(right, kinds[1], left))


def _like(value: Any, kind: Kind, other: Any) -> Any:
    """A text as the flag or the number that it stands for, if it is compared with one."""
    if not isinstance(value, str) or kind == "value":
        return value
    if isinstance(other, bool):
        return _flag_in(value)
    if not _is_number(other):
        return value
    if kind == "cell" and _UNCLEAR_NUMBER.fullmatch(value.strip()):
        return as_number(value)
    return _flag_in(value) if kind == "cell" and is_boolean(value) else _read(value, kind)


def _is_in(item: Any, whole: Any, kinds: tuple[Kind, Kind], any_case: bool) -> bool:
    if isinstance(whole, str) and kinds[1] == "cell" and whole.lstrip().startswith("["):
        with suppress(ValueError):  # a table holds a list as text
            whole = read_literal(whole)
    if isinstance(whole, list | tuple):
        return any(_are_equal(item, own, kinds, any_case) for own in whole)
    if kinds[1] in ("cell", "reply") and (whole is None or _is_number(whole)):
        whole = "" if whole is None else str(whole)
    if isinstance(whole, str) and kinds[1] == "cell" and any_case and isinstance(item, str) and item.islower():
        return item in whole.lower()  # "json" is in "JSON", but "US" is not in "because"
    if isinstance(whole, str) and kinds[0] == "cell":
        return not is_blank(item) and (str(item) if _is_number(item) else item) in whole
    return item in whole


def _read(value: Any, kind: Kind) -> Any:
    """The number that a text stands for, or else the value as it is."""
    if not isinstance(value, str) or kind == "value":
        return value
    text = value.strip()
    if kind == "cell" and text.endswith("%") and number_in(text[:-1]) is not None:
        return float(Decimal(text[:-1]) / 100)
    return value if (number := number_in(text)) is None else number


def _flag_in(text: str) -> bool | None:
    word = _folded(text)
    return True if word in _TRUE or word in _YES else False if word in _FALSE or word in _NO else None


def _folded(text: str) -> str:
    return text.strip().casefold()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
