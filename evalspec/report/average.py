"""The table's last column: each model's average over the benchmarks."""

from evalspec.report.boards import Board, Column, Entry
from evalspec.report.formatting import first_of
from evalspec.results.difference import Difference, average_difference
from evalspec.stats.average import AverageKind, Part, average
from evalspec.support.containers import grouped

AVERAGE = "average"
_MOST_NAMED = 3


class Average:
    """Of one model's runs, one from each board. It is ranked and shown as they are."""

    is_ranked = True

    def __init__(self, entries: list[Entry], kind: AverageKind) -> None:
        self._entries, self._kind = entries, kind
        parts = [Part(entry.value or 0, entry.interval or (0, 1), entry.size) for entry in entries]
        self.value, self.interval = average(parts, kind)
        self.standing, self.size = self.value, sum(entry.size for entry in entries)
        self.tags = list(dict.fromkeys(tag for entry in entries for tag in entry.tags if tag not in entry.asked))

    def minus(self, other: "Average") -> Difference | None:
        tests = list(filter(None, map(Entry.minus, self._entries, other._entries)))
        return average_difference(tests, self._kind) if len(tests) == len(self._entries) else None


def averages_of(
    columns: dict[Board, Column[Entry]], models: list[str], kind: AverageKind | None
) -> tuple[Column[Average] | None, list[str]]:
    """The column, and notes on why a model has no average. Without a `kind`, it is that of the runs' suite."""
    columns = {board: column for board, column in columns.items() if not board.is_demo} or columns
    benchmarks = grouped(columns, lambda board: (board.benchmark, board.data))
    if len(benchmarks) < 2:
        return None, []
    # A benchmark that is there under two gradings or two metrics would count twice.
    if repeated := next((boards[1] for boards in benchmarks.values() if len(boards) > 1), None):
        return None, [f"There is no average, since {repeated.title} has the questions of another column."]
    stated = ({entry.run.settings.average for entry in column.scores.values()} - {None} for column in columns.values())
    kind = kind or ("questions" if all(kinds == {"questions"} for kinds in stated) else "benchmarks")
    averages, notes = {}, []
    for model in models:
        titles: dict[str, list[str]] = {}
        for column in columns.values():
            if fault := _fault(column.scores.get(model)):
                titles.setdefault(fault, []).append(column.title)
        if titles:
            reasons = (f"it {fault} {first_of(own, _MOST_NAMED)}" for fault, own in titles.items())
            notes.append(f"{model} has no average: {'; '.join(reasons)}.")
        else:
            averages[model] = Average([column.scores[model] for column in columns.values()], kind)
    found = Column(AVERAGE, f"by {kind}", averages)
    untested = filter(found.is_untested, averages)
    notes += [f"{model} has too few questions in common with the best to test its average." for model in untested]
    return found if averages else None, notes


def _fault(entry: Entry | None) -> str:
    if entry is None:
        return "lacks"
    if not entry.is_complete:
        return "is incomplete on"
    if entry.is_trial:
        return "has only a part of"
    return "" if entry.has_score else "has no score on"
