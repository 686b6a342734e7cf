"""A rollout of several turns, so far."""

import time
from collections.abc import Callable, Iterable
from itertools import filterfalse, pairwise
from typing import Any

from msgspec.structs import replace

from evalspec.core.records import (
    FORMAT,
    NO_TOOL_USE,
    NO_USAGE,
    Message,
    Reply,
    Request,
    ToolUse,
    Turn,
    Usage,
    estimate_tokens,
    text_of,
)
from evalspec.models.model import Model
from evalspec.rules.tags import is_user_traffic
from evalspec.solvers.base import Rollout
from evalspec.support.errors import RolloutError

# The `ending` of a step whose visit could reach no site, before the run had reached any.
UNREACHED = "unreached"
# The `ending` of a user's step: a message to the agent, the last one, its own calls, and their results.
USER_SAID, USER_STOP, USER_CALLED, USER_RESULTS = "user", "user_stop", "user_called", "user_results"
# The `ending` of results after which the environment ends the episode.
ENDED = "ended"
# The `ending` of a line that takes back the step before it, since the journal is only appended to.
_UNDO = "undo"
# How the `ending` of a line starts that only records how an environment started.
_START = "start:"

# What one side is sent of a step, given the step that follows it.
View = Callable[[Turn, Turn | None], Iterable[Message]]


class Steps:
    """Each step is journalled, so an interrupted rollout goes on from its last one."""

    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout
        self.opening: list[Message] = []
        self._journal = rollout.turns()
        self._read_journal()

    def open(self, opening: list[Message], start: str = "") -> None:
        """`start` is a digest of what an environment showed at first. Steps that followed another start are void."""
        self.opening = opening
        starts = [turn.ending for turn in self._journal if str(turn.ending).startswith(_START)]
        if start and starts[-1:] != [_START + start]:
            self.go_back_to(0)
            self._keep([], ending=_START + start)
        self._read_journal()

    @property
    def model_spoke_last(self) -> bool:
        return bool(self.all) and is_from_model(self.all[-1])

    @property
    def ending(self) -> str | None:
        return self.all[-1].ending if self.all else None

    @property
    def last_of_model(self) -> Turn | None:
        return next(filter(is_from_model, reversed(self.all)), None)

    @property
    def has_unreached(self) -> bool:
        return any(turn.ending == UNREACHED for turn in self.all)

    @property
    def usage(self) -> Usage:
        """Steps that were taken back were paid for too."""
        return sum((turn.usage for turn in self._journal), NO_USAGE)

    @property
    def tool_use(self) -> ToolUse:
        """Documents count as found only if the model saw them, and not if they overflowed its context."""
        total = NO_TOOL_USE
        for turn, following in zip(self.all, [*self.all[1:], None], strict=True):
            is_seen = following is not None and is_from_model(following)
            total += turn.tool_use if is_seen else replace(turn.tool_use, found=())
        return total

    def seen_by(self, side: str, view: View) -> list[Message]:
        """A step is worked out only once it has another after it, since each turn sends all the earlier ones."""
        done, messages = self._seen.get(side, (0, []))
        messages += (message for pair in pairwise(self.all[done:]) for message in view(*pair))
        self._seen[side] = max(len(self.all) - 1, 0), messages
        return [*messages, *view(self.all[-1], None)] if self.all else []

    async def sound_reply(
        self, model: Model, request: Request, fault_of: Callable[[Reply], str | None], scope: str = ""
    ) -> Reply:
        """Raises RolloutError for a new reply with a fault. A stored one was an earlier run's error."""
        while fault := fault_of(reply := await self.rollout.ask(model, request, scope=scope)):
            if not reply.reused:
                raise RolloutError(fault)
        return reply

    def add(self, messages: list[Message], **fields: Any) -> None:
        self._apply(self._keep(messages, **fields))

    def add_reply(self, reply: Reply, messages: list[Message], **fields: Any) -> None:
        of_application = {"context": reply.context, "response": reply.response}
        self.add(messages, seconds=reply.seconds, ending=reply.ending, **of_application, **fields)

    def go_back_to(self, count: int) -> None:
        """Takes back all but the first so many steps."""
        for _ in self.all[count:]:
            self._keep([], ending=_UNDO)
        self._read_journal()

    def _keep(self, messages: list[Message], **fields: Any) -> Turn:
        turn = Turn(FORMAT, self.rollout.key, len(self._journal), time.time(), messages, **fields)
        self.rollout.keep(turn)
        self._journal.append(turn)
        return turn

    def _read_journal(self) -> None:
        self.all: list[Turn] = []
        self.transcript: list[Message] = []
        self._seen: dict[str, tuple[int, list[Message]]] = {}
        self.model_turns = self.user_turns = 0
        self.tokens = _tokens_in(self.opening)  # in the model's context
        self.seconds = 0.0
        self.must_answer = False
        for turn in standing(self._journal):
            self._apply(turn)

    def _apply(self, turn: Turn) -> None:
        if turn.ending == "max_context":
            self.must_answer = True
            if not self.model_spoke_last:  # it replaces the results that did not fit
                del self.transcript[-len(self.all[-1].messages) :]
        self.all.append(turn)
        self.transcript += turn.messages
        self.model_turns += is_from_model(turn)
        self.user_turns += turn.ending == USER_SAID
        self.seconds += turn.seconds
        counted = turn.usage.input + turn.usage.output
        self.tokens = max(counted, self.tokens + _tokens_in(turn.messages))


def standing(journal: list[Turn]) -> list[Turn]:
    """The steps that were not taken back."""
    steps: list[Turn] = []
    for turn in journal:
        if turn.ending == _UNDO:
            steps.pop()
        elif steps and is_from_model(steps[-1]) and is_from_model(turn):
            # Release 1 kept a user's message in one step with its reply.
            said = replace(turn, messages=turn.messages[:1], seconds=0, ending=USER_SAID)
            steps += [said, replace(turn, messages=turn.messages[1:])]
        elif turn.messages:
            steps.append(turn)
    return steps


def is_from_model(turn: Turn) -> bool:
    return any(message["role"] == "assistant" for message in turn.messages)


def reply_in(turn: Turn) -> Message:
    """The last of the model's messages. An application may give several in one turn."""
    return next(message for message in reversed(turn.messages) if message["role"] == "assistant")


def _tokens_in(messages: list[Message]) -> int:
    seen = filterfalse(is_user_traffic, messages)
    return sum(estimate_tokens(text_of(message) + str(message.get("tool_calls") or "")) for message in seen)
