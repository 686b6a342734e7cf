"""Equality as mathematics, through math-verify, with the mistakes that it is known to let pass ruled out.

A comparison can take for ever, and importing this module takes a second, so only worker processes use it.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import math_verify
import sympy

from evalspec.rules import maths_library
from evalspec.rules.boxes import boxed
from evalspec.rules.denials import ends_by_denying, without_denied
from evalspec.rules.formula_lists import items, with_both_signs
from evalspec.rules.huge_numbers import with_huge_named
from evalspec.rules.integers import Comparison
from evalspec.rules.locales import plain_scales
from evalspec.rules.numbers import NOT_A_UNIT, plain_fractions, without_latex_style
from evalspec.rules.result import singled_out, statements
from evalspec.rules.scales import ENGLISH_SCALE_WORD
from evalspec.rules.text import as_typed, without_emphasis

maths_library.adjust()

# The library searches a long text slowly, so it gets the last paragraphs, of about this many characters.
_END_OF_REPLY = 3000
# A reply this short, with no sentence in it, is a formula with or without its dollar signs.
_BARE_FORMULA = re.compile(r"(?!.*(?:(?<![\\A-Za-z{])[A-Za-z]{2,}[: ]|\d [A-Za-z]{3}))[^\n]{1,200}")
_DELIMITER = re.compile(r"(?<!\\)\$|(?<!\\)\\[()\[\]]")
_UNICODE = str.maketrans(
    {"π": r"\pi ", "∞": r"\infty ", "×": r"\times ", "·": r"\cdot ", "÷": "/", "≤": r"\le ", "≥": r"\ge "}
    | {"≠": r"\ne ", "±": r"\pm ", "∓": r"\mp ", "∪": r"\cup ", "°": r"^\circ ", "²": "^2", "³": "^3"}
)
_PLAIN_PI = re.compile(r"(?<![\\A-Za-z])pi(?![A-Za-z])")
_ROOT_SIGN = re.compile(r"√ ?(?:\(([^()]*)\)|\{([^{}]*)\}|(\d+|[a-z]))")
# The library takes these letters for units wherever they end a formula, so that 2t would equal 2.
_LAST_VARIABLE = re.compile(r"(?:(?<=[\d}])|(?<=[^\d}] ))(ab|[cdghlmost])(?=\s*\Z)")
_PERCENT = re.compile(r" ?(?:\\?%|\\text\{ ?(?:percent|\\%)\})\Z")
_MIXED_NUMBER = re.compile(r"(?<=\d) (\d+)/(\d+)")
# The library drops all from the first such unit on, and so the rest of a list.
_UNIT_IN_LIST = re.compile(r"(?<=\d)[ \\]{0,4}\\text\{(?! ?(?:and|or|to) ?\})[A-Za-z ]+\}(?=,)")
_WORD = re.compile("[A-Za-z]{4,}")
_REASON = re.compile(r",? (?:because|since|which) .*")
_VALUE = re.compile(r"[\d\\$π∞]|\b[a-z] ?[-+/^]")
_SCALED = re.compile(rf"-?\d[\d,.]{{0,30}}\$?(?: +(?i:{ENGLISH_SCALE_WORD})\b)+")
# Plus-or-minus, a time, or 2 million, at the end of a sentence. The library would take a number out of it.
_LAST_IN_PROSE = re.compile(
    r"(?:(?:[\d√(][^\s$]{0,40} ?)?(?:±|\+/-) ?[^\s$]{1,40}|\b\d\d?:[0-5]\d\b(?: ?[apAP]\.?[mM]\b)?"
    rf"|{_SCALED.pattern})(?=[^\d$\\]*\Z)"
)
_CONJUNCTION = re.compile(r"(?<=[\d$)}]) (?:and|or) (?=[-\d$(\\]|[a-z] ?=)")
_BRACKETS = re.compile(r"\A(?:\\left)?(?:[(\[]|\\\{)|(?:\\right)?(?:[)\]]|\\\})\Z")
_COLON = re.compile(r" ?\{?:\}? ?")
_WORKING = re.compile(r"(?![A-Za-z] ?=[^=]*\Z).*=")
_CLOCK = re.compile(r"0?(\d\d?(?::[0-5]\d){1,2})(?: *[ap]\.?m\.?)?", re.I)
_BOLD_RESULT = re.compile(r"\*\*([^*\n]*\d[^*\n]*)\*\*")

# What the library drops from a formula, though it changes the meaning.
_BASE = re.compile(r"(?<![A-Za-z\\^_{])\d[\dA-F]*[)}]?_\{?(\d+)")
_UNIT = re.compile(r"(?<![A-Za-z\\])([ap])\.?m\b\.?\s*\Z|[\d}] +(mm|cm|km|m|mg|kg|g|ft|in)(?:\^\{?\d\}?)?\s*\Z", re.I)


class _Formula(NamedTuple):
    # A value if it could be parsed, then its text: what math_verify.verify compares.
    forms: list[Any]
    text: str
    is_percent: bool = False


_NO_RESULT = _Formula([], "")


def compare(answer: str, ideals: list[str], *, is_extracted: bool, is_cut_off: bool = False) -> Comparison:
    """Whether the answer equals an ideal. Unless it `is_extracted`, it is a whole reply whose result is found first."""
    given = _formula(answer) if is_extracted else _result(as_typed(answer), is_cut_off=is_cut_off)
    if not given.text:
        return Comparison(False)
    is_equal = any(_equal(given, _formula(ideal)) for ideal in ideals)
    return Comparison(is_equal, given.text, _vote(given))


def _result(whole: str, *, is_cut_off: bool) -> _Formula:
    """What the reply states as its result. Else the formula that it ends on, unless it was cut off."""
    reply = without_denied(whole)
    stated = list(statements(reply, is_cut_off=is_cut_off))
    for text, kind in stated:
        if kind == "box":
            return _boxes(_ending(reply)) or _formula(text)
        text = _REASON.sub("", text)
        if kind == "line" and not _VALUE.search(text):  # "The answer is correct."
            continue
        # After a box, a sentence only puts it in words.
        is_readable = kind == "key" or _is_bare(without_emphasis(text)) or stated[-1].kind != "box"
        if is_readable and (found := _last_formula(text)).text:
            return found
    if is_cut_off:
        opening = without_emphasis(reply.strip().partition("\n")[0])
        return _formula(opening) if _is_bare(opening) and not _WORKING.match(opening) else _NO_RESULT
    found = _last_formula(_ending(reply))
    if found.text.isdecimal() and (number := singled_out(reply)):
        found = _formula(number)
    return _NO_RESULT if ends_by_denying(whole, found.text) else found


def _ending(reply: str) -> str:
    if len(reply) <= _END_OF_REPLY:
        return reply
    reply = reply[-2 * _END_OF_REPLY :]
    return reply[reply.rfind("\n\n", 0, -_END_OF_REPLY) + 1 :]


def _boxes(reply: str) -> _Formula | None:
    """A list of results may be spread over several boxes, which the library joins."""
    joined = _parse(reply) if reply.count("\\boxed") > 1 else []
    if not (joined and isinstance(joined[0], sympy.FiniteSet)):
        return None
    return _as_found(joined)


def _last_formula(text: str) -> _Formula:
    bold = _BOLD_RESULT.findall(text.rpartition("\n")[2])
    if len(bold) == 1 and _is_bare(bold[0]):
        return _formula(bold[0])
    text = without_emphasis(text)
    if _is_bare(text):
        return _formula(text)
    if _is_bare(listed := _CONJUNCTION.sub(", ", text)):
        return _formula(listed)
    if last := _LAST_IN_PROSE.search(text[-_END_OF_REPLY:]):
        return _formula(last[0])
    return _as_found(_parse(text))


def _is_bare(text: str) -> bool:
    """A formula alone, and all of it: not the first line of a matrix."""
    return bool(_BARE_FORMULA.fullmatch(text)) and text.count("\\begin") == text.count("\\end")


def _as_found(forms: list[Any]) -> _Formula:
    """What the library found in prose, which is read again if the library is known to misread it."""
    text = str(forms[-1]) if forms else ""
    return _formula(text) if _PERCENT.search(text) or with_both_signs(text) != text else _Formula(forms, text)


@lru_cache(maxsize=4096)  # Ideals come again with every rollout, and results often do.
def _formula(text: str) -> _Formula:
    """The text as one formula. Without dollar signs the library would pick a number out of it."""
    text = as_typed(boxed(text) or text).removesuffix(".")
    if text.startswith("**"):
        text = without_emphasis(text)
    text = " ".join(_DELIMITER.sub("", text).split())
    if _SCALED.fullmatch(amount := without_latex_style(text).strip()):
        text = plain_scales(amount)
    latex, percent_signs = _PERCENT.subn("", plain_fractions(text).replace("+/-", "±").translate(_UNICODE))
    latex = _PLAIN_PI.sub(r"\\pi ", latex)
    latex = _ROOT_SIGN.sub(lambda root: rf"\sqrt{{{root[1] or root[2] or root[3]}}}", latex)
    latex = _MIXED_NUMBER.sub(r"\\frac{\1}{\2}", _UNIT_IN_LIST.sub("", latex))
    latex = _LAST_VARIABLE.sub(r"{\1}", with_both_signs(latex))
    config = [math_verify.LatexExtractionConfig()]
    forms = math_verify.parse(f"${latex}$", config, extraction_mode="first_match", parsing_timeout=None)
    return _Formula(list(map(with_huge_named, forms)), text, is_percent=bool(percent_signs))


def _parse(text: str) -> list[Any]:
    return list(map(with_huge_named, math_verify.parse(text, parsing_timeout=None)))


def _equal(given: _Formula, wanted: _Formula) -> bool:
    answer, ideal = without_latex_style(given.text), without_latex_style(wanted.text)
    if answer.replace(" ", "") == ideal.replace(" ", ""):
        return True
    if _WORD.fullmatch(answer) and _WORD.fullmatch(ideal):  # As products of letters, "east" and "seat" are equal.
        return answer.lower() == ideal.lower()
    if set(_BASE.findall(answer)) != set(_BASE.findall(ideal)):
        return False
    if NOT_A_UNIT.findall(answer.lower()) != NOT_A_UNIT.findall(ideal.lower()):
        return False
    units = [found.groups() for text in (answer, ideal) if (found := _UNIT.search(text.lower()))]
    if len(set(units)) > 1:
        return False
    times = [found[1] for text in (answer, ideal) if (found := _CLOCK.fullmatch(_COLON.sub(":", text.strip())))]
    if len(times) == 2:  # As ratios, 1:15 and 3:45 are equal.
        return times[0] == times[1]
    if listed := _items_with_repeat(wanted):
        return _has_items(given, listed)
    gold, target = wanted.forms, given.forms
    if given.is_percent != wanted.is_percent:
        gold, target = _with_share(wanted), _with_share(given)
    return bool(math_verify.verify(gold, target, allow_set_relation_comp=True, timeout_seconds=None))


def _items_with_repeat(ideal: _Formula) -> list[_Formula]:
    """The items of a list such as 2, 2, 7, which the library reads as a set. Empty for any other formula."""
    is_list = ideal.forms and isinstance(ideal.forms[0], sympy.FiniteSet)
    listed = [_formula(item) for item in items(ideal.text)] if is_list and len(items(ideal.text)) > 1 else []
    return listed if len(set(map(_vote, listed))) < len(listed) else []


def _has_items(given: _Formula, listed: list[_Formula]) -> bool:
    """Whether it lists just these, in any order and each as often."""
    written = items(with_both_signs(given.text))
    if len(written) == 1:
        written = items(_BRACKETS.sub("", written[0]))
    offered = list(map(_formula, written))
    for item in listed:
        at = next((at for at, value in enumerate(offered) if _equal(value, item)), None)
        if at is None:
            return False
        del offered[at]
    return not offered


def _with_share(formula: _Formula) -> list[Any]:
    """10% is 0.1, and also 10 where the question asks for a percentage."""
    shares = [form / 100 for form in formula.forms if formula.is_percent and isinstance(form, sympy.Number)]
    return formula.forms + shares


def _vote(given: _Formula) -> str:
    value = given.forms[0] if given.forms else given.text
    if isinstance(value, sympy.Eq) and isinstance(value.lhs, sympy.Symbol):
        value = value.rhs
    if isinstance(value, sympy.Expr) and not value.is_Matrix and value.is_number:
        return " ".join([str(value.doit().evalf(12)), *_BASE.findall(given.text)])
    return str(value)
