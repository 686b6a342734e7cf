"""Takes one plan from its opened ledger to its summary.

What takes long runs in a thread, or it would count towards the time of other jobs' replies.
"""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from evalspec.core.halt import Halted
from evalspec.core.records import Grade, Question
from evalspec.core.summary import Status, Summary
from evalspec.models.provider import RunContext
from evalspec.results.summary import summarize
from evalspec.runner import migrations, regrading
from evalspec.runner.budget import Budget, Spending
from evalspec.runner.flags import Flags
from evalspec.runner.loop import Loop
from evalspec.runner.meter import Meter
from evalspec.runner.plan import Plan
from evalspec.runner.probe import check_exists
from evalspec.runner.progress import Progress
from evalspec.runner.recorder import RunRecorder
from evalspec.runner.reuse import Sources, stored_refusals
from evalspec.runner.stored import request_keys
from evalspec.store import folder
from evalspec.store.images import keep_images
from evalspec.store.ledger import OpenLedger
from evalspec.store.run import StoredRun
from evalspec.support.disk import file_error
from evalspec.support.errors import EvalspecError, log

# How long the requests in flight get to finish, and be kept, once the run has failed.
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Order:
    """A plan, with what its command adds. `on_all_started` is called once no rollout is left to start."""

    plan: Plan
    budgets: list[Budget]
    against: StoredRun | None = None
    title: str = ""
    on_all_started: Callable[[], None] = lambda: None


class Execution:
    def __init__(self, order: Order, ledger: OpenLedger, sources: Sources, flags: Flags, spending: Spending) -> None:
        """Raises EvalspecError if stored replies may be another model's."""
        plan, against = order.plan, order.against
        migrations.migrate(plan, ledger)
        if problems := list(stored_refusals(plan, sources, ledger, flags)):
            raise EvalspecError(*problems)
        self._plan, self._halt = plan, plan.halt
        self._run = plan.as_run(ledger)
        self._race = None
        if against:
            from evalspec.results.race import Race  # slow to import

            self._race = Race(against, self._run)
        for answer in plan.solver.given():
            if answer.request not in ledger.answers.index:
                ledger.answers.append(answer)
        self._summarized_at = ledger.appended
        self._summary = before = summarize(self._run)
        self._unanswered = before.counts.pending + before.counts.errors
        if before.counts.pending and ledger.answers.index:  # some of those lack only their grade
            lacking = sum(key not in ledger.answers.index for key in request_keys(plan))
            self._unanswered = lacking + before.counts.errors
        if plan.solver.asks:
            plan.blank.counts.reused = before.counts.reused = before.counts.planned - self._unanswered
        spending.count_earlier(plan, ledger, order.budgets)
        self._recorder = RunRecorder(
            plan, ledger, Meter(order.budgets, spending, plan.halt, before), sources, flags.started
        )
        self._loop = Loop(self._recorder, order.on_all_started, self._on_ended)
        self.progress = Progress(order.title, before.counts.planned, self._recorder.meter)

    async def carry_out(self) -> Summary:
        plan, halt = self._plan, self._halt
        await asyncio.to_thread(folder.write_plan, plan.real_path, plan.values, plan.questions, plan.metrics)
        if plan.settings.data.fields.files:
            await asyncio.to_thread(keep_images, plan.real_path.parent, plan.samples, plan.questions)
        folder.write_summary(plan.real_path, self._summary)
        earlier = folder.mark_latest(plan.real_path)
        self._take_over(self._summary)
        final = None
        try:
            if self._summary.status is not Status.COMPLETE or self._race or not regrading.is_needless(plan):
                async with AsyncExitStack() as resources:
                    await self._open(resources)
                    await self._evaluate()
            final = await asyncio.to_thread(self._current)
            if not halt.status:
                regrading.mark_as_graded(plan)
        except EvalspecError as error:
            halt.fail(error)
        except asyncio.CancelledError:
            halt.stop(Status.INTERRUPTED)
            raise
        finally:
            summary = self._conclude(final or self._current())
            if halt.error and not summary.counts.graded:  # a mistyped setting displaces no finished run
                folder.mark_latest(earlier)
        if halt.error:
            raise halt.error
        for model in plan.models.values():
            if not halt.status and (problem := model.watch.refusal_of_all(at_end=True)):
                raise EvalspecError(problem)
        if halt.reason and summary.status is not Status.COMPLETE:
            log.warning(halt.reason)
        return summary

    def _take_over(self, before: Summary) -> None:
        """Say what earlier invocations left."""
        plan = self._plan
        if reused := before.counts.reused:
            log.info(f"Reusing {reused:,} of {before.counts.planned:,} answers from {plan.path.parent}.")
        for role, model in plan.models.items():
            model.watch.proven = bool(before.provenance.roles[role].urls)

    async def _open(self, resources: AsyncExitStack) -> None:
        plan = self._plan
        for role, model in plan.models.items():
            affordable = partial(self._recorder.meter.affordable, role)
            run = RunContext(plan.real_path.parent, self._halt, plan.settings.outage, self._loop.is_solving, affordable)
            model.provider.join(run)
            resources.push_async_callback(model.provider.close)
        await plan.grader.resources.open(resources)
        if not plan.solver.asks or self._halt.status:
            return
        if self._unanswered or plan.solver.repeats:
            await plan.solver.open(resources, plan.samples)
        # Answers would be bought for nothing if a model that comes after them does not exist.
        with suppress(Halted):
            for role, model in plan.models.items():
                if role != "model" and self._unanswered:
                    await check_exists(model)

    async def _evaluate(self) -> None:
        grader, halt = self._plan.grader, self._halt
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as deadline:
                halt.on_failure = lambda: deadline.reschedule(asyncio.get_running_loop().time() + _GRACE_SECONDS)
                try:
                    if added := await grader.run(self._loop.run, lambda: dict(self._current().metrics)):
                        self._run.saved, self._summarized_at = replace(self._run.saved, metrics=added), -1
                finally:
                    halt.on_failure = lambda: None

    def _on_ended(self, question: Question, grade: Grade | None) -> None:
        self.progress.finished(grade)
        if self._race and self._race.finished(question):
            self._halt.stop(Status.STOPPED_EARLY)

    def _current(self) -> Summary:
        """The summary, computed again only if a record has been added, by this plan or by another in its folder."""
        if self._summarized_at != self._recorder.ledger.appended:
            self._summarized_at, self._summary = self._recorder.ledger.appended, summarize(self._run)
        return self._summary

    def _conclude(self, summary: Summary) -> Summary:
        plan = self._plan
        if summary.status is not Status.COMPLETE:
            summary.status = self._halt.status or Status.INCOMPLETE
        summary.against = self._race.result() if self._race else None
        try:
            folder.write_summary(plan.real_path, summary)
        except OSError as error:
            log.warning(f"Cannot write the summary to {file_error(plan.path, error, 'set another output')}")
        return summary
