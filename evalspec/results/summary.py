"""A run's summary, computed from its records."""

import math
from collections import Counter, defaultdict
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from evalspec.core.records import NO_TOOL_USE, NO_USAGE, OVERFLOW, Answer, Costs, Grade, Origin, ToolUse, Usage
from evalspec.core.summary import CacheCounts, Counts, Role, RoleUsage, Status, Summary
from evalspec.results.behavior import BehaviorTally, behavior_of
from evalspec.results.metrics import Metrics
from evalspec.results.scores import Scores
from evalspec.store.run import StoredRun
from evalspec.support.errors import cause_of
from evalspec.support.secrets import redact_urls

_MOST_CAUSES = 5


def summarize(run: StoredRun) -> Summary:
    settings, saved = run.settings, run.saved
    scores = Scores(Metrics.of(run), settings.rollouts)
    tally = _Tally(run)
    # A run starts with a summary of nothing, to which its questions add only the names of their groups.
    has_records = run.ledger.answers.index or run.ledger.turns.index
    is_blank = not (has_records or settings.group_by)
    for question, results in () if is_blank else run.results():
        verdicts = []
        for rollout, (answer, grade) in enumerate(results):
            if answer is None or answer.error is not None:
                tally.add_unanswered(question.requests[rollout], answer)
            else:
                tally.add(answer, grade)
            verdicts.append(None if grade is None or grade.correct is None else grade)
        scores.add(question, verdicts)

    counts = tally.counts
    counts.truncated, counts.refusals, counts.overflow = map(tally.ended_by, ("truncated", "refusal", OVERFLOW))
    counts.samples, counts.rollouts = len(run.questions), settings.rollouts
    counts.planned = counts.samples * counts.rollouts
    counts.pending = counts.planned - counts.graded - counts.errors - counts.ungraded
    with_files = run.questions if settings.data.fields.files or run.is_old else ()
    unattached = [question.id for question in with_files if question.unattached]
    counts.unattached, counts.reused, counts.unanswered = len(unattached), saved.counts.reused, saved.counts.unanswered
    missing = counts.expected - counts.graded
    status = Status.INCOMPLETE if saved.status is Status.COMPLETE else saved.status

    metrics, intervals = scores.metrics()
    if settings.is_user_template:  # its `run` may have returned more metrics than the records give
        metrics |= {name: value for name, value in saved.metrics.items() if name not in metrics}
        if settings.metric and metrics[settings.metric] is None:
            metrics[settings.metric] = saved.metrics.get(settings.metric)
    roles = saved.provenance.roles
    provenance = saved.provenance.with_roles({name: tally.who_replied(name, role) for name, role in roles.items()})
    provenance.answered = tally.answered()
    return Summary(
        name=settings.name,
        model=settings.model.label or settings.model.name,
        path=str(run.path),
        status=status if missing else Status.COMPLETE,
        demo=saved.demo,
        closed_book=saved.closed_book,
        shard=settings.shard,
        counts=counts,
        headline=scores.headline(metrics, intervals, counts.unanswered),
        metrics=metrics,
        intervals=intervals,
        bounds=(sum(scores.right) / counts.expected, (sum(scores.right) + missing) / counts.expected),
        per_rollout=scores.per_rollout(),
        groups=scores.groups(),
        behavior=behavior_of(tally.right, tally.others),
        usage={"model": None, "judge": None} | {name: tally.usage(name, role) for name, role in roles.items()},
        cache=tally.cache if settings.agent and settings.agent.cache else None,
        causes={cause[:600]: count for cause, count in tally.causes.most_common(_MOST_CAUSES)},
        unattached=unattached,
        against=saved.against,
        provenance=provenance,
    )


class _Spent(Struct):
    usage: Usage = NO_USAGE
    times: int = 0


