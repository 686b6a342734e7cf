"""Recognises the data of templates that need more than a question and an answer, by their columns."""

import importlib.util
import re
from typing import Any, NamedTuple

from evalspec.data.fields import is_list_of_objects
from evalspec.importer.from_data.columns import Columns
from evalspec.importer.from_data.ideals import Grading
from evalspec.importer.text import as_field, as_variable, jinja_cell, quoted
from evalspec.rules.instructions import language_of
from evalspec.support.errors import log
from evalspec.support.templating import in_braces

_LANGUAGES = {
    "ar": "Arabic",
    "cs": "Czech",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "hi": "Hindi",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "nl": "Dutch",
    "pl": "Polish",
    "pt": "Portuguese",
    "ru": "Russian",
    "tr": "Turkish",
    "uk": "Ukrainian",
    "zh": "Chinese",
}
_TOKENIZERS = {"zh": "zh", "ja": "char", "ko": "char"}


class Guess(NamedTuple):
    """`fields` go into the spec's data.fields, and read the columns in `used`."""

    fields: dict[str, str]
    grading: Grading
    used: list[str]


def special_kind(data: Columns, asked: str | None, ideal: str | None) -> Guess | None:
    """`asked` and `ideal` are the columns that the user named."""
    kinds = [_calls, _translation, _likelihood]
    if ideal is None:  # these have none
        kinds += [_instructions, _code]
    return next(filter(None, (kind(data, asked, ideal) for kind in kinds)), None)


def _instructions(data: Columns, asked: str | None, ideal: str | None) -> Guess | None:
    ids, arguments = data.first_called("instructionidlist"), data.first_called("kwargs")
    if not ids or not arguments:
        return None
    asked = data.input(asked)
    reason = f"{quoted(ids)} lists verifiable instructions, so a reply must follow them all."
    block = {"ids": as_field(ids), "arguments": as_field(arguments)}
    return Guess(
        {"input": as_field(asked)},
        Grading(reason, {"template": "instructions", "instructions": block}),
        [asked, ids, arguments],
    )


def _code(data: Columns, asked: str | None, ideal: str | None) -> Guess | None:
    tests = data.first_called("tests", "test", "testlist", "testcode", "asserts")
    if not tests or not any(re.search(r"\bassert\b", str(value)) for value in data[tests]):
        return None
    asked, entry_point = data.input(asked), data.first_called("entrypoint")
    setup = data.called("testimports", "testsetupcode")
    imports = [name for name in setup[:1] if "setup" not in name.casefold()]  # other setup may use the reply's code
    before = [_lines(data, name) for name in imports]
    after = [_lines(data, name) for name in (*setup, tests) if name not in imports]
    shown = in_braces(as_variable(asked))
    if entry_point and all(f"def {row.get(entry_point)}" in str(row.get(asked)) for row in data.rows):
        before.append(in_braces(jinja_cell(asked)))  # so that a reply may hold only the function's body
    else:
        data.notes.append(f"The model is also shown {quoted(tests)}, which give away the names that it must define.")
        shown += f"\n\nIt must pass these tests:\n{_lines(data, tests)}"
    if entry_point and all("def check(" in str(value) for value in data[tests]):
        after.append(f"check({in_braces(jinja_cell(entry_point))})")
    settings = {
        "template": "code",
        "system": "Solve the task in Python. Reply with the whole function and its imports, in one code block.",
        "code": {"program": "\n".join([*before, "{{ code }}", "", *after])},
    }
    reason = f"{quoted(tests)} holds Python tests, so the code in a reply is run against them, in a sandbox."
    return Guess({"input": shown}, Grading(reason, settings), [asked, tests, *setup, entry_point or tests])


def _lines(data: Columns, name: str) -> str:
    """A template for a column of source code, whole or line by line."""
    is_list = any(isinstance(value, list) for value in data[name])
    return in_braces(jinja_cell(name) + (" | join('\\n')" if is_list else ""))


def _calls(data: Columns, asked: str | None, ideal: str | None) -> Guess | None:
    tools = data.first_called("tools", "functions", "function")
    if not tools or not all(map(is_list_of_objects, data[tools])):
        return None
    ideal = ideal or data.likely("ideal", asked)
    if not ideal or not all(map(is_list_of_objects, data[ideal])):
        return None
    asked = data.input(asked, ideal)
    has_turns = all(isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) for value in data[asked])
    fields = {
        "input": in_braces(f"{as_variable(asked)}[0]") if has_turns else as_field(asked),
        "tools": as_field(tools),
        "ideal": as_field(ideal),
    }
    reason = (
        f"{quoted(tools)} holds functions, so they are offered, and the model must make the calls in {quoted(ideal)}."
    )
    return Guess(fields, Grading(reason, {"template": "calls"}), [asked, tools, ideal])


