"""The paired difference between two runs, and the ranking of many."""

import functools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from evalspec.core.records import Question
from evalspec.core.summary import Interval
from evalspec.results.likeness import Pairs, grading_differences, refuse_as_gate
from evalspec.results.metrics import ACCURACY, Metrics, measures_of
from evalspec.results.pairing import Lineup, caveats, in_data_order, pair, partners, refuse_stopped
from evalspec.stats.average import AverageKind, Part, paired_average
from evalspec.stats.groups import GroupNames, ids_by_group
from evalspec.stats.metrics import Measure, Metric, clusters_of, measured, with_value
from evalspec.stats.paired import SIGNIFICANT, holm, questions_to_settle
from evalspec.store.run import StoredRun
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.ordering import natural_key


class Side(Struct):
    """One run, on the questions that both have graded. `value` is that of the metric compared."""

    path: str
    model: str
    accuracy: float | None
    value: float | None


class Difference(Struct):
    samples: int
    difference: float
    interval: Interval
    p_value: float

    @property
    def verdict(self) -> str:
        if self.p_value >= SIGNIFICANT:
            return "tied"
        return "worse" if self.difference < 0 else "better"


class Gate(Struct):
    margin: float
    lowest: float
    passed: bool


class Comparison(Difference):
    metric: str
    a: Side
    b: Side
    only_a: int
    only_b: int
    flipped: dict[str, list[str]]
    questions_to_settle: int | None
    groups: dict[str, dict[str, Difference]]
    graded_alike: bool
    gate: Gate | None
    notes: list[str]


class _Both(NamedTuple):
    """One question's measure in each run."""

    a: Measure
    b: Measure

    @property
    def is_graded(self) -> bool:
        return self.a.value is not None and self.b.value is not None


def compare(
    a: StoredRun, b: StoredRun, margin: float | None = None, metric: str | None = None, *, strict: bool = False
) -> Comparison:
    """B minus A on the questions that both have graded. With a margin, also whether B passes that gate.

    A gate, `strict` or with a margin, has a verdict even if there is no such question.
    """
    refuse_stopped(a)
    refuse_stopped(b)
    pairs = pair(a, b)
    name = common_metric(a, b, metric)
    metrics = Metrics.of(b)
    kind = metrics[name]
    of_a, of_b = measures_of(a, Metrics.of(a)[name]), measures_of(b, kind)
    shared = _joined(pairs, of_a, of_b)
    graded = {id: both for id, both in shared.items() if both.is_graded}
    if not shared:
        fix = "Name another --metric." if name in b.saved.metrics else did_you_mean(name, b.saved.metrics)
        raise EvalspecError(f"{a.path} and {b.path} share no question with a value of {name}. {fix}")
    if not graded and margin is None and not strict:
        raise EvalspecError(f"{a.path} and {b.path} have no question that is graded in both. Finish the runs first.")

    notes = [*caveats(a, b, pairs), *_left_out(name, pairs, of_a, of_b)]
    gate = None
    if margin is not None:
        refuse_as_gate("--gate", a, b, pairs)
        lowest = _lowest_difference(a, b, pairs, (of_a, of_b), kind)
        if absent := len(a.questions) - len(pairs):
            notes.append(f"B lacks {absent:,} of A's questions. The gate counts them as B's missing grades.")
        gate = Gate(margin, lowest, lowest >= -margin)

    passes = shared if kind is ACCURACY else _joined(pairs, measures_of(a, ACCURACY), measures_of(b, ACCURACY))
    passes = {id: both for id, both in passes.items() if both.is_graded}
    only_a = [id for id, both in passes.items() if both.a.value and not both.b.value]
    only_b = [id for id, both in passes.items() if both.b.value and not both.a.value]
    overall = _test(kind, graded.values())
    graded_a, graded_b = _sides(graded.values())
    values_a, values_b = [measure.value for measure in graded_a], [measure.value for measure in graded_b]
    if kind.is_mean and min(sum(values_a), sum(values_b)) < 0:
        notes.append("A mean below 0 is shown as 0. The difference is that of the means before they are clipped.")
    is_open = kind.is_mean and overall.verdict == "tied"
    in_groups = metrics[metrics.default] if name.startswith("macro:") else kind
    return Comparison(
        **asdict(overall),
        metric=name,
        a=_side(a, kind, graded_a, [both.a for both in passes.values()]),
        b=_side(b, kind, graded_b, [both.b for both in passes.values()]),
        only_a=len(only_a),
        only_b=len(only_b),
        flipped={"only_a": only_a, "only_b": only_b},
        questions_to_settle=questions_to_settle(values_a, values_b, clusters_of(graded_b)) if is_open else None,
        groups=_by_group(in_groups, [y for _, y in pairs if y.id in graded], graded),
        graded_alike=not grading_differences(a, b, pairs),
        gate=gate,
        notes=notes,
    )


