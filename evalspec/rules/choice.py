"""The option letter that a reply chooses."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_uppercase

from evalspec.rules.cues import Cues
from evalspec.rules.options import HIDDEN_TEXT, OptionTexts, without_letters
from evalspec.rules.phrases import FOREIGN_IS_RIGHT, FOREIGN_WRONG, LETTERED_NOUNS, SECOND_THOUGHTS
from evalspec.rules.text import as_typed, in_spaced_word

_USUAL_LETTERS = "ABCDEFGHIJ"
_LOOK_BACK = 16

# Each branch starts with a literal, so that the search skips through other text.
_MARKUP = re.compile(
    r"\\(?:(?:text|math)[a-z]{0,4}|boldsymbol|underline|bf\b|[()\[\]])|_(?P<subscript>(?<=[A-Za-z]_)\{)?"
    r"|\*|`|\$|\"|\{|\}|#(?:#+|(?<![A-Za-z]#))|</?(?:[biu]|strong|em|code|mark|span)>"
)
_BOX = re.compile(r"\\(?:boxed|fbox)\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\}){1,200})\}")
# It opens with a letter that is no label, as the "C." of "C. x = 2" would be.
_EQUATION = re.compile(r"\W*[A-Za-z](?![A-Za-z]|[.):][ \\~]|[ \\]+\().*[=<>]")
_BOXES_JOINED = re.compile(r"(\\boxed \(?([A-J])\)? ?(?:[,;&/]|,? ?(?:and|or))? ?)\\boxed (?=\(?(?!\2)[A-J]\b)")
_SPACES = re.compile(r"[^\S\n](?:[^\S\n]+|(?<! ))")  # a single plain one needs no replacing
# The guards rule out U.S.A., e.g., °C, I'm, C++ and A-level.
_LETTER = re.compile(r"(?<![A-Za-z\d°\\])(?<![A-Za-z][.'-])[A-Za-z](?![A-Za-z\d+#]|[.'-][A-Za-z])")

# What shows how firmly a letter is chosen.
_CALLED_RIGHT = re.compile(
    r"\)? (?:is (?:correct|right|the (?:(?:correct|right|best) )?(?:answer|option|choice|one))\b|是正确)"
    rf"|\)? (?!is ){FOREIGN_IS_RIGHT}|[.):] (?:(?i:correct)[.!,:\n]|[✅✓✔])"
)
_REVISES = re.compile(rf"{SECOND_THOUGHTS}|\b(?:therefore|thus|hence)\b|[.\n] ?so\b|因此|所以|综上", re.I)
_SUPPOSES = re.compile(
    r"\b(?:if|whether|suppose|assume|maybe|perhaps|might|first|initially)\b[^.\n]*\Z|如果|假设", re.I
)
_CONDITION_BEFORE = re.compile(
    r"\b(?:if|unless|when|otherwise|had|were|suppos\w+|in that case)\b|如果|若|假设"
    r"|\b(?:tempting|second.best|next.best) (?:answer|option|choice)",
    re.I,
)
_CONDITION_AFTER = re.compile(r"\b(?:if|unless|when|provided|assuming|only (?:for|in|at|under|with|where))\b", re.I)
_CONCLUDES = re.compile(r"\A\W*(?:the )?(?:correct )?answer ?:|\bfinal\b|\\boxed|<answer>", re.I)
_SECOND_THOUGHTS = re.compile(SECOND_THOUGHTS, re.I)
_SENTENCE_BREAK = re.compile(r"[.!?](?: |\Z)|[\n。]")
# Where an answer that is given in words may end.
_ENDS_ANSWER = re.compile(r"[.!](?= |\n|\Z)|[\n。]|</|,? (?:because|since|as|which)\b|, \w+:|\Z")
# What stands around an option's text where a sentence gives it as the answer: "It's Paris." or "Paris is the one."
_BEFORE_TEXT = re.compile(r"(?:\A|(?:\b(?:is|are|was|were|be|it's|that's)|:)\s+)(?:the |an? )?\Z", re.I)
_AFTER_TEXT = re.compile(r" ?(?:[.!,;(\n。✅]|[-—] |\Z|because\b|(?:is|are|was|were) (?:the|correct)\b)")
# It ends before the letter of "The capital is B. Paris." or "It is Paris (B)."
_FIRST_SENTENCE = re.compile(
    r"[^.!?\n]{0,200}\b(?:is|are|was|were):?\s+"
    rf"(?:[^.\n(]{{2,60}} \((?:[Oo]ption )?(?=[A-Z]\))|(?:[Oo]ption )?\(?(?=[A-Z][.):] {HIDDEN_TEXT}))"
)
_CLOSES_SENTENCE = re.compile(rf"\)?(?:[.:]? {HIDDEN_TEXT})?+(?:\.\s|\n|\.?\Z)(?!\s*(?:However|But)\b)")
_RUN_OF_LETTERS = re.compile(r"(?=[A-J]{2})A?B?C?D?E?F?G?H?I?J?(?=\)?\.?(?:\n|\Z))")

# What shows that a letter is no option at all.
_ENDS_CLAUSE = re.compile(r" ?(?:[.,;:!)\]<。\n]|\Z|because\b|since\b)")
# After "A" or "I", this makes it the article or the pronoun.
_NEXT_WORD = re.compile(
    r" (?!(?:is|because|since|as|and|or|but|seems|fits|matches|given|which|with|for"
    r"|ist|weil|denn|es|porque|est|car|parce|puisque|ya|perché|pois|karena|adalah|omdat)\b)"
    r"(?:[a-z]|\d[\d.,%]{0,20}[ -][a-z])"
)
_FORMULA_GOES_ON = re.compile(
    r"""'?(?:\ ?\\[,;!\ ])?\ ?(?:
        [=≈≠≤≥∝≡≅^×·+∪∩∧∨⊂⊆∈] | [<>]\ ?[-\d\\] | /\ ?[\d\\a-z]
      | [-<>→⇒]\ [A-Za-z](?:\.?\Z|\n|\ ?=)  # A - B, but not B - Paris
      | \\(?!q?quad|checkmark|(?:black)?square|end|newline|hspace|boxed|right\b)[A-Za-z]{2}
    ) | [(\[]\w(?:,\ ?\w){0,3}[)\]]  # F(x, y)
      | \.\ (?:coli|elegans)\b""",
    re.VERBOSE,
)

# What shows that a letter is one of several.
_AND_OR = (
    r"(?:,? (?:n?or|and(?: also)?|through|vs\.?|versus|und|oder|y|o|ou|et|или|и|atau|dan) | ?[/&、和] ?| ?或者? ?)"
)
_HEDGE = re.compile(
    r"\)?(?:,? (?:or|oder|o|ou|или|atau) (?:maybe |perhaps |possibly |option )?|/| ?或者? ?)"
    r"\(?[A-J](?![A-Za-z]| [a-z]+n't)"
    rf"|\)?(?:(?:{_AND_OR}|[,;] ?)\(?[A-J]\)?){{1,9}}(?:[.,。\n]|\Z| \(both| are (?:both )?(?:correct|right|true))"
    r"|'?(?:, ?'?[A-J]'?){1,9}\]"  # ['A', 'B']
    r"|(?:(?: [A-J]){1,9}|\)(?: ?\([A-J]\)){1,9})(?:[.,。\n]|\Z)"
)
# An option's text after its letter, which unlike a remark has no verb.
_ITS_TEXT = (
    r"(?:\)|[.:]| -|(?= \()) "
    r"(?:(?!\b(?:[A-J]|[Bb]oth|is|are|was|were|has|have|does|would|not|because|since|but|than)\b|\. )[^\n]){1,60}?"
)
_SEVERAL_WITH_TEXTS = re.compile(
    r"[A-J](?<!\w.)(?:"
    rf"{_ITS_TEXT}(?:(?:{_AND_OR}|[,;] )(?:option )?\(?[A-J]{_ITS_TEXT}){{1,9}}(?:\.(?: |\n|\Z)|\n|\Z| are\b)"
    rf"|{_ITS_TEXT},? or (?:maybe |perhaps |possibly |option )?\(?[A-J]\b"
    rf"|[.):] {HIDDEN_TEXT}(?:\.?\n[-• ]*\(?[A-J][.):] {HIDDEN_TEXT}){{1,9}}\.?(?:\n|\Z))"
)
_BETWEEN_OPTIONS = re.compile(r", (?:or |and )?| (?:or|and) ")
_LISTED_AFTER_ANOTHER = re.compile(rf"\b[A-Z]\)?{_AND_OR}(?:option |maybe |perhaps )?\(?\Z")
_FOLLOWS_ANOTHER = re.compile(r"\b[A-J],? \Z")
_LISTS_ANOTHER = re.compile(rf"\)?{_AND_OR}\(?[A-J]\)? (?:are|both|remain)\b")

# What shows that a reply goes through the options.
_LINE_START = re.compile(r"(?:\A|\n)(?:[-• ]*|\d\. )(?P<option>Option )?[(\[]?\Z")
_LABELS_A_LINE = re.compile(r"[.):\]]| ?\n| [-—(]|,? (?:because|since)\b")
_ENDS_IN_HEADING = re.compile(r"\n.*[:?]\n[-•\s]*\Z")
_MOVES_ON = re.compile(r"\b(?:now|next|and|then|for),? (?:option )?\(?\Z", re.I)

# What shows that a letter which is merely mentioned was not chosen.
_GIVES_UP = re.compile(
    r"\b(?:(?:can ?not|can't|could ?n[o']t|unable to|impossible to|hard to) "
    r"(?:be )?(?:tell|say|determine|decide|answer|choose)"
    r"|(?:not|n't) (?:have )?enough information|do(?: not|n't) know|not sure\."
    r"|none of the (?:\w+ )?(?:options|choices|answers)|(?<=answer: )none of the above)|无法",
    re.I,
)
_CLAUSE_BREAK = re.compile(
    r"[.;:!?\n。]|,(?! which)| (?:because|since|as|(?<!anything )but|while|whereas|so|unlike|and) ", re.I
)
_REMARK = re.compile(
    r",? (?:which|is|can|does|would|seems|looks|must|fails|makes|contradicts|out|est?\b|è|é|salah|sai\b|yanlış)"
    r"| [\u0400-\u0e7f]|[^\x00-\x7f]"  # in another script, where no verb is known
)
_REJECTS = re.compile(
    r"\b(?:not|cannot|neither|nor|none|wrong|incorrect|false|unlikely|fails?|eliminat\w+|exclud\w+|reject\w*|discard\w*"
    r"|rul\w+ (?:\S+ )?out|is (?:out|too)|tempting|distractor|misconception|except|between|either|whether|if|unlike"
    r"|is (?:impossible|implausible|irrelevant|invalid|a trap)|no sense|contradicts|cross\w* out|anything but"
    r"|consider\w*|check\w*|look\w* at|examin\w+|(?:evaluat|analy[sz]|test|try)\w* option|(?:start|begin)\w* with"
    rf"|please (?:provide|send|share|give))\b|n't\b|{FOREIGN_WRONG}",
    re.I,
)
_NOUN_BEFORE = re.compile(rf"(?:\b(?:{LETTERED_NOUNS}|degree|in|at)s? |\bpart \(|\d-|[\d=+/^] ?)\Z", re.I)
_NOUN_AFTER = re.compile(r" (?:cells?|programming|language|major|minor)\b")


def choice(text: str, letters: str = _USUAL_LETTERS, *, options: Sequence[str] = (), is_cut_off: bool = False) -> str:
    """The last letter stated as the answer, else suggested; else the one that opens the reply; else the last one.

    `letters` are the capitals that name an option, and `options` the texts that they stand for, if those are known.
    The result is "" where the reply commits to none. One that is cut off commits to none that it merely mentions.
    """
    texts = OptionTexts([_without_markup(as_typed(option)) for option in without_letters(options)])
    cues = _readable(text, texts, is_cut_off)
    after_statement, after_suggestion = set(cues.statements), cues.suggestions()
    stated = suggested = None
    mentions = []
    for found in _LETTER.finditer(cues.text):
        start = found.start()
        is_offered = found[0].upper() in letters
        # A reply that states an E where there are four options has not chosen a letter that it only mentions.
        if not (is_offered or (start in after_statement and found[0] in _USUAL_LETTERS)) or not _is_option(found):
            continue
        if not (start in after_statement or start in after_suggestion or _is_called_right(found)):
            mentions.append(found)
        elif _is_aside(found, stated) or (is_cut_off and _is_supposed(found)):
            continue
        elif start in after_statement:
            stated = found
        else:
            suggested = found
    if stated and suggested and _overrules(suggested, stated):
        stated = suggested
    chosen = stated or suggested
    if not chosen and mentions:
        chosen = _opening(mentions) if is_cut_off else _implied(mentions)
    if not chosen and not is_cut_off and (lettered := _with_letter_for_text(cues.text, texts)):
        return choice(lettered, letters)
    if not chosen or chosen[0].upper() not in letters or _is_one_of_several(chosen):
        return ""
    return chosen[0].upper()


def _readable(reply: str, options: OptionTexts, is_cut_off: bool) -> Cues:
    """The reply without markup, and with a letter wherever an option's text is given as the answer."""
    text = _without_markup(_BOX.sub(lambda box: _box(box[1], options), as_typed(reply)))
    text = _BOXES_JOINED.sub(r"\1", text)
    cues, pieces, done = Cues(text), [], 0
    for start in [0, *cues.statements]:
        if start >= done and (answer := _answer_at(text, start, options, is_cut_off)):
            pieces += [text[done:start], answer[0]]
            done = answer[1]
    readable = options.hidden_in("".join([*pieces, text[done:]]))
    return cues if readable == text else Cues(readable)


