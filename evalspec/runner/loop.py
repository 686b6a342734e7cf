"""The loop over a plan's rollouts: get the answer, store it, get the grade, store it."""

import asyncio
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from evalspec.core.halt import Halted
from evalspec.core.records import OVERFLOW, Answer, Grade, Question
from evalspec.core.summary import Status
from evalspec.grading.grader import ungraded
from evalspec.models.pool import Gate
from evalspec.runner.plan import Task, prompt_of
from evalspec.runner.recorder import RunRecorder
from evalspec.runner.rollout import StoredRollout, answer_of
from evalspec.solvers.base import Undecided, planned_key
from evalspec.solvers.direct import Direct
from evalspec.support.stages import next_stage


class Loop:
    """`on_ended` hears of each rollout that ends, with its grade or None for an error."""

    def __init__(
        self,
        recorder: RunRecorder,
        on_all_started: Callable[[], None],
        on_ended: Callable[[Question, Grade | None], None],
    ) -> None:
        self._on_all_started, self._on_ended = on_all_started, on_ended
        self._recorder, self._plan, self._ledger = recorder, recorder.plan, recorder.ledger
        self._undecided: list[Task] = []
        self._overflow_is_wrong = self._plan.settings.grading.overflow == "wrong"
        # A judge's batch needs a worker for every rollout, and an agent must not start them all at once.
        # A solver that repeats may itself wait for the judge.
        model = None if self._plan.solver.repeats else self._plan.models.get("model")
        waits_for_batch = any(other.provider.is_batch for other in self._plan.models.values())
        self._solving = Gate(model.concurrency) if model and waits_for_batch and not model.provider.is_batch else None

    def is_solving(self) -> bool:
        """Whether answers are on their way, which a judge's batch should wait for."""
        return bool(self._solving and self._solving.load)

    async def run(self) -> None:
        solver = self._plan.solver
        # Once a budget is spent no rollout begins, and its paid reply would be left in the batch.
        has_budget = self._recorder.meter.affordable("model") is not None
        if type(solver) is Direct and solver.model.provider.is_batch and not has_budget:
            await self._work_after_batches(solver)
        else:
            await self._work_through(self._tasks())
        if self._undecided:
            await self._work_through(iter(self._undecided))

    def _tasks(self) -> Iterator[Task]:
        plan, halt = self._plan, self._plan.halt
        left = len(plan.questions) * plan.settings.rollouts
        for sample, question, prompts in zip(plan.samples, plan.questions, plan.prompts, strict=True):
            for rollout, key in enumerate(question.requests):
                left -= 1
                if halt.status and (halt.status is not Status.INCOMPLETE or halt.error):
                    return
                # A spent budget still lets stored answers be graded by a rule, which is free.
                if not halt.status or key in self._ledger.answers.index:
                    if not left:
                        self._on_all_started()
                    yield Task(sample, question, prompt_of(sample, prompts, rollout), rollout, key)

    async def _work_through(self, tasks: Iterator[Task]) -> None:
        plan = self._plan
        # Each model has workers of its own, so that one's requests go on while answers wait for another.
        workers = sum(model.concurrency for model in plan.models.values()) or plan.settings.concurrency
        workers += plan.grader.setup.workers
        async with asyncio.TaskGroup() as group:
            for _ in range(min(workers, len(plan.questions) * plan.settings.rollouts)):
                group.create_task(self._work(tasks))

    async def _work_after_batches(self, solver: Direct) -> None:
        from evalspec.runner.batched import after_their_batches  # slow to import

        async with asyncio.TaskGroup() as group:
            async for task in after_their_batches(self._tasks(), solver, self._recorder):
                group.create_task(self._work(iter([task])))
                await next_stage()  # so that earlier rollouts end, and make room

    async def _work(self, tasks: Iterator[Task]) -> None:
        claimed = self._ledger.claimed
        for task in tasks:
            claim = planned_key(task.key)
            while claim in claimed:  # by another plan in this folder, whose records will then serve this one
                claimed[claim].append(released := asyncio.get_running_loop().create_future())
                await released
            claimed[claim] = []
            try:
                answer = await (self._solve_or_overflow(task) if self._overflow_is_wrong else self._solve(task))
                await next_stage()
                grade = await self._grade(task, answer) if answer.error is None else None
                self._on_ended(task.question, grade)
                del answer  # or its transcript would stay in memory all through the next rollout
            except Undecided:
                self._undecided.append(replace(task, can_wait=False))
            except Halted:
                pass  # the rollout stays pending
            finally:
                for waiting in claimed.pop(claim):
                    if not waiting.cancelled():
                        waiting.set_result(None)
            await next_stage()

    async def _solve_or_overflow(self, task: Task) -> Answer:
        """Where an overflow counts as wrong. Unlike other errors, it is not tried again once it is graded."""
        answer = self._ledger.answers.get(task.key)
        is_graded = answer and answer.id + task.question.grade_key in self._ledger.grades.index
        if not (answer and is_graded and answer.termination == OVERFLOW):
            answer = await self._solve(task)
        # It stays an error on disk, for runs that do not count it.
        return replace(answer, error=None) if answer.termination == OVERFLOW else answer

    async def _solve(self, task: Task) -> Answer:
        solver, gate = self._plan.solver, self._solving
        if gate:
            await gate.enter()
        try:
            return await answer_of(
                self._recorder, solver, task.sample, task.prompt, task.key, task.rollout, can_wait=task.can_wait
            )
        finally:
            if gate:
                gate.leave()

    async def _grade(self, task: Task, answer: Answer) -> Grade:
        key = task.question.grade_key
        is_counted = answer.id + key in self._ledger.grades.index
        rollout = StoredRollout(self._recorder, answer.request, task.rollout, is_counted=is_counted, grade_key=key)
        try:
            grade = await self._plan.grader.grade(task.sample, answer, rollout)
        except Halted:
            if rollout.costs:
                self._recorder.keep_grade(answer, key, Grade(answer.id, None, costs=rollout.costs, pending=True))
            raise
        except Exception as error:
            grade = ungraded(answer, error)
        grade.costs = rollout.costs or None
        self._recorder.keep_grade(answer, key, grade)
        return grade
