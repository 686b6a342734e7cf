"""The fuzzy template's rule, and token F1."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from evalspec.rules.locales import SCALE_AFTER_WORD, SMALL_NUMBER_WORD, plain_scales
from evalspec.rules.numbers import number_key, number_spans, plain_signs
from evalspec.rules.phrases import LETTERED_NOUNS
from evalspec.rules.text import UNSPACED, is_mark, is_unspaced

_ARTICLES = frozenset(("a", "an", "the"))
# Marks that writers leave out: Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowels.
# Those of Thai, Japanese and the Indian scripts make another word.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]")
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "ـ": ""})
# An "a" that is a name and no article: no noun follows it, or it is a capital in mid-sentence, or it is "vitamin A".
_LETTER_A = (
    r"[Aa](?=[)\]]|[\"'*_]*+(?:[.,;:!?]*+\s*+\Z|[.,;:!?]\s|\n))"
    r"|A(?= (?:is|was|and|or|because|since)\b| - |-?\d|-[a-z]| m(?:aj|in)or(?:\W*+\Z| (?:scale|chord|key|triad)))"
    r"|(?<=[a-z,] )A(?= [a-z])"
)
# Words that a sign makes into others: C++, F#, B♭, the blood group O-, the ion Ca2+, A*, n!, n², f'(x) and ¬p.
_SIGNED_WORD = (
    r"[A-Za-z]{1,12}(?:\+\+|[♯♭]|[+#](?![\w(])|[²³]?[⁺⁻](?![\w(]))|[A-Z][A-Za-z]{0,3}\d\d?[-+](?![\w(-])"
    r"|[A-Z][A-Za-z]?-(?![\w(-])|(?<!\*)[A-Z]\*(?![\w*(])"
    r"|[kn]!(?![=!])|\d{0,3}[nxyz](?:[²³]|(?:\^|\*\*)\d(?![\d.]\d|\d)|\^\{\d\})|[fg]'{1,2}(?=\()|¬[A-Za-z]\b"
)
# Those words, and blood groups, notes and roots that are spelt out: O negative, B flat, sqrt(2).
_NAME = re.compile(
    r"(?<![A-Za-z\d_À-ɏ.'’])"
    r"(?![A-Za-z][a-z]++[ ,.:](?![Aa]\b)|\d++\b|[^\w¬√\\])"  # Ruling out ordinary text at once saves time.
    rf"(?:(?P<signed>{_SIGNED_WORD})|(?P<group>AB|[ABO])[ -](?P<rhesus>positive|negative)\b"
    r"|(?P<note>[A-G])(?:-|(?<!A) | (?=\w+(?: m(?:aj|in)or|\W*\Z)))(?P<accidental>flat|sharp)\b"
    r"|(?:√|\\?sqrt)[({]?(?P<root>\d++)(?![.,]\d)"
    rf"|(?=\w++ [Aa]\b)(?:(?P<noun>(?i:{LETTERED_NOUNS}) )[Aa](?<! a(?= ))|(?P<nutrient>(?i:vitamin|hepatitis) )a)"
    rf"|{_LETTER_A})"
)
_DENIAL = re.compile(r"([Nn](?<!\w.)(?:ot|OT|on|ever)|n't)[ -](?:an? |the )?(\w+)")
_SPELT_WITH_SCALE = re.compile(rf"\b{SMALL_NUMBER_WORD}{SCALE_AFTER_WORD}+")
# Such wide ranges take milliseconds to compile, which an import should not cost.
_SCRIPT_RUN = f"[{UNSPACED}]+|[^ {UNSPACED}]+"
_TYPED_SIGNS = str.maketrans("♯⁺⁻²³", "#+-23", "^{}")
_THE_LETTER_A = "A"  # Every other word is in lower case.
# Two texts conflict where each has a sign that the other lacks, of one kind: comparisons, operations or currencies.
_SIGNS = (
    re.compile(r"</?[a-z]+>|[-=]>|([<>!]=|[<>≤≥≠=⊂⊃⊆⊇∈∉→↔∀∃])"),
    re.compile(
        r"([×÷∪∩∧∨]|&&|\|\||(?<=[\w)])[+^](?=[\w(])|(?<= )\+(?= )|(?<=\b\w)[-*](?=\w\b)|(?<=\b[a-z])/(?=[a-z]\b)"
        r"|(?:(?<=\b\w )|(?<=\d[a-z] ))[-*/](?= \d*\w\b)|(?<=\d[a-z]|MT|TC)-(?=\d))"
    ),
    re.compile(r"([$€£¥₹](?=\d[\d,.]*+(?![^$]{0,20}\$))|(?<=\d )[$€£¥₹](?![\w\\])|(?<=\d)[€£¥₹%])"),
)
_SAME_SIGN = {"<=": "≤", ">=": "≥", "!=": "≠", "*": "×", "/": "÷"}


class _Letters(dict[int, str]):
    """A table for str.translate that folds letters and blanks out the rest, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char.isalnum() or is_mark(char):
            bare = _ACCENT.sub("", unicodedata.normalize("NFD", char.casefold()))
            self[code] = unicodedata.normalize("NFC", bare).translate(_UNDECOMPOSED)
        else:
            self[code] = "" if char in "\u00ad\u200c\u200d\u2060" else " "
        return self[code]