def _answer_at(text: str, start: int, options: OptionTexts, is_cut_off: bool) -> tuple[str, int] | None:
    """The letters for an answer that is options' texts or a run such as BD, and where that answer ends."""
    reach = start + 2 * options.longest + _LOOK_BACK
    earliest = start or len(text) - text.endswith((".", "!"))  # with no word that announces it, it is the whole reply
    ends = [end.start() for end in _ENDS_ANSWER.finditer(text, earliest, reach) if end.start() < reach]
    for end in reversed(ends) if options.texts else ():
        given = text[start:end]
        if (position := options.position_of(given)) is not None:
            is_unfinished = is_cut_off and end == len(text) and options.opens_several(given)
            return None if is_unfinished else (f"{ascii_uppercase[position]})", end)
        if len(parts := _BETWEEN_OPTIONS.split(given)) > 1:
            named = [position for part in parts if (position := options.position_of(part)) is not None]
            if len(named) == len(parts):
                return " or ".join(ascii_uppercase[position] for position in named), end
    run = _RUN_OF_LETTERS.match(text, start)
    return (" ".join(run[0]), run.end()) if run else None


def _with_letter_for_text(text: str, options: OptionTexts) -> str | None:
    """For a reply that speaks of only one option, and gives its text as the answer in a sentence."""
    if not (named := options.only_one_in(text)):
        return None
    position, places = named
    given = (found for found in places if _BEFORE_TEXT.search(_before(found)) and _AFTER_TEXT.match(text, found.end()))
    if not (found := next(given, None)):
        return None
    letter, rest = f"({ascii_uppercase[position]})", text[found.end() :]
    is_step = any(map(str.isdecimal, found[0])) and any(map(str.isdecimal, rest))  # of a calculation that goes on
    if is_step or _SECOND_THOUGHTS.search(rest) or _GIVES_UP.search(rest):
        return None
    return text[: found.start()] + letter + rest.removeprefix(f" {letter}")


