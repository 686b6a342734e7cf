"""Gathers grades question by question, and turns them into a summary's metrics and groups."""

from collections import Counter, defaultdict

from evalspec.core.records import Question
from evalspec.core.summary import Group, GroupHeadline, Headline, Interval
from evalspec.results.metrics import ACCURACY, Metrics, ks_of_pass_all
from evalspec.stats.groups import GroupNames, group_keys
from evalspec.stats.metrics import Grades, Measure, Metric, measured, with_value
from evalspec.stats.scores import Outcome, Passes, bootstrap_std
from evalspec.support.ordering import natural_key

# With more rollouts than this, pass@k is given for round values of k only.
_EVERY_K_UP_TO = 32
_ROUND_KS = (50, 64, 100, 128, 256, 512, 1000, 1024)


class _Tally:
    """Some questions. Most of their measures are equal, so they are counted and not listed."""

    def __init__(self, rollouts: int) -> None:
        self._rollouts = rollouts
        self.outcomes: dict[Outcome, int] = defaultdict(int)  # which is all that `Passes` need
        self._measures: dict[Metric, Counter[Measure]] = defaultdict(Counter)

    def add(self, metric: Metric, question: Question, grades: Grades) -> None:
        if not isinstance(metric, Passes) and (measure := measured(metric, question, grades)):
            self._measures[metric][measure] += 1

    def measures(self, metric: Metric) -> list[Measure]:
        found = metric.measures(self.outcomes, self._rollouts) if isinstance(metric, Passes) else self._measures[metric]
        return list(found.elements())

    def estimate(self, metric: Metric, *, with_interval: bool = True) -> tuple[float | None, Interval | None]:
        if not (graded := with_value(self.measures(metric))):
            return None, None
        return metric.value(graded), metric.interval(graded) if with_interval else None


class Scores:
    def __init__(self, metrics: Metrics, rollouts: int) -> None:
        self._metrics, self._rollouts = metrics, rollouts
        self.right, self._graded = [0] * rollouts, [0] * rollouts
        self._all = _Tally(rollouts)
        self._groups: dict[str, dict[str, _Tally]] = defaultdict(lambda: defaultdict(lambda: _Tally(rollouts)))
        self._group_names = GroupNames()
        self._has_votes = rollouts > 1
        has_score = "score" in (metrics.default, metrics.headline, *metrics.own)
        self._own = {name: metrics[name] for name in (["score", *metrics.own] if has_score else metrics.own)}
        self._of_values: dict[str, Metric] = {}
        self._headline, self._in_groups = metrics[metrics.headline], metrics[metrics.in_groups]
        of_all = [self._headline, *self._own.values(), *([metrics[f"majority@{rollouts}"]] if rollouts > 1 else [])]
        self._of_each_question = [metric for metric in dict.fromkeys(of_all) if not isinstance(metric, Passes)]

    def add(self, question: Question, grades: Grades) -> None:
        right = graded = 0
        has_values = False
        for rollout, grade in enumerate(grades):
            if grade is None:
                continue
            graded += 1
            self._graded[rollout] += 1
            if grade.correct:
                right += 1
                self.right[rollout] += 1
            if grade.vote is None:
                self._has_votes = False
            if grade.values:
                has_values = True
        outcome = right, graded, question.cluster
        self._all.outcomes[outcome] += 1
        for metric in self._of_each_question:
            self._all.add(metric, question, grades)
        if has_values:
            self._add_values(question, grades)
        if question.groups:
            self._add_to_groups(question, grades, outcome)

    def _add_to_groups(self, question: Question, grades: Grades, outcome: Outcome) -> None:
        self._group_names.add(question)
        for column in question.groups or ():
            for key in group_keys(question, column):
                group = self._groups[column][key]
                group.outcomes[outcome] += 1
                group.add(self._in_groups, question, grades)

    def _add_values(self, question: Question, grades: Grades) -> None:
        """Only those that this question has, since a rubric's tags can be thousands."""
        values = (value for grade in grades if grade and grade.values for value in grade.values.items())
        for name in dict.fromkeys(name for name, value in values if isinstance(value, int | float)):
            if name in self._own:
                continue
            if name not in self._of_values:
                self._of_values[name] = self._metrics.of_value(name)
            self._all.add(self._of_values[name], question, grades)

    def per_rollout(self) -> list[float | None]:
        return [right / graded if graded else None for right, graded in zip(self.right, self._graded, strict=True)]

    def metrics(self) -> tuple[dict[str, float | None], dict[str, Interval | None]]:
        """The metrics, and the intervals of those that have one."""
        n, headline = self._rollouts, self._metrics.headline
        values: dict[str, float | None] = {}
        intervals: dict[str, Interval | None] = {}

        def add(name: str, metric: Metric) -> None:
            has_interval = metric.has_interval or name == headline
            value, interval = self._all.estimate(metric, with_interval=has_interval)
            values.setdefault(name, value)
            if has_interval:
                intervals[name] = interval

        names = ["accuracy", *(f"pass@{k}" for k in range(1, n + 1) if k <= _EVERY_K_UP_TO or k in (*_ROUND_KS, n))]
        names += [f"pass^{k}" for k in ks_of_pass_all(n)]
        for name in [*names, f"majority@{n}"] if self._has_votes else names:
            add(name, self._metrics[name])
        rounds = [score for score in self.per_rollout() if score is not None]
        values["bootstrap_std"] = bootstrap_std(with_value(self._all.measures(ACCURACY)))
        values["best_pass@1"] = max(rounds, default=None)
        values[f"avg_pass@{n}"] = sum(rounds) / n if len(rounds) == n else None
        intervals[f"avg_pass@{n}"] = intervals["accuracy"] if len(rounds) == n else None
        for name, metric in (*self._own.items(), *self._of_values.items()):
            if name not in values:
                add(name, metric)
        if headline not in intervals:
            add(headline, self._headline)
        return values, intervals

    def headline(
        self, values: dict[str, float | None], intervals: dict[str, Interval | None], unanswered: int
    ) -> Headline:
        name, metric = self._metrics.headline, self._headline
        value, measures = values[name], self._all.measures(metric)
        if value is not None and not 0 <= value <= 1:
            return Headline(name)
        if value is not None and not with_value(measures):  # a user's `run` returned it
            is_complete = not unanswered and sum(self._graded) == self._rollouts * sum(self._all.outcomes.values())
            return Headline(name, value, None, (value, value) if is_complete else (0.0, 1.0))
        bounds = metric.widened(metric.bounds(measures), measures, unanswered, 0.0) if measures else (0.0, 1.0)
        return Headline(name, value, None if value is None else intervals[name], bounds)

    def groups(self) -> dict[str, dict[str, Group]]:
        found = {}
        for column, tallies in self._groups.items():
            named = {self._group_names.of(column, key): tally for key, tally in tallies.items()}
            found[column] = {name: self._group(named[name]) for name in sorted(named, key=natural_key)}
        return found

    def _group(self, tally: _Tally) -> Group:
        headline = GroupHeadline(*tally.estimate(self._in_groups))
        return Group(sum(tally.outcomes.values()), *tally.estimate(ACCURACY), headline)
