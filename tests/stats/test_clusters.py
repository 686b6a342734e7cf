"""Intervals and tests on questions that are not independent."""

import random
from statistics import fmean

import pytest

from evalspec.results.metrics import ACCURACY, SCORE
from evalspec.stats.clusters import design_effect
from evalspec.stats.metrics import Macro, Measure, Pooled

TRIALS = 300
SLOW = pytest.mark.slow
POOLED = Pooled(lambda _: None, lambda sums: sums[0] / sums[1])


def draw(rng, sizes, likeness):
    """Questions that are right 7 times in 10. Each repeats its problem's outcome with the chance `likeness`."""
    measures = []
    for problem, size in enumerate(sizes):
        shared = rng.random() < 0.7
        for language in range(size):
            right = float(shared if rng.random() < likeness else rng.random() < 0.7)
            measures.append(Measure(right, 1, 0, right, right, (str(language),), str(problem)))
    return measures


def without_clusters(measures):
    return [measure._replace(cluster=None) for measure in measures]


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


@pytest.mark.parametrize("likeness", [pytest.param(0, marks=SLOW), 0.7, pytest.param(1, marks=SLOW)])
@pytest.mark.parametrize("sizes", [[11] * 50, [1, 2, 3, 20] * 10], ids=["even", "uneven"])
def test_intervals_cover_the_truth_in_a_simulation(sizes, likeness):
    rng = random.Random(0)
    runs = [draw(rng, sizes, likeness) for _ in range(TRIALS + 1)]
    coverage = {
        "accuracy": fmean(covers(ACCURACY.interval(run), 0.7) for run in runs),
        "macro": fmean(covers(Macro(ACCURACY, "").interval(run), 0.7) for run in runs),
        "difference": fmean(covers(ACCURACY.difference(*runs[at : at + 2]).interval, 0) for at in range(TRIALS)),
    }
    naive = fmean(covers(ACCURACY.interval(without_clusters(run)), 0.7) for run in runs)
    print(f"\n{len(sizes)} clusters, likeness {likeness}: {coverage}, and {naive:.3f} without clusters")
    assert min(coverage.values()) >= 0.91
    assert (naive < 0.8) == (likeness > 0)


@pytest.mark.parametrize("metric", [ACCURACY, SCORE, Macro(ACCURACY, ""), POOLED, Macro(POOLED, "")])
def test_copies_of_a_question_count_as_one_in_every_kind_of_metric(metric):
    def copied(seed, times):
        once = draw(random.Random(seed), [1] * 30, 1)
        if (not metric.is_mean and not metric.has_interval) or metric is POOLED:
            once = [measure._replace(value=(measure.value, 1)) for measure in once]
        return [measure._replace(groups=(str(copy),)) for measure in once for copy in range(times)]

    assert metric.interval(copied(1, 4)) == pytest.approx(metric.interval(copied(1, 1)))
    many, one = (metric.difference(copied(1, times), copied(2, times)) for times in (4, 1))
    assert many.interval == pytest.approx(one.interval) and many.p_value > one.p_value / 2


def test_a_perfect_score_counts_only_its_clusters():
    assert design_effect([1.0] * 12, list("aaaabbbbcccc")) == pytest.approx(4)


def test_clusters_of_one_question_change_nothing():
    a, b = (draw(random.Random(seed), [1] * 30, 1) for seed in (1, 2))
    assert ACCURACY.difference(a, b) == ACCURACY.difference(without_clusters(a), without_clusters(b))
