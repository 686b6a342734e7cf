"""An environment is state that an agent changes. Each rollout opens its own, solves, verifies and closes it."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from weakref import WeakValueDictionary

from evalspec.core.halt import together
from evalspec.core.records import Answer, Message, Sample, Verification
from evalspec.spec.load import Spec
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.tools.base import Function

_rooms: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()


def room_at(place: object, limit: int) -> asyncio.Semaphore:
    """For so many instances at once. The jobs of one command share it, if they name the same place."""
    return _rooms.setdefault((asyncio.get_running_loop(), place, limit), asyncio.Semaphore(limit))


class Instance:
    """One rollout's environment. Its functions and `verify` raise RolloutError if it has died."""

    functions: Sequence[Function] = ()
    system = ""  # added to the agent's system message
    max_seconds: float | None = None  # the task's own limit, unless the spec sets agent.max_seconds
    image = ""  # as in its answer

    async def verify(self, messages: list[Message], termination: str) -> Verification:
        """Called once, after every ending, even one that cancelled a call. A missing reward is a RolloutError."""
        raise NotImplementedError


class Environment:
    """A kind of environment. `__init__` raises EvalspecError for bad settings, and starts nothing."""

    verifies = True  # False if its verifications will have no reward
    address: str | None = None  # of its server. Answers that rest on another are not reused unasked

    def __init__(self, spec: Spec) -> None:
        assert spec.settings.environment
        self.spec, self.settings = spec, spec.settings.environment

    def identity(self) -> object:
        """The settings that all answers depend on, as plain data."""
        raise NotImplementedError

    def key(self, sample: Sample) -> object:
        """What one row's answers depend on besides, such as the digests of its files."""
        raise NotImplementedError

    def problems(self, samples: Sequence[Sample]) -> Iterable[str]:
        """Before any request, and before `key`: a message for each row that it cannot run."""
        return ()

    def disclosures(self, samples: Sequence[Sample]) -> Iterable[str]:
        """What it does to the user's machine, to complete "Running it will:"."""
        raise NotImplementedError

    async def outdated(self, stored: Iterable[tuple[Sample, Answer]]) -> list[str]:
        """Before `open`: what has changed since these answers, though their keys have not."""
        return []

    async def open(self, resources: AsyncExitStack, samples: Sequence[Sample]) -> None:
        """Once, before any request, unless all answers are stored. Raises EvalspecError if it cannot work here."""

    async def start(self, sample: Sample, resources: AsyncExitStack) -> Instance:
        """A new instance, which ends with `resources`. No model is asked before this returns.

        Raises RolloutError if it cannot be made, or if the task's own solution does not pass.
        """
        raise NotImplementedError

    async def smoke_test(self, samples: Sequence[Sample]) -> str:
        """For `validate --live`, after `open`: what doing nothing scores. Raises EvalspecError for a broken task."""
        raise NotImplementedError

    async def _idle_rewards(self, samples: Sequence[Sample]) -> list[float]:
        """What doing nothing earns in each task."""
        problems: list[str] = []

        async def do_nothing(sample: Sample) -> float:
            try:
                async with AsyncExitStack() as resources:
                    instance = await self.start(sample, resources)
                    return (await instance.verify([], "user_stop" if self.spec.settings.user else "answer")).reward or 0
            except RolloutError as error:
                problems.append(f'{sample.place}: in the task "{sample.id}", {error}')
                return 0

        rewards = await together(map(do_nothing, samples))
        if problems:
            raise EvalspecError(*sorted(problems))
        return rewards
