"""The kinds of metric. Each measures one question at a time, and then gives a value, an interval and comparisons."""

import copy
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import fsum
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from evalspec.core.records import Grade, Question
from evalspec.core.summary import Interval
from evalspec.stats.clusters import design_effect, effective_counts, members
from evalspec.stats.groups import group_keys
from evalspec.stats.intervals import fraction_estimate, mean_estimate, unbounded_interval
from evalspec.stats.paired import ROUNDING, Paired, normal_paired, paired

BOOTSTRAP_DRAWS = 1000
# Five questions all favour one side by chance more than once in twenty, yet every draw of them would agree.
_FEWEST_PAIRS = 6

# A question's grades by rollout, with None where there is no verdict.
Grades = Sequence[Grade | None]


class Measure(NamedTuple):
    """One question's part in a metric.

    `value` is from its graded rollouts, and None if there are none. `low` and `high` are what a mean's value would be
    if the `missing` ones all came out worst or best.
    """

    value: Any
    graded: int
    missing: int
    low: float = 0.0
    high: float = 1.0
    groups: tuple[str, ...] = ()
    cluster: str | None = None


class Metric:
    """Any function of the questions' measures. Its intervals and comparisons come from resampling the clusters."""

    is_mean = False
    can_be_headline = True  # from 0 to 1, and higher is better
    has_interval = True  # a headline has one anyway
    parts: tuple[str, ...] = ()  # the names that lead from an answer's grade to the inner one that it measures

    def within(self, part: str) -> "Metric":
        """The same metric, of the grade inside the part of this name."""
        inner = copy.copy(self)
        inner.parts = (part, *self.parts)
        return inner

    def measure(self, question: Question, grades: Grades) -> Measure | None:
        """None if the metric does not apply to this question."""
        raise NotImplementedError

    def value(self, measures: Sequence[Measure]) -> float | None:
        """The measures are at least one, and each has a value. That holds for `interval` and `difference` too."""
        raise NotImplementedError

    def resampled(self, measures: Sequence[Measure]) -> list[float | None]:
        """The value on each draw of the bootstrap. Lists of the same clusters get the same draws, and so are paired."""
        clusters = _by_cluster(measures)
        draws = _resamples(len(clusters))
        return [self.value([measure for index in drawn for measure in clusters[index]]) for drawn in draws]

    def interval(self, measures: Sequence[Measure]) -> Interval | None:
        if (size := len(_by_cluster(measures))) < 2:
            return None
        interval = _middle([value for value in self.resampled(measures) if value is not None])
        return _never_certain(interval, size, 0.0) if interval and self.can_be_headline else interval

    def bounds(self, measures: Sequence[Measure]) -> Interval:
        """The value if the missing grades were all worst, and all best. Here they weigh as much as the others."""
        missing = _missing_share(measures)
        graded = with_value(measures)
        low = (graded and self.value(graded)) or 0.0
        return low * (1 - missing), low * (1 - missing) + missing

    def widened(self, bounds: Interval, measures: Sequence[Measure], unknown: int, lowest: float) -> Interval:
        """The bounds once they cover further questions, of which only the number is known."""
        share = unknown / (unknown + len(measures))
        return bounds[0] + share * (lowest - bounds[0]), bounds[1] + share * (1 - bounds[1])

    def difference(self, a: Sequence[Measure], b: Sequence[Measure]) -> Paired:
        """B minus A, from their measures of the same questions."""
        gap = (self.value(b) or 0) - (self.value(a) or 0)
        if (size := len(_by_cluster(b))) < _FEWEST_PAIRS:
            return Paired(gap, (-1.0, 1.0), 1.0)
        gaps = [(y or 0) - (x or 0) for x, y in zip(self.resampled(a), self.resampled(b), strict=True)]
        rarer_side = min(sum(each <= 0 for each in gaps), sum(each >= 0 for each in gaps))
        p_value = min(1.0, 2 * (rarer_side + 1) / (len(gaps) + 1))
        return Paired(gap, _never_certain(_middle(gaps) or (-1.0, 1.0), size, -1.0), p_value)

    def lowest_difference(self, a: Sequence[Measure], b: Sequence[Measure]) -> float:
        """The low end of the interval of B minus A, with every missing grade counted against B."""
        both = [(x, y) for x, y in zip(a, b, strict=True) if x.value is not None and y.value is not None]
        if not both:
            return -1.0
        low = self.difference([x for x, _ in both], [y for _, y in both]).interval[0]
        missing = min(1.0, _missing_share(a) + _missing_share(b))
        return low * (1 - missing) - missing


