"""The match template's modes. Each takes an answer and an ideal, both normalized."""

import math
import operator
import re
from collections.abc import Callable

from evalspec.rules.locales import KILO_UNIT, compound_spans, plain_locale
from evalspec.rules.numbers import number_key, parse_number, plain_signs
from evalspec.rules.text import NO_PUNCTUATION, splits_word

_NUMBER_GOES_ON = re.compile(r"(?<=\d)(?:[.,/:\u00a0\u2009\u202f]\d|\{,\}\d|\^[-{\d]|⁻)|(?<=\d[.,/:])\d")
_SIGN_OF_A_NAME = re.compile(r"(?<=[A-Za-z])(?:\+\+|[#♯♭])(?!\w{3})")  # C++, F# and B♭
_LONGEST_COMPOUND = 40
_LIST_SEPARATOR = re.compile("[,;]")


def prefix(answer: str, ideal: str) -> bool:
    """The answer starts with the ideal, and the word or number ends there."""
    answer, end = plain_signs(answer), len(ideal)
    if not answer.startswith(plain_signs(ideal)):
        return False
    if end == len(answer) or KILO_UNIT.match(answer, end):
        return True
    if answer[end - 1 : end + 1].isnumeric() or splits_word(answer, end) or _NUMBER_GOES_ON.match(answer, end):
        return False
    if _SIGN_OF_A_NAME.match(answer, end):
        return False
    return not any(start < end < stop for start, stop in compound_spans(answer[: end + _LONGEST_COMPOUND]))


def number(answer: str, ideal: str) -> bool:
    value = parse_number(answer)
    if value is None:
        value = parse_number(plain_locale(answer))
    return value is not None and value == parse_number(ideal)


def quasi_exact(answer: str, ideal: str) -> bool:
    """GAIA's rule: the ideal decides whether both are read as a number, a list or a text."""
    if (value := _float(ideal)) is not None:
        return _amount(answer) == value
    if _LIST_SEPARATOR.search(ideal):
        given, wanted = _LIST_SEPARATOR.split(answer), _LIST_SEPARATOR.split(ideal)
        return len(given) == len(wanted) and all(map(_same_item, given, wanted))
    return _squeeze(answer).translate(NO_PUNCTUATION) == _squeeze(ideal).translate(NO_PUNCTUATION)


def _same_item(answer: str, ideal: str) -> bool:
    value = _float(ideal)
    return _squeeze(answer) == _squeeze(ideal) if value is None else _amount(answer) == value


def _float(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    # GAIA's scorer reads every non-number as infinity, so that any text would pass for the ideal "Infinity".
    return value if math.isfinite(value) else None


def _amount(text: str) -> float | None:
    return _float(text.replace("$", "").replace("%", "").replace(",", ""))


def _squeeze(text: str) -> str:
    return "".join(text.split()).lower()


MODES: dict[str, Callable[[str, str], bool]] = {
    "prefix": prefix,
    "exact": operator.eq,
    "number": number,
    "quasi_exact": quasi_exact,
}


def vote(mode: str, answer: str) -> str:
    """The form under which answers that the mode cannot tell apart count as one in a majority vote."""
    if mode == "number":
        return number_key(answer)
    if mode == "quasi_exact":
        return _quasi_vote(answer)
    if mode == "prefix":
        return answer.rstrip(".!。") or answer
    return answer


def _quasi_vote(answer: str) -> str:
    # 1,000 is a number, and 1,2 a list.
    is_list = _LIST_SEPARATOR.search(answer) and parse_number(answer) is None
    if is_list:
        items = _LIST_SEPARATOR.split(answer)
        return ",".join(_squeeze(item) if (value := _amount(item)) is None else repr(value) for item in items)
    value = _amount(answer)
    return (_squeeze(answer).translate(NO_PUNCTUATION) or answer) if value is None else repr(value)
