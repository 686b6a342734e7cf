"""The form in which the text of a call's argument is compared with an allowed one."""

import re

from evalspec.rules.text import normalize, plain_typography

_BFCL = str.maketrans("'", '"', " ,./-_*^")
_LETTER = r"[^\W\d_]"
_PROSE = re.compile(
    rf"""[.;:?](?<!\.\.)(?=[\s,"]|\Z) | (?<={_LETTER}{{2}})!+(?=[\s"]|\Z)  # after a word, but not 5!
      | (?<={_LETTER})\.(?={_LETTER}\b)  # U.S.A
      | (?<={_LETTER}{{2}})(?:-|\ -\ )(?={_LETTER}) | (?<=\w)-(?={_LETTER}{{2}})  # well-known and 5-star, but not x-y
      | (?<=\d)\s*+\*\s*+(?={_LETTER}|\()  # 3*x is 3x
      | _""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"([^\s@]++@\S+?|https?://\S+?)\.?")  # in which no mark is prose
_GAP = re.compile(r"(?P<between_numbers>(?<=\d)(?:\s*+,[\s,]*+(?=[-+.]?\d)|\s++(?=\.?\d)))|[\s,]+")


def folded(text: str) -> str:
    """Without case, spacing and the punctuation of prose. Signs, points, operators and gaps between digits stay."""
    plain = plain_typography(normalize(text)).casefold().replace("'", '"').replace("**", "^")
    if address := _ADDRESS.fullmatch(plain):
        return address[1]
    kept = _GAP.sub(lambda gap: "," if gap["between_numbers"] else "", _PROSE.sub(" ", plain))
    return kept or text.strip()  # a lone mark, such as a separator, is no prose


def folded_by_bfcl(text: str) -> str:
    return text.translate(_BFCL).lower()
