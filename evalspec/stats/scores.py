"""The metrics that count a question's right rollouts."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import comb, sqrt

from evalspec.core.records import Question
from evalspec.stats.clusters import design_effect
from evalspec.stats.intervals import moments
from evalspec.stats.metrics import Grades, Mean, Measure, Pooled, clusters_of
from evalspec.support.containers import grouped

# A question's right and graded rollouts, and its cluster.
Outcome = tuple[int, int, str | None]


def pass_at(k: int, right: int, graded: int) -> float:
    """The chance that any of k of the graded rollouts is right."""
    choices = comb(graded, k)
    return (choices - comb(graded - right, k)) / choices


def pass_all(k: int, right: int, graded: int) -> float:
    """The chance that all of k of the graded rollouts are right."""
    return comb(right, k) / comb(graded, k)


class Passes(Mean):
    """pass@k or pass^k, over the questions with at least k grades."""

    def __init__(self, chance: Callable[[int, int, int], float], k: int) -> None:
        super().__init__(lambda grade: grade.correct, is_share=True)
        self._k, self._chance = k, functools.cache(functools.partial(chance, k))

    def measure(self, question: Question, grades: Grades) -> Measure:
        verdicts = [grade.correct for grade in grades if grade]
        return self._of_outcome(verdicts.count(True), len(verdicts), None, len(grades))

    def measures(self, outcomes: Mapping[Outcome, int], rollouts: int) -> Counter[Measure]:
        """From how many questions have each outcome, which is quicker than measuring them one by one."""
        found: Counter[Measure] = Counter()
        for outcome, questions in outcomes.items():
            found[self._of_outcome(*outcome, rollouts)] += questions
        return found

    def _of_outcome(self, right: int, graded: int, cluster: str | None, rollouts: int) -> Measure:
        value, missing = self._chance(right, graded) if graded >= self._k else None, rollouts - graded
        low, high = self._chance(right, rollouts), self._chance(right + missing, rollouts)
        return Measure(value, graded, missing, low, high, cluster=cluster)


class Majority(Mean):
    def __init__(self) -> None:
        super().__init__(lambda grade: grade.correct, is_share=True)

    def measure(self, question: Question, grades: Grades) -> Measure | None:
        graded = [grade for grade in grades if grade]
        if any(grade.vote is None for grade in graded):
            return None
        if len(graded) < len(grades):
            return Measure(None, 0, 1)
        value = majority((grade.vote, bool(grade.correct)) for grade in graded if grade.vote)
        return Measure(value, 1, 0, value, value)  # one trial, however many rollouts voted


class BestRollout(Pooled):
    """From the sums of whether each rollout is right, and of whether it is graded."""

    def __init__(self) -> None:
        super().__init__(lambda grade: None, _best_share)

    def measure(self, question: Question, grades: Grades) -> Measure:
        terms = tuple(term for grade in grades for term in (bool(grade and grade.correct), grade is not None))
        missing = grades.count(None)
        return Measure(terms if missing < len(grades) else None, len(grades) - missing, missing)


def _best_share(sums: list[float]) -> float:
    return max(right / graded for right, graded in zip(sums[::2], sums[1::2], strict=True) if graded)


def bootstrap_std(measures: Sequence[Measure]) -> float | None:
    """The standard deviation of their mean over all halves of the questions. None for fewer than two."""
    values = [measure.value for measure in measures]
    n, half = len(values), len(values) // 2
    if n < 2:
        return None
    _, variance = moments(Counter(values))
    return sqrt(variance / half * (n - half) / (n - 1)) * sqrt(design_effect(values, clusters_of(measures)))


def majority(votes: Iterable[tuple[str, bool]]) -> float:
    """The score of one question's most frequent answer, from (answer, right) pairs. Ties are averaged."""
    groups = grouped(votes, lambda vote: vote[0]).values()
    most = max(map(len, groups), default=0)
    winning = [right for group in groups if len(group) == most for _, right in group]
    return sum(winning) / len(winning) if winning else 0.0
