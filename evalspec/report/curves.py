"""Scores over the steps of a training run, and the falls between neighbouring steps that are more than chance."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalspec.report.boards import Column
from evalspec.report.formatting import points, points_span
from evalspec.results.difference import corrected


class Curve(NamedTuple):
    """One training run in one column. `steps` are by model."""

    column: Column[Any]
    series: str
    steps: dict[str, float]


def curves_of(columns: list[Column[Any]], series: dict[str, dict[str, float]]) -> Iterator[Curve]:
    """A run that is not ranked is on no curve."""
    for column, (name, steps) in itertools.product(columns, series.items()):
        ranked = {model: step for model, step in steps.items() if column.scores.get(model) in column.places}
        if len(ranked) > 1:
            yield Curve(column, name, ranked)


def drops_of(curves: list[Curve]) -> Iterator[str]:
    """The correction is for every pair of neighbours on every curve, since a reader looks at them all."""
    stretches = [(curve.column, *pair) for curve in curves for pair in itertools.pairwise(curve.steps)]
    gaps = corrected([column.scores[after].minus(column.scores[before]) for column, before, after in stretches])
    for (column, before, after), gap in zip(stretches, gaps, strict=True):
        if gap and gap.verdict == "worse":
            p_value = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.2g}"
            change = f"{points(gap.difference)} points ({points_span(gap.interval)}; corrected {p_value})"
            yield f"{column.title}: from {before} to {after}, {change}"