class Pooled(Metric):
    """A function of sums over all answers, such as chrF. `counts` gives an answer's terms of those sums."""

    def __init__(
        self,
        counts: Callable[[Grade], Sequence[float] | None],
        combine: Callable[[list[float]], float | None],
        *,
        has_interval: bool = True,
    ) -> None:
        self._counts, self._combine, self.has_interval = counts, combine, has_interval

    def measure(self, question: Question, grades: Grades) -> Measure:
        terms = [found for grade in grades if grade and (found := self._counts(grade)) is not None]
        return Measure(tuple(_sums(terms)) if terms else None, len(terms), grades.count(None))

    def value(self, measures: Sequence[Measure]) -> float | None:
        return self._combine(_sums([measure.value for measure in measures]))

    def resampled(self, measures: Sequence[Measure]) -> list[float | None]:
        clusters = sums_by_cluster(measures)
        columns = list(zip(*clusters, strict=True))
        picks = (itemgetter(*drawn) for drawn in _resamples(len(clusters)))
        return [self._combine([sum(pick(column)) for column in columns]) for pick in picks]


class Mean(Metric):
    """The mean over questions of a number for each answer, which is None where the metric does not apply.

    With `is_share` the number is 1 or 0. With `is_clipped` it may be negative, and only the mean is kept from that.
    With `by_answer` a question weighs as much as it has graded rollouts.
    """

    is_mean = True

    def __init__(
        self,
        number: Callable[[Grade], float | None],
        *,
        is_share: bool = False,
        is_clipped: bool = False,
        by_answer: bool = False,
    ) -> None:
        self._number = number
        self._is_share, self._is_clipped, self._by_answer = is_share, is_clipped, by_answer

    def measure(self, question: Question, grades: Grades) -> Measure | None:
        numbers = [number for grade in grades if grade and (number := self._number(grade)) is not None]
        total, graded, missing = sum(numbers), len(numbers), grades.count(None)
        if not graded + missing:
            return None
        lowest = question.lowest_score if self._is_clipped else 0
        low, high = (total + missing * lowest) / (graded + missing), (total + missing) / (graded + missing)
        return Measure(total / graded if graded else None, graded, missing, low, high)

    def value(self, measures: Sequence[Measure]) -> float | None:
        weights = [measure.graded for measure in measures] if self._by_answer else None
        return self.clip(fmean([measure.value for measure in measures], weights))

    def interval(self, measures: Sequence[Measure]) -> Interval | None:
        values = effective_counts([measure.value for measure in measures], clusters_of(measures))
        if self._is_share:
            return mean_estimate(values, measures[0].graded + measures[0].missing).interval
        return self.interval_of(values)

    def interval_of(self, values: dict[float, float]) -> Interval | None:
        """The interval of a mean, from how often each value occurs."""
        if values.keys() <= {0, 1}:
            return mean_estimate(values, 1).interval
        if max(values) > 1 or (min(values) < 0 and not self._is_clipped):
            return unbounded_interval(values)
        low, high = fraction_estimate(values).interval
        return self.clip(low), self.clip(high)

    def bounds(self, measures: Sequence[Measure]) -> Interval:
        lows, highs = [measure.low for measure in measures], [measure.high for measure in measures]
        return self.clip(fmean(lows)), self.clip(fmean(highs))

    def difference(self, a: Sequence[Measure], b: Sequence[Measure]) -> Paired:
        return paired([measure.value for measure in a], [measure.value for measure in b], clusters_of(b))

    def lowest_difference(self, a: Sequence[Measure], b: Sequence[Measure]) -> float:
        return paired([measure.high for measure in a], [measure.low for measure in b], clusters_of(b)).interval[0]

    def clip(self, mean: float) -> float:
        return max(0.0, mean) if self._is_clipped else mean


class Macro(Metric):
    """The unweighted mean of another metric over the groups of one column."""

    def __init__(self, inner: Metric, column: str) -> None:
        self._inner, self._column = inner, column
        self.has_interval = inner.is_mean

    def measure(self, question: Question, grades: Grades) -> Measure | None:
        groups = group_keys(question, self._column)
        measure = self._inner.measure(question, grades)
        return measure._replace(groups=groups) if measure and groups else None

    def value(self, measures: Sequence[Measure]) -> float | None:
        values = [value for group in _by_group(measures) if (value := self._inner.value(group)) is not None]
        return fmean(values) if values else None

    def interval(self, measures: Sequence[Measure]) -> Interval | None:
        if not isinstance(self._inner, Mean):
            return super().interval(measures)
        interval = self._inner.interval_of(_weighted([measure.value for measure in measures], measures))
        value = self.value(measures) or 0.0
        return interval and (min(value, interval[0]), max(value, interval[1]))  # groups may have been clipped

    def bounds(self, measures: Sequence[Measure]) -> Interval:
        each = [self._inner.bounds(group) for group in _by_group(measures)]
        return fmean(low for low, _ in each), fmean(high for _, high in each)

    def widened(self, bounds: Interval, measures: Sequence[Measure], unknown: int, lowest: float) -> Interval:
        """A question whose group is not known may weigh as much as a whole group."""
        reach = (1 - lowest) * unknown / max(1, len(_by_group(measures)))
        return max(lowest, bounds[0] - reach), min(1.0, bounds[1] + reach)

    def difference(self, a: Sequence[Measure], b: Sequence[Measure]) -> Paired:
        if not self._is_weighted_mean(a, b):
            return super().difference(a, b)
        return normal_paired(_weighted([y.value - x.value for x, y in zip(a, b, strict=True)], b))

    def lowest_difference(self, a: Sequence[Measure], b: Sequence[Measure]) -> float:
        if not self._is_weighted_mean(a, b):
            return super().lowest_difference(a, b)
        return normal_paired(_weighted([y.low - x.high for x, y in zip(a, b, strict=True)], b)).interval[0]

    def _is_weighted_mean(self, a: Sequence[Measure], b: Sequence[Measure]) -> bool:
        """It is not once a group's mean is clipped: a gain below 0 would then hide a loss in another group."""
        groups = [*_by_group(with_value(a)), *_by_group(with_value(b))]
        return self._inner.is_mean and all(sum(measure.value for measure in group) >= 0 for group in groups)


