"""What a reply states as its result, and the number in that."""

import math
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from evalspec.rules.boxes import last_box
from evalspec.rules.denials import ends_by_denying, without_denied
from evalspec.rules.locales import plain_locale
from evalspec.rules.numbers import (
    CURRENCY,
    number_spans,
    parse_number,
    plain_fractions,
    plain_math,
    without_latex_style,
)
from evalspec.rules.phrases import FOREIGN_ANSWER, FOREIGN_IS
from evalspec.rules.scales import ENGLISH_SCALE_WORD
from evalspec.rules.text import normalize, plain_typography, without_emphasis

# A result is stated near the end, or else in the opening line, so the middle of a long reply need not be read.
_EDGE = 4000
_LONGEST_STATEMENT = 400
_LOOK_BACK = 24

# What announces a result. A `sentence` or a `weak` marker may also open a mere remark on it.
_MARKER = re.compile(
    rf"""(?P<hashes>\#\#\#\#)(?!\#)
      | (?<!/)(?<!wrong\ )(?<!incorrect\ )(?<!if\ the\ )(?<!that\ the\ )
        (?:answer|(?<![^\n*])(?:result|ans)(?=\**:)) [*_]*+
        (?: (?P<sentence>(?:\ to\ th\w+\ \w+)?\ is\b)
          | (?:\ \([^()\n]{{1,30}}\)\**(?=:))? \ ?[:=>]  # Answer (in dollars):
          | (?=\ *\r?\n)  # a heading
          | (?P<weak>\ (?:would|will|should|must)\ be\b|\ [-–—](?=\ )) )
      | {FOREIGN_ANSWER.replace(" ", "[ ]")}[*_]*+{FOREIGN_IS.replace(" ", "[ ]")}""",
    re.I | re.VERBOSE,
)
_JSON_ANSWER = re.compile(
    r"""(?P<quote>["'])(?:[Ff]inal[_ ]?)?[Aa]nswer(?P=quote) ?:\s{0,20}"""
    r"""(?:(?P=quote)(?P<text>[^"\n]{0,400}?)(?P=quote)|(?P<number>-?\d[-+\d.eE]*+))"""
)
_STATEMENT = re.compile(r"(?:[\s:*_#>]|\$\$|\\\[|```\w*)*+(?P<line>.*)")
_SENTENCE_END = re.compile(r"[.!?](?= [^a-z\d])|[。।]|</answer>")
_NUMBERED_STEP = re.compile(r"\d+[.):]\**+ +\S")
_FIRST_STEPS = re.compile(r"\n\W*(?:Step )?[12][.):]")
_ASIDE = re.compile(r" \((?=[^()]*?[^\W\d]{2})[^()]*+\)")
_EQUALS = re.compile(r"[=≈]|\\approx|, so | equals ")
_BOLD = re.compile(r"\*\*([^*]++)\*\*")
_BOLD_LABEL = re.compile(r"\A[\W\d]*?\*\*[^*]++\*\*")  # **Step 3:**
_COUNTS_SOMETHING = re.compile(r"[ -][A-Za-z]|\)")
_SCALE_OUTSIDE_MARKUP = re.compile(rf"(\d)(\*\*?|\$|\\\))( {ENGLISH_SCALE_WORD})\b")  # **2** million
_AFTERWORD = re.compile(r"^\W*(?:check|verif|note|explanation|confidence)", re.I | re.M)
_CONFIDENCE = re.compile(r"confidence(?: level| score)?\W{0,4}:.*", re.I)
_OPENS_WITH_NUMBER = re.compile(rf"(?:about |approximately |[a-z] = )?[-{CURRENCY}\s]*+\.?\d")
_WORDS = re.compile(r"(?<![\\A-Za-z{])[^\W\d_]{2,}|=")
_GIVES_UP = re.compile(r"(?:unknown|undefined|n/a|no solution|not enough info\w*|cannot be determined)\W*\Z", re.I)
# As in "over 3 days": the sentence is about another number, if it has one.
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|after|for|over|per|all|each|every|with|from|on|during|the"
    rf"|nach|für|en|après|pour|pendant|después de|durante|para|em|dopo|за|через|после) [{CURRENCY}]?\Z",
    re.I,
)
_LIST_OR_RANGE = re.compile(rf" *(?:,|-|or|to) *[{CURRENCY}]?")
_HEDGE = re.compile(rf"(?:\d or|\bbetween \S+ and) [{CURRENCY}]?\Z")
_TWO_RESULTS = re.compile(
    r"[a-z] ?= ?[-\d./]++\$?(?:,| +or| +and) *\$?[a-z] ?=[^=]*\Z"  # x = 2 or x = 3
    r"|(?:\A|\bbetween )[-\d./]++(?: +and +| ?[;:] |  +)[-\d./]++\W*\Z"
)
_MINUS = re.compile(r"(?:\bnegative |(?:\A|(?<=\bis ))minus |负|(?<== )- )(?=\d)", re.I)
_AND_A_HALF = re.compile(r"(?<=\d) and a half\b")
_BEFORE_FRACTION = re.compile(r"(?<![\d.,/])(\d{1,20})(?: +| and |-|又)\Z")  # in a mixed number
# The 2 of m^2 is part of a unit, and that of CO2 part of a name.
_UNIT_BEFORE = re.compile(r"[^\W\d_][\^_]\{?\Z")
_ELEMENT_BEFORE = re.compile(r"\b[A-Z]?[CHNO]\Z")

