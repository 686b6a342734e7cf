"""The one way by which anything is paid for: each reply is stored, reused and counted."""

import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from evalspec.core.records import (
    FORMAT,
    NO_COST,
    OVERFLOW,
    Answer,
    Cost,
    Costs,
    Grade,
    Prompt,
    Reply,
    Request,
    Sample,
    StoredReply,
    Turn,
    text_of,
)
from evalspec.models.faults import PromptTooLong, UnusableReply
from evalspec.models.model import Model
from evalspec.runner.recorder import RunRecorder
from evalspec.solvers.base import Rollout, Solver, Undecided, new_answer, planned_key
from evalspec.support.errors import RolloutError
from evalspec.support.jsonio import digest
from evalspec.support.stages import next_stage
from evalspec.support.usercode import describe


async def answer_of(
    recorder: RunRecorder,
    solver: Solver,
    sample: Sample,
    prompt: Prompt,
    key: str,
    index: int,
    *,
    can_wait: bool = False,
) -> Answer:
    """The stored answer, or else a new one or the error in its place, which is on disk when this returns.

    With `can_wait`, a solver may raise Undecided, to be asked again once the other rollouts have ended.
    """
    stored = recorder.ledger.answers.get(key)
    if stored and (stored.error is None or not solver.asks) and not solver.repeats:
        return stored
    rollout = StoredRollout(recorder, key, index, is_counted=stored is not None)
    try:
        if not solver.repeats:
            recorder.plan.halt.check()
        recorder.plan.grader.resources.before_asking(sample)
        answer = await solver.solve(sample, prompt, rollout)
    except PromptTooLong as error:
        if stored and stored.termination == OVERFLOW:  # another run may have counted it as wrong
            return stored
        answer = new_answer(key, error=str(error), termination=OVERFLOW, prompt=prompt.messages)
    except RolloutError as error:
        if can_wait and isinstance(error, Undecided):
            raise
        answer = new_answer(key, error=str(error), prompt=prompt.messages)
    except Exception as error:
        answer = new_answer(key, error=f"the solver failed: {describe(error)}")
    answer = rollout.with_costs(answer)
    if solver.repeats and stored and replace(answer, id=stored.id, at=stored.at) == stored:
        return stored
    # Stored before it is graded: if the judge fails, the next run grades this answer and buys no new one.
    recorder.append(recorder.ledger.answers, answer)
    return answer


class StoredRollout(Rollout):
    """For getting one answer, or its grade of `grade_key`. `costs` are those of the replies that it stored or reused.

    `is_counted` says that an earlier record has those of its reused replies, so the budget knows them.
    """

    def __init__(self, recorder: RunRecorder, key: str, index: int, *, is_counted: bool, grade_key: str = "") -> None:
        self.key, self.index = key, index
        self.costs: Costs = {}
        self._recorder, self._is_counted, self._grade_key = recorder, is_counted, grade_key
        self._draws: dict[str, int] = {}
        self._turns: list[Turn] = []
        self._in_costs: list[str] = []  # the keys of those replies

    async def ask(self, model: Model, request: Request, *, store: bool = True, scope: str = "") -> Reply:
        try:
            if store:
                return await self._stored_or_new(model, request, scope)
            return await self._recorder.buy(model, request, self.key)
        except UnusableReply as error:  # which was paid for all the same
            role = self._recorder.roles[model]
            self._recorder.meter.spend(role, error.usage)
            self._count(role, Cost(error.usage))
            raise

    async def _stored_or_new(self, model: Model, request: Request, scope: str) -> Reply:
        recorder = self._recorder
        role = recorder.roles[model]
        asked = reply_key(scope or planned_key(self.key), model, request)
        draw = self._draws[asked] = self._draws.get(asked, 0) + 1
        key = f"{asked}-{draw}"
        stored = recorder.stored_reply(role, key)
        if stored and not model.was_cut_by_default(stored.ending, text_of(stored.message), stored.usage, stored.origin):
            parts = stored.message, stored.ending, stored.usage, stored.origin, stored.seconds
            reply = Reply(*parts, stored.transcript, reused=True, context=stored.context, response=stored.response)
        else:
            reply = await recorder.buy(model, request, key)
            parts = reply.message, reply.ending, reply.usage, reply.origin, reply.seconds
            of_application = reply.context, reply.response, reply.transcript
            recorder.append(recorder.ledger.replies, StoredReply(FORMAT, key, time.time(), *parts, *of_application))
        # A rollout that went back meets replies again whose cost its earlier steps have.
        if not (reply.reused and any(key in turn.counted for turn in self._turns)):
            if reply.reused and not self._is_counted:
                recorder.meter.spend(role, reply.usage)
            self._count(role, Cost(reply.usage, reply.origin))
            self._in_costs.append(key)
        await next_stage()
        return reply

    async def answer(self, solver: Solver, sample: Sample, prompt: Prompt, key: str) -> Answer:
        return await answer_of(self._recorder, solver, sample, prompt, key, self.index)

    async def remembered(self, answer: Answer, key: str, grade: Callable[[], Awaitable[Grade]]) -> Grade:
        stored = self._recorder.ledger.grades.get(answer.id + key)
        if stored and stored.correct is not None and not stored.may_change:
            for role, cost in (stored.costs or {}).items():
                self._count(role, cost)
            return stored
        new = await grade()
        if key != self._grade_key:  # a part of the grade, which the runner will not store by itself
            self._recorder.keep_grade(answer, key, replace(new))
        return new

    def answers(self) -> Iterator[Answer]:
        ledger, questions = self._recorder.ledger, self._recorder.plan.questions
        return filter(None, (ledger.reply(key) for question in questions for key in question.requests))

    def turns(self) -> list[Turn]:
        model = self._recorder.plan.models.get("model")

        def stands(turn: Turn) -> bool:
            return not (model and model.was_cut_by_default(turn.ending, "", turn.usage, turn.origin))

        self._turns = list(takewhile(stands, self._recorder.ledger.turns_of(self.key)))
        return list(self._turns)

    def keep(self, turn: Turn) -> None:
        if self.costs:
            turn = replace(turn, others=self.costs, counted=tuple(self._in_costs))
            self.costs, self._in_costs = {}, []
        self._recorder.append(self._recorder.ledger.turns, turn)
        self._turns.append(turn)

    def with_costs(self, answer: Answer) -> Answer:
        """The answer with the costs of this rollout's stored replies. Those in turns stay there until it succeeds."""
        costs = self.costs
        for turn in self._turns if answer.error is None else ():
            for role, cost in (turn.others or {}).items():
                costs[role] = cost + costs.get(role, NO_COST)
        if not costs:
            return answer
        own = Cost(answer.usage, answer.origin) + costs.pop("model", NO_COST)
        return replace(answer, usage=own.usage, origin=own.origin, others=(answer.others or {}) | costs or None)

    def _count(self, role: str, cost: Cost) -> None:
        self.costs[role] = self.costs.get(role, NO_COST) + cost


def reply_key(scope: str, model: Model, request: Request) -> str:
    """Without the number of its draw. Were it to change, every stored reply would be paid for again."""
    return digest(scope, model.identity, model.sampling.wanted, request.messages, request.tools, request.extra)
