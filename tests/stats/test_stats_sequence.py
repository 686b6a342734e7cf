"""The confidence sequence stops on real gaps, and rarely otherwise."""

import random

import pytest

from evalspec.stats.sequence import ConfidenceSequence


def until_decided(cases):
    sequence = ConfidenceSequence()
    for low, high in cases:
        sequence.add(low, high)
        if sequence.decision:
            break
    return sequence


def differences(rng, lost, won, n):
    return rng.choices([(-1, -1), (1, 1), (0, 0)], [lost, won, 1 - lost - won], k=n)


@pytest.mark.slow
def test_equal_models_stop_at_most_one_time_in_twenty():
    rng = random.Random(0)
    stops = sum(until_decided(differences(rng, 0.15, 0.15, 1319)).decision is not None for _ in range(1000))
    print(f"equal models: {stops} of 1,000 runs stop")
    assert stops <= 50


@pytest.mark.parametrize(("lost", "won"), [(0.1, 0.2), (0.5, 0.1), (0.02, 0.9)])
def test_the_interval_at_a_stop_covers_the_true_gap_and_agrees_with_the_decision(lost, won):
    rng = random.Random(0)
    covered = 0
    for _ in range(150):
        sequence = until_decided(differences(rng, lost, won, 300))
        low, high = sequence.interval()
        assert sequence.decision == ("better" if low > 0 else "worse" if high < 0 else None)
        covered += low <= won - lost <= high
    assert covered >= 0.95 * 150


def test_with_no_questions_nothing_is_ruled_out():
    assert ConfidenceSequence().interval() == (-1, 1)


@pytest.mark.parametrize(("value", "decision"), [(1, "better"), (-1, "worse"), (0.05, "better")])
def test_a_decision_and_its_interval_outlast_later_questions(value, decision):
    sequence = until_decided([(value, value)] * 1000)
    interval = sequence.interval()
    for _ in range(1000):
        sequence.add(-value, -value)
    assert (sequence.decision, sequence.interval()) == (decision, interval)


@pytest.mark.parametrize("case", [(-1, 0), (0, 1), (-1, 1)])
def test_missing_grades_never_decide(case):
    sequence = until_decided([case] * 2000)
    low, high = sequence.interval()
    assert sequence.decision is None
    assert low <= case[0] and case[1] <= high


def test_a_gap_that_holds_in_the_worst_case_decides_despite_missing_grades():
    assert until_decided(([(1, 1)] * 4 + [(-1, 0)]) * 50).decision == "better"


def test_a_long_tie_narrows_the_interval_without_deciding():
    sequence = until_decided([(1, 1), (-1, -1), (0, 0), (0, 0)] * 50_000)
    low, high = sequence.interval()
    assert -0.01 < low < 0 < high < 0.01
