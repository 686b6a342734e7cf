"""Finds a run's metrics by name: those that every run has, and those of its template."""

import re
from collections.abc import Iterable

from evalspec.core.metrics import MetricSet
from evalspec.settings import Settings
from evalspec.stats.definitions import metric_of
from evalspec.stats.metrics import Macro, Mean, Measure, Metric, measured, recorded
from evalspec.stats.scores import BestRollout, Majority, Passes, pass_all, pass_at
from evalspec.store.run import StoredRun
from evalspec.support.errors import did_you_mean

ACCURACY = Passes(pass_at, 1)
SCORE = Mean(lambda grade: grade.credit, is_clipped=True)

_EVERY_K_UP_TO = 8


def ks_of_pass_all(rollouts: int) -> range:
    return range(1 if rollouts <= _EVERY_K_UP_TO else rollouts, rollouts + 1)


class Metrics:
    """`default` is the template's headline, and `headline` the spec's. `columns` are those of group_by."""

    def __init__(self, settings: Settings, defined: MetricSet, columns: Iterable[str], *, has_scores: bool) -> None:
        """`has_scores` says whether a user's template gives fractions, which only its grades can tell."""
        self._rollouts, self._defined = settings.rollouts, defined
        self.default = defined.headline or ("score" if has_scores else "accuracy")
        self.headline = settings.metric or self.default
        # Within one group, a macro average is just the default.
        self.in_groups = self.default if self.headline.startswith("macro:") else self.headline
        rollouts = settings.rollouts
        self._common: dict[str, Metric] = {"accuracy": ACCURACY, "score": SCORE, f"avg_pass@{rollouts}": ACCURACY}
        self._common |= {f"pass^{k}": Passes(pass_all, k) for k in ks_of_pass_all(rollouts)}
        self._common["best_pass@1"] = BestRollout()
        if rollouts > 1:
            self._common[f"majority@{rollouts}"] = Majority()
        # Those that a summary lists after the common ones.
        self.own = {name: metric_of(definition) for name, definition in defined.own.items()}
        if "score" in self.own and self.default != "score":  # such as a formula in judge.metrics
            self._common["score"] = self.own["score"]
        if settings.data.fields.evidence:
            self.own = self.own | {"recall": recorded("recall")}
        self._common |= {f"macro:{column}": Macro(self[self.default], column) for column in columns}

    @classmethod
    def of(cls, run: StoredRun) -> "Metrics":
        has_scores = run.metrics.headline is None and any(
            result.verdict and result.verdict.score is not None for _, results in run.results() for result in results
        )
        questions = run.questions if run.settings.group_by else ()
        columns = dict.fromkeys(column for question in questions for column in question.groups or ())
        return cls(run.settings, run.metrics, columns, has_scores=has_scores)

    def __getitem__(self, name: str) -> Metric:
        return self._known(name) or self.of_value(name)

    def of_value(self, name: str) -> Metric:
        """The metric of a name in the grades' `values`."""
        return recorded(name, is_clipped=name.startswith(self._defined.score_prefixes))

    def metric_error(self, name: str) -> str | None:
        """Why runs cannot be ranked by this metric, with the fix."""
        metric = self._known(name)
        if name == "bootstrap_std" or (metric and not metric.can_be_headline):
            return f'"{name}" is no score from 0 to 1 where higher is better. Name another metric.'
        if metric or name.startswith(self._defined.score_prefixes):
            return None
        if name.startswith("macro:"):
            return f'"{name}" needs group_by to name "{name.removeprefix("macro:")}". Add it.'
        if re.fullmatch(r"(pass@|pass\^|majority@|avg_pass@)\d+", name):
            return f'there is no "{name}" with rollouts at {self._rollouts}. Change one of them.'
        known = [*self._common, "pass@1", *(name for name, own in self.own.items() if own.can_be_headline)]
        return None if self._defined.is_open else f'unknown metric "{name}". {did_you_mean(name, known)}'

    def _known(self, name: str) -> Metric | None:
        if (found := re.fullmatch(r"pass@([1-9]\d{0,5})", name)) and int(found[1]) <= self._rollouts:
            return Passes(pass_at, int(found[1]))
        return self._common.get(name) or self.own.get(name)


def measures_of(run: StoredRun, metric: Metric) -> dict[str, Measure]:
    """By id, for the questions to which the metric applies."""
    found = (
        (question.id, measured(metric, question, [result.verdict for result in results]))
        for question, results in run.results()
    )
    return {key: measure for key, measure in found if measure}
