"""The form in which text is compared, and where its words end."""

import re
import string
import unicodedata
from collections.abc import Iterator

from evalspec.support.templating import as_pattern

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space after a word, nor Korean before a particle.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u31ff\u3400-\u9fff"
    "\uac00-\ud7ff\uf900-\ufaff\uff66-\uffdc\U00020000-\U000323af"
)
_UNSPACED_RANGES = [(UNSPACED[at], UNSPACED[at + 2]) for at in range(0, len(UNSPACED), 3)]

NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans("\u3000￠￡￥￦", " ¢£¥₩")
_WIDE = re.compile("[\uff01-\uffe6\u3000]")
_MARK_RUN = re.compile(r"[^\w\s\x00-\x7f]{64}")
# A possessive leaves its word whole, and a contraction does not.
_JOINT = re.compile(r"_[a-z\d]|['’](?!s\b)[a-z]|(?<=[a-z\d]_)\w|(?<=[a-z]['’])(?:[stdm]|ll|re|ve)\b", re.I)

# Typographic apostrophes, quotes, hyphens and spaces, and the characters that have no width.
_TYPOGRAPHIC = (
    dict.fromkeys("‘’‛ʼʻ´′", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f", " ")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
)
_TYPOGRAPHIC_CHAR = re.compile(f"[{''.join(_TYPOGRAPHIC)}]")
_BETWEEN_GROUPS = re.compile(r"(?<=\d)[ \u00a0\u2009\u202f](?=\d{3}(?!\d))")
_GROUP_SPACE = "\u202f"
# The guards rule out 2*3*4, snake_case_names and __init__.
_EMPHASIS = re.compile(
    r"""\*(?<![A-Za-z\d*]\*)(\*{0,2}+)([^*\s][^*]*+)(?<!\s)\*\1(?![A-Za-z\d])
      | _(?<!\w_)(?!_[a-z]+__)(_{0,2}+)([^_\s][^_\n]*+)(?<!\s)_\3(?!\w)
      | `(?<!``)([^`\n]++)`(?!`)""",
    re.VERBOSE,
)


def compiled(pattern: str) -> re.Pattern[str]:
    """A user's pattern. Raises ValueError."""
    try:
        return re.compile(as_pattern(pattern))
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f'"{pattern}" is not a valid pattern ({error})') from None


def places(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def normalize(text: str) -> str:
    """The text as it is compared: no outer whitespace, NFC, full-width forms narrowed."""
    return text.strip() if text.isascii() else unify(text).strip()


def unify(text: str) -> str:
    """NFC with full-width forms narrowed. NFKC would also turn 5² into 52."""
    if text.isascii():
        return text
    if _WIDE.search(text):  # looking is ten times quicker than translating
        text = text.translate(_NARROW)
    if unicodedata.is_normalized("NFC", text):
        return text
    # Python sorts a run of combining marks in quadratic time, so runs longer than any language has are cut.
    cuts = [run.end() for run in _MARK_RUN.finditer(text)]
    return "".join(unicodedata.normalize("NFC", text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True))


def plain_typography(text: str) -> str:
    """The text with keyboard punctuation. A special space that groups digits stays one, to keep its number whole."""
    return text if text.isascii() else _TYPOGRAPHIC_CHAR.sub(_plain_character, text)


def _plain_character(found: re.Match[str]) -> str:
    return _GROUP_SPACE if _BETWEEN_GROUPS.match(found.string, found.start()) else _TYPOGRAPHIC[found[0]]


def without_emphasis(text: str) -> str:
    """The text without Markdown's bold, italics and code spans, one of which may lie inside another."""
    if "*" not in text and "_" not in text and "`" not in text:
        return text
    return _EMPHASIS.sub(_emphasised, _EMPHASIS.sub(_emphasised, text))


def _emphasised(found: re.Match[str]) -> str:
    return found[2] or found[4] or found[5]


def plain_text(text: str) -> str:
    """The normalized text with keyboard punctuation and no emphasis."""
    return without_emphasis(as_typed(text))


def answer_forms(answer: str) -> list[str]:
    """The forms in which an answer may match. It keeps its emphasis in the first, as an ideal may be `*args*`."""
    written = as_typed(answer)
    bare = without_emphasis(written)
    return [written] if bare == written else [written, bare]


def ideal_forms(ideal: str) -> list[str]:
    """The forms in which an ideal may be matched: its digits may be grouped by either kind of space."""
    written = as_typed(ideal) or ideal
    if not _BETWEEN_GROUPS.search(written):
        return [written]
    return [_BETWEEN_GROUPS.sub(space, written) for space in (" ", _GROUP_SPACE)]


def as_typed(text: str) -> str:
    """The normalized text with keyboard punctuation."""
    return text.strip() if text.isascii() else plain_typography(unify(text)).strip()


def is_mark(char: str) -> bool:
    """Whether this is an accent or a vowel sign, which belongs to the letter before it."""
    return char >= "\u0300" and unicodedata.category(char)[0] == "M" and not "\ufe00" <= char <= "\ufe0f"


def is_unspaced(char: str) -> bool:
    """Whether this is from a script in which a word may end anywhere."""
    return char >= UNSPACED[0] and any(first <= char <= last for first, last in _UNSPACED_RANGES)


def in_spaced_word(char: str) -> bool:
    """Whether this is a letter, digit or mark of a script that shows where its words end."""
    return (char.isalnum() or is_mark(char)) and not is_unspaced(char)


def splits_word(text: str, at: int) -> bool:
    """Whether a cut before text[at] falls inside a word."""
    if not 0 < at < len(text):
        return False
    before, after = text[at - 1], text[at]
    if in_spaced_word(before):
        return in_spaced_word(after) or (after in "_'’" and _JOINT.match(text, at) is not None)
    return is_mark(after) or (before in "_'’" and _JOINT.match(text, at) is not None)
