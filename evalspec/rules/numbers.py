"""What counts as one number in text, and its value."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from evalspec.rules.scales import ENGLISH_SCALE_WORD
from evalspec.rules.text import in_spaced_word

CURRENCY = "$¢£¤¥֏؋৳฿៛\u20a0-\u20c0﷼"
_SUPERSCRIPT = "⁻?[⁰¹²³⁴-⁹]+"
# 1,000,000 or 10,00,000. In 0,125 the comma is a decimal one.
GROUPED = r"(?!0)\d{1,3}(?:[,\u00a0\u2009\u202f]\d{3}(?!\d))+|\d\d?(?:,\d\d){1,4},\d{3}(?!\d)"
_NUMBER = re.compile(
    rf"""(?=[-.\d])
    (?P<sign>-[{CURRENCY}]?)?
    (?P<size>
        (?<!\d/)\d{{1,20}}/\d{{1,20}}(?![./]?\d)  # A fraction, but no part of the date 5/18/2018.
      | (?:(?:{GROUPED}|\d+)(?:\.\d+)*|(?<![\w.)])\.\d+)
        (?:[eE][-+]?\d+|\^-?\d+|\^\{{-?\d+\}}|{_SUPERSCRIPT}|[¼-¾⅐-⅞])?
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(
    rf"""(?P<sign>[-+]?) (?:(?:[A-Za-z]{{1,2}}\$|[{CURRENCY}])\s?)? (?P<inner_sign>[-+]?)
    (?: (?:(?P<whole>\d{{1,20}})\s)? (?P<numerator>\d{{1,20}})/(?P<denominator>\d{{1,20}})
      | (?P<decimal>(?:(?:{GROUPED}|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)
    ) (?:\s?[%°{CURRENCY}])?""",
    re.VERBOSE,
)
_FRACTION_SIGN = re.compile(r"(?:(?<=\d) ?)?([¼-¾⅐-⅞])")
_SIGNS = dict(zip("−–‒‐‑﹣٫٬٪⁄", "------.,%/", strict=True))
_SIGN = re.compile(f"[{''.join(_SIGNS)}]")
_NO_SEPARATORS = str.maketrans("", "", ",\u00a0\u2009\u202f")

_LATEX_COMMA = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|\\[ ;](?=\d{3}(?!\d)))(?=\d{3})")
_LATEX_NOISE = re.compile(r"\\[,!()\[\]]|\\(?=[$%])")
_LATEX_FRACTION = re.compile(r"\\[cdt]?frac ?(?:\{(-?\d+)\}|(\d)) ?(?:\{(\d+)\}|(\d))")
TIMES_TEN = re.compile(rf"(?<=\d) ?(?:[×x*·]|\\times|\\cdot) ?10(?:\^([-+]?\d+)|\^\{{([-+]?\d+)\}}|({_SUPERSCRIPT}))")
_LATEX_STYLE = re.compile(
    r"\\(?:text(?:bf|it|rm|normal|sf|tt)?|math(?:bf|rm|it|sf|tt)|mbox|boldsymbol|bm|pmb|emph|underline"
    r"|(?:text)?color\{\w+\}) ?\{([^{}]*+)\}"
)
_LATEX_SPACE = re.compile(
    r"\\(?:displaystyle|textstyle|(?:math)?bf|rm|small|[Ll]arge|LARGE|[Hh]uge|q?quad)(?![A-Za-z])"
    r"|\\color\{\w+\}(?!\{)|\\(?:hspace|phantom)\{[\w.]+\}|\\[ ;:]|~"
)
# How competitions' solutions write a result.
_BOLD_IN_BRACKETS = re.compile(r"\\(?:text|math)bf\{ ?\((\d+)\) ?\}")
_LATEX_DEGREES = re.compile(r"\^ ?(?:\\circ|\{\\circ\})|\\degree")
_LATEX_UNIT = re.compile(
    r"(?:(?<=[\d}])|(?<=\\circ))[ ~]{0,3}(?:\\[ ,;] ?)?\\(?:text|mathrm|mbox)\{(?![eik]\})"
    r"(?P<unit>(?:[^\W\d万萬亿億千百]|[ ./])++)\}(?:\^\{?\d\}?)?\Z"
)
# Words that stand where a unit would, and change the number before them.
NOT_A_UNIT = re.compile(
    rf"\b({ENGLISH_SCALE_WORD}|or more|or less|or fewer|and a half|factorial|(?<![a-z] )squared)(?:th)?s?\b", re.I
)

# With no traps, what has no value (1/0, an exponent of 20 digits) comes back as NaN or infinity.
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
_DIVISION = Context(prec=60, traps=[])


def plain_signs(text: str) -> str:
    """The text, at the same length, with typographic and Arabic minus signs and separators in ASCII."""
    return text if text.isascii() else _SIGN.sub(lambda found: _SIGNS[found[0]], text)


def plain_math(text: str) -> str:
    """The text with LaTeX's numbers and powers of ten spelt plainly: 1{,}000 as 1,000 and 2×10^3 as 2e3."""
    if "10" in text:
        text = TIMES_TEN.sub(_exponent, plain_signs(text))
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


def without_latex_style(text: str) -> str:
    r"""The text without the commands that only change its look: \textbf{204} is 204, and 45^\circ is 45°."""
    if "\\" not in text:
        return text
    text = _BOLD_IN_BRACKETS.sub(r"\1", text)
    for _ in range(3):  # They may be nested.
        text = _LATEX_STYLE.sub(r"\1", text)
    return _LATEX_DEGREES.sub("°", _LATEX_SPACE.sub(" ", text))


def plain_fractions(text: str) -> str:
    """The text with 4½ spelt 4 1/2."""
    return text if text.isascii() else _FRACTION_SIGN.sub(_spelt_fraction, text)


def _spelt_fraction(found: re.Match[str]) -> str:
    gap = " " if found.string[found.start() - 1 : found.start()].isdecimal() else ""
    return gap + unicodedata.normalize("NFKC", found[1]).replace("⁄", "/")


def parse_number(text: str) -> Decimal | None:
    """The value of a text that is one number, whatever currency sign, percent sign, emphasis or LaTeX it has."""
    if text.isdecimal():
        return Decimal(text)
    found = _VALUE.fullmatch(_bare(text))
    if not found or (found["sign"] and found["inner_sign"]):
        return None
    if found["decimal"]:
        value = exact_decimal(found["decimal"].translate(_NO_SEPARATORS))
    else:
        whole, numerator, denominator = (int(found[part] or 0) for part in ("whole", "numerator", "denominator"))
        if whole and numerator >= denominator:  # 2 3/2 is no mixed number.
            return None
        value = _DIVISION.divide(whole * denominator + numerator, denominator)
    if not value.is_finite():
        return None
    return value.copy_negate() if "-" in (found["sign"], found["inner_sign"]) else value


def _bare(text: str) -> str:
    if (unit := _LATEX_UNIT.search(text)) and not NOT_A_UNIT.search(unit["unit"]):
        text = text[: unit.start()]
    text = plain_fractions(plain_math(without_latex_style(_LATEX_COMMA.sub(",", text))))
    text = text.strip().removesuffix(".").strip("*`$ 。").removesuffix(".")
    if text.startswith("{") and text.endswith("}") and "\\" not in text:
        text = text.strip("{} ")
    return text.replace("  ", " ")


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
