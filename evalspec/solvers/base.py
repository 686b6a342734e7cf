"""What the runner asks of a solver, and the Rollout through which solvers and graders pay for anything."""

import json
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from evalspec.core.records import (
    FORMAT,
    Answer,
    Grade,
    Message,
    Prompt,
    Reply,
    Request,
    Sample,
    Turn,
    Usage,
    estimate_tokens,
    text_of,
)
from evalspec.data.attachments import fingerprint
from evalspec.models.model import Model
from evalspec.support.errors import RolloutError
from evalspec.support.jsonio import digest


class Undecided(RolloutError):
    """An error unless other rollouts show otherwise. The runner solves this one once more when they have ended."""


class Rollout:
    """One try at one question. `key` is that of its answer, and `index` counts the question's rollouts from 0.

    This class stores nothing. In a run, a subclass stores, reuses and counts all that is paid for.
    """

    key, index = "", 0

    async def ask(self, model: Model, request: Request, *, store: bool = True, scope: str = "") -> Reply:
        """The stored reply to this request, or else a new one, which is on disk and counted when this returns.

        Asking the same again in one rollout is another draw. The runner adds the cost to the answer or the grade.
        A caller that at once stores the reply and its usage itself, as an answer or a turn, passes `store=False`.
        Rollouts that name one `scope` share their replies.

        Raises RolloutError if there is no reply, and Halted if the run has stopped.
        """
        return await model.complete(request)

    async def answer(self, solver: "Solver", sample: Sample, prompt: Prompt, key: str) -> Answer:
        """The answer that is stored under a key, or else a new one or the error in its place."""
        return await solver.solve(sample, prompt, self)

    async def remembered(self, answer: Answer, key: str, grade: Callable[[], Awaitable[Grade]]) -> Grade:
        """The answer's grade that is stored under a key, or else a new one."""
        return await grade()

    def answers(self) -> Iterable[Answer]:
        """Those that the run has so far."""
        return ()

    def turns(self) -> list[Turn]:
        """The steps that an earlier invocation kept."""
        return []

    def keep(self, turn: Turn) -> None:
        """Stores a step, for `turns` to give."""


class Solver:
    """Gets answers. This base class is the solver of a spec that names no model, which can only be looked at."""

    # A digest of the model and its settings. It names the model's folder, and is part of every answer's key.
    identity = ""
    asks = True  # False if all its answers are `given`
    has_tools = False
    needs_row = False  # otherwise the other columns are dropped, to save memory
    fields: tuple[str, ...] = ()  # the further `data.fields` that it reads from `Sample.fields`
    repeats = False  # whether it solves again although an answer is stored, which it then does for free
    # Settings that can change the answers but are in no key, such as a tool's URL, by their spec key.
    outside_key: Mapping[str, object] = {}
    tool_urls: tuple[str, ...] = ()  # as its answers record them

    def key(self, sample: Sample, prompt: Prompt) -> str:
        """A digest of all that the answer depends on. Were it to change, every stored answer would be paid again."""
        files = [fingerprint(file) for file in sample.files]
        if prompt.tools or prompt.extra is not None:
            return digest(self.identity, prompt.messages, files, prompt.tools, prompt.extra)
        return digest(self.identity, prompt.messages, files)

    def row_problems(self, samples: Sequence[Sample]) -> Iterable[str]:
        """Before any request, and before `key`: a message for each row that it cannot ask."""
        return ()

    def follow_ups(self, sample: Sample) -> list[Message]:
        """The user's messages that it sends after the prompt, each once the one before has its reply."""
        return []

    async def outdated(self, stored: Iterable[tuple[Sample, Answer]]) -> list[str]:
        """Before `open`: what has changed since these answers, though their keys have not."""
        return []

    async def open(self, resources: AsyncExitStack, samples: Sequence[Sample]) -> None:
        """Acquire what `solve` needs for the samples that the run asks."""

    async def solve(self, sample: Sample, prompt: Prompt, rollout: Rollout) -> Answer:
        """Raises RolloutError if there is no answer."""
        raise NotImplementedError

    def estimate(self, prompt: Prompt, reply_tokens: int) -> Usage:
        """For `validate`: about what an answer costs, if a reply has so many tokens."""
        texts = [*map(text_of, prompt.messages), *map(json.dumps, prompt.tools)]
        return Usage(1, sum(map(estimate_tokens, texts)), reply_tokens)

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str | None:
        """For `validate --live`, after `open`: try what is particular to it, and say how that went."""
        return None

    def given(self) -> Iterable[Answer]:
        """Answers that exist already, and are stored before the run starts."""
        return ()

    def can_give(self, file: str) -> bool:
        """Whether the model can be given this attachment."""
        return False

    def evidence(self, sample: Sample) -> tuple[str, ...]:
        """The ids of the documents that a rollout should find."""
        return ()

    def disclosures(self, samples: Sequence[Sample]) -> Iterable[str]:
        """What running it does to the user's machine, to complete "Running it will:"."""
        return ()


def planned_key(key: str) -> str:
    """Without the ending that marks an attempt by a user's class, or a recorded answer that was cut off."""
    return key.partition("~")[0]


def new_answer(key: str, **fields: Any) -> Answer:
    return Answer(FORMAT, os.urandom(8).hex(), key, time.time(), **fields)
