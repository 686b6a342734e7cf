"""Numbers as other countries write them, and with a word for their scale."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain

from evalspec.rules.numbers import CURRENCY, GROUPED, TIMES_TEN
from evalspec.rules.scales import ENGLISH_SCALE_WORD, SCALE_WORD, scale_of

_MYRIADS = {"万": 10**4, "萬": 10**4, "만": 10**4, "亿": 10**8, "億": 10**8, "억": 10**8}
_BELOW_MYRIAD = {"千": 1000, "천": 1000, "百": 100, "백": 100}
_SCALES = _MYRIADS | _BELOW_MYRIAD
# In 千克 and 千米, 千 is the unit's "kilo".
KILO_UNIT = re.compile("[千천][克米瓦卡焦帕伏赫牛字]")
_AMOUNT = r"\d{1,12}(?:,\d{3}){0,3}(?:\.\d{1,12})?"
_SCALED_PART = re.compile(rf"(零?)({_AMOUNT}) ?([{''.join(_SCALES)}]*)")
_LOCAL_NUMBER = re.compile(
    rf"""(?=\d)(?<!\d)(?<!\d[.,])(?:
        (?P<scaled>{_AMOUNT}\ ?[千천百백]?[{"".join(_MYRIADS)}]{{1,2}}
            (?:[\ 零]?{_AMOUNT}[{"".join(_SCALES)}]{{1,2}}){{0,4}} (?:零?\d{{1,4}}(?!\d))?
          | {_AMOUNT}(?!{KILO_UNIT.pattern})[千천](?:\d[百백])?)
      | (?P<groups>[1-9]\d{{0,2}}(?:(?:[\ \u00a0\u2009\u202f'’]\d{{3}}){{1,9}}|(?:\.\d{{3}}){{2,9}}|\.\d{{3}}(?=,\d)))
            (?:[.,](?P<decimals>\d++))? (?![.,/]?\d|-[a-z])
      | (?!{GROUPED}) (?P<units>\d++),(?P<after_comma>\d++) (?![.,]\d)
    )""",
    re.VERBOSE,
)

# After an amount of money, as in $5k. Elsewhere they are variables or units.
_SCALE_LETTERS = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
_IN_WORDS = re.compile(
    rf"""(?=\d)(?<![\d.,/])(?:
        (?P<amount>{_AMOUNT}) (?P<words>(?:\s{{0,2}}(?i:{SCALE_WORD})(?![\w-])){{1,2}} | -(?i:{SCALE_WORD})\b)
      | (?<=[{CURRENCY}])(?P<money>{_AMOUNT}) (?P<letter>[{"".join(_SCALE_LETTERS)}])\b
    )""",
    re.VERBOSE,
)
# A no-break space that was decoded wrongly leaves an Â. It opens with a class, so that a search skips other text.
_WITH_SCALE = re.compile(
    rf"""[{CURRENCY}\d] (?:(?<!\d)\d|(?<=\d)(?<![\d.,]\d)) [\d.,]*+
    (?: (?:[\sÂ-]{{0,2}}(?i:{SCALE_WORD})(?!\w)){{1,2}}
      | [{"".join(_SCALE_LETTERS)}]\b | \ ?(?!{KILO_UNIT.pattern})[{"".join(_SCALES)}][\d零{"".join(_SCALES)}]*+ )""",
    re.VERBOSE,
)
_MIXED = re.compile(
    r"\d(?<![\d.,/]\d)\d*+ (?:(?P<numerator>\d\d?)/(?P<denominator>\d\d?)(?![./]?\d)|[¼-¾⅐-⅞]|and a half\b)"
)
_LIST_OF_HUNDREDS = re.compile(r"[1-9]\d\d(?: [1-9]\d\d)+")
_DIGIT_WORD = "one|two|three|four|five|six|seven|eight|nine"
_TENS_WORD = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
SMALL_NUMBER_WORD = f"(?:(?:thir|four|fif|six|seven|eigh|nine)teen|{_TENS_WORD}|ten|eleven|twelve|{_DIGIT_WORD})"
SCALE_AFTER_WORD = rf"(?:[ -]{ENGLISH_SCALE_WORD}\b)"
SPELT_NUMBER = re.compile(
    r"\b(?=[efnost])"  # Ruling out most words by their first letter saves time.
    rf"(?:{_TENS_WORD}[ -](?:{_DIGIT_WORD})|{SMALL_NUMBER_WORD})\b(?:{SCALE_AFTER_WORD}+| and a half\b)?",
    re.I,
)


def compound_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where a number is written in several parts, none of which is its value: 2 million, twenty-two, 3万 and 2 1/2."""
    for found in chain(_IN_WORDS.finditer(text), SPELT_NUMBER.finditer(text)):
        yield found.span()
    for found in _LOCAL_NUMBER.finditer(text):
        if found["scaled"] or (found["groups"] and not _LIST_OF_HUNDREDS.fullmatch(found[0])):
            yield found.span()
    for found in _MIXED.finditer(text):
        if not found["numerator"] or int(found["numerator"]) < int(found["denominator"]):
            yield found.span()
    for found in TIMES_TEN.finditer(text):
        yield found.start() - 1, found.end()


def plain_scales(text: str) -> str:
    """The text with 2.5 million, $5k and 3万 in digits, and all other numbers as they are."""
    return _WITH_SCALE.sub(lambda found: plain_locale(found[0].replace("-", " ").replace("Â", "")), text)


def plain_locale(text: str) -> str:
    """The text with its numbers spelt plainly: 1.234,5 and 1 234,5 as 1234.5, and 3万 and 30 thousand as 30000.

    A comma or a single dot before three digits keeps its English meaning.
    """
    text = _LOCAL_NUMBER.sub(_plain_number, text.replace("{,}", ","))
    return _IN_WORDS.sub(_in_digits, text)


def _in_digits(found: re.Match[str]) -> str:
    value = Decimal((found["amount"] or found["money"]).replace(",", ""))
    words = (found["words"] or "").removeprefix("-").split()
    scale = math.prod(map(scale_of, words)) if words else _SCALE_LETTERS[found["letter"]]
    if scale.denominator > 1 and value == int(value):  # 2 thirds, which no decimal holds
        return f"{int(value) * scale.numerator}/{scale.denominator}"
    return f"{(value * scale.numerator / scale.denominator).normalize():f}"


def _plain_number(found: re.Match[str]) -> str:
    if found["scaled"]:
        return f"{_scaled_value(found['scaled']).normalize():f}"
    if found["groups"]:
        digits = "".join(filter(str.isdecimal, found["groups"]))
        return f"{digits}.{found['decimals']}" if found["decimals"] else digits
    return f"{found['units']}.{found['after_comma']}"


def _scaled_value(text: str) -> Decimal:
    """1亿2千500万 is 125,000,000: a myriad multiplies all that came since the one before."""
    total = pending = Decimal(0)
    last_scale = 10
    for zero, digits, scales in _SCALED_PART.findall(text):
        amount = Decimal(digits.replace(",", ""))
        if len(digits) == 1 and not (zero or scales):  # 3万5 is short for 3万5千, and 3万零5 is 30,005.
            amount *= last_scale // 10
        for scale in scales:
            if scale in _MYRIADS:
                amount, pending = amount + pending, Decimal(0)
            last_scale = _SCALES[scale]
            amount *= last_scale
        if scales[-1:] in _MYRIADS:
            total += amount
        else:
            pending += amount
    return total + pending
