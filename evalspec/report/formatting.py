"""Numbers and values as the terminal and the page write them."""

import json
import math
from collections.abc import Iterator, Sequence

from evalspec.core.summary import Counts, RoleUsage
from evalspec.support.terminal import printable

# These have a scale of their own, even where their value happens to lie between 0 and 1.
_NEVER_SHARES = ("rating", "perplexity", "token_perplexity", "bits_per_byte")


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def graded(counts: Counts) -> str:
    return f"{counts.graded:,}/{counts.expected:,}"


def span(interval: Sequence[float] | None) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}" if interval else "n/a"


def metric_texts(name: str, value: float | None, interval: Sequence[float] | None) -> tuple[str, str]:
    """A metric's value and its interval, both in percent or else both as plain numbers."""
    if value is None:
        return "n/a", ""
    is_share = name not in _NEVER_SHARES and all(0 <= number <= 1 for number in (value, *(interval or ())))
    written = percent if is_share else _plain
    return written(value), " to ".join(map(written, interval or ()))


def _plain(value: float) -> str:
    return f"{value:,.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def amount(value: float) -> str:
    """Three digits, or all those before the point."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    decimals = max(2 - math.floor(math.log10(abs(value))), 0)
    return f"{value:,.{decimals}f}"


def dollars(value: float) -> str:
    return f"${value:,.2f}" if value >= 0.1 or not value else f"${amount(value).rstrip('0')}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def points_span(interval: Sequence[float]) -> str:
    return " to ".join(map(points, interval))


def tokens(read: int | None, written: int | None) -> str:
    """Nothing if no server counted them."""
    return "" if read is None else f"{read:,} tokens in, {written:,} out"


def usage(used: RoleUsage | None) -> str:
    """Nothing for a model that was not asked."""
    if not used or not used.requests:
        return ""
    read = tokens(used.input_tokens, used.output_tokens) or "no token counts"
    if used.cached_tokens:
        read += f" ({used.cached_tokens:,} of the input cached)"
    cost = "" if used.usd is None else f", {dollars(used.usd)}"
    return f"{counted(used.requests, 'request')}, {read}{cost}"


def first_of(names: Sequence[str], most: int) -> str:
    """The names with commas between them, and dots in place of those after the first `most`."""
    return ", ".join([*names[:most], "..."] if len(names) > most else names)


def one_line(text: object) -> str:
    return " ".join(printable(text).split())


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def readable(value: object) -> str:
    """An ideal or another JSON value as lines of text. A list of plain values gives alternatives."""
    if value is None:
        return ""
    if isinstance(value, list) and value and not any(isinstance(item, dict) for item in value):
        return " OR ".join(map(readable, value))
    return "\n".join(_outline(value))


def _outline(value: object) -> Iterator[str]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for item in value:
            yield from _outline(item)
    elif isinstance(value, dict) and value:
        for name, item in value.items():
            lines = list(_outline(item))
            if len(lines) == 1 and not (item and isinstance(item, dict)):
                yield f"{name}: {lines[0]}"
            else:
                yield f"{name}:"
                yield from (f"  {line}" for line in lines)
    else:
        yield as_text(value)