def _translation(data: Columns, asked: str | None, ideal: str | None) -> Guess | None:
    pair, first = data.first_called("translation"), data.rows[0]
    if pair and isinstance(first.get(pair), dict) and len(first[pair]) == 2 and not (asked or ideal):
        source, target = first[pair]
        fields = {"input": f"{pair}.{source}", "ideal": f"{pair}.{target}"}
        return _translated(data, fields, [pair], _language_named(target) or target)
    named = [name for name in data.names if _language_named(name)]
    if len(named) == 2 and not data.called("question", "answer"):
        source, target = named[::-1] if asked == named[1] or ideal == named[0] else named
    else:
        source = data.first_called("source", "src")
        target = data.first_called("reference", "ref", "translation", "target", "tgt")
        if not source or not target or (data.called("question", "input", "prompt") and asked != source):
            return None
    if (asked or source, ideal or target) != (source, target) or not all(isinstance(x, str) for x in data[target]):
        return None
    language = _language_named(target) or _language_of(data[target])
    sizes = [sum(len(str(text).encode()) for text in data[name]) for name in (source, target)]
    if not _language_named(target) and (language in (None, _language_of(data[source])) or max(sizes) > 3 * min(sizes)):
        return None  # summaries or labels, say
    return _translated(data, {"input": as_field(source), "ideal": as_field(target)}, [source, target], language)


def _translated(data: Columns, fields: dict[str, str], used: list[str], language: str | None) -> Guess | None:
    if not importlib.util.find_spec("sacrebleu"):
        log.warning(
            'The rows look like translations. For chrF and BLEU, install the "translation" extra and try again.'
        )
        return None
    into = _LANGUAGES.get(language or "", f'the language with the code "{language}"')
    data.notes.append(f"The model is told to translate into {into}. If that is wrong, correct system.")
    settings: dict[str, Any] = {
        "template": "translation",
        "system": f"Translate the text into {into}. Reply with the translation alone.",
    }
    if language in _TOKENIZERS:
        settings["translation"] = {"tokenize": _TOKENIZERS[language]}
    return Guess(
        fields, Grading("The ideals are translations, so the replies are scored by chrF and BLEU.", settings), used
    )


def _language_named(name: str) -> str | None:
    word = name.strip().casefold()
    return next((code for code, language in _LANGUAGES.items() if word in (code, language.casefold())), None)


def _language_of(texts: list[Any]) -> str | None:
    found = language_of(" ".join(map(str, texts[:50])))
    return found and found.partition("-")[0]


def _likelihood(data: Columns, asked: str | None, ideal: str | None) -> Guess | None:
    if asked or ideal:
        return None
    context, continuation = data.first_called("context"), data.first_called("continuation")
    if context and continuation:
        rest = _spaced(data, context, continuation)
        fields, used, what = {"input": as_field(context), "ideal": rest}, [context, continuation], quoted(continuation)
    elif data.seen == data.called("text") and all(" " in str(value).strip() for value in data[data.seen[0]]):
        words = f"{as_variable(data.seen[0])}.rstrip().rpartition(' ')"
        fields = {"input": in_braces(f"{words}[0]"), "ideal": in_braces(f"' ' ~ {words}[2]")}
        used, what = data.seen, "last word of each text"
    else:
        return None
    reason = f"The rows hold no questions, so the {what} is scored by log-probability, which not every server gives."
    return Guess(fields, Grading(reason, {"template": "likelihood"}), used)


def _spaced(data: Columns, context: str, continuation: str) -> str:
    """The field for a continuation, with the space that must part its first word from the context."""
    ends = [(str(row.get(context))[-1:], str(row.get(continuation))[:1]) for row in data.rows]
    unspaced = [first for last, first in ends if not last.isspace() and not first.isspace()]
    before, rest = as_variable(context), as_variable(continuation)
    if len(unspaced) == len(ends):
        return in_braces(f"' ' ~ {rest}")
    if not any(first.isascii() and first.isalpha() for first in unspaced):
        return as_field(continuation)
    data.notes.append("Where a continuation's first word would be glued to the context, a space is put between them.")
    return in_braces(f"(' ' if {before}[-1:].strip() and {rest}[:1].isalpha() else '') ~ {rest}")