def _without_markup(text: str) -> str:
    return _SPACES.sub(" ", _MARKUP.sub(_keep_apart, text)).strip()


def _box(content: str, options: OptionTexts) -> str:
    if (position := options.position_of(_without_markup(content))) is not None:
        content = ascii_uppercase[position]
    return " " if _EQUATION.match(_MARKUP.sub("", content)) else rf"\boxed{{{content}}}"


def _is_one_of_several(found: re.Match[str]) -> bool:
    text, start = found.string, found.start()
    lists = _SEVERAL_WITH_TEXTS.finditer(text, max(start - 200, 0), start + 800)
    return bool(_HEDGE.match(text, found.end())) or any(each.start() <= start < each.end() for each in lists)


def _is_aside(found: re.Match[str], stated: re.Match[str] | None) -> bool:
    """Whether it only says what would be right on some condition, after the answer has been given."""
    if not stated or not _is_conditional(found) or _is_conditional(stated):
        return False
    return not _SECOND_THOUGHTS.search(found.string, max(stated.end(), found.start() - 1000), found.start())


def _is_conditional(found: re.Match[str]) -> bool:
    text, (start, end) = found.string, found.span()
    before = _SENTENCE_BREAK.split(text[max(start - 150, 0) : start].rstrip())[-1]
    after = _CLAUSE_BREAK.split(text[end : end + 60].replace(", ", " ", 1))[0]
    return bool(_CONDITION_BEFORE.search(before) or _CONDITION_AFTER.search(after)) and not _CONCLUDES.search(before)


