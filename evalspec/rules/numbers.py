"""What counts as one number in text, and its value."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from evalspec.rules.text import in_spaced_word

_CURRENCY = "$¢£¤¥֏؋৳฿៛\u20a0-\u20c0﷼"
_SUPERSCRIPT = "⁻?[⁰¹²³⁴-⁹]+"
# 1,000,000 or 10,00,000. In 0,125 the comma is a decimal one.
_GROUPED = r"(?!0)\d{1,3}(?:[,\u2009\u202f]\d{3}(?!\d))+|\d\d?(?:,\d\d){1,4},\d{3}(?!\d)"
_NUMBER = re.compile(
    rf"""(?=[-.\d])
    (?P<sign>-[{_CURRENCY}]?)?
    (?P<size>
        (?<!\d/)\d{{1,20}}/\d{{1,20}}(?![./]?\d)  # A fraction, but no part of the date 5/18/2018.
      | (?:(?:{_GROUPED}|\d+)(?:\.\d+)*|(?<![\w.)])\.\d+)
        (?:[eE][-+]?\d+|\^-?\d+|\^\{{-?\d+\}}|{_SUPERSCRIPT}|[¼-¾⅐-⅞])?
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(
    rf"([-+]?)(?:(?:[A-Za-z]{{1,2}}\$|[{_CURRENCY}])\s?)?([-+]?)"
    rf"(?:(\d{{1,20}})/(\d{{1,20}})|((?:(?:{_GROUPED}|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?))"
    rf"(?:\s?[%{_CURRENCY}])?"
)
_SIGNS = dict(zip("−–‒‐‑﹣٫٬٪⁄", "------.,%/", strict=True))
_SIGN = re.compile(f"[{''.join(_SIGNS)}]")
_NO_SEPARATORS = str.maketrans("", "", ",\u2009\u202f")

_LATEX_COMMA = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d{3})")
_LATEX_NOISE = re.compile(r"\\[,!()\[\]]|\\(?=[$%])")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac(?:\{(-?\d+)\}|(\d))(?:\{(\d+)\}|(\d))")
_TIMES_TEN = re.compile(rf"(?<=\d) ?(?:[×x*·]|\\times|\\cdot) ?10(?:\^([-+]?\d+)|\^\{{([-+]?\d+)\}}|({_SUPERSCRIPT}))")

# With no traps, what has no value (1/0, an exponent of 20 digits) comes back as NaN or infinity.
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
_DIVISION = Context(prec=60, traps=[])


def plain_signs(text: str) -> str:
    """The text, at the same length, with typographic and Arabic minus signs and separators in ASCII."""
    return text if text.isascii() else _SIGN.sub(lambda found: _SIGNS[found[0]], text)


def plain_math(text: str) -> str:
    """The text with LaTeX's numbers and powers of ten spelt plainly: 1{,}000 as 1,000 and 2×10^3 as 2e3."""
    if "10" in text:
        text = _TIMES_TEN.sub(_exponent, plain_signs(text))
    if "\\" in text or "{" in text:
        text = _LATEX_NOISE.sub("", _LATEX_COMMA.sub(",", text))
        text = _LATEX_FRACTION.sub(_fraction, text)
    return plain_signs(text)


def _exponent(found: re.Match[str]) -> str:
    return "e" + (found[1] or found[2] or unicodedata.normalize("NFKC", found[3]))


def _fraction(found: re.Match[str]) -> str:
    # 2\frac{1}{2} must not become 21/2.
    gap = " " if found.string[found.start() - 1 : found.start()].isdigit() else ""
    return f"{gap}{found[1] or found[2]}/{found[3] or found[4]}"


def number_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each whole number lies, with its sign, in text that has plain signs."""
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        if found["sign"] and start:
            before = text[start - 1]
            if before in "-)]}%°" or in_spaced_word(before):  # A hyphen, as in 10-20 or Paris-1900.
                start = found.start("size")
        yield start, end


def parse_number(text: str) -> Decimal | None:
    """The value of a text that is one number, whatever currency sign, percent sign or emphasis it has."""
    if text.isdecimal():
        return Decimal(text)
    found = _VALUE.fullmatch(plain_math(text).strip().removesuffix(".").strip("*`$ 。").removesuffix("."))
    if not found or (found[1] and found[2]):
        return None
    if found[5]:
        value = exact_decimal(found[5].translate(_NO_SEPARATORS))
    else:
        value = _DIVISION.divide(Decimal(found[3]), Decimal(found[4]))
    if not value.is_finite():
        return None
    return value.copy_negate() if "-" in (found[1], found[2]) else value


def exact_decimal(digits: str) -> Decimal:
    """The number without rounding, or NaN if its exponent is out of range."""
    return Decimal(digits, _EXACT)


def spell(value: Decimal) -> str:
    """One spelling for all equal numbers. It never writes out a huge exponent's zeros."""
    return str(_EXACT.normalize(value)) if value else "0"


def number_key(text: str) -> str:
    """The one spelling of a text that is a number, and any other text as it is."""
    value = parse_number(text)
    return text if value is None else spell(value)