class _Tally:
    """All that a summary says besides scores: counts, causes, costs and behaviour."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.counts = Counts()
        self.cache = CacheCounts()
        self.causes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self.right, self.others = BehaviorTally(), BehaviorTally()
        # By the role, who replied, and whether the server gave the cost.
        self._spent: dict[tuple[str, Origin | None, bool], _Spent] = defaultdict(_Spent)
        self._oldest, self._newest = math.inf, 0.0

    def add(self, answer: Answer, grade: Grade | None) -> None:
        self._add_cost("model", answer.usage, answer.origin, answer.others)
        if answer.tool_use is not NO_TOOL_USE:
            self._count_cache(answer.tool_use)
        if answer.at < self._oldest:
            self._oldest = answer.at
        if answer.at > self._newest:
            self._newest = answer.at
        (self.right if grade and grade.correct else self.others).add(answer)
        if grade is None:
            return
        if grade.costs:
            self._add_costs(grade.costs)
        if grade.correct is not None:
            self.counts.graded += 1
            if not (answer.reply if grade.extracted is None else grade.extracted):
                passed_by_calls = grade.correct and grade.parts  # checks can read a reply's calls alone
                is_explained = answer.is_episode or answer.termination in ("malformed_call", OVERFLOW)
                self.counts.no_answer += not (passed_by_calls or is_explained)
        elif not grade.pending:
            self.counts.ungraded += 1
            # Each reply without a verdict is different, but they are one cause.
            is_judged = any(role != "model" for role in grade.costs or ())
            self._add_cause(grade.reason, hidden=self._run.private or is_judged)

    def ended_by(self, termination: str) -> int:
        return sum(tally.terminations.get(termination, 0) for tally in (self.right, self.others))

    def usage(self, name: str, role: Role) -> RoleUsage:
        each = [spent.usage for (own, _, _), spent in self._spent.items() if own == name]
        billed = sum((usage for usage in each if usage.billed), NO_USAGE)
        unbilled = sum((usage for usage in each if not usage.billed), NO_USAGE)
        usage = unbilled + billed
        known = usage.unmetered == 0 or usage.unmetered < usage.requests  # tokens that nobody counted are not 0
        usd = billed.billed + unbilled.usd(role.price) if known and role.price else None
        if billed.requests and not unbilled.requests:
            usd = billed.billed
        return RoleUsage(
            requests=usage.requests,
            input_tokens=usage.input if known else None,
            output_tokens=usage.output if known else None,
            usd=usd,
            unmetered=usage.unmetered,
            estimated_tokens=usage.estimated,
            cached_tokens=usage.cached,
        )

    def who_replied(self, name: str, role: Role) -> Role:
        replies = [(origin, spent.times) for (own, origin, _), spent in self._spent.items() if own == name and origin]
        origins = [origin for origin, _ in replies]
        unknown: Counter[str] = Counter()
        for origin, times in replies:
            if origin.unknown_finish:
                unknown[origin.unknown_finish] += times
        return replace(
            role,
            reported=sorted({origin.model for origin in origins if origin.model}),
            urls=sorted({redact_urls(origin.url) for origin in origins}),
            adjusted=sorted({change for origin in origins for change in origin.adjusted}),
            hosts=sorted({origin.host for origin in origins if origin.host}),
            defaults=sorted({setting for origin in origins for setting in origin.defaults}),
            tools=sorted({url for origin in origins for url in origin.tools}),
            unknown_finish_reasons=dict(unknown.most_common(_MOST_CAUSES)),
        )

    def answered(self) -> tuple[str, str] | None:
        def written(time: float) -> str:
            return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")

        return (written(self._oldest), written(self._newest)) if self._newest else None

    def add_unanswered(self, request: str, error: Answer | None) -> None:
        for turn in self._run.ledger.turns_of(request):
            self._add_cost("model", turn.usage, None, turn.others)
            self._count_cache(turn.tool_use)
        if error:
            self.counts.errors += 1
            self._add_cause(str(error.error), hidden=self._run.private)
            self._add_cost("model", error.usage, None, error.others)

    def _add_cost(self, role: str, usage: Usage, origin: Origin | None, others: Costs | None) -> None:
        spent = self._spent[role, origin, usage.billed != 0]
        spent.usage += usage
        spent.times += 1
        if others:
            self._add_costs(others)

    def _add_costs(self, costs: Costs) -> None:
        for role, cost in costs.items():
            self._add_cost(role, cost.usage, cost.origin, None)

    def _count_cache(self, use: ToolUse) -> None:
        self.cache.hits += use.hits
        self.cache.paid += use.paid

    def _add_cause(self, message: str, *, hidden: bool) -> None:
        """What follows the colon is a server's or a judge's own text, which can quote private data."""
        kind, colon, _ = message.partition(":")
        if hidden and colon:
            message = f"{kind} (evalspec show --errors has the rest)"
        # Messages that differ only in an id or a number are counted under the first of them.
        self.causes[self._examples.setdefault(cause_of(message), message or "no verdict")] += 1
