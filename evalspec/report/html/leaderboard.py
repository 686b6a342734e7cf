"""One benchmark's leaderboard: its order, its result in a sentence, and what to know about each run."""

import re
from collections import Counter
from pathlib import PureWindowsPath
from typing import NamedTuple

from evalspec.report.average import Average
from evalspec.report.boards import Board, Column, Entry, rank
from evalspec.report.formatting import counted, percent, span
from evalspec.report.names import shareable, with_detail
from evalspec.report.notes import cautions
from evalspec.report.overview import Overview
from evalspec.results.difference import Difference
from evalspec.results.pairing import caveats, pair
from evalspec.stats.groups import GroupNames
from evalspec.support.ordering import natural_key

COLORS = 6
_MOST_NAMED = 3


class Mark(NamedTuple):
    letter: str
    color: int


def marks_of(table: Overview) -> dict[Entry, Mark]:
    """A model has one letter and one colour throughout. Its further runs of a benchmark are A2, A3 and so on."""
    marks = {}
    positions = {model: position for position, model in enumerate(table.models)}
    for model, _, taken in table.taken():
        letter, color = _letter(positions[model]), positions[model] % COLORS
        marks[taken] = Mark(letter, color)
        others = sorted(table.others[taken], key=lambda entry: natural_key(entry.detail))
        marks |= {entry: Mark(f"{letter}{number}", color) for number, entry in enumerate(others, 2)}
    return marks


def _letter(position: int) -> str:
    """A to Z, then AA, as a spreadsheet's columns."""
    lap, index = divmod(position, 26)
    return (_letter(lap - 1) if lap else "") + chr(ord("A") + index)


class Leaderboard:
    """`entries` are the ranked runs, best first, and then the others. With `is_hidden`, no data may be quoted."""

    def __init__(self, board: Board, marks: dict[Entry, Mark], *, is_hidden: bool) -> None:
        self.title, self.metric, self.is_demo = board.title, board.metric, board.is_demo
        self.marks, self.is_hidden = marks, is_hidden
        self.places = rank(board.entries)
        self.ranked = list(self.places)
        self.entries = self.ranked + [entry for entry in board.entries if entry not in self.places]
        self.scored = [entry for entry in self.entries if entry.has_score]
        self.group_names = GroupNames(question for entry in board.entries for question in entry.run.questions)

    def result(self) -> str:
        if not self.ranked:
            return "No run can be ranked. The table says why."
        best, *others = self.ranked
        score = f"{percent(best.value)} ({self.metric})"
        if not best.is_complete:
            score += " on the answers that are graded so far"
        if not others:
            interval = f", with a 95% interval of {span(best.interval)}" if best.interval else ""
            return f"{_name(best)} scores {score}{interval}."
        tied = [entry for entry in others if self.places[entry].is_tied]
        gaps = [self.places[entry].gap for entry in others]
        sentence = f"{_name(best)} ranks first with {score}"
        if tied:
            sentence += f", in a statistical tie with {_names(tied)}"
        elif all(gap and gap.verdict == "worse" for gap in gaps):
            rivals = _name(others[0]) if len(others) == 1 else f"the {len(others):,} other ranked runs"
            sentence += f", ahead of {rivals} by more than chance"
        if held_back := [entry for entry in others if self._is_held_back(entry)]:
            sentence += f"; {_names(held_back)} scored higher so far, but missing grades count as wrong in the ranking"
        return f"{sentence}."

    def lead(self) -> str:
        """The gap between the first two."""
        gap = self.places[self.ranked[1]].gap if len(self.ranked) > 1 else None
        return _against_first(_name(self.ranked[1]), gap) if gap else ""

    def _is_held_back(self, entry: Entry) -> bool:
        return not entry.is_complete and (entry.value or 0) > (self.ranked[0].value or 0)

    def notes(self, entry: Entry) -> list[str]:
        causes: Counter[str] = Counter()
        for cause, count in entry.summary.causes.items():
            causes[cause.partition(":")[0] if self.is_hidden else cause] += count
        found = [f"{counted(count, 'answer')} not scored: {cause}" for cause, count in causes.items()]
        found += cautions(entry.summary)
        if entry in self.places and self.places[entry].gap:
            found += self._caveats(entry)
        return [shareable(note) for note in found]

    def _caveats(self, entry: Entry) -> list[str]:
        best = self.ranked[0]
        letters = {"A": self.marks[best].letter, "B": self.marks[entry].letter}
        return [
            f"Against {letters['A']}: " + re.sub(r"\b[AB](?='s | has )", lambda side: letters[side[0]], note)
            for note in caveats(best.run, entry.run, pair(best.run, entry.run))
            if "DEMO" not in note
        ]

    def baseline(self, path: str) -> str:
        """The name of the run that `--against` gave."""
        folders = PureWindowsPath(path).parts[-2:]  # it splits at either kind of slash
        named = (_name(entry) for entry in self.entries if entry.run.path.resolve().parts[-2:] == folders)
        return next(named, "/".join(folders))


def result_of_average(averages: Column[Average]) -> str:
    (best, average), *others = sorted(averages.scores.items(), key=lambda item: -item[1].value)
    if not others:
        return f"{best} is the only model with an average, {percent(average.value)}."
    sentence = f"{best} ranks first with {percent(average.value)} ({averages.metric})."
    gap = averages.places[others[0][1]].gap
    return f"{sentence} {_against_first(others[0][0], gap)}" if gap else sentence


def _against_first(name: str, gap: Difference) -> str:
    is_ahead = gap.difference > 0  # as it can be on the questions that both have
    size, *ends = (f"{100 * (each if is_ahead else 0 - each):.1f}" for each in (gap.difference, *gap.interval))
    side, interval = ("ahead on shared questions", ends) if is_ahead else ("behind", ends[::-1])
    return f"{name} is {size} points {side} (95% interval {' to '.join(interval)})."


def _name(entry: Entry) -> str:
    return with_detail(entry.name, entry.detail)


def _names(entries: list[Entry]) -> str:
    if len(entries) > _MOST_NAMED:
        return f"{len(entries):,} other runs"
    *first, last = map(_name, entries)
    return f"{', '.join(first)} and {last}" if first else last
