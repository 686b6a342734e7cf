"""What the text of a question's options says: which one an answer names, and whether one refers to the others."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

# Stands for an option's text where that follows its letter, or has letters of its own.
HIDDEN_TEXT = "\ufffc"

_LONE_LETTER = re.compile(r"\b[A-Z]\b|\([a-z]\)")
_LABELLED = re.compile(r"\s*[(（]?(?P<letter>[A-Za-z])[.):．）：、]\s*(?P<text>\S.*)", re.DOTALL)
_AFTER_LABEL = r"\b{letter}(?:\)|[.:]| -|(?= \()) \(?"
_BY_POSITION = re.compile(
    r"""\b(?:all|none|both|neither|any|either|each|of|the)\ (?:(?:option|choice|answer|statement)s?\ )?
        (?:(?:listed|given|mentioned)\ )?
        (?:above|below|preceding|previous|foregoing|aforementioned|former|latter)
        (?=\W*\Z|,|\ (?:option|choice|answer|statement|are\b|is\b|except|but\b|and\b|can\b|may\b|appl))
      | \b(?:of|all)\ the\ above\b | \b(?:option|choice|answer)s?\ (?:above|below|\(?(?:(?-i:[A-Z])|\d|[a-z]\))(?!\w))
      | \b(?:first|last|previous|preceding)\ (?:two\ |three\ )?(?:option|choice|answer)s?\b
      | \A(?:以上|上述|上記|위의?\ )(?!\d) | \b(?:las|los|das|dos)\ (?:\w+\ )?anteriores\b
      | \b(?:ci-dessus|(?:réponses|delle)\ pr[ée]c[ée]dent\w+|oben\ ?genannten|obigen|(?:выше)?перечисленн\w+)\b
      | (?:semua|tidak\ ada).{0,20}\bdi\ atas\b | उपरोक्त | उपर्युक्त""",
    re.IGNORECASE | re.VERBOSE,
)
# With letters, these words make an option that is about other options. Any other word may be what the letters name.
_ABOUT_LETTERS = re.compile(
    r"\b(?:both|and|or|n?either|nor|not|but|only|all|none|of|the|except|same|as|either|also|together|through|to"
    r"|are|is|correct|incorrect|true|false|right|wrong|valid|possible|apply|above|answers?|options?|choices?"
    r"|und|oder|sowohl|als|auch|y|o|ambas|ambos|son|correctas|et|ou|и|или|dan|benar)\b|[和与與及或都均对正确是]|[^\w^={}\\]",
    re.IGNORECASE,
)
_BOTH = re.compile(r"(?i:both|n?either) \(?([A-Za-z])\)? (?i:and|&|n?or) \(?([A-Za-z])\b")


class OptionTexts:
    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self._folded = texts, [_bare(text).casefold() for text in texts]
        self.longest = max(map(len, texts), default=0)

    def position_of(self, answer: str) -> int | None:
        """Of the one whose text is the whole answer. A letter that stands for an option is not read as a text."""
        given = _bare(answer)
        if not given or (len(given) == 1 and given.upper() in ascii_uppercase[: len(self.texts)]):
            return None
        wanted = given.casefold()
        found = [position for position, folded in enumerate(self._folded) if folded == wanted]
        if len(found) > 1:
            found = [position for position in found if _bare(self.texts[position]) == given]
        return found[0] if len(found) == 1 else None

    def opens_several(self, answer: str) -> bool:
        """Whether an answer that stops short could have become more than one option's text."""
        return sum(folded.startswith(_bare(answer).casefold()) for folded in self._folded) > 1

    def only_one_in(self, reply: str) -> tuple[int, list[re.Match[str]]] | None:
        """The position of the only option whose text the reply has as whole words, and where it has it."""
        named, folded = [], reply.casefold()
        for position, option in enumerate(text.rstrip(".") for text in self.texts):
            if not option or option.casefold() not in folded:  # which spares compiling a pattern
                continue
            if found := list(re.finditer(rf"(?<![\w-]){re.escape(option)}(?!\w|[.,]\d)", reply, re.IGNORECASE)):
                named.append((position, found))
        return named[0] if len(named) == 1 else None

    def hidden_in(self, reply: str) -> str:
        """The reply with these hidden, so that neither their letters nor their words are taken for its own."""
        lettered = zip(ascii_uppercase, self.texts, strict=False)
        for letter, option in sorted(lettered, key=lambda pair: -len(pair[1])):
            text = option.rstrip(".")
            if text in reply and len(_bare(text)) >= 2:
                before = r"(?<!\w)" if _LONE_LETTER.search(text) else _AFTER_LABEL.format(letter=letter)
                reply = _hide(reply, text, re.compile(rf"{before}\Z"))
        return reply


def without_letters(options: Sequence[str]) -> list[str]:
    """Data may have the letters in its texts, as in "A. Mars". Only if all do is none an initial, as in "B. Obama"."""
    texts = []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        if not (found := _LABELLED.match(option)) or found["letter"].upper() != letter:
            break
        texts.append(found["text"])
    return texts if len(texts) == len(options) else list(options)


def _bare(text: str) -> str:
    inner = text.strip().lstrip("(['").rstrip(")]'.。 ")
    return "".join((inner[4:] if inner[:4].lower() == "the " else inner).split())


def _hide(reply: str, text: str, before: re.Pattern[str]) -> str:
    first, *rest = reply.split(text)
    pieces = [first]
    for after in rest:
        is_whole = not after[:1].isalnum() and before.search(pieces[-1][-8:])
        pieces += [HIDDEN_TEXT if is_whole else text, after]
    return "".join(pieces)


def depend_on_order(options: Sequence[str]) -> bool:
    """Whether one refers to others by their letters or their place, as "Both A and B" and "All of the above" do."""
    letters = set(ascii_uppercase[: len(options)])
    texts = map(str.strip, without_letters(options))
    return any(_BY_POSITION.search(text) or _names_letters(text, letters) for text in texts)


def _names_letters(option: str, letters: set[str]) -> bool:
    if (both := _BOTH.search(option)) and {both[1].upper(), both[2].upper()} <= letters:
        return True
    named = _ABOUT_LETTERS.sub(" ", option).upper().split()
    # "A" alone may be a blood type, "A + B = C" is a formula, and "I only" has a Roman numeral.
    has_word = bool(re.search(r"[^\W\d_]{2}|[&,]| [yoи] ", option))
    return has_word and set(named) <= letters and bool(set(named) - {"I"})
