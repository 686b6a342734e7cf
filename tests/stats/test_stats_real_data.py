"""The statistics on recorded GSM8K solutions and NQ301 verdicts. Run with -s to see the figures."""

import json
import random
from collections import Counter
from statistics import mean, median

import pytest
from estimates import accuracy
from project import SHARED

from evalspec.stats.intervals import wilson
from evalspec.stats.paired import paired
from evalspec.stats.ppi import corrected_mean
from evalspec.stats.sequence import ConfidenceSequence

DATA = SHARED

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the recorded data is not here")


def rows(name):
    with (DATA / name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def gsm8k(model):
    return [int(row[model]["is_correct"]) for row in rows("gsm8k/example_model_solutions.jsonl")]


def includes(row):
    return any(ideal in row["prediction"] for ideal in row["answer"])


def gpt4(row):
    return row["gpt4_reply"].startswith("Yes")


def test_gsm8k_accuracy_has_the_known_interval():
    value, interval = accuracy(Counter((right, 1) for right in gsm8k("175b_verification")), 1)
    assert (value, *interval) == pytest.approx((742 / 1319, 0.5356, 0.5891), abs=5e-5)


def test_two_gsm8k_models_have_the_known_difference():
    result = paired(gsm8k("175b_finetuning"), gsm8k("6b_verification"))
    assert (round(result.difference, 4), round(result.p_value, 6)) == (0.0432, 0.003151)


def test_a_wide_gap_on_gsm8k_is_usually_decided_within_a_hundred_questions():
    differences = [b - a for a, b in zip(gsm8k("175b_finetuning"), gsm8k("175b_verification"), strict=True)]
    stops = []
    for seed in range(100):
        sequence, seen = ConfidenceSequence(), 0
        for difference in random.Random(seed).sample(differences, len(differences)):
            if not sequence.decision:
                sequence.add(difference, difference)
                seen += 1
        assert sequence.decision == "better"
        stops.append(seen)
    print(f"median stop {median(stops)}, latest {max(stops)}")
    assert median(stops) <= 100


@pytest.mark.parametrize(("grader", "most_error"), [(includes, 0.03), (gpt4, 0.026)])
def test_150_labels_correct_a_graders_score_on_nq301(grader, most_error):
    pairs = [(grader(row), row["human"]) for row in rows("nq301/judged.jsonl")]
    truth = 816 / 1490
    rng = random.Random(0)
    estimates = []
    for _ in range(500):
        rng.shuffle(pairs)
        estimates.append(corrected_mean(pairs[:150], [verdict for verdict, _ in pairs[150:]]))
    error = mean(abs(value - truth) for value, _ in estimates)
    covered = mean(low <= truth <= high for _, (low, high) in estimates)
    width = mean(high - low for _, (low, high) in estimates)
    print(f"{grader.__name__}: mean error {error:.4f}, coverage {covered:.3f}, width {width:.3f}")
    assert error < most_error
    assert covered >= 0.92
    low, high = wilson(truth, 150)
    assert width < high - low
