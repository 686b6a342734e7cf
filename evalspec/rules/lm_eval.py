"""The text rules of lm-evaluation-harness, quirks included. They take the reply and the ideal untouched."""

import ast
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from evalspec.rules.text import NO_PUNCTUATION, compiled
from evalspec.settings.grading import Filter

NAME = "lm-eval"


def cut(reply: str, until: str | list[str] | None) -> str:
    """The reply as a server that stops at these texts would have given it."""
    stops = [until] if isinstance(until, str) else until or []
    return reply[: min((start for stop in stops if (start := reply.find(stop)) >= 0), default=None)]


def filter_chain(steps: Sequence[str | Filter]) -> Callable[[str], str]:
    """`grading.filters` as a function of the reply. Raises ValueError for a bad pattern."""
    functions = [str.strip if isinstance(step, str) else _regex(step) for step in steps]

    def apply(text: str) -> str:
        for function in functions:
            text = function(text)
        return text

    return apply


def _regex(step: Filter) -> Callable[[str], str]:
    pattern, match, fallback = compiled(step.regex), step.match, step.fallback

    def pick(text: str) -> str:
        matches = pattern.findall(text)
        if not -len(matches) <= match < len(matches):
            return fallback
        found: str | tuple[str, ...] = matches[match]
        return (found if isinstance(found, str) else next(filter(None, found), fallback)).strip()

    return pick


def comparable(ignore: Sequence[str], *, ignore_case: bool, ignore_punctuation: bool) -> Callable[[str], str]:
    """What exact_match makes of a reply or an ideal before it compares them. Raises ValueError for a bad pattern."""
    patterns = list(map(compiled, ignore))
    if not (patterns or ignore_case or ignore_punctuation):
        return str

    def fold(text: str) -> str:
        for pattern in patterns:
            text = pattern.sub("", text)
        if ignore_case:
            text = text.lower()
        return text.translate(NO_PUNCTUATION) if ignore_punctuation else text

    return fold


def targets(ideal: Any, *, is_rendered: bool) -> list[str]:
    """The right answers as Python prints them. The text of a template, unlike a column's, may spell out a list."""
    if is_rendered and isinstance(ideal, str) and ideal.startswith("[") and ideal.endswith("]"):
        ideal = _texts_in(ideal) or ideal
    return list(map(str, ideal)) if isinstance(ideal, list) else [str(ideal)]


def _texts_in(source: str) -> list[str] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            items = ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return items if isinstance(items, list) and all(isinstance(item, str) for item in items) else None
