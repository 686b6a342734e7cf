"""The table's last column: each model's average over the benchmarks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from evalspec.core.summary import Interval
from evalspec.report.boards import Board, Entry, Place
from evalspec.report.formatting import first_of
from evalspec.results.difference import Difference, Gap, average_difference, corrected
from evalspec.stats.average import AverageKind, Part, average
from evalspec.stats.paired import ROUNDING

AVERAGE = "average"
_MOST_NAMED = 3

# Each board's run of each model.
Taken = dict[Board, dict[str, Entry]]


class Average(NamedTuple):
    """`place` is "best", "tied" with the best, or empty. `gap` is to the best."""

    value: float
    interval: Interval
    samples: int
    tags: list[str]
    place: str = ""
    gap: Gap | None = None


@dataclass
class Averages:
    """`taken` has the boards that are averaged. `notes` say why a model has no average."""

    kind: AverageKind
    taken: Taken = field(default_factory=dict)
    models: dict[str, Average] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def metric(self) -> str:
        return f"by {self.kind}"

    def rank(self) -> None:
        best = max(self.models, key=lambda model: self.models[model].value)
        others = [model for model in self.models if model != best]
        gaps = corrected([difference_over(self.taken, best, model, self.kind) for model in others])
        self.models[best] = self.models[best]._replace(place="best")
        for model, gap in zip(others, gaps, strict=True):
            own = self.models[model]
            place = Place(1 + sum(other.value > own.value + ROUNDING for other in self.models.values()), gap)
            self.models[model] = own._replace(place=place.mark, gap=gap)
            if place.is_untested:
                self.notes.append(f"{model} has too few questions in common with the best to test its average.")


def averages_of(taken: Taken, models: list[str], kind: AverageKind | None) -> Averages:
    """Without a `kind`, it is that of the suite that made the runs."""
    boards = [board for board in taken if not board.is_demo] or list(taken)
    found = Averages(kind or _kind_of_suite(taken[board].values() for board in boards))
    if len({(board.benchmark, board.data) for board in boards}) < 2:
        return found
    if repeated := _repeated(boards):
        found.notes.append(f"There is no average, since {repeated.title} has the questions of another column.")
        return found
    found.taken = {board: taken[board] for board in boards}
    for model in models:
        entries = {board: taken[board].get(model) for board in boards}
        if reasons := list(_reasons(entries)):
            found.notes.append(f"{model} has no average: {'; '.join(reasons)}.")
        else:
            found.models[model] = _average([entry for entry in entries.values() if entry], found.kind)
    if len(found.models) > 1:
        found.rank()
    return found


def difference_over(taken: Taken, first: str, second: str, kind: AverageKind) -> Difference | None:
    """The second model minus the first, on one board or on the average of several."""
    made = [test for own in taken.values() if (test := own[second].measured.minus(own[first].measured))]
    if len(made) < len(taken):
        return None
    return made[0] if len(made) == 1 else average_difference(made, kind)


def _kind_of_suite(columns: Iterable[Iterable[Entry]]) -> AverageKind:
    stated = ({entry.run.settings.average for entry in column} - {None} for column in columns)
    return "questions" if all(kinds == {"questions"} for kinds in stated) else "benchmarks"


def _repeated(boards: list[Board]) -> Board | None:
    """A benchmark that is there under two gradings or two metrics would count twice."""
    first: dict[tuple[str, str], Board] = {}
    return next((own for own in boards if first.setdefault((own.benchmark, own.data), own) is not own), None)


def _reasons(entries: dict[Board, Entry | None]) -> Iterator[str]:
    titles: dict[str, list[str]] = {}
    for board, entry in entries.items():
        if fault := _fault(entry):
            titles.setdefault(fault, []).append(board.title)
    return (f"it {fault} {first_of(own, _MOST_NAMED)}" for fault, own in titles.items())


def _fault(entry: Entry | None) -> str:
    if entry is None:
        return "lacks"
    if not entry.is_complete:
        return "is incomplete on"
    if entry.is_trial:
        return "has only a part of"
    return "" if entry.has_score else "has no score on"


def _average(entries: list[Entry], kind: AverageKind) -> Average:
    headlines = [(entry.summary.headline, entry.size) for entry in entries]
    parts = [Part(own.value or 0, own.interval or (0, 1), size) for own, size in headlines]
    tags = dict.fromkeys(tag for entry in entries for tag in entry.tags if tag not in entry.asked)
    return Average(*average(parts, kind), sum(entry.size for entry in entries), list(tags))
