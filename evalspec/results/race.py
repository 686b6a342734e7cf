"""Follows a live run against a finished one, until the difference between them is known."""

from collections import Counter

from evalspec.core.records import Question
from evalspec.core.summary import Against
from evalspec.results.difference import common_metric
from evalspec.results.likeness import refuse_unlike
from evalspec.results.metrics import Metrics, measures_of
from evalspec.results.pairing import caveats, pair, refuse_stopped
from evalspec.stats.clusters import members
from evalspec.stats.metrics import Measure, measured
from evalspec.stats.sequence import ConfidenceSequence
from evalspec.store.run import StoredRun
from evalspec.support.errors import EvalspecError, log


class Race:
    def __init__(self, baseline: StoredRun, run: StoredRun) -> None:
        refuse_stopped(baseline)
        theirs, ours = Metrics.of(baseline), Metrics.of(run)
        if run.settings.is_user_template and not run.settings.metric and theirs.headline in ("accuracy", "score"):
            name = "score"  # the same as accuracy, unless the template turns out to give fractions
        else:
            name = common_metric(baseline, run, run.settings.metric, flag="metric=")
        if not ours[name].is_mean:
            raise EvalspecError(
                f"--against tests a mean over questions, and {name} is none. Set metric=NAME to one that is, "
                "or finish the run and use evalspec compare."
            )
        pairs = pair(baseline, run)
        refuse_unlike("--against", baseline, run, pairs)
        for note in caveats(baseline, run, pairs):
            log.warning(note)
        self._baseline, self._run, self._metric = str(baseline.path), run, ours[name]
        measures = measures_of(baseline, theirs[name])
        partner = {b.id: a for a, b in pairs if a.id in measures}
        pairs = [(partner[b.id], b) for b in run.questions if b.id in partner]  # in the order in which they are asked
        # A cluster is one draw, whose value is the sum of its questions' differences.
        positions = members([a.cluster if b.cluster is None else b.cluster for a, b in pairs])
        self._clusters = [[(measures[pairs[at][0].id], pairs[at][1]) for at in own] for own in positions]
        # The test takes differences from -1 to 1, and penalties and clusters can make them wider.
        lowest_score = min((question.lowest_score for both in pairs for question in both), default=0)
        self._scale = (1 - lowest_score) * max(map(len, positions), default=1)
        self._usual_size = len(pairs) / len(positions) if pairs else 1
        self._finished: Counter[str] = Counter()
        self._next = self._compared = 0
        self._sequence = ConfidenceSequence()

    def finished(self, question: Question) -> bool:
        """Take note that one rollout has ended. True once the test has decided."""
        self._finished[question.id] += 1
        # In the planned order: in the order of arrival, quick answers would come first and tilt the test.
        while not self._sequence.decision and self._next < len(self._clusters):
            cluster = self._clusters[self._next]
            if any(self._finished[ours.id] < len(ours.requests) for _, ours in cluster):
                break
            self._next += 1
            if both := [(a, b) for a, ours in cluster if (b := self._measure(ours))]:
                worst, best = sum(b.low - a.high for a, b in both), sum(b.high - a.low for a, b in both)
                self._sequence.add(self._scaled(worst), self._scaled(best))
                self._compared += len(both)
        return self._sequence.decision is not None

    def result(self) -> Against:
        low, high = self._sequence.interval()
        scale = self._scale / self._usual_size
        return Against(self._baseline, self._compared, self._sequence.decision, (low * scale, high * scale))

    def _measure(self, question: Question) -> Measure | None:
        return measured(self._metric, question, [result.verdict for result in self._run.rollouts(question)])

    def _scaled(self, difference: float) -> float:
        return min(1.0, max(-1.0, difference / self._scale))
