"""The includes template's rule."""

import re
import unicodedata
from itertools import chain

from evalspec.rules.locales import SPELT_NUMBER, compound_spans
from evalspec.rules.numbers import number_spans, plain_signs
from evalspec.rules.text import places, splits_word

# With these before it, a word is its opposite.
_OPPOSITE = re.compile(r"\b(?:un|in|im|il|ir|dis|non-?|fe)\Z", re.I)
_SPACES = re.compile(r"[ \t\r\n]{2,}|[\t\r\n]")


def includes(answer: str, ideal: str) -> bool:
    """The ideal is in the answer, and not within its opposite, a number or, if it is short, a longer word."""
    answer, ideal = plain_signs(answer), plain_signs(ideal)
    if " " in ideal and ideal not in answer:  # a line may break between its words
        answer = _SPACES.sub(" ", answer)
    if ideal not in answer:
        return False
    size = len(ideal)
    starts = places(answer, ideal)
    if ideal[:1].isalpha():
        starts = (at for at in starts if not _OPPOSITE.search(answer, max(at - len("non-"), 0), at))
    if _is_short_word(ideal):
        starts = (at for at in starts if not (splits_word(answer, at) or splits_word(answer, at + size)))
    if not (any(map(str.isdecimal, ideal)) or SPELT_NUMBER.search(ideal)):
        return next(starts, None) is not None

    inside_number = bytearray(len(answer) + 1)
    signs = set()
    for start, end in chain(number_spans(answer), compound_spans(answer)):
        inside_number[start + 1 : end] = b"\1" * (end - start - 1)
        if answer[start] == "-":
            signs.add(start)
    negative = ideal[0] == "-" and any(start == 0 for start, _ in number_spans(ideal))
    return any(not (inside_number[at] or inside_number[at + size]) and (not negative or at in signs) for at in starts)


def _is_short_word(text: str) -> bool:
    if len(text) > 3 or not text.isalpha():
        return False
    return text.isascii() or all(unicodedata.name(char, "").startswith("LATIN") for char in text)
