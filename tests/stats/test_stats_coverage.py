"""Every 95% interval covers the true value at least 92% of the time. Run with -s to see the lowest coverage."""

import itertools
from collections import Counter

import numpy as np
import pytest
from estimates import accuracy, pass_all, pass_at
from scipy import optimize, special, stats

from evalspec.stats.intervals import mean_estimate
from evalspec.stats.paired import paired
from evalspec.stats.ppi import corrected_mean
from evalspec.stats.scores import majority

TRUTHS = (0.1, 0.3, 0.5, 0.7, 0.9)
# Questions' chances of a right answer follow a beta distribution with this concentration.
EQUAL, VERY_UNEQUAL = 10_000, 0.3
# Fewer trials where each is slow; the normal approximation is also safest there.
TRIALS = {20: 1024, 100: 1024, 1000: 512}

pytestmark = pytest.mark.parametrize("n", TRIALS)


def multinomial_draws(n, chances):
    """From Sobol points, since with plain random draws a true coverage of 93% often measures under 92%."""
    points = stats.qmc.Sobol(len(chances), rng=n).random(TRIALS[n])
    left, counts = np.full(TRIALS[n], n), []
    for index, chance in enumerate(chances):
        share = chance / sum(chances[index:]) if chance else 0
        counts.append(stats.binom.ppf(points[:, index], left, share).astype(int))
        left = left - counts[-1]
    assert not left.any()
    return np.transpose(counts).tolist()


def coverage(n, kinds, chances, interval_of, truth):
    """How often the interval of n questions, given as a count of each kind, holds the truth."""
    covered = 0
    for counts, times in Counter(map(tuple, multinomial_draws(n, chances))).items():
        low, high = interval_of(Counter({kind: count for kind, count in zip(kinds, counts, strict=True) if count}))
        covered += times * (low <= truth <= high)
    return covered / TRIALS[n]


def check(name, n, coverages):
    print(f"{name}, n={n}: lowest coverage {min(coverages):.3f}")
    assert min(coverages) >= 0.92


def chances_of_each_count(scores, truth, concentration):
    """The chance of 0, 1, ... right rollouts, for a model whose expected score is `truth`."""

    def chances(mean):
        return stats.betabinom.pmf(
            range(len(scores)), len(scores) - 1, mean * concentration, (1 - mean) * concentration
        )

    return chances(optimize.brentq(lambda mean: chances(mean) @ scores - truth, 1e-6, 1 - 1e-6))


def test_accuracy_of_one_rollout(n):
    # Exact, on a fine grid: the coverage of a binomial interval is jagged.
    low, high = np.array([accuracy({(1, 1): right, (0, 1): n - right}, 1).interval for right in range(n + 1)]).T
    truths = np.linspace(0.1, 0.9, 801)[:, None]
    check("accuracy of 1", n, (stats.binom.pmf(range(n + 1), n, truths) * (low <= truths) * (truths <= high)).sum(1))


@pytest.mark.parametrize(
    ("name", "k", "rollouts"),
    [("accuracy", 1, 3), ("accuracy", 1, 8), ("pass@", 3, 3), ("pass@", 3, 8), ("pass^", 3, 3), ("pass^", 3, 8)],
)
@pytest.mark.slow
def test_scores_of_several_rollouts(n, name, k, rollouts):
    right = np.arange(rollouts + 1)
    none_right, all_right = special.comb([rollouts - right, right], k) / special.comb(rollouts, k)
    scores, interval_of = {
        "accuracy": (right / rollouts, lambda outcomes: accuracy(outcomes, rollouts).interval),
        "pass@": (1 - none_right, lambda outcomes: pass_at(k, outcomes, rollouts).interval),
        "pass^": (all_right, lambda outcomes: pass_all(k, outcomes, rollouts).interval),
    }[name]
    kinds = [(count, rollouts) for count in range(rollouts + 1)]
    coverages = [
        coverage(n, kinds, chances_of_each_count(scores, truth, concentration), interval_of, truth)
        for truth, concentration in itertools.product(TRUTHS, [EQUAL, VERY_UNEQUAL])
    ]
    check(f"{name} (k={k}) of {rollouts}", n, coverages)


def test_majority(n):
    # Four votes, and a wrong one is any of three answers.
    by_right = [
        [majority((vote, vote == "R") for vote in "R" * right + "".join(wrong)) for wrong in wrongs]
        for right in range(5)
        for wrongs in [itertools.product("xyz", repeat=4 - right)]
    ]
    coverages = []
    for truth, concentration in itertools.product(TRUTHS, [EQUAL, VERY_UNEQUAL]):
        chances = chances_of_each_count([np.mean(scores) for scores in by_right], truth, concentration)
        kinds = Counter()
        for scores, chance in zip(by_right, chances, strict=True):
            for score in scores:
                kinds[score] += chance / len(scores)
        coverages.append(coverage(n, kinds, [*kinds.values()], lambda drawn: mean_estimate(drawn, 1).interval, truth))
    check("majority", n, coverages)


@pytest.mark.parametrize("rollouts", [1, 3])
@pytest.mark.slow
def test_paired_differences(n, rollouts):
    right = range(rollouts + 1)
    kinds = list(itertools.product([count / rollouts for count in right], repeat=2))
    # Both models find the same questions hard.
    ranks = (np.arange(200)[:, None] + 0.5) / 200
    coverages = []
    for means, concentration in itertools.product(
        [(0.1, 0.1), (0.5, 0.5), (0.5, 0.7), (0.9, 0.7), (0.1, 0.9)], [EQUAL, VERY_UNEQUAL]
    ):
        a, b = (stats.beta.ppf(ranks, mean * concentration, (1 - mean) * concentration).round(9) for mean in means)
        chances = (stats.binom.pmf(right, rollouts, a).T @ stats.binom.pmf(right, rollouts, b)).ravel()
        coverages.append(coverage(n, kinds, chances, paired_interval, np.mean(b - a)))
    check(f"difference of {rollouts}", n, coverages)


def paired_interval(drawn):
    a, b = [], []
    for (first, second), count in drawn.items():
        a += [first] * count
        b += [second] * count
    return paired(a, b).interval


@pytest.mark.slow
def test_corrected_mean(n):
    rng = np.random.default_rng(n)
    kinds = [(0, 0), (1, 0), (0, 1), (1, 1)]
    coverages = []
    for truth, (false_pass, false_fail) in itertools.product([0.1, 0.5, 0.9], [(0.02, 0.02), (0.15, 0), (0.05, 0.5)]):
        chances = np.array([1 - false_pass, false_pass, false_fail, 1 - false_fail]) * np.repeat([1 - truth, truth], 2)
        covered = 0
        for counts in multinomial_draws(n, chances):
            passes = rng.binomial(500, chances[1] + chances[3])
            labelled = list(Counter(dict(zip(kinds, counts, strict=True))).elements())
            low, high = corrected_mean(labelled, [1] * passes + [0] * (500 - passes)).interval
            covered += low <= truth <= high
        coverages.append(covered / TRIALS[n])
    check("corrected mean", n, coverages)