_LETTERS = _Letters()
_number_key = lru_cache(maxsize=256)(number_key)  # The same few numbers fill most replies.


def fuzzy(answer: str, ideal: str, *, is_cut_off: bool = False) -> bool:
    """One side has all the words of the other, and neither signs nor denials conflict. A cut-off answer needs all."""
    if answer == ideal:
        return True
    given, wanted = set(_words(answer)), set(_words(ideal))
    if not (given and wanted and (_covers(given, wanted) or (not is_cut_off and _covers(wanted, given)))):
        return False
    shared = given & wanted
    if _denied(answer, shared) != _denied(ideal, shared):
        return False
    signs = ((_signs(kind, answer), of_ideal) for kind in _SIGNS if (of_ideal := _signs(kind, ideal)))
    return not any(some - others and others - some for some, others in signs)


def f1(answer: str, ideal: str) -> float:
    """The harmonic mean of precision and recall over words, or over characters in scripts without spaces."""
    if answer == ideal:
        return 1.0
    given, wanted = _tokens(answer), _tokens(ideal)
    if set(wanted).isdisjoint(given):
        return 0.0
    return 2 * (Counter(wanted) & Counter(given)).total() / (len(given) + len(wanted))


def _covers(words: set[str], others: set[str]) -> bool:
    missing = others - words
    if not missing:
        return True
    if not all(is_unspaced(word[0]) for word in missing):
        return False
    text = " ".join(words)
    return all(word in text for word in missing)


def _denied(text: str, words: set[str]) -> set[str]:
    """Those of the words that it has only right after a "not"."""
    rest = _DENIAL.sub(lambda found: f"{found[1]} " if found[2].translate(_LETTERS) in words else found[0], text)
    return words - set(_words(rest))


def _signs(kind: re.Pattern[str], text: str) -> set[str]:
    return {_SAME_SIGN.get(sign, sign) for sign in kind.findall(plain_signs(text)) if sign}


def _tokens(text: str) -> list[str]:
    words = _words(text)
    if text.isascii():
        return words
    return [token for word in words for token in (word if is_unspaced(word[0]) else (word,))]


@lru_cache(maxsize=16)  # An answer is compared twice with each ideal.
def _words(text: str) -> list[str]:
    text, names = _take_names(plain_scales(plain_signs(text)))
    numbers, rest, done = [], [], 0
    for start, end in number_spans(text):
        numbers.append(_number_key(text[start:end]))
        rest.append(text[done:start])
        done = end
    letters = " ".join([*rest, text[done:]]).translate(_LETTERS)
    letters = _SPELT_WITH_SCALE.sub(lambda found: found[0].replace(" ", ""), letters)  # two million is not two
    words = letters.split() if letters.isascii() else re.findall(_SCRIPT_RUN, letters)
    without_articles = [word for word in words if word not in _ARTICLES]
    return [*without_articles, *numbers, *names] or words


def _take_names(text: str) -> tuple[str, list[str]]:
    """The text without the words that folding would spoil, and those words."""
    names = []

    def take(found: re.Match[str]) -> str:
        if found["signed"]:
            names.append(found["signed"].lower().replace("**", "").translate(_TYPED_SIGNS))
        elif found["note"]:
            names.append(found["note"].lower() + ("♭" if found["accidental"] == "flat" else "#"))
        elif found["root"]:
            names.append("√" + found["root"])
        elif found["group"]:
            names.append(found["group"].lower() + ("+" if found["rhesus"] == "positive" else "-"))
        else:
            names.append(_THE_LETTER_A)
        return found["noun"] or found["nutrient"] or " "

    return _NAME.sub(take, text), names
