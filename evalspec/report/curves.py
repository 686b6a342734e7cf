"""Scores over the steps of a training run, and the falls between neighbouring steps that are more than chance."""

import itertools
from typing import NamedTuple

from evalspec.core.summary import Interval
from evalspec.report.average import AVERAGE, Averages, Taken, difference_over
from evalspec.report.formatting import points, points_span
from evalspec.results.difference import Gap, corrected
from evalspec.stats.average import AverageKind


class Point(NamedTuple):
    model: str
    step: float
    value: float
    interval: Interval


class Curve(NamedTuple):
    """One training run on one board, or on the average of several."""

    title: str
    series: str
    taken: Taken
    points: list[Point]


class Drop(NamedTuple):
    title: str
    before: str
    after: str
    gap: Gap

    def __str__(self) -> str:
        p_value = "p < 0.001" if self.gap.p_value < 0.001 else f"p = {self.gap.p_value:.2g}"
        change = f"{points(self.gap.difference)} points ({points_span(self.gap.interval)}; corrected {p_value})"
        return f"{self.title}: from {self.before} to {self.after}, {change}"


def curves_of(taken: Taken, averages: Averages, series: dict[str, dict[str, float]]) -> list[Curve]:
    """The average's come first. A run that is not ranked is on no curve."""
    columns = [(AVERAGE, averages.taken, {model: (own.value, own.interval) for model, own in averages.models.items()})]
    for board, entries in taken.items():
        headlines = {model: entry.summary.headline for model, entry in entries.items() if entry.is_ranked}
        scores = {model: (own.value or 0, own.interval or (0, 1)) for model, own in headlines.items()}
        columns.append((board.title, {board: entries}, scores))
    curves = []
    for title, boards, scores in columns:
        for name, steps in series.items():
            found = [Point(model, step, *scores[model]) for model, step in steps.items() if model in scores]
            if len(found) > 1:
                curves.append(Curve(title, name, boards, found))
    return curves


def drops_of(curves: list[Curve], kind: AverageKind) -> list[Drop]:
    """The correction is for every pair of neighbours on every curve, since a reader looks at them all."""
    stretches = [(curve, a.model, b.model) for curve in curves for a, b in itertools.pairwise(curve.points)]
    gaps = corrected([difference_over(curve.taken, before, after, kind) for curve, before, after in stretches])
    return [
        Drop(curve.title, before, after, gap)
        for (curve, before, after), gap in zip(stretches, gaps, strict=True)
        if gap and gap.verdict == "worse"
    ]
