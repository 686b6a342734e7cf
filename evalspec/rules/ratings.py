"""Verdicts that are a number on a scale, or that a pattern picks out."""

import re
from collections.abc import Sequence

from evalspec.rules.reasoning import strip_reasoning
from evalspec.rules.text import compiled, normalize
from evalspec.rules.verdict import label_of

_NUMBER = re.compile(r"-?\d{1,9}(?:\.\d{1,9})?")
_NUMBERS_AT_EACH_END = 200


def ratings_in(reply: str, low: float, high: float) -> list[str]:
    """The ends of the scale and the reply's numbers that lie on it, which then serve as labels."""
    written = _NUMBER.findall(normalize(reply))
    # The verdict is at one end of the reply, and a table of figures must not make thousands of labels.
    numbers = [float(number) for number in written[:_NUMBERS_AT_EACH_END] + written[-_NUMBERS_AT_EACH_END:]]
    on_scale = {low, high, *(number for number in (*numbers, *map(abs, numbers)) if low <= number <= high)}
    return [f"{number:.9f}".rstrip("0").rstrip(".") for number in sorted(on_scale)]


def extract_verdict(reply: str, labels: Sequence[str], pattern: str) -> str | None:
    """The label that the pattern's last match holds, in its first group or else as a whole.

    A reply that is nothing but a label needs no match, since that is what a reminder often gets.
    """
    text = strip_reasoning(reply)
    if matches := list(compiled(pattern).finditer(text)):
        text = next((group for group in matches[-1].groups() if group is not None), matches[-1][0])
    return text.strip() if text.strip() in labels else label_of(text, labels)
