"""The words that multiply or divide the number before them. Their patterns are meant to ignore letter case."""

import re
from collections.abc import Sequence
from fractions import Fraction

_ENGLISH: dict[str, int | Fraction] = {
    "dozens?": 12,
    "hundreds?": 10**2,
    "thousands?": 10**3,
    "lakhs?": 10**5,
    "millions?": 10**6,
    "crores?": 10**7,
    "billions?": 10**9,
    "trillions?": 10**12,
    "quadrillions?": 10**15,
    "quintillions?": 10**18,
    # Not the singular, which may be a rank, nor halves and quarters, which may be those of a game.
    "thirds": Fraction(1, 3),
    "fourths": Fraction(1, 4),
    "fifths": Fraction(1, 5),
    "sixths": Fraction(1, 6),
    "sevenths": Fraction(1, 7),
    "eighths": Fraction(1, 8),
    "ninths": Fraction(1, 9),
    "tenths": Fraction(1, 10),
    "hundredths": Fraction(1, 10**2),
    "thousandths": Fraction(1, 10**3),
    "millionths": Fraction(1, 10**6),
}
# Those of other languages, and what in a formula would be variables.
_OTHERS = {
    "bn": 10**9,
    "dutzend|douzaines?|docenas?|dúzias?|dozzin[ae]|дюжин[аы]?": 12,
    "tausend|mille|mil|ribu|тыс(?:яч[аи]?)?": 10**3,
    "millionen|mio|mill[oó]n(?:es)?|milion[ei]|milh(?:ão|ões)|miljoen|milyon|juta|млн|миллион(?:а|ов)?": 10**6,
    "milliard(?:s|en?)?|mrd|miliard[oi]|bilh(?:ão|ões)|miljard|milyar|miliar|млрд|миллиард(?:а|ов)?": 10**9,
}
_SCALES = _ENGLISH | _OTHERS

ENGLISH_SCALE_WORD = f"(?:{'|'.join(_ENGLISH)})"
SCALE_WORD = f"(?:{'|'.join(_SCALES)})"

# What is asked stands before or after a long document.
_EDGE = 1000
# The word is looked for first, since few questions have one.
_NAMED = re.compile(rf" ({SCALE_WORD})\b")
_ASKS_IN = re.compile(
    r"(?:(?:how many|number of|wie ?viele|combien de|cu[aá]nt[ao]s|quant[aeio]s?|сколько)(?: \w+)?"
    r"|(?:[(,]|(?:answer|express|give)[\w ]{0,30}) ?\bin)\Z"
)


def scale_of(word: str) -> int | Fraction:
    return _SCALES[_pattern_of(word)]


def _pattern_of(word: str) -> str:
    return next(pattern for pattern in _SCALES if re.fullmatch(pattern, word, re.I))


def without_asked_scale(reply: str, question: str, ideals: Sequence[str]) -> str:
    """To "how many dozens?", the answer "7 dozen" is 7: the word is then only a unit, unless an ideal has it too."""
    if len(question) > 2 * _EDGE:
        question = f"{question[:_EDGE]}\n{question[-_EDGE:]}"
    for named in _NAMED.finditer(question.lower()):
        if not _ASKS_IN.search(named.string, 0, named.start()):
            continue
        word = re.compile(rf" ?(?<![^\W\d])(?:{_pattern_of(named[1])})\b", re.I)
        if not any(map(word.search, ideals)):
            reply = word.sub("", reply)
    return reply
