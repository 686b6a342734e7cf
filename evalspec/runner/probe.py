"""Small requests that find a wrong setting, or a useless judge, before a run pays for it."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from evalspec.core.halt import Halted
from evalspec.models.faults import Kind
from evalspec.models.model import PING_SECONDS, Model
from evalspec.runner.plan import Plan
from evalspec.solvers.base import Rollout
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.secrets import redact


async def check_exists(model: Model) -> None:
    """Raises EvalspecError if no server of the model is usable. A passing fault is left to the run's retries."""
    await model.start()
    if not model.provider.is_remote:
        return
    problems = []
    for server in model.pool.servers:
        fault = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PING_SECONDS):
                fault = await model.check(server)
        if not fault or not (problem := model.watch.diagnosis(fault, server)):
            model.pool.was_reached = True
            return
        problems.append(problem)
        if fault.kind is not Kind.UNREACHABLE:  # the pool does without a dead server, but not a wrong one
            break
    raise EvalspecError(*problems)


async def check_live(plan: Plan) -> AsyncGenerator[str, None]:
    """One request to each endpoint, then a smoke test of the grader. Yields what went well."""
    problems = []
    async with contextlib.AsyncExitStack() as resources:
        try:
            for model in plan.models.values():
                resources.push_async_callback(model.provider.close)
                model.ping_row = plan.samples[0].row
                for server in model.pool.servers:
                    name = f'{model.key} "{model.settings.name}" at {server.shown}'
                    try:
                        if not (fault := await model.check(server)):
                            yield f"{name} answers."
                        elif problem := model.watch.diagnosis(fault, server):
                            problems.append(problem)
                        else:
                            raise RolloutError(fault)
                    except RolloutError as error:
                        problems.append(redact(f"{name}: {error}. Check the server and these settings."))
            if problems:
                raise EvalspecError(*problems)
            await plan.solver.open(resources, plan.samples)
            if plan.settings.agent:
                yield "The agent's tools open."
            if result := await plan.solver.smoke_test(plan.samples, Rollout()):
                yield result
            await plan.grader.resources.open(resources)
            if result := await plan.grader.resources.smoke_test(plan.samples, Rollout()):
                yield result
        except Halted:
            raise EvalspecError(*problems, plan.halt.reason) from None
