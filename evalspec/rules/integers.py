"""The comparisons of `mode: math` that need no library, since the result and the ideals are all integers."""

import re
from typing import NamedTuple

from evalspec.rules.denials import without_denied
from evalspec.rules.result import statements
from evalspec.rules.text import as_typed

_INTEGER = re.compile(r"\$?(-?[0-9]{1,12})\$?\.?")


class Comparison(NamedTuple):
    """`is_equal` is None if no comparison could be made, for the `reason` given."""

    is_equal: bool | None
    # The result as the reply wrote it, or "" if it gave none.
    result: str = ""
    # One spelling for results that are the same, for a majority vote.
    vote: str = ""
    reason: str = ""


def compare(answer: str, ideals: list[str], *, is_extracted: bool, is_cut_off: bool = False) -> Comparison | None:
    """What `maths.compare` would give, or None if it is needed."""
    wanted = [int(found[1]) for found in map(_INTEGER.fullmatch, ideals) if found]
    # Several boxes may make a list.
    if len(wanted) < len(ideals) or answer.count("\\boxed") > 1:
        return None
    if not is_extracted:
        stated = statements(without_denied(as_typed(answer)), is_cut_off=is_cut_off)
        answer = next((statement.text for statement in stated), answer)
    if not (given := _INTEGER.fullmatch(answer)):
        return None
    value = int(given[1])
    return Comparison(value in wanted, given[1], f"{value:#.12g}" if value else "0")  # as SymPy spells it
