"""The tools as one rollout has them: with sessions of its own, and with the models that they ask."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from evalspec.core.halt import Halt, Halted
from evalspec.core.records import Message, Reply, Request, Sample
from evalspec.core.summary import Status
from evalspec.models.model import Model
from evalspec.rules.tags import Call
from evalspec.solvers.base import Rollout
from evalspec.support.errors import RolloutError
from evalspec.support.secrets import redact
from evalspec.tools.base import Ask, Context, Function
from evalspec.tools.calls import all_of
from evalspec.tools.web.cache import WriteError

_DEEPRESEARCH_NAMES = {"parse_file": "read_file", "PythonInterpreter": "python"}


@asynccontextmanager
async def asking(rollout: Rollout, sample: Sample) -> AsyncIterator[Ask]:
    """For the tools of one turn. A reply is paid for, so it is awaited even if its call has ended."""
    sent: list[asyncio.Task[Reply]] = []

    async def ask(model: Model, messages: list[Message]) -> Reply:
        sent.append(asyncio.create_task(rollout.ask(model, Request(messages, sample.id, row=sample.row))))
        return await asyncio.shield(sent[-1])

    try:
        yield ask
    except asyncio.CancelledError:  # the whole run is ending now
        for task in sent:
            task.cancel()
        raise
    finally:
        await asyncio.gather(*sent, return_exceptions=True)


class RolloutTools:
    """A session starts when its first call is due, and ends with `resources`.

    Beside an environment, whose settings give `ends_on`, calls run in order, and none after one of those.
    """

    def __init__(
        self,
        functions: dict[str, Function],
        resources: AsyncExitStack,
        halt: Halt,
        ends_on: Sequence[str] | None = None,
    ) -> None:
        self._functions, self._resources, self._halt, self._ends_on = dict(functions), resources, halt, ends_on
        self.names = list(functions)
        self.offer = [function.schema for function in functions.values()]

    def changes_session(self, call: Call) -> bool:
        function = self._function(call)
        return function is not None and function.changes_session

    async def start_sessions(self, calls: list[Call]) -> None:
        """Apart from `run`, since the time that a server takes to start is not the model's."""
        for call in calls:
            if (function := self._function(call)) and function.start_session:
                started = await self._halt.unless_halted(function.start_session(self._resources))
                self._functions |= {own.name: own for own in started if own.name in self._functions}
                if self._function(call) is function:
                    raise RolloutError(f'mcp: a new session has no tool "{function.name}", unlike the first.')

    async def run(self, calls: list[Call], context: Context) -> list[str]:
        if self._ends_on is None:
            return await all_of(self._call(call, context) for call in calls)
        results: list[str] = []
        for call in calls:
            if self.ends_episode(calls, results):
                results.append("Not run, since the episode has ended.")
            else:
                results.append(await self._halt.unless_halted(self._call(call, context)))
        return results

    def ends_episode(self, calls: list[Call], results: list[str]) -> bool:
        pairs = zip(calls, results, strict=False)
        return any(call.name in (self._ends_on or ()) and not result.startswith("Error:") for call, result in pairs)

    def _function(self, call: Call) -> Function | None:
        return self._functions.get(call.name) or self._functions.get(_DEEPRESEARCH_NAMES.get(call.name, ""))

    async def _call(self, call: Call, context: Context) -> str:
        function = self._function(call)
        if call.arguments is None:
            return 'Error: the call is not valid JSON. It needs a "name", and "arguments" that are an object.'
        if function is None:
            return f'Error: there is no tool "{call.name}". The tools are: {", ".join(self._functions)}.'
        try:
            return await function.call(call.arguments, context)
        except WriteError as error:
            self._halt.stop(Status.INCOMPLETE, str(error))
            raise Halted from None
        except RolloutError:
            raise
        except Exception as error:
            raise RolloutError(redact(f"a tool failed: {error!r}")) from None
