"""A reply's reasoning, the form in which text is compared, and where its words end."""

import re
import unicodedata

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space after a word, nor Korean before a particle.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u31ff\u3400-\u9fff"
    "\uac00-\ud7ff\uf900-\ufaff\uff66-\uffdc\U00020000-\U000323af"
)
_UNSPACED_RANGES = [(UNSPACED[at], UNSPACED[at + 2]) for at in range(0, len(UNSPACED), 3)]

_THINK_TAG = re.compile(r"(</?think>)")
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans("\u3000￠￡￥￦", " ¢£¥₩")
_WIDE = re.compile("[\uff01-\uffe6\u3000]")
_MARK_RUN = re.compile(r"[^\w\s\x00-\x7f]{64}")
# A possessive leaves its word whole, and a contraction does not.
_JOINT = re.compile(r"_[a-z\d]|['’](?!s\b)[a-z]|(?<=[a-z\d]_)\w|(?<=[a-z]['’])(?:[stdm]|ll|re|ve)\b", re.I)


def strip_reasoning(reply: str) -> str:
    """The reply without its think blocks. A reply that stops inside one has no answer."""
    return _separate(reply)[1] if "think>" in reply else reply


def reasoning_of(reply: str) -> str:
    """The thinking alone, without its tags."""
    return _separate(reply)[0] if "think>" in reply else ""


def _separate(reply: str) -> tuple[str, str]:
    thoughts: list[str] = []
    spoken: list[str] = []
    thinking = False
    for piece in _THINK_TAG.split(reply):
        if piece == "<think>":
            thinking = True
        elif piece == "</think>":
            if not thinking:  # The opening tag was in the chat template.
                thoughts += spoken
                spoken.clear()
            thinking = False
        else:
            (thoughts if thinking else spoken).append(piece)
    return "\n".join(filter(None, map(str.strip, thoughts))), "" if thinking else "".join(spoken).strip()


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