def _is_supposed(found: re.Match[str]) -> bool:
    text, start = found.string, found.start()
    return bool(_SUPPOSES.search(text[max(start - 50, 0) : start]))


def _is_called_right(found: re.Match[str]) -> bool:
    return bool(_CALLED_RIGHT.match(found.string, found.end())) and not _LISTED_AFTER_ANOTHER.search(_before(found))


def _overrules(suggested: re.Match[str], stated: re.Match[str]) -> bool:
    """Whether a later suggestion is the reply's conclusion, and no mere remark on another option."""
    is_revised = _is_supposed(stated) or _REVISES.search(stated.string, stated.start(), suggested.start())
    return suggested.start() > stated.start() and bool(is_revised)


def _opening(mentions: list[re.Match[str]]) -> re.Match[str] | None:
    """The letter that is all that a reply has said so far, or that labels its first line and is not taken back."""
    first, text = mentions[0], mentions[0].string
    if re.fullmatch(r"\W*(?:(?i:option) \(?)?[A-Za-z]\W*", text) and "?" not in text:
        return first
    labels = list(filter(_labels_a_line, mentions))
    is_only_label = labels == [first] and first.start() <= 1 and not _SECOND_THOUGHTS.search(text)
    return first if is_only_label and _may_be_chosen(first) else None