# In prose these may be an exclamation or a unit. In a box, only the usual units are no variables.
_FORMULA_IN_BOX = re.compile(
    r"""\d\ ?(?![ghlmsABCFJKLMNVW])[A-Za-z]\b(?![-\ ][a-z]{2}) | \d(?:ab|bc|xy)\b | \d\ ?\\(?:mu|hbar)\Z
      | \d! | \d\ ?[-+]\ ?[A-Za-z]\b | \\to\b | matrix\}""",
    re.VERBOSE,
)
_OPERATOR = r"(?:[-+*/×÷·^<>≤≥≠±]|\\(?:times|cdot|div|pm|leq?|geq?|neq?|b?mod)\b)"
_FUNCTION = (
    r"(?:sqrt|log(?:_\S{1,6}|\d+)?|ln|exp|(?:arc)?(?:sin|cos|tan)h?(?:\^\{-1\})?|cot|sec(?<=\\sec)|csc|lfloor|lceil)"
)
_SYMBOL = "(?:pi|alpha|beta|gamma|theta|lambda|sigma|omega|phi|rho)"
_OPERAND_END = rf"(?:[\d)}}α-ω]|(?<=[a-z)])[²³](?=\ ?[+/])|\\{_SYMBOL}|(?<![^\W\d])(?:[a-z]!?|[A-Z](?=\ ?[+/])))"
_FORMULA_BEFORE = re.compile(
    rf"""(?: [√∛∜^{{±] | \\pm | \\sqrt\[ | (?<![^\W\d]){_FUNCTION} | (?:square|cube)\ root\ of | 根号 | 分之
        | [(\[{{](?:-?(?:[\d./]+|\\infty|∞),\ ?)+  # a point, an interval or a set
        | (?<![^\W\d])[a-z]\( | [√^]\(
        | {_OPERAND_END}\ ?{_OPERATOR}(?<!>>)(?<!\d-) | \d\ x | \d:(?!\ )
    )\ ?\(?[{CURRENCY}]?\Z""",
    re.VERBOSE,
)
_FORMULA_AFTER = re.compile(
    rf"""\ ?(?:[√∛∜π^ⁿ}}]|分之|\\(?:frac|{_SYMBOL}|{_FUNCTION})(?![a-z])) | !\$
      | \.?\\(?:overline|bar|dot)\b  # a recurring decimal
      | (?:,\ ?[-+]?(?:[\d./]{{1,20}}+|\\infty|∞)){{1,4}}(?:[)\]]|\\}})  # a point, an interval or a set
      | [abeiknrxyzαβθλ](?![^\W\d]|/) | :\d | _[{{\d] | \((?![^\W\d]{{2}}|[^\x00-\x7f])  # 3x, 4:30, 52_8, 2(x+1)
      | \ ?(?!-\d){_OPERATOR}\ ?(?:[\d({CURRENCY}√π\\]|[abnxyz](?![^\W\d]|\ [a-z]{{2}}))
      | \ (?:x|times|plus|minus|divided\ by)\ [{CURRENCY}]?\d
      | \ (?:squared|cubed|factorial|pi)(?![\w-]|\ [a-z])""",
    re.VERBOSE,
)


