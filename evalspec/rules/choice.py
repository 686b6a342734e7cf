"""The option letter, A to J, that a reply chooses."""

import re

from evalspec.rules.text import in_spaced_word, normalize

_MARKUP = re.compile(r"\\(?:text|math)[a-z]{0,4}|\\[()\[\]]|[*_`$\"“”{}#]")
_SPACES = re.compile(r"[^\S\n]+")
# The guards rule out U.S.A., e.g., °C, I'm, C++ and A-level.
_LETTER = re.compile(r"(?<![A-Za-z\d°\\])(?<![A-Za-z][.'’-])[A-Ja-j](?![A-Za-z\d+]|[.'’-][A-Za-z])")

_BEFORE_LETTER = (
    r"[\s:]*(?:(?:therefore|thus|clearly|probably|likely|option|choice|letter|选项),?\ ?){0,2}[\s:(\['‘【「]*"
)
_STATES = re.compile(
    r"""(?:
        (?:(?<!wrong\ )(?<!incorrect\ )(?<!each\ )(?<!other\ )(?<!every\ )answer
          | (?:correct|right|best|my|final)\ (?:option|choice|letter))
        (?:\ to\ th\w+\ question)?(?:\ is|\ (?:would|should|must|will)\ be|\ ?[:=\n—-])
      | \b(?:I|we)(?:['’](?:ll|d)|\ will|\ would|\ should|\ must)?\ (?:choose|pick|select|go\ with)
      | \\boxed | <answer> | (?:^|\n)(?:option|choice)\ ?:
      | (?:答案|正确选项|正確選項)(?:应该|应|應該|應)?[是为為]? | (?:我|故|所以|因此)[选選][择擇]?
      | (?:答え|正解)は? | 답은?
    )"""
    + _BEFORE_LETTER,
    re.I | re.VERBOSE,
)
# These words also come up where the other options are explained.
_SUGGESTS = re.compile(
    r"""(?:
        \b(?<!not\ )(?<!n['’]t\ )(?<!tempting\ to\ )(?:choose|pick|select|go\ with) | (?<![不误誤])[选選][择擇]?
      | (?:correct|right|best)\ (?:statement|one|response)\ is
    )"""
    + _BEFORE_LETTER,
    re.I | re.VERBOSE,
)
_REVISES = re.compile(
    r"\b(?:wait|actually|correction|second thought|reconsider\w*|my mistake|therefore|thus|hence)\b"
    r"|[.\n] ?so\b|等等|不对|更正|因此|所以|综上",
    re.I,
)
_SUPPOSES = re.compile(
    r"\b(?:if|whether|suppose|assume|maybe|perhaps|might|first|initially)\b[^.\n]*\Z|如果|假设", re.I
)
_LOOK_BACK = 12
_CALLED_RIGHT = re.compile(
    r"\)? (?:is (?:correct|right|the (?:(?:correct|right|best) )?(?:answer|option|choice|one))\b|是正确)"
)
_LABELS_A_LINE = re.compile(r"[.):\]]| ?\n| [-–—(]|,? (?:because|since)\b")
_CLOSED = re.compile(r" ?(?:[.,;:!)\]<。\n]|\Z|because\b|since\b)")
_NEXT_WORD = re.compile(
    r" (?!(?:is|because|since|as|and|or|but|seems|fits|matches|given|which|with|for)\b)"
    r"(?:[a-z]|\d[\d.,%]{0,20}[ -][a-z])"
)
_HEDGE = re.compile(
    r"\)?(?:,? or |/| ?或者? ?)\(?[A-J](?![A-Za-z]| [a-z]+n't)|\)?(?: and |, ?|、|和)\(?[A-J]\)?(?:[.,。\n]|\Z)"
)
_OFFERED_SECOND = re.compile(r"\b[A-J]\)? or \(?\Z")
_DENIALS = ("not ", "not (", "not option ", "n't ", "n't (", "ruled out ", "rule out ", "不是", "不选")


def choice(text: str) -> str:
    """The last letter stated as the answer, else suggested; else the one that opens the reply; else the last one."""
    text = normalize(text)
    if len(text) > 1:
        text = _SPACES.sub(" ", _MARKUP.sub(_keep_apart, text)).strip()
    firm, loose = ({cue.end() for cue in cues.finditer(text)} for cues in (_STATES, _SUGGESTS))
    stated = suggested = None
    mentioned = ""
    line_labels: list[re.Match[str]] = []
    for found in _LETTER.finditer(text):
        start, end = found.span()
        before = text[max(start - _LOOK_BACK, 0) : start]
        if not _is_option(found, before):
            continue
        if start in firm:
            stated = found
        elif start in loose or _CALLED_RIGHT.match(text, end):
            suggested = found
        elif before.rstrip("([ ")[-1:] in ("", "\n") and _LABELS_A_LINE.match(text, end):
            line_labels.append(found)
        if (found[0].isupper() or before[-1:] in "([") and not before.endswith(_DENIALS):
            mentioned = "" if _OFFERED_SECOND.search(before) else found[0]
    if stated and suggested and _overrules(suggested, stated):
        stated = suggested
    if chosen := stated or suggested:
        return "" if _HEDGE.match(text, chosen.end()) else chosen[0].upper()
    # Several lines that open with a letter go through the options.
    if len(line_labels) == 1 and line_labels[0].start() <= 1:
        return line_labels[0][0].upper()
    return mentioned.upper()


def _overrules(suggested: re.Match[str], stated: re.Match[str]) -> bool:
    """Whether a later suggestion is the reply's conclusion, and no mere remark on another option."""
    text, start = stated.string, stated.start()
    is_revised = _SUPPOSES.search(text[max(start - 50, 0) : start]) or _REVISES.search(text, start, suggested.start())
    return suggested.start() > start and bool(is_revised)


def _keep_apart(markup: re.Match[str]) -> str:
    return " " if markup[0] == "{" else ""


def _is_option(found: re.Match[str], before: str) -> bool:
    """Whether the letter is more than a part of a word, a variable, the article or the pronoun."""
    letter, text, end = found[0], found.string, found.end()
    if any(map(in_spaced_word, before[-1:] + text[end : end + 1])):
        return False
    if letter.islower():
        is_argument = before.endswith("(") and before[-2:-1].isalpha()  # As in f(a).
        return not is_argument and _CLOSED.match(text, end) is not None
    opens_sentence = before.rstrip(" ")[-1:] in ".!?:\n-"
    return not ((letter == "I" or (letter == "A" and opens_sentence)) and _NEXT_WORD.match(text, end))