def _implied(mentions: list[re.Match[str]]) -> re.Match[str] | None:
    """The letter that opens the reply, else the last one that the reply does not reject or merely go through."""
    text = mentions[0].string
    labels = list(filter(_labels_a_line, mentions))
    if len(labels) == 1 and labels[0].start() <= 1 and _may_be_chosen(labels[0]):
        return labels[0]
    if _answers_at_once(mentions):
        return mentions[0]
    listed = {found.start() for pair in pairwise(labels) if _go_through_options(*pair) for found in pair}
    if _breaks_off_among_options(mentions):
        return None
    gave_up = max((found.end() for found in _GIVES_UP.finditer(text)), default=None)
    for found in reversed(mentions):
        if found.start() in listed or not _may_be_chosen(found):
            continue
        # Only a guess that ends its sentence can follow "I cannot tell".
        if gave_up is None or (found.start() > gave_up and _ENDS_CLAUSE.match(text, found.end())):
            return found
    return None


def _answers_at_once(mentions: list[re.Match[str]]) -> bool:
    """Whether the first sentence ends in an option with its text, and the rest only explains the others."""
    first, text = mentions[0], mentions[0].string
    sentence = _FIRST_SENTENCE.match(text)
    if not sentence or sentence.end() != first.start():
        return False
    if [found for found in mentions if _CLOSES_SENTENCE.match(text, found.end())] != [first]:
        return False
    return _may_be_chosen(first) and not (_is_supposed(first) or _REVISES.search(text) or _GIVES_UP.search(text))


