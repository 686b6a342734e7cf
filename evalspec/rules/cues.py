"""The words with which a reply announces its choice of an option. Each pattern ends just before the letter."""

import re
from collections.abc import Iterator

from evalspec.rules.phrases import FOREIGN_ANSWER, FOREIGN_IS, FOREIGN_OPENINGS, FOREIGN_RIGHT_OPTION
from evalspec.rules.text import places

_OPTION = (
    "option|choice|letter|opci[óo]n|opzione|opção|optie|alternativa|letra|lettre|lettera|pilihan|opsi|вариант"
    "|选项|ข้อ|विकल्प|الخيار"
)
_ADVERB = "therefore|thus|clearly|probably|likely|(?<=ist )also|somit|daher|donc|por (?:lo )?tanto|quindi|portanto"
_ARTICLE = rf"la(?= )|die|l'|(?-i:a)(?= (?:{_OPTION}|\(?(?-i:[A-Z])\b))"
_DECORATION = r"(?:[^\w.,;?!。\\<+-]|<(?=[A-Z]>)|-+[ >]){0,40}"
_BEFORE_LETTER = rf"[\s:]*(?:(?:(?:, )?(?:{_ADVERB})|{_OPTION}|{_ARTICLE}),? ?){{0,3}}{_DECORATION}"
_ANSWER = r"(?<!wrong )(?<!incorrect )(?<!each )(?<!other )(?<!every )(?<!if the )(?<!whether the )answer"
STATES = re.compile(
    "(?:"
    rf"(?:{_ANSWER}|(?:correct|right|best|my|final) (?:option|choice|letter))(?: to th\w+ question| here)?"
    r"(?: is| (?:would|should|must|will|seems to|appears to) be| ?[:=\n—-])"
    r"|\b(?:I|we)(?:'(?:ll|d)| will| would| should| must)? (?:choose|pick|select|go with)"
    r"|\\boxed|<answer>|(?:^|\n)(?:option|choice|ans) ?:"
    r"|(?:答案|正确选项|正確選項)(?:应该|应|應該|應)?[是为為]?|(?:我|故|所以|因此)[选選][择擇]?|(?:答え|正解)は?|답은?"
    rf"|(?:{FOREIGN_ANSWER}|{FOREIGN_RIGHT_OPTION})(?:{FOREIGN_IS}| ?\n)"
    f"){_BEFORE_LETTER}",
    re.I,
)
# These words also come up where the other options are explained.
SUGGESTS = re.compile(
    r"(?:\b(?<!not )(?<!n't )(?<!tempting to )(?:choose|pick|select|go with)|(?<![不误誤])[选選][择擇]?"
    r"|(?:correct|right|best) (?:statement|one|response|fit|match) is|(?:^|\n)correct:|\brichtig ist"
    r"|\b(?:(?:I think|I believe|wait|actually),? (?:it's|it is|it should be)|wait,)(?= \(?[A-J]\)?(?:[.!\n]|\Z))"
    rf"|{_ANSWER}(?: is|:) (?![^.\n(]{{0,60}}\bnot\b)[^.\n(]{{2,60}} \("  # The answer is Paris (C).
    rf"){_BEFORE_LETTER}",
    re.I,
)
# As in "Cevap C." and "उत्तर C है", but not "Antwort A ist falsch".
SUGGESTS_WITHOUT_VERB = re.compile(
    rf"{FOREIGN_ANSWER} \(?(?=[A-Z]\)?(?:[.\n]|\Z| : | है|'d[iı]r| şıkkıd| seçeneğid))", re.I
)

# How every match of those starts, unless it opens the reply. Trying them everywhere takes ten times as long.
_OPENINGS = (
    *("answer", "correct", "right", "best", "my ", "final", "i ", "i'", "we ", "we'", "\\boxed", "<answer>"),
    *("choose", "pick", "select", "go with", "wait", "actually", "\noption", "\nchoice", "\nans", "\ncorrect"),
    *"答正我故所因选選",
    *FOREIGN_OPENINGS,
)
_ASCII_OPENINGS = tuple(filter(str.isascii, _OPENINGS))


class Cues:
    """Those of one text. `statements` are the places at which it is about to state its answer."""

    def __init__(self, text: str) -> None:
        lowered = text.replace("İ", "i").lower()  # which would else become two characters
        words = [word for word in (_ASCII_OPENINGS if text.isascii() else _OPENINGS) if word in lowered]
        self.text, self._starts = text, sorted({0, *(at for word in words for at in places(lowered, word))})
        self.statements = list(self.ends(STATES))

    def suggestions(self) -> set[int]:
        return {*self.ends(SUGGESTS), *self.ends(SUGGESTS_WITHOUT_VERB)}

    def ends(self, pattern: re.Pattern[str]) -> Iterator[int]:
        """Those of the matches that `finditer` would give."""
        end = 0
        for start in self._starts:
            if start >= end and (cue := pattern.match(self.text, start)):
                end = cue.end()
                yield end