class _Number(NamedTuple):
    start: int
    end: int
    # Empty for a part of a formula, which is no result.
    text: str


class Statement(NamedTuple):
    text: str
    kind: Literal["line", "key", "box"]


def statements(reply: str, *, is_cut_off: bool = False) -> Iterator[Statement]:
    """From the last back: what follows #### or the word "answer", also as a key of JSON, and then the last box."""
    if "nswer" in reply and (keys := [_value_of(member) for member in _JSON_ANSWER.finditer(reply)]):
        if keys[-1] and reply.rstrip("` \n").endswith("}"):  # Its other keys hold only the working.
            yield Statement(keys[-1], "key")
        reply = _JSON_ANSWER.sub(lambda member: f"\nAnswer: {_value_of(member)}\n", reply)
    box_start, box_end = last_box(reply)
    box = reply[box_start:box_end].strip()
    rest = reply[box_end:]
    if len(rest) > 2 * _EDGE:
        rest = f"{rest[:_EDGE]}\n{rest[-_EDGE:]}"
    for marker in reversed(list(_MARKER.finditer(rest))):
        if text := _stated_after(marker, follows_box=bool(box), is_cut_off=is_cut_off):
            yield Statement(text, "line")
    if box:
        yield Statement(box, "box")


def _value_of(member: re.Match[str]) -> str:
    return (member["text"] or member["number"] or "").replace("\\\\", "\\").strip()


def stated_number(reply: str, *, is_cut_off: bool = False) -> str:
    """The number in the last statement that has one. Else the last number, unless the reply was cut off."""
    whole = _SCALE_OUTSIDE_MARKUP.sub(r"\1\3\2", normalize(reply))
    reply = without_denied(whole)
    for text, kind in statements(reply, is_cut_off=is_cut_off):
        if kind == "box":
            is_formula = _FORMULA_IN_BOX.search(text.rpartition("=")[2])
            return "" if is_formula else _result_of(re.sub(r"\A- +", "-", text)) or ""
        if _GIVES_UP.match(text):
            return ""
        if (number := _result_of(text)) is not None:
            return number
    if is_cut_off:
        opening = _plain(reply.strip().partition("\n")[0][:_LONGEST_STATEMENT])
        is_alone = _OPENS_WITH_NUMBER.match(opening) and len(opening.split()) <= 2 and not _NUMBERED_STEP.match(opening)
        return _last_number(opening) if is_alone else ""
    number = singled_out(reply) or _last_number(reply)
    return "" if reply != whole and ends_by_denying(whole, number) else number


def singled_out(reply: str) -> str:
    """Where a reply ends as in "$64 for the 16 glasses", the number in bold or that the working has just reached."""
    ending = reply[-_EDGE:].rstrip(".!\n ")
    sentence = _SENTENCE_END.split(ending.rpartition("\n")[2])[-1]
    text = _plain(sentence)
    numbers = _numbers(text)
    ends_with_count = len(numbers) > 1 and _COUNTS_SOMETHING.match(text, numbers[-1].end)
    if not ends_with_count or _comes_after(_HEDGE, numbers[-1], text):
        return ""
    if len(bold := _bold_numbers(_BOLD_LABEL.sub("", sentence))) == 1 and "=" not in sentence:
        return _result_of(bold[0]) or ""
    _, sign, after = ending.rpartition("=")
    reached = _numbers(_plain(after.partition("\n")[0])) if sign else []
    return reached[0].text if reached and any(number.text == reached[0].text for number in numbers) else ""


def _bold_numbers(text: str) -> list[str]:
    return [part for part in _BOLD.findall(text) if any(map(str.isdecimal, part))]


def _last_number(reply: str) -> str:
    for line in reversed(reply.split("\n")):
        if not any(map(str.isnumeric, line)):
            continue
        text = _plain(_CONFIDENCE.sub("", line))
        if numbers := _numbers(text):
            last = numbers[-1]
            is_hedge = len(numbers) > 1 and _comes_after(_HEDGE, last, text) and not _is_restated(*numbers[-2:])
            return "" if is_hedge else last.text
    return ""