def recorded(name: str, *, is_share: bool = False, is_clipped: bool = False) -> Mean:
    """The mean of one of the grades' `values`."""

    def number(grade: Grade) -> float | None:
        value = grade.values.get(name) if grade.values else None
        return value if isinstance(value, int | float) else None

    return Mean(number, is_share=is_share, is_clipped=is_clipped)


def counted(name: str) -> Callable[[Grade], list[float] | None]:
    """Reads one of a grade's `counts`, for `Pooled`."""
    return lambda grade: grade.counts.get(name) if grade.counts else None


def measured(metric: Metric, question: Question, grades: Grades) -> Measure | None:
    """The question's measure, with its cluster."""
    for part in metric.parts:
        grades = list(_inner_grades(grades, part))
    measure = metric.measure(question, grades) if grades else None
    return measure._replace(cluster=question.cluster) if measure and question.cluster is not None else measure


def _inner_grades(grades: Grades, name: str) -> Iterator[Grade | None]:
    """A part that reached no verdict is missing, and one that does not apply to the question is left out."""
    for grade in grades:
        if grade is None:
            yield None
        elif part := next((part for part in grade.parts or () if part.name == name), None):
            yield None if part.correct is None else part.grade


def clusters_of(measures: Sequence[Measure]) -> list[str | None]:
    return [measure.cluster for measure in measures]


def with_value(measures: Sequence[Measure]) -> list[Measure]:
    return [measure for measure in measures if measure.value is not None]


def _sums(rows: Sequence[Sequence[float]]) -> list[float]:
    return [sum(column) for column in zip(*rows, strict=True)]


def _by_cluster(measures: Sequence[Measure]) -> list[list[Measure]]:
    return [[measures[position] for position in own] for own in members(clusters_of(measures))]


def sums_by_cluster(measures: Sequence[Measure]) -> list[list[float]]:
    """For a pooled metric, a cluster is like one long question."""
    return [_sums([measure.value for measure in own]) for own in _by_cluster(measures)]


def _missing_share(measures: Sequence[Measure]) -> float:
    missing = sum(measure.missing for measure in measures)
    return missing and missing / (missing + sum(measure.graded for measure in measures))


def _resamples(size: int) -> Iterator[list[int]]:
    rng = random.Random(0)  # so that a stored run always gives the same interval
    return (rng.choices(range(size), k=size) for _ in range(BOOTSTRAP_DRAWS))


def _middle(values: list[float]) -> Interval | None:
    """The range of the central 95%."""
    ordered, tail = sorted(values), len(values) // 40
    return (ordered[tail], ordered[-tail - 1]) if ordered else None


def _never_certain(interval: Interval, questions: int, lowest: float) -> Interval:
    """Resampling finds no spread if all questions agree. By the rule of three, 3 in n of further ones may not."""
    low, high = interval
    if high - low > ROUNDING or not lowest <= low <= 1:
        return interval
    share = min(1.0, 3 / questions)
    return low - share * (low - lowest), high + share * (1 - high)


def _by_group(measures: Sequence[Measure]) -> list[list[Measure]]:
    groups: dict[str, list[Measure]] = defaultdict(list)
    for measure in measures:
        for group in measure.groups:
            groups[group].append(measure)
    return list(groups.values())


def _weighted(values: list[float], measures: Sequence[Measure]) -> dict[float, float]:
    """How often each value occurs once all groups weigh the same. The counts add up to the effective size."""
    sizes = Counter(group for measure in measures for group in measure.groups)
    weights = [sum(1 / sizes[group] for group in measure.groups) for measure in measures]
    scale = fsum(weights) / fsum(weight**2 for weight in weights)  # Kish's
    scale /= design_effect(values, clusters_of(measures), weights)
    counts: dict[float, float] = defaultdict(float)
    for value, weight in zip(values, weights, strict=True):
        counts[value] += weight * scale
    return counts