def common_metric(a: StoredRun, b: StoredRun, wanted: str | None, flag: str = "--metric ") -> str:
    """The name of the metric to compare on: the one that is `wanted`, or else the headline of both."""
    both = Metrics.of(a), Metrics.of(b)
    first, second = (metrics.headline for metrics in both)
    if wanted is None and first != second:
        is_one_class = a.settings.is_user_template and a.settings.template == b.settings.template
        if is_one_class and not (a.settings.metric or b.settings.metric):
            return "score"  # it happened to give no fraction in one of the runs
        raise EvalspecError(
            f"{a.path} is ranked by {first}, and {b.path} by {second}. Choose one, with {flag}{first} or "
            f"{flag}{second}."
        )
    name = wanted or first
    for run, metrics in zip((a, b), both, strict=True):
        if problem := metrics.metric_error(name) or _metric_error_in_results(name, run, metrics):
            raise EvalspecError(f"{run.path}: {problem}")
    if name.startswith("macro:") and both[0].default != both[1].default:
        raise EvalspecError(
            f"{name} averages {both[0].default} in {a.path}, and {both[1].default} in {b.path}. Choose another metric."
        )
    return name


def _metric_error_in_results(name: str, run: StoredRun, metrics: Metrics) -> str | None:
    """Why the run cannot be compared on this metric, as only its results can show, with the fix."""
    if name.startswith("majority@") and run.saved.counts.graded and name not in run.saved.metrics:
        return f'"{name}" counts equal answers, and these are free text. Name another metric.'
    if (value := run.saved.metrics.get(name)) is not None and not 0 <= value <= 1:
        return f'its "{name}" is {value:g}, and only scores from 0 to 1 can be compared. Name another metric.'
    is_recorded = run.settings.is_user_template and "score" not in (metrics.default, metrics.headline)
    if name == "score" and is_recorded and name in run.saved.metrics:
        return 'its "score" is a value of the template\'s own. Return it from grade, or give it another name.'
    return None


class Measured:
    """What tests on one metric need of a run. It is small, so that a table can keep it for all its runs."""

    def __init__(self, run: StoredRun, metric: str) -> None:
        self._metric, self._lineup = Metrics.of(run)[metric], _kept_once(Lineup.of(run))
        distinct: dict[Measure, Measure] = {}
        found = measures_of(run, self._metric).items()
        graded = {id: distinct.setdefault(measure, measure) for id, measure in found if measure.value is not None}
        self._measures = [graded.get(question.id) for question in in_data_order(run)]
        self._tests: dict[Measured, Difference | None] = {}

    def minus(self, other: "Measured") -> Difference | None:
        """None where they cannot be tested."""
        if other not in self._tests:
            places = partners(other._lineup, self._lineup)
            sides = ((other._measures[in_a], self._measures[in_b]) for in_b, in_a in places.items())
            graded = [(a, b) for a, b in sides if a and b]
            # On the few questions that two different draws have in common, any gap would pass for a tie.
            are_enough = len(places) >= max(len(other._measures), len(self._measures)) / 2
            self._tests[other] = _test(self._metric, graded) if graded and are_enough else None
        return self._tests[other]


@functools.lru_cache(maxsize=8)
def _kept_once(lineup: Lineup) -> Lineup:
    """The runs of a benchmark mostly have the same questions."""
    return lineup


def corrected(tests: list[Difference | None]) -> list[Difference | None]:
    """With Holm's correction for all of them."""
    p_values = iter(holm([test.p_value for test in tests if test]))
    return [test and replace(test, p_value=next(p_values)) for test in tests]


