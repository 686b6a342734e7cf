"""Extractors pick the answer out of a reply: the last one if there are several, and "" if there is none."""

import pkgutil
from collections.abc import Callable

from evalspec.rules.numbers import number_spans, plain_math
from evalspec.rules.text import compiled, normalize, plain_typography, without_emphasis
from evalspec.settings.grading import Extractor, Pattern

# Each is imported only if it is used, since some have many patterns and other runs should start soon.
_NAMED: dict[Extractor, str] = {
    "answer_tag": "evalspec.rules.extract:answer_tag",
    "last_number": "evalspec.rules.extract:last_number",
    "boxed": "evalspec.rules.boxes:boxed",
    "final_answer": "evalspec.rules.final_answer:final_answer",
    "number": "evalspec.rules.result:stated_number",
    "choice": "evalspec.rules.choice:choice",
}


def cut_at(until: str | list[str], text: str) -> str:
    """The text before the first of these. White space that opens it does not end it."""
    first_word = len(text) - len(text.lstrip())
    stops = [until] if isinstance(until, str) else until
    starts = [text.find(stop, first_word if stop.isspace() else 0) for stop in stops]
    return text[: min((start for start in starts if start >= 0), default=len(text))]


def answer_tag(text: str) -> str:
    """What the last complete <answer> element holds."""
    start = text.rfind("<answer>", 0, max(text.rfind("</answer>"), 0))
    return "" if start < 0 else text[start + len("<answer>") : text.find("</answer>", start)].strip()


def last_number(text: str) -> str:
    """The last whole number, with its sign."""
    last = ""
    # No number spans lines, and it is nearly always on the last, so a long reply need not be read.
    for written in reversed(text.split("\n")):
        line = plain_math(normalize(written))
        for start, end in number_spans(line):
            if not line.endswith(("^", "^{", "_{"), 0, start):  # The 2 of m^2 is part of a unit.
                last = line[start:end]
        if last:
            break
    return last


def _by_pattern(source: str) -> Callable[[str], str]:
    pattern = compiled(source)
    group = min(pattern.groups, 1)

    def last_match(text: str) -> str:
        last = ""
        for found in pattern.finditer(text):
            if found[0] or found[group]:  # A pattern such as \d* also matches the nothing at the end.
                last = found[group] or ""
        return last

    return lambda text: last_match(text) or last_match(without_emphasis(plain_typography(text)))


def extractor(setting: Extractor | Pattern) -> Callable[[str], str]:
    """The function for a spec's grading.extract. Raises ValueError for a bad pattern."""
    return _by_pattern(setting.regex) if isinstance(setting, Pattern) else pkgutil.resolve_name(_NAMED[setting])
