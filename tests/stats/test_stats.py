"""Each statistic against scipy, ppi-python, brute force or a case worked out on paper."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
from estimates import accuracy, graded_measures, pass_all, pass_at
from scipy import stats

from evalspec.results.metrics import ACCURACY
from evalspec.stats.confidence import calibration_error
from evalspec.stats.intervals import mean_estimate, wilson
from evalspec.stats.paired import holm, paired, questions_to_settle
from evalspec.stats.ppi import corrected_mean
from evalspec.stats.scores import bootstrap_std, majority


def two_runs(only_a, only_b, ties):
    return [1] * only_a + [0] * only_b + [1] * ties, [0] * only_a + [1] * only_b + [1] * ties


@pytest.mark.parametrize(("right", "n"), [(0, 1), (1, 1), (0, 20), (3, 20), (20, 20), (742, 1319), (1, 200_000)])
def test_one_rollout_gets_scipys_wilson_interval(right, n):
    value, interval = accuracy({(1, 1): right, (0, 1): n - right}, 1)
    assert value == right / n
    assert interval == pytest.approx(tuple(stats.binomtest(right, n).proportion_ci(method="wilson")), abs=1e-12)


def test_an_interval_holds_a_score_of_zero_or_one_exactly():
    assert {(wilson(0, n)[0], wilson(1, n)[1]) for n in range(500)} == {(0, 1)}


@pytest.mark.parametrize(
    ("scores", "most_draws", "count"),
    [({0.0: 9, 1.0: 9}, 8, 18), ({0.5: 18}, 4, 72), ({0.5: 18}, 100, 180), ({0.5: 18}, 1, 18)],
    ids=["rollouts-agree", "capped", "set-by-the-variance", "one-draw"],
)
def test_rollouts_count_for_as_much_as_they_add(scores, most_draws, count):
    assert mean_estimate(scores, most_draws).interval == pytest.approx(wilson(0.5, count))


def test_accuracy_weighs_questions_equally_however_many_grades_they_have():
    assert accuracy({(1, 1): 1, (0, 3): 1}, 3).value == 0.5


@pytest.mark.parametrize("k", [1, 2, 3, 5])
@pytest.mark.parametrize(("metric", "passes"), [(pass_at, any), (pass_all, all)])
def test_pass_metrics_average_over_every_choice_of_k_rollouts(metric, passes, k):
    questions = [[1] * right + [0] * (graded - right) for graded in range(1, 6) for right in range(graded + 1)]
    questions += [[1, 0, 0, 0, 0]] * 3
    expected = np.mean([np.mean([*map(passes, itertools.combinations(q, k))]) for q in questions if len(q) >= k])
    assert metric(k, Counter((sum(q), len(q)) for q in questions), 5).value == pytest.approx(expected)


def test_pass_metrics_stay_accurate_with_a_thousand_rollouts():
    assert pass_at(500, {(3, 1000): 200_000}, 1000).value == pytest.approx(stats.hypergeom.sf(0, 1000, 3, 500))
    assert pass_all(500, {(997, 1000): 200_000}, 1000).value == pytest.approx(stats.hypergeom.pmf(0, 1000, 3, 500))


def test_a_score_that_no_question_qualifies_for_is_none():
    assert accuracy({}, 1) is None
    assert pass_at(1, {}, 1) is None
    assert pass_at(3, {(1, 2): 5}, 3) is None
    assert pass_all(3, {(2, 2): 5}, 3) is None
    assert bootstrap_std(graded_measures(ACCURACY, {(1, 1): 1}, 1)) is None
    assert calibration_error([], "rms") is None


@pytest.mark.parametrize("rights", [[0, 3], [0, 1, 3, 3, 2], [0, 0, 1, 2, 3, 3, 3, 1], [2, 2, 2]])
def test_bootstrap_std_is_the_spread_over_all_halves(rights):
    halves = [np.mean(half) / 3 for half in itertools.combinations(rights, len(rights) // 2)]
    measures = graded_measures(ACCURACY, Counter((right, 3) for right in rights), 3)
    assert bootstrap_std(measures) == pytest.approx(np.std(halves))


@pytest.mark.parametrize(("answers", "score"), [("", 0), ("RRx", 1), ("Rxx", 0), ("RRxxy", 0.5), ("Rxy", 1 / 3)])
def test_the_most_frequent_answer_is_scored_and_ties_are_averaged(answers, score):
    assert majority((answer, answer == "R") for answer in answers) == score


@pytest.mark.parametrize(
    ("pairs", "method", "error"),
    [
        ([(0.9, True), (0.7, False)], "rms", 0.3),
        ([(0.2, True)] * 100 + [(0.9, False)] * 99, "rms", (99 * 0.9 - 100 * 0.8) / 199),
        ([(0.9, False)] * 150 + [(0.2, False)] * 100, "rms", math.sqrt(0.4 * 0.2**2 + 0.6 * 0.9**2)),
        ([(0.5, True)] * 100 + [(0.5, False)] * 100, "rms", 0),
        ([(0.8, False), (1.0, True), (1.0, False)], "ece", 0.6),
        ([(0.8, True), (1.0, False)], "ece", 0.4),
        ([(0.59, True), (0.6, False)], "ece", (0.41 + 0.6) / 2),
    ],
    ids=["few-rows", "one-bin", "last-bin-counts", "ties-across-bins", "one-band", "top-band-holds-1", "band-edge"],
)
def test_calibration_error(pairs, method, error):
    assert calibration_error(pairs, method) == pytest.approx(error)


@pytest.mark.parametrize("method", ["rms", "ece"])
def test_calibration_error_ignores_the_order_of_rows(method):
    rng = random.Random(0)
    pairs = [(rng.choice([0.5, 0.9, 0.95]), rng.random() < 0.6) for _ in range(730)]
    assert calibration_error(pairs, method) == calibration_error(rng.sample(pairs, len(pairs)), method)


@pytest.mark.parametrize(("only_a", "only_b"), [(0, 1), (0, 2), (6, 0), (4, 4), (4, 5), (152, 209), (99_000, 100_000)])
def test_scores_of_zero_and_one_get_the_exact_mcnemar_test(only_a, only_b):
    result = paired(*two_runs(only_a, only_b, 10))
    assert result.difference == pytest.approx((only_b - only_a) / (only_a + only_b + 10))
    assert result.p_value == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)


@pytest.mark.parametrize(("only_a", "only_b", "ties"), [(0, 0, 20), (1, 9, 13), (152, 209, 958), (0, 6, 0)])
def test_scores_of_zero_and_one_get_bonett_and_prices_interval(only_a, only_b, ties):
    n = only_a + only_b + ties + 2
    lost, won = (only_a + 1) / n, (only_b + 1) / n
    expected = stats.norm.interval(0.95, won - lost, math.sqrt((won + lost - (won - lost) ** 2) / n))
    assert paired(*two_runs(only_a, only_b, ties)).interval == pytest.approx(tuple(np.clip(expected, -1, 1)))


@pytest.mark.parametrize("ties", [0, 5, 100])
def test_the_interval_holds_zero_exactly_when_the_test_allows_a_tie(ties):
    for only_a, only_b in itertools.product(range(15), repeat=2):
        _, (low, high), p_value = paired(*two_runs(only_a, only_b, ties))
        assert (low <= 0 <= high) == (p_value >= 0.05), (only_a, only_b)


def test_with_many_questions_shares_get_nearly_the_paired_t_test():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0, 0.98, 5000)
    a, b = rng.binomial(3, chance) / 3, rng.binomial(3, chance + 0.01) / 3
    result, expected = paired(a.tolist(), b.tolist()), stats.ttest_rel(b, a)
    assert result.p_value == pytest.approx(expected.pvalue, rel=0.05)
    assert result.interval == pytest.approx(tuple(expected.confidence_interval()), abs=1e-4)


@pytest.mark.parametrize(
    ("a", "b"),
    [([], []), ([1] * 20, [1] * 20), ([1 / 3] * 20, [1 / 3] * 20), ([0, 1], [1 / 3, 2 / 3])],
    ids=["no-questions", "all-right", "same-shares", "thirds-cancel"],
)
def test_a_tie_keeps_its_width_and_cannot_be_settled(a, b):
    difference, (low, high), p_value = paired(a, b)
    assert (difference, p_value) == (0, pytest.approx(1))
    assert low < -0.1 and high > 0.1
    assert questions_to_settle(a, b) is None


@pytest.mark.parametrize(
    ("a", "b"),
    [two_runs(2, 4, 14), two_runs(9, 2, 39), ([1 / 3] * 10, [0, 0, 1 / 3, 1 / 3, 1 / 3] + [2 / 3] * 4 + [1 / 3])],
)
def test_that_many_questions_settle_it_about_four_times_in_five(a, b):
    draws = np.random.default_rng(0).integers(len(a), size=(500, questions_to_settle(a, b)))
    reruns = zip(np.array(a)[draws].tolist(), np.array(b)[draws].tolist(), strict=True)
    assert 0.76 < np.mean([paired(*rerun).p_value < 0.05 for rerun in reruns]) < 0.9


def test_an_unclear_result_always_needs_more_questions_than_it_has():
    for only_a, only_b, ties in itertools.product(range(12), range(25), [0, 1, 5, 100]):
        a, b = two_runs(only_a, only_b, ties)
        if only_a != only_b and paired(a, b).p_value >= 0.05:
            assert questions_to_settle(a, b) > len(a)


@pytest.mark.parametrize(
    ("p_values", "adjusted"),
    [([], []), ([0.01, 0.04, 0.03, 0.005], [0.03, 0.06, 0.06, 0.02]), ([0.6, 0.6], [1, 1])],
)
def test_holm_corrects_p_values_in_place(p_values, adjusted):
    assert holm(p_values) == pytest.approx(adjusted)


@pytest.mark.parametrize(("labels", "mistakes"), [(300, 0.1), (300, 0.35), (2000, 0.05)])
def test_the_corrected_mean_is_ppi_pythons_with_a_slightly_wider_interval(labels, mistakes):
    from ppi_py import ppi_mean_ci  # Slow to import.

    rng = np.random.default_rng(labels)
    people = rng.random(3000) < 0.6
    people, grader = people.astype(float), (people ^ (rng.random(3000) < mistakes)).astype(float)
    low, high = np.ravel(ppi_mean_ci(people[:labels], grader[:labels], grader[labels:], alpha=0.05))
    value, interval = corrected_mean(list(zip(grader[:labels], people[:labels], strict=True)), grader[labels:].tolist())
    assert value == pytest.approx((low + high) / 2, abs=1e-4)
    assert interval[0] <= low and high <= interval[1]
    assert interval[1] - interval[0] < 1.06 * (high - low)


@pytest.mark.parametrize(
    ("labelled", "unlabelled"),
    [
        ([(1, 1), (0, 0), (1, 1)], []),
        ([(1, 1), (1, 0), (1, 1)], [1] * 50),
        ([(0, 1), (1, 0), (0, 1)], [0, 1] * 50),
        ([(1, 1), (0, 1), (1, 1)], [0, 1] * 50),
        ([(0, 1)], [0, 1] * 50),
    ],
    ids=["all-labelled", "constant-grader", "contrary-grader", "constant-labels", "one-label"],
)
def test_a_grader_that_adds_nothing_leaves_the_labels_own_estimate(labelled, unlabelled):
    share = sum(person for _, person in labelled) / len(labelled)
    value, interval = corrected_mean(labelled, unlabelled)
    assert (value, *interval) == pytest.approx((share, *wilson(share, len(labelled))))


def test_perfect_agreement_on_few_labels_narrows_the_interval_but_keeps_width():
    value, (low, high) = corrected_mean([(1, 1), (0, 0)] * 10, [0, 1] * 5000)
    assert value == pytest.approx(0.5)
    assert wilson(0.5, 20)[0] < low < 0.4 and 0.6 < high < wilson(0.5, 20)[1]


def test_the_corrected_mean_stays_inside_its_interval_and_within_zero_and_one():
    rng = random.Random(0)
    for _ in range(2000):
        labelled = [(rng.random() < 0.5, rng.random() < 0.5) for _ in range(rng.randint(1, 6))]
        value, (low, high) = corrected_mean(labelled, [rng.random() < 0.5] * rng.randint(0, 50))
        assert 0 <= low <= value <= high <= 1 and low < high
