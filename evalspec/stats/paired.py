"""Whether two runs differ, from their scores (0 to 1) on the same questions."""

from collections.abc import Mapping, Sequence
from math import ceil, erfc, exp, fsum, lgamma, log, sqrt
from typing import NamedTuple

from evalspec.core.summary import Interval
from evalspec.stats.clusters import Clusters, are_independent, effective_counts
from evalspec.stats.intervals import Z, moments, padded_moments

Z_POWER = 0.8416212335729143  # The normal distribution's 80th percentile.
SIGNIFICANT = 0.05
ROUNDING = 1e-12  # Thirds that cancel on paper leave a gap smaller than this.


class Paired(NamedTuple):
    difference: float
    interval: Interval
    p_value: float


def paired(a: Sequence[float], b: Sequence[float], clusters: Clusters = ()) -> Paired:
    """B minus A, with its 95% interval and two-sided p-value.

    The interval is the normal one after adding a question that only A gets right and one that only B does.
    For scores of 0 and 1 that is Bonett and Price's, and without clusters the test is McNemar's exact one.
    """
    differences = _differences(a, b, clusters)
    if not differences:
        return Paired(0.0, (-1.0, 1.0), 1.0)
    found = normal_paired(differences)
    if {*a, *b} <= {0, 1} and are_independent(clusters):
        found = found._replace(p_value=_mcnemar(round(differences.get(-1, 0)), round(differences.get(1, 0))))
    if found.p_value < SIGNIFICANT:
        return found
    # The exact test is the more cautious, and the interval must not rule out a tie that the test allows.
    low, high = found.interval
    return found._replace(interval=(min(low, 0.0), max(high, 0.0)))


def normal_paired(differences: Mapping[float, float]) -> Paired:
    """`paired` by the normal approximation alone, from how often each difference occurs."""
    widest = max(1.0, *map(abs, differences))  # above 1 where scores can be negative
    centre, variance = padded_moments(differences, -widest, widest)
    error = sqrt(variance / (sum(differences.values()) + 2))
    interval = max(-widest, centre - Z * error), min(widest, centre + Z * error)
    return Paired(_gap(differences), interval, erfc(abs(centre) / error / sqrt(2)))


def questions_to_settle(a: Sequence[float], b: Sequence[float], clusters: Clusters = ()) -> int | None:
    """About how many questions in all give `paired` 80% power, if the observed gap is the true one."""
    differences = _differences(a, b, clusters)
    if not differences or not (gap := abs(_gap(differences))):
        return None
    _, variance = moments(differences)
    spread = Z * sqrt(variance + gap**2) + Z_POWER * sqrt(variance)
    # The second term pays for the width that the interval has even when nothing varies.
    independent = (spread / gap) ** 2 + Z * sqrt(2) / gap
    return ceil(independent * (len(a) / sum(differences.values())))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for making several comparisons, in the order given."""
    adjusted = [0.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted


def _differences(a: Sequence[float], b: Sequence[float], clusters: Clusters) -> dict[float, float]:
    return effective_counts([second - first for first, second in zip(a, b, strict=True)], clusters)


def _gap(differences: Mapping[float, float]) -> float:
    mean, _ = moments(differences)
    return mean if abs(mean) > ROUNDING else 0.0


def _mcnemar(only_a: int, only_b: int) -> float:
    if abs(only_a - only_b) <= 1:
        return 1.0
    n = only_a + only_b
    scale = lgamma(n + 1) - n * log(2)
    return 2 * fsum(exp(scale - lgamma(i + 1) - lgamma(n - i + 1)) for i in range(min(only_a, only_b) + 1))
