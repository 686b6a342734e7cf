"""A score and its interval, from how many questions have each (right, graded) count of rollouts."""

from evalspec.stats import scores
from evalspec.stats.intervals import Estimate
from evalspec.stats.metrics import with_value


def graded_measures(metric, outcomes, rollouts):
    found = metric.measures({(*outcome, None): count for outcome, count in outcomes.items()}, rollouts)
    return with_value(list(found.elements()))


def _estimate(metric, outcomes, rollouts):
    measures = graded_measures(metric, outcomes, rollouts)
    return Estimate(metric.value(measures), metric.interval(measures)) if measures else None


def pass_at(k, outcomes, rollouts):
    return _estimate(scores.Passes(scores.pass_at, k), outcomes, rollouts)


def pass_all(k, outcomes, rollouts):
    return _estimate(scores.Passes(scores.pass_all, k), outcomes, rollouts)


def accuracy(outcomes, rollouts):
    return pass_at(1, outcomes, rollouts)
