"""95% intervals for the mean of scores from 0 to 1."""

from collections import Counter
from collections.abc import Mapping
from math import fsum, sqrt
from typing import NamedTuple

Interval = tuple[float, float]

Z = 1.959963984540054  # The normal distribution's 97.5th percentile.


class Estimate(NamedTuple):
    value: float
    interval: Interval


def moments(counts: Mapping[float, int]) -> tuple[float, float]:
    """The mean and the population variance of values, given how often each occurs."""
    n = sum(counts.values())
    mean = fsum(value * count for value, count in counts.items()) / n
    return mean, fsum((value - mean) ** 2 * count for value, count in counts.items()) / n


def padded_moments(counts: Mapping[float, int], *extremes: float) -> tuple[float, float]:
    """`moments` with one more of each extreme, so that a sample that happens to be uniform claims no certainty."""
    padded = Counter(counts)
    padded.update(extremes)
    return moments(padded)


def wilson(share: float, n: float) -> Interval:
    """Wilson's score interval for a share of n trials, where n need not be whole."""
    if n <= 0:
        return 0.0, 1.0
    centre = (n * share + Z**2 / 2) / (n + Z**2)
    reach = Z * sqrt(n * share * (1 - share) + Z**2 / 4) / (n + Z**2)
    # Rounding must not leave a share of 0 or 1 outside its own interval.
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def mean_estimate(scores: Mapping[float, int], most_draws: float) -> Estimate:
    """The mean of at least one question's score, each worth from one to `most_draws` independent trials.

    Rollouts of one question are alike, so the spread between questions decides how much they add.
    """
    n = sum(scores.values())
    mean, _ = moments(scores)
    centre, variance = padded_moments(scores, 0.0, 1.0)
    draws = max(1.0, min(most_draws, centre * (1 - centre) / variance))
    return Estimate(mean, wilson(mean, n * draws))
