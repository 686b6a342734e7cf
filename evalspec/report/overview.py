"""The table of models by benchmarks: which run fills each cell, and which are the best of each column."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from evalspec.report.average import averages_of
from evalspec.report.boards import Board, Column, Entry
from evalspec.report.curves import Curve, curves_of, drops_of
from evalspec.report.formatting import counted
from evalspec.report.names import distinctions, with_detail
from evalspec.report.steps import in_order, series_of, stated_steps
from evalspec.stats.average import AverageKind
from evalspec.store.catalog import last_used


class Overview:
    """Takes one run of each model for each board, but gives each `wanted` run, by its resolved path, a row.

    `others` has, for each run that is taken, those of its model that are not. `notes` say why there is no average.
    """

    def __init__(self, boards: Iterable[Board], wanted: Collection[Path] = (), kind: AverageKind | None = None) -> None:
        self.others: dict[Entry, list[Entry]] = {}
        self.boards = {board: self._column(board, wanted) for board in boards}
        self._steps = stated_steps(cell for column in self.boards.values() for cell in column.scores.items())
        self.models = in_order(self._steps)
        self.averages, self.notes = averages_of(self.boards, self.models, kind)

    def _column(self, board: Board, wanted: Collection[Path]) -> Column[Entry]:
        taken = {}
        for model, entries in _rows_of(board, wanted).items():
            entry = taken[model] = max(entries, key=_preference)
            self.others[entry] = [other for other in entries if other is not entry]
            if entry.is_ranked:
                entry.measured = entry.measured  # while its records are at hand, for the tests of averages and drops
        return Column(board.title, board.metric, taken)

    @property
    def columns(self) -> list[Column[Any]]:
        return [*self.boards.values(), *filter(None, [self.averages])]

    @cached_property
    def curves(self) -> list[Curve]:
        """The average's come first."""
        columns = sorted(self.columns, key=lambda column: column is not self.averages)
        return list(curves_of(columns, series_of(self._steps)))

    @cached_property
    def drops(self) -> list[str]:
        return list(drops_of(self.curves))

    def leave_out_average(self, reason: str) -> None:
        self.averages, self.notes = None, [reason]

    def taken(self) -> Iterator[tuple[str, Column[Entry], Entry]]:
        """Row by row."""
        for model, column in itertools.product(self.models, self.boards.values()):
            if model in column.scores:
                yield model, column, column.scores[model]

    def choices(self) -> list[str]:
        """A sentence for each cell that several runs could have filled."""
        return [
            f"{model} on {column.title}: of {counted(len(others) + 1, 'run')}, the table has {_reason(entry, others)}, "
            f"{with_detail(entry.run.path.resolve().name, entry.detail)}."
            for model, column, entry in self.taken()
            if (others := self.others[entry])
        ]


def _rows_of(board: Board, wanted: Collection[Path]) -> dict[str, list[Entry]]:
    rows: dict[str, list[Entry]] = defaultdict(list)
    for name, entries in board.by_model().items():
        apart = [entry for entry in entries if entry.run.path.resolve() in wanted and not entry.is_trial]
        if len(apart) < 2:
            rows[name] += entries
            continue
        for entry, detail in zip(apart, distinctions([entry.run for entry in apart]), strict=True):
            rows[with_detail(name, detail)].append(entry)
        if rest := [entry for entry in entries if entry not in apart]:
            rows[name] += rest
    return rows


def _preference(entry: Entry) -> tuple[object, ...]:
    """Of a model's runs, the table takes the one for which this is highest."""
    return _coverage(entry), entry.is_complete, entry.has_score, last_used(entry.run.path)


def _coverage(entry: Entry) -> tuple[bool, int]:
    return not entry.is_trial, entry.size


def _reason(entry: Entry, others: list[Entry]) -> str:
    are_smaller = [_coverage(other) < _coverage(entry) for other in others]
    if all(are_smaller):
        return "the one with the most questions"
    words = ["the latest"]
    if entry.is_complete and not all(other.is_complete for other in others):
        words.append("complete")
    if any(are_smaller):
        words.append("full-size")
    return " ".join([*words, "one"])
