"""The table of models by benchmarks: which run fills each cell, and which are the best of each column."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evalspec.core.summary import Interval
from evalspec.report.average import AVERAGE, Average, Averages, averages_of
from evalspec.report.boards import Board, Entry, rank
from evalspec.report.curves import Curve, Drop, curves_of, drops_of
from evalspec.report.formatting import counted
from evalspec.report.names import distinctions, with_detail
from evalspec.report.steps import in_order, series_of, stated_steps
from evalspec.stats.average import AverageKind
from evalspec.store.catalog import last_used


class Score(NamedTuple):
    """A cell. `place` is "best", "tied" with the best, or empty. `others` are the model's runs that were not taken.

    With `is_untested`, an empty place does not mean that it is worse than the best.
    """

    entry: Entry
    place: str
    others: list[Entry]
    is_untested: bool

    @property
    def value(self) -> float | None:
        return self.entry.summary.headline.value if self.entry.has_score else None

    @property
    def interval(self) -> Interval | None:
        return self.entry.summary.headline.interval if self.entry.has_score else None

    @property
    def tags(self) -> list[str]:
        return self.entry.tags


@dataclass
class Overview:
    """`models` has a row for each model, with a score for each board that it has a run on."""

    boards: list[Board]
    models: dict[str, dict[Board, Score]]
    averages: Averages
    curves: list[Curve]
    drops: list[Drop]

    def headings(self) -> list[tuple[str, str]]:
        """Each column's title and metric."""
        found = [(board.title, board.metric) for board in self.boards]
        return [*found, (AVERAGE, self.averages.metric)] if self.averages.models else found

    def cells(self, model: str) -> list[Score | Average | None]:
        found = [self.models[model].get(board) for board in self.boards]
        return [*found, self.averages.models.get(model)] if self.averages.models else [*found]

    def leave_out_average(self, reason: str) -> None:
        self.averages = Averages(self.averages.kind, notes=[reason])
        self.drops = [drop for drop in self.drops if drop.title != AVERAGE]

    def scores(self) -> Iterator[tuple[str, Board, Score]]:
        for model, row in self.models.items():
            for board, score in row.items():
                yield model, board, score

    def choices(self) -> list[str]:
        """A sentence for each cell that several runs could have filled."""
        return [
            f"{model} on {board.title}: of {counted(len(score.others) + 1, 'run')}, the table has {_reason(score)}, "
            f"{with_detail(score.entry.run.path.resolve().name, score.entry.detail)}."
            for model, board, score in self.scores()
            if score.others
        ]


def overview(boards: Iterable[Board], wanted: Collection[Path] = (), average: AverageKind | None = None) -> Overview:
    """Takes one run of each model for each board, but gives each `wanted` run, by its resolved path, a row."""
    columns = {board: _scores_of(board, wanted) for board in boards}
    taken = {board: {model: score.entry for model, score in own.items()} for board, own in columns.items()}
    steps = stated_steps((model, entry) for own in taken.values() for model, entry in own.items())
    models = {model: {board: own[model] for board, own in columns.items() if model in own} for model in in_order(steps)}
    averages = averages_of(taken, list(models), average)
    curves = curves_of(taken, averages, series_of(steps))
    return Overview(list(columns), models, averages, curves, drops_of(curves, averages.kind))


def _scores_of(board: Board, wanted: Collection[Path]) -> dict[str, Score]:
    rows = _rows_of(board, wanted)
    taken = {model: max(entries, key=_preference) for model, entries in rows.items()}
    places = rank(taken.values())
    scores = {}
    for model, entry in taken.items():
        place = places.get(entry)
        others = [other for other in rows[model] if other is not entry]
        mark = place.mark if place and len(places) > 1 else ""
        scores[model] = Score(entry, mark, others, place is not None and place.is_untested)
    return scores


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


def _reason(score: Score) -> str:
    if all(_coverage(other) < _coverage(score.entry) for other in score.others):
        return "the one with the most questions"
    words = ["the latest"]
    if score.entry.is_complete and not all(other.is_complete for other in score.others):
        words.append("complete")
    if any(_coverage(other) < _coverage(score.entry) for other in score.others):
        words.append("full-size")
    return " ".join([*words, "one"])
