"""Has rollouts wait for their batch before they begin, since one that has begun takes several times the memory."""

from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from evalspec.core.halt import Halted
from evalspec.models.providers.batch import Batch
from evalspec.runner.plan import Task
from evalspec.runner.recorder import RunRecorder
from evalspec.solvers.direct import Direct
from evalspec.support.limits import BATCHED_AT_ONCE


async def after_their_batches(tasks: Iterator[Task], solver: Direct, recorder: RunRecorder) -> AsyncIterator[Task]:
    """Each task, once its request has an outcome."""
    while sent := [(task, await _send_ahead(task, solver, recorder)) for task in islice(tasks, BATCHED_AT_ONCE)]:
        for task, outcome in sent:
            if outcome:
                await outcome
            yield task


async def _send_ahead(task: Task, solver: Direct, recorder: RunRecorder) -> Awaitable[object] | None:
    model = solver.model
    if isinstance(model.provider, Batch) and task.key not in recorder.ledger.answers.index:
        with suppress(Halted, Exception):  # the rollout meets it again, and knows what to do
            recorder.plan.grader.resources.before_asking(task.sample)
            await model.start()
            request = replace(solver.request(task.sample, task.prompt), key=task.key)
            return model.provider.send_ahead(request, model.sampling.accepted)
    return None
