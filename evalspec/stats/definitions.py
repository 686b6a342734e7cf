"""Builds each of a template's metrics from its definition."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from evalspec.core import metrics as defined
from evalspec.core.records import Grade, Question
from evalspec.core.summary import Interval
from evalspec.stats.confidence import calibration_error
from evalspec.stats.corpus import CorpusScore
from evalspec.stats.metrics import Grades, Mean, Measure, Metric, Pooled, counted, recorded
from evalspec.support.templating import expression

# e to a higher power is more than a float holds.
_LARGEST_EXPONENT = 709


def metric_of(definition: defined.Definition) -> Metric:
    match definition:
        case defined.Credit():
            return Mean(lambda grade: grade.credit)
        case defined.Value(name, is_share):
            return recorded(name, is_share=is_share)
        case defined.LabelShare(label):
            return Mean(lambda grade: grade.label == label, is_share=True, by_answer=True)
        case defined.LabelFormula(formula, labels):
            return _formula(formula, labels)
        case defined.Rating(low, high):
            return _Rescaled(lambda grade: grade.credit, lambda share: low + (high - low) * share)
        case defined.CalibrationError(method):
            return _CalibrationError(method)
        case defined.Ratio(name):
            return Pooled(counted(name), lambda sums: sums[0] / sums[1])
        case defined.Corpus(name):
            return CorpusScore(name)
        case defined.Perplexity():
            return _Rescaled(lambda grade: grade.counts["perplexity"][0] if grade.counts else None, _perplexity)
        case defined.CorpusLoss(name):
            return _CorpusLoss(name)
        case defined.PartRate(part):
            return _rate(part)
        case defined.OfPart(part, inner):
            return metric_of(inner).within(part)


def _rate(name: str) -> Metric:
    def passed(grade: Grade) -> bool | None:
        return next((part.correct for part in grade.parts or () if part.name == name), None)

    return Mean(passed, is_share=True)


def _formula(formula: str, labels: list[str]) -> Metric:
    """One of judge.metrics: an expression on the shares of the labels."""
    template = expression(formula)

    def combine(counts: list[float]) -> float | None:
        shares = {label: count / counts[-1] for label, count in zip(labels, counts, strict=False)}
        try:
            value = float(template.render({"share": shares, **shares}))
        except (ValueError, TypeError) as error:
            return 0.0 if isinstance(error.__cause__, ZeroDivisionError) else None
        return 1.0 if math.isclose(value, 1) else value  # shares can add up to just over 1, which no headline may be

    return Pooled(lambda grade: [*(grade.label == label for label in labels), 1], combine, has_interval=False)


class _Rescaled(Mean):
    """A mean that is shown on another scale, such as a judge's own."""

    can_be_headline = False

    def __init__(self, number: Callable[[Grade], float | None], scale: Callable[[float], float | None]) -> None:
        super().__init__(number)
        self._scale = scale

    def value(self, measures: Sequence[Measure]) -> float | None:
        return self._scale(fmean(measure.value for measure in measures))

    def interval(self, measures: Sequence[Measure]) -> Interval | None:
        ends = [scaled for end in super().interval(measures) or () if (scaled := self._scale(end)) is not None]
        return (min(ends), max(ends)) if len(ends) == 2 else None


class _CalibrationError(Metric):
    can_be_headline = has_interval = False

    def __init__(self, method: str) -> None:
        self._method = method

    def measure(self, question: Question, grades: Grades) -> Measure:
        stated = [(grade.confidence, grade.correct) for grade in grades if grade and grade.confidence is not None]
        return Measure(tuple(stated) or None, len(stated), grades.count(None))

    def value(self, measures: Sequence[Measure]) -> float | None:
        return calibration_error([pair for measure in measures for pair in measure.value], self._method)


class _CorpusLoss(Pooled):
    """The sum of all log-probabilities over the sum of all lengths, as in lm-evaluation-harness."""

    can_be_headline = False

    def __init__(self, name: str) -> None:
        def terms(grade: Grade) -> list[float] | None:
            found = counted(name)(grade)
            return found and [*found, not found[1]]

        def combine(sums: list[float]) -> float | None:
            logprob, length, of_unknown_length = sums
            if of_unknown_length:
                return None
            return _perplexity(logprob / length) if name == "token_perplexity" else -logprob / length / math.log(2)

        super().__init__(terms, combine)


def _perplexity(logprob: float) -> float | None:
    return math.exp(-min(logprob, 0)) if -logprob < _LARGEST_EXPONENT else None