def average_difference(tests: list[Difference], kind: AverageKind) -> Difference:
    """The difference of two averages, from that on each benchmark."""
    parts = [Part(test.difference, test.interval, test.samples) for test in tests]
    return Difference(sum(test.samples for test in tests), *paired_average(parts, kind))


def _joined(pairs: Pairs, of_a: dict[str, Measure], of_b: dict[str, Measure]) -> dict[str, _Both]:
    """By B's id."""
    return {y.id: _Both(of_a[x.id], of_b[y.id]) for x, y in pairs if x.id in of_a and y.id in of_b}


def _left_out(metric: str, pairs: Pairs, of_a: dict[str, Measure], of_b: dict[str, Measure]) -> Iterator[str]:
    """Notes on the answers to shared questions that play no part in the difference."""
    for side, measures in zip("AB", _sides(_joined(pairs, of_a, of_b).values()), strict=True):
        if missing := sum(measure.missing > 0 for measure in measures):
            yield (
                f"{side} has errors, or ungraded or pending answers, on {missing:,} questions. "
                "Those answers are left out."
            )
    lone = [of_a.get(x.id) or of_b[y.id] for x, y in pairs if (x.id in of_a) != (y.id in of_b)]
    if count := len(with_value(lone)):
        yield f"{metric} applies to {count:,} shared questions in only one of the runs. They are left out."


def _lowest_difference(
    a: StoredRun, b: StoredRun, pairs: Pairs, measures: tuple[dict[str, Measure], dict[str, Measure]], metric: Metric
) -> float:
    """With all doubt against B: the questions that it lacks, and those that either run's files do not answer."""
    of_a, of_b = measures
    not_in_b = [_Both(x, y) for x, y in _lacking(b, a, {x.id for x, _ in pairs}, of_a, metric)]
    not_in_a = [_Both(x, y) for y, x in _lacking(a, b, {y.id for _, y in pairs}, of_b, metric)]
    not_in_a = not_in_a[: a.saved.counts.unanswered]  # the others are new questions, which A was never meant to answer
    in_neither = max(0, a.saved.counts.unanswered - len(not_in_a), b.saved.counts.unanswered - len(not_in_b))
    first, second = _sides([*_joined(pairs, of_a, of_b).values(), *not_in_b, *not_in_a])
    return metric.widened((metric.lowest_difference(first, second), 1.0), second, in_neither, -1.0)[0]


def _lacking(
    run: StoredRun, other: StoredRun, shared: set[str], of_other: dict[str, Measure], metric: Metric
) -> Iterator[tuple[Measure, Measure]]:
    """For each question that only the other run has, its measure there, and as missing grades of `run`."""
    unshared = of_other.keys() - shared
    for question in other.questions:
        if question.id in unshared and (missing := measured(metric, question, [None] * run.settings.rollouts)):
            yield of_other[question.id], missing


def _sides(shared: Collection[tuple[Measure, Measure]]) -> list[list[Measure]]:
    """A's measures and B's. The clusters are the data's, even if only one run's spec named them."""
    a, b = [measure for measure, _ in shared], [measure for _, measure in shared]
    if clusters_of(a) == clusters_of(b):
        return [a, b]
    clusters = min(clusters_of(b), clusters_of(a), key=lambda own: own.count(None))
    return [[measure._replace(cluster=own) for measure, own in zip(side, clusters, strict=True)] for side in (a, b)]


def _test(metric: Metric, graded: Collection[tuple[Measure, Measure]]) -> Difference:
    if not graded:
        return Difference(0, 0.0, (-1.0, 1.0), 1.0)
    return Difference(len(graded), *metric.difference(*_sides(graded)))


def _side(run: StoredRun, metric: Metric, measures: list[Measure], passes: list[Measure]) -> Side:
    accuracy = ACCURACY.value(passes) if passes else None
    return Side(str(run.path), run.saved.model, accuracy, metric.value(measures) if measures else None)


def _by_group(metric: Metric, questions: list[Question], graded: dict[str, _Both]) -> dict[str, dict[str, Difference]]:
    found, names = {}, GroupNames(questions)
    for column, groups in ids_by_group(questions).items():
        tests = {names.of(column, key): _test(metric, [graded[id] for id in ids]) for key, ids in groups.items()}
        found[column] = {name: tests[name] for name in sorted(tests, key=natural_key)}
    return found