def _go_through_options(one: re.Match[str], following: re.Match[str]) -> bool:
    """Lines that open with letters in rising order do, unless a heading such as "The others:" parts them."""
    return one[0] < following[0] and not _ENDS_IN_HEADING.search(one.string, one.end(), following.start())


def _labels_a_line(found: re.Match[str]) -> bool:
    start = _LINE_START.search(_before(found))
    return bool(start and (start["option"] or _LABELS_A_LINE.match(found.string, found.end())))


def _breaks_off_among_options(mentions: list[re.Match[str]]) -> bool:
    """As in "B is wrong too. Now option C", where a reply was cut off."""
    last = mentions[-1]
    rest, order = last.string[last.end() :], "".join(found[0] for found in mentions[-3:])
    if len(order) < 2 or order[-2:] not in ascii_uppercase or re.search("[.!。]", rest):
        return False
    is_third_in_turn = len(order) == 3 and order in ascii_uppercase and _before(last).endswith("Option ") and rest
    return bool(is_third_in_turn or _MOVES_ON.search(_before(last)))


def _may_be_chosen(found: re.Match[str]) -> bool:
    """Whether a letter that is only mentioned stands alone, is no name or question, and is not rejected."""
    text, before = found.string, _before(found)
    start, end = found.span()
    if (found[0].islower() and before[-1:] not in "([") or text.startswith("?", end):
        return False
    if _NOUN_BEFORE.search(before) or _NOUN_AFTER.match(text, end):
        return False
    if _LISTED_AFTER_ANOTHER.search(before) or _FOLLOWS_ANOTHER.search(before) or _LISTS_ANOTHER.match(text, end):
        return False
    clause_start = _CLAUSE_BREAK.split(text[max(start - 80, 0) : start])[-1]
    clause_end = _CLAUSE_BREAK.split(text[end : end + 60])[0].lstrip(")")
    if not _REMARK.match(clause_end):  # then it is the option's own text, which may well hold a "not"
        clause_end = ""
    return not _REJECTS.search(clause_start + found[0] + clause_end)


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _LOOK_BACK, 0) : found.start()]


def _keep_apart(markup: re.Match[str]) -> str:
    if markup["subscript"]:
        return "0"  # E_{cell} is no more an option than E0 is.
    return " " if markup[0] == "{" else ""


def _is_option(found: re.Match[str]) -> bool:
    """Whether the letter is more than a part of a word or a formula, the article or the pronoun."""
    letter, text, end, before = found[0], found.string, found.end(), _before(found)
    if any(map(in_spaced_word, before[-1:] + text[end : end + 1])) or _FORMULA_GOES_ON.match(text, end):
        return False
    if letter.islower():
        is_argument = before.endswith("(") and before[-2:-1].isalpha()  # As in f(a).
        return not is_argument and _ENDS_CLAUSE.match(text, end) is not None
    opens_sentence = before.rstrip(" ")[-1:] in ".!?:\n-"
    return not ((letter == "I" or (letter == "A" and opens_sentence)) and _NEXT_WORD.match(text, end))
