"""Where all the rollouts of a run keep their records, and buy what those lack."""

import time
from functools import cached_property
from typing import Any, NoReturn

from msgspec.structs import replace

from evalspec.core.halt import Halted
from evalspec.core.records import (
    FORMAT,
    Answer,
    Grade,
    Reply,
    Request,
    StoredReply,
    Turn,
)
from evalspec.core.summary import Status
from evalspec.models.model import Model
from evalspec.runner.meter import Meter
from evalspec.runner.plan import Plan
from evalspec.runner.reuse import Sources, batch_refusal, held_by_batches, refusal
from evalspec.store.folder import round_before
from evalspec.store.ledger import OpenLedger, replies_in
from evalspec.store.log import Log
from evalspec.support.disk import file_error
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest


class RunRecorder:
    def __init__(self, plan: Plan, ledger: OpenLedger, meter: Meter, sources: Sources, started: float) -> None:
        self.plan, self.ledger, self.meter, self.sources, self._started = plan, ledger, meter, sources, started
        self._held_by_batches = held_by_batches(plan)
        self.roles = {model: role for role, model in plan.models.items()}

    @cached_property
    def _replies_of_round_before(self) -> Log[StoredReply] | None:
        before = round_before(self.plan.real_path.parent)
        return replies_in(before) if before else None

    def stored_reply(self, role: str, key: str) -> StoredReply | None:
        """Where an application gives the same answer as in its last round, the judge is not paid again."""
        if stored := self.ledger.replies.get(key):
            # Most are checked before the run starts, but a judge's request is only known once it is made.
            if stored.at < self._started and (doubt := self.sources[role].doubt(stored.origin)):
                self._refuse(refusal(self.plan, self.sources[role], doubt))
            return stored
        if (before := self._replies_of_round_before) is None:
            return None
        stored = before.get(key)
        before.close_readers()
        if stored is None or self.sources[role].doubt(stored.origin):
            return None
        self.append(self.ledger.replies, stored)
        return stored

    async def buy(self, model: Model, request: Request, key: str) -> Reply:
        role = self.roles[model]
        source = self.sources[role]
        if model.provider.is_batch:
            request = replace(request, key=key)  # by which a batch knows it again after a restart
        elif self._held_by_batches and digest(key) in self._held_by_batches:
            self._refuse(batch_refusal(self.plan, source))
        reply = await model.complete(request)
        self.meter.spend(role, reply.usage)
        if source.lookouts and (change := await source.change_at(reply.origin.url)):
            self._refuse(change)
        return source.stamp(reply)

    def _refuse(self, problem: str) -> NoReturn:
        self.plan.halt.fail(EvalspecError(problem))
        raise Halted

    def keep_grade(self, answer: Answer, key: str, grade: Grade) -> None:
        """Stores the grade, unless it is the one that is stored."""
        stored = self.ledger.grades.get(answer.id + key)
        grade.answer_id, grade.grade_key, grade.format, grade.at = answer.id, key, FORMAT, stored.at if stored else 0
        if grade != stored:
            grade.at = max(time.time(), grade.at + 0.001)
            self.append(self.ledger.grades, grade)

    def append(self, log: Log[Any], record: Answer | Grade | Turn | StoredReply) -> None:
        """Raises Halted if the record cannot be written."""
        try:
            log.append(record)
        except OSError as error:
            reason = str(file_error(self.plan.path.parent, error, "set another output"))
            self.plan.halt.stop(Status.INCOMPLETE, reason)
            raise Halted from None
