"""Ideals that tables and JSON spell in a way of their own, and whose value is still beyond doubt."""

import re

from evalspec.rules.numbers import CURRENCY, GROUPED, parse_number

_BOOLEAN = re.compile(r"(?:true|false)\W*", re.I)
# Not 025 or 3.10, which may be a code and a version.
_AMOUNT = re.compile(rf"-?(?:[{CURRENCY}]\d+\.\d*0|\d+(?:\.\d+)? ?%|[{CURRENCY}]?(?:(?:{GROUPED})(?:\.\d+)?|\d+\.0+))")
_DIGITS = re.compile(rf"(?<![\d.])(?<!\d,)(?P<whole>{GROUPED}|\d++)(?P<decimals>\.\d++)?(?![.,]?\d)")
_WHOLE = re.compile(rf"-?[{CURRENCY}]?[1-9]\d*")
_SPELT_OUT = re.compile(r"[,\u00a0\u2009\u202f]\d{3}|\.0")
_PERCENT = re.compile(r"(?<=\d) ?(?:%|per ?cent\b)")


def is_boolean(text: str) -> bool:
    return bool(_BOOLEAN.fullmatch(text))


def is_amount(ideal: str, answer: str) -> bool:
    """Whether it is a number that either side spells with more than its plain digits: 18.0, 1,000, $2.50 or 50%."""
    return bool(_AMOUNT.fullmatch(ideal) or (_WHOLE.fullmatch(ideal) and _SPELT_OUT.search(answer)))


def plain_amounts(text: str) -> str:
    """The text with 1,000.0 as 1000, 2.50 as 2.5 and 50 percent as 50%."""
    return _PERCENT.sub("%", _DIGITS.sub(_plain_digits, text))


def _plain_digits(found: re.Match[str]) -> str:
    return "".join(filter(str.isdecimal, found["whole"])) + (found["decimals"] or "").rstrip("0").rstrip(".")


def is_share(answer: str, ideal: str) -> bool:
    """Whether the answer is 0.5, as a spreadsheet stores it, for the ideal 50%."""
    if not ideal.endswith("%") or "%" in answer:
        return False
    share, percentage = parse_number(answer), parse_number(ideal)
    return share is not None and percentage is not None and share == percentage.scaleb(-2)
