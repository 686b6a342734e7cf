"""IFEval's 25 kinds of instruction that a program can verify.

Scores are compared with published ones, so the rules keep the official checker's quirks, less the few that
docs/calls-instructions-translation.md lists.
"""

import difflib
import functools
import inspect
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from evalspec.rules.sentences import count_sentences, words_of

Count = Annotated[int, msgspec.Meta(ge=0)]
Position = Annotated[int, msgspec.Meta(ge=1)]
Text = Annotated[str, msgspec.Meta(pattern=r"\S")]
Letter = Annotated[str, msgspec.Meta(min_length=1, max_length=1)]
Words = Annotated[list[Text], msgspec.Meta(min_length=1)]
Relation = Literal["less than", "at least"]

_RELATIONS = ("relation", "let_relation", "capital_relation")
# These ask for something to be there, as the relation "at least" does.
_MET_FOR_GOOD = (
    "keywords:existence",
    "detectable_content:number_placeholders",
    "detectable_content:postscript",
    "detectable_format:constrained_response",
    "detectable_format:number_highlighted_sections",
    "detectable_format:multiple_sections",
    "detectable_format:title",
    "combination:repeat_prompt",
)


@dataclass(frozen=True)
class Instruction:
    kind: str
    arguments: dict[str, Any]

    def is_followed(self, reply: str) -> bool:
        return bool(reply.strip()) and KINDS[self.kind](reply, **self.arguments)

    @property
    def can_be_undone(self) -> bool:
        """Whether more text could break it, so that a reply which was cut off has not shown that it follows it."""
        return self.kind not in _MET_FOR_GOOD and "at least" not in map(self.arguments.get, _RELATIONS)

    def is_loosely_followed(self, reply: str) -> bool:
        """Whether the reply follows it, perhaps without its first line, its last line or its asterisks."""
        lines = reply.split("\n")
        trimmed = [reply, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
        variants = dict.fromkeys(trimmed + [text.replace("*", "") for text in trimmed])
        return any(map(self.is_followed, variants))


def read_instructions(kinds: object, arguments: object) -> list[Instruction]:
    """A row's instructions, from its two lists. Raises ValueError for one that cannot be verified."""
    if not isinstance(kinds, list) or not kinds:
        raise ValueError("the instructions' ids are not a list of at least one")
    if not isinstance(arguments, list) or len(arguments) != len(kinds):
        raise ValueError(f"the instructions' arguments are not a list of {len(kinds)}, one for each id")
    return [_read(kind, given or {}) for kind, given in zip(kinds, arguments, strict=True)]


def _read(kind: object, given: object) -> Instruction:
    if not isinstance(kind, str) or kind not in KINDS:
        close = difflib.get_close_matches(str(kind), KINDS, n=1)
        hint = f'the nearest is "{close[0]}"' if close else "docs/calls-instructions-translation.md lists the kinds"
        raise ValueError(f'the instruction "{kind}" is unknown ({hint})')
    if not isinstance(given, dict):
        raise ValueError(f"the arguments of {kind} are not an object")
    types = {
        name: hint for name, hint in inspect.get_annotations(KINDS[kind]).items() if name not in ("text", "return")
    }
    # A Parquet file gives each instruction the arguments of all kinds, as nulls.
    given = {name: value for name, value in given.items() if value is not None}
    if given.keys() != types.keys():
        raise ValueError(f"{kind} takes {', '.join(types) or 'no arguments'}, and has {', '.join(given) or 'none'}")
    arguments = {}
    for name, hint in types.items():
        try:
            arguments[name] = msgspec.convert(given[name], hint, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{kind} cannot have {name} {given[name]!r} ({error})") from None
    if "language" in arguments and arguments["language"] not in _languages():
        raise ValueError(f'the language "{arguments["language"]}" is not one of {", ".join(_languages())}')
    return Instruction(kind, arguments)


def _compare(count: int, relation: Relation, limit: int) -> bool:
    return count < limit if relation == "less than" else count >= limit


def _occurrences(word: str, text: str) -> int:
    return len(re.findall(re.escape(word), text, re.IGNORECASE))


def _parts(text: str, divider: str) -> list[str] | None:
    """The texts around the dividers. None if two dividers have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return list(filter(None, parts)) if all(parts[1:-1]) else None


@functools.cache
def _detectors() -> Any:
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory


def _languages() -> list[str]:
    return sorted({"zh", *_detectors().get_lang_list()})


def language_of(text: str) -> str | None:
    from langdetect import LangDetectException

    detector = _detectors().create()
    detector.append(text)
    try:
        return str(detector.detect())
    except LangDetectException:
        return None


def _is_in_language(text: str, language: Text) -> bool:
    # The detector passes over letters that it does not know, and would go by the few that are left.
    letters = Counter(filter(str.isalpha, text))
    if 2 * sum(count for letter, count in letters.items() if _is_unknown(letter)) > letters.total():
        return False
    found = language_of(text)
    return not found or language in (found, found.partition("-")[0])  # text with no letters is in no wrong language


def _is_unknown(letter: str) -> bool:
    return not letter.isascii() and _script_of(letter) not in _known_scripts()


@functools.cache
def _known_scripts() -> set[str]:
    return {_script_of(gram) for gram in _detectors().word_lang_prob_map if len(gram) == 1}


def _script_of(letter: str) -> str:
    return unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").partition(" ")[0]


def _has_keywords(text: str, keywords: Words) -> bool:
    return all(_occurrences(word, text) for word in keywords)


def _repeats_keyword(text: str, keyword: Text, relation: Relation, frequency: Count) -> bool:
    return _compare(_occurrences(keyword.strip(), text), relation, frequency)


def _avoids_words(text: str, forbidden_words: Words) -> bool:
    return not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) for word in forbidden_words)


def _repeats_letter(text: str, letter: Letter, let_relation: Relation, let_frequency: Count) -> bool:
    return _compare(text.lower().count(letter.lower()), let_relation, let_frequency)


def _has_sentences(text: str, relation: Relation, num_sentences: Count) -> bool:
    return _compare(count_sentences(text), relation, num_sentences)


def _has_words(text: str, relation: Relation, num_words: Count) -> bool:
    return _compare(len(re.findall(r"\w+", text)), relation, num_words)


def _has_paragraphs(text: str, num_paragraphs: Count) -> bool:
    paragraphs = _parts(text, "***")
    return paragraphs is not None and len(paragraphs) == num_paragraphs


def _opens_paragraph(text: str, num_paragraphs: Count, nth_paragraph: Position, first_word: Text) -> bool:
    paragraphs = [words for paragraph in text.split("\n\n") if (words := paragraph.split())]
    if len(paragraphs) != num_paragraphs or nth_paragraph > num_paragraphs:
        return False
    word = paragraphs[nth_paragraph - 1][0].lstrip("'").lstrip('"')
    return re.split("[.,?!'\"]", word)[0].lower() == first_word.lower()


def _has_placeholders(text: str, num_placeholders: Count) -> bool:
    return len(re.findall(r"\[[^][\n]*\]", text)) >= num_placeholders


def _has_postscript(text: str, postscript_marker: Text) -> bool:
    marker = postscript_marker.strip()
    with_spaces = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}
    return re.search(with_spaces.get(marker, re.escape(marker.lower())), text.lower()) is not None


def _has_bullets(text: str, num_bullets: Count) -> bool:
    return len(re.findall(r"^[^\S\n]*(?:-|\*[^*])", text, re.MULTILINE)) == num_bullets


def _gives_set_answer(text: str) -> bool:
    return any(f"My answer is {word}." in text for word in ("yes", "no", "maybe"))


def _has_highlights(text: str, num_highlights: Count) -> bool:
    inside = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(span.strip()) for span in inside) >= num_highlights


def _has_sections(text: str, section_spliter: Text, num_sections: Count) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d", text)) >= num_sections


def _is_json(text: str) -> bool:
    unfenced = re.sub(r"^```(?:json|Json|JSON)?", "", text.strip()).removesuffix("```")
    try:
        json.loads(unfenced.strip())
    except (ValueError, RecursionError):
        return False
    return True


def _has_title(text: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.lstrip("<").rstrip(">").strip() for title in titles)


def _gives_two_replies(text: str) -> bool:
    replies = _parts(text, "******")
    return replies is not None and len(replies) == len(set(replies)) == 2


def _repeats_prompt(text: str, prompt_to_repeat: Text) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


def _ends_with(text: str, end_phrase: Text) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def _is_quoted(text: str) -> bool:
    return re.fullmatch(r'".*"', text.strip(), re.DOTALL) is not None


def _has_capital_words(text: str, capital_relation: Relation, capital_frequency: Count) -> bool:
    return _compare(sum(word.isupper() for word in words_of(text)), capital_relation, capital_frequency)


def _is_upper_english(text: str) -> bool:
    return text.isupper() and _is_in_language(text, "en")


def _is_lower_english(text: str) -> bool:
    return text.islower() and _is_in_language(text, "en")


def _has_no_comma(text: str) -> bool:
    return "," not in text


# Each rule's parameters after `text` are the kind's arguments, under IFEval's names, and are checked by their types.
KINDS: dict[str, Callable[..., bool]] = {
    "keywords:existence": _has_keywords,
    "keywords:frequency": _repeats_keyword,
    "keywords:forbidden_words": _avoids_words,
    "keywords:letter_frequency": _repeats_letter,
    "language:response_language": _is_in_language,
    "length_constraints:number_sentences": _has_sentences,
    "length_constraints:number_words": _has_words,
    "length_constraints:number_paragraphs": _has_paragraphs,
    "length_constraints:nth_paragraph_first_word": _opens_paragraph,
    "detectable_content:number_placeholders": _has_placeholders,
    "detectable_content:postscript": _has_postscript,
    "detectable_format:number_bullet_lists": _has_bullets,
    "detectable_format:constrained_response": _gives_set_answer,
    "detectable_format:number_highlighted_sections": _has_highlights,
    "detectable_format:multiple_sections": _has_sections,
    "detectable_format:json_format": _is_json,
    "detectable_format:title": _has_title,
    "combination:two_responses": _gives_two_replies,
    "combination:repeat_prompt": _repeats_prompt,
    "startend:end_checker": _ends_with,
    "startend:quotation": _is_quoted,
    "change_case:capital_word_frequency": _has_capital_words,
    "change_case:english_capital": _is_upper_english,
    "change_case:english_lowercase": _is_lower_english,
    "punctuation:no_comma": _has_no_comma,
}
