"""Where the points and ticks of a chart go, in percent of its plot, so that it fits any window."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evalspec.core.summary import Interval
from evalspec.report.boards import Entry
from evalspec.report.formatting import amount, dollars
from evalspec.report.html.analysis import Cell, Table, score_cell
from evalspec.report.html.leaderboard import COLORS, Leaderboard, Mark
from evalspec.report.overview import Overview
from evalspec.report.tables import Score
from evalspec.support.containers import grouped

_MOST_TICKS = 8
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
# Costs that are further apart than this get a logarithmic axis.
_LOG_RATIO = 30
# The room that a letter takes, in percent of the plot.
_LETTER_WIDTH, _LETTER_HEIGHT = 5, 4.5


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    at: Callable[[float], float]


class Point(NamedTuple):
    x: float
    y: float
    interval: Interval


Series = list[tuple[Mark, list[Point]]]


class Chart(NamedTuple):
    """`table` has the same numbers, and is the legend. Curves over steps have theirs in the overview."""

    x: Axis
    y: Axis
    series: Series
    table: Table | None = None

    def letter_heights(self) -> list[float]:
        """Each series has its letter by its last point, or as far below as keeps it clear of the others."""
        ends = [(self.x.at(points[-1].x), self.y.at(points[-1].y)) for _, points in self.series]
        heights: dict[int, float] = {}
        for at, (x, y) in sorted(enumerate(ends), key=lambda end: -end[1][1]):
            near = (height for other, height in heights.items() if abs(ends[other][0] - x) < _LETTER_WIDTH)
            heights[at] = min([y, *(height - _LETTER_HEIGHT for height in near)])
        return [heights[at] for at in range(len(ends))]


def pass_at_k(board: Leaderboard) -> Chart | None:
    curves = [(entry, curve) for entry in board.ranked if (curve := _curve(entry))]
    ks = sorted({int(point.x) for _, curve in curves for point in curve})
    if len(ks) < 2:
        return None
    if ks[-1] <= _MOST_TICKS:
        x = _axis("k, the number of tries", ks, str)
    else:
        x = _axis("k, the number of tries (log scale)", _powers(2, 1, ks[-1]), "{:g}".format, math.log)
    shown = sorted({1, ks[(len(ks) - 1) // 2]} | {int(curve[-1].x) for _, curve in curves})
    rows = [(entry, [score_cell(entry, f"pass@{k}") for k in shown]) for entry, _ in curves]
    series = [(board.marks[entry], curve) for entry, curve in curves]
    return Chart(x, _scores("pass@k", series), series, Table([f"pass@{k}" for k in shown], rows))


def cost(board: Leaderboard) -> Chart | None:
    """In dollars if every run that counted its tokens has a price."""
    usages = [(entry, used) for entry in board.ranked if (used := entry.summary.usage["model"])]
    usages = [(entry, used) for entry, used in usages if used.input_tokens or used.output_tokens]
    if len(usages) < 2:
        return None
    priced = all(used.usd is not None for _, used in usages)
    title = "US dollars per 1,000 answers" if priced else "Tokens per answer, in and out"
    series, rows = [], []
    for entry, used in usages:
        counts, headline = entry.summary.counts, entry.summary.headline
        spent = 1000 * (used.usd or 0) if priced else (used.input_tokens or 0) + (used.output_tokens or 0)
        each = spent / (counts.graded + counts.ungraded)
        series.append((board.marks[entry], [_point(each, entry)]))
        rows.append((entry, [score_cell(entry, headline.metric), Cell(dollars(each) if priced else amount(each))]))
    costs = [points[0].x for _, points in series]
    if 0 < min(costs) < max(costs) / _LOG_RATIO:
        x = _axis(f"{title} (log scale)", _powers(10, min(costs), max(costs)), _short, math.log)
    else:
        x = _axis(title, _steps(0, max(costs) or 1), _short)
    return Chart(x, _scores(board.metric, series), series, Table([board.metric, title], rows))


def over_steps(overview: Overview) -> Iterator[Chart]:
    """One for the average and one for each benchmark, with a curve for each training run."""
    marks = series_marks(overview)
    steps = [step for curve in overview.curves for step in curve.steps.values()]
    x = _axis("step", _steps(min(steps), max(steps)), _short)
    for column, curves in grouped(overview.curves, lambda curve: curve.column).items():
        series = [
            (marks[curve.series], [_point(step, column.scores[model]) for model, step in curve.steps.items()])
            for curve in curves
        ]
        yield Chart(x, _scores(column.title, series), series)


def series_marks(overview: Overview) -> dict[str, Mark]:
    """Letters stand for checkpoints, so several training runs get numbers."""
    names = dict.fromkeys(curve.series for curve in overview.curves)
    return {name: Mark(str(at + 1) if len(names) > 1 else "", at % COLORS) for at, name in enumerate(names)}


def _point(x: float, score: Score) -> Point:
    y = score.value or 0
    return Point(x, y, score.interval or (y, y))


def _curve(entry: Entry) -> list[Point]:
    metrics, intervals = entry.summary.metrics, entry.summary.intervals
    names = {k: f"pass@{k}" for k in range(1, entry.summary.counts.rollouts + 1)}
    return [Point(k, metrics[name] or 0, found) for k, name in names.items() if (found := intervals.get(name))]


def _scores(title: str, series: Series) -> Axis:
    ends = [end for _, points in series for point in points for end in point.interval]
    return _axis(title, _steps(min(ends), max(ends)), lambda share: f"{100 * share:g}%")


def _axis(title: str, ticks: list[Any], label: Callable[[Any], str], scale: Callable[[float], float] = float) -> Axis:
    def at(value: float) -> float:
        return round(100 * (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0])), 2)

    return Axis(title, [(at(tick), label(tick)) for tick in ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]], at)


def _steps(low: float, high: float) -> list[float]:
    """Round values that span the range."""
    least = (high - low or 1) / 5
    unit = 10 ** math.floor(math.log10(least))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
    first = math.floor(round(low / step, 9))
    return [step * n for n in range(first, max(math.ceil(round(high / step, 9)), first + 1) + 1)]


def _powers(base: int, low: float, high: float) -> list[float]:
    powers = (float(base) ** n for n in itertools.count(math.floor(math.log(low, base))))
    return list(itertools.takewhile(lambda power: power / base < high, powers))


def _short(value: float) -> str:
    unit, suffix = next((each for each in _UNITS if value >= each[0]), (1, ""))
    return f"{value / unit:g}{suffix}"