def _stated_after(marker: re.Match[str], *, follows_box: bool, is_cut_off: bool) -> str | None:
    """The statement that follows the marker. None if what follows is a heading or the working, and states no result."""
    text = marker.string
    found = _STATEMENT.match(text, marker.end(), marker.end() + _LONGEST_STATEMENT)
    assert found
    line = found["line"]
    if _GIVES_UP.match(line):
        return line
    if line.count("**") % 2 and (text.endswith("**", 0, found.start("line")) or line.rstrip(". ").endswith("**")):
        line = f"**{line}"
    is_numbered = _NUMBERED_STEP.match(line.lstrip("*"))
    if is_numbered and (marker["hashes"] or _FIRST_STEPS.search(text, marker.start())):
        return None
    statement, *later = _SENTENCE_END.split(line, maxsplit=1)
    bare = _plain(_ASIDE.sub("", statement))
    if _OPENS_WITH_NUMBER.match(bare) and len(bare.split()) <= 4:
        return statement
    if "\\" in statement and not _WORDS.search(bare):  # a formula, and nothing else
        return statement
    # A longer statement may be a heading, a remark on the answer, or the start of the working.
    if marker["hashes"] or marker["weak"] or (marker["sentence"] and follows_box):
        return None
    is_unfinished = is_cut_off and found.end() == len(text) and not later and not line.endswith(".")
    if is_unfinished and len(bare.split()) > 3 and not _OPENS_WITH_NUMBER.match(bare):
        return None
    rest = _AFTERWORD.split(text[found.end() :], maxsplit=1)[0]
    working_follows = any(map(str.isdecimal, "".join(later))) or "=" in rest
    return None if working_follows else statement


def _result_of(statement: str) -> str | None:
    """The one number that a box or a sentence is about, "" if it is a formula or a hedge, and None with no number."""
    if _TWO_RESULTS.search(without_latex_style(statement)):
        return ""
    sides = _EQUALS.split(_ASIDE.sub("", statement))
    statement = sides[-1]
    bold = _bold_numbers(statement)
    text = _plain(bold[0] if len(bold) == 1 else statement).strip()
    if parse_number(text) is not None:
        return text.strip("{} ")
    numbers = _numbers(text)
    if not numbers:
        return None
    main = [number for number in numbers if not _comes_after(_CIRCUMSTANCE, number, text)]
    first, *others = main or numbers
    if not first.text and parse_number(opening := _plain(sides[0]).strip(" (")) is not None:  # 42 = 6 × 7
        return opening
    if others and _LIST_OR_RANGE.fullmatch(text, first.end, others[0].start) and not _is_restated(first, others[0]):
        return ""
    return first.text


def _comes_after(pattern: re.Pattern[str], number: _Number, text: str) -> bool:
    return pattern.search(text, max(number.start - _LOOK_BACK, 0), number.start) is not None


def _is_restated(first: _Number, second: _Number) -> bool:
    """As in "1/2 or 0.5", and in "0.5 or 50%"."""
    value, other = parse_number(first.text), parse_number(second.text)
    if value is None or other is None:
        return False
    return value == other or (abs(float(value)) < 1 and math.isclose(float(value) * 100, other))


def _plain(text: str) -> str:
    """The text without markup, and with each number spelt in the one way that `number_spans` reads."""
    text = without_emphasis(plain_typography(without_latex_style(text))).replace("**", "")
    text = _AND_A_HALF.sub(".5", _MINUS.sub("-", text.replace("\\,", " ")))
    return plain_fractions(plain_math(plain_locale(text)))


def _numbers(text: str) -> list[_Number]:
    """Those that are no part of a unit or a name."""
    numbers: list[_Number] = []
    for start, end in number_spans(text):
        number = _Number(start, end, text[start:end])
        is_subscript = len(number.text) == 1 and _comes_after(_ELEMENT_BEFORE, number, text)
        if is_subscript or _comes_after(_UNIT_BEFORE, number, text):
            continue
        if "/" in number.text and numbers and _comes_after(_BEFORE_FRACTION, number, text):
            whole = numbers.pop()
            number = _Number(whole.start, end, f"{text[whole.start : whole.end]} {number.text}")
        in_formula = _comes_after(_FORMULA_BEFORE, number, text) or _FORMULA_AFTER.match(text, end)
        if in_formula or parse_number(number.text) is None:
            number = number._replace(text="")
        numbers.append(number)
    return numbers
