"""The one loop of a rollout with several turns: the model speaks, and its tools or its user answer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, pairwise
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evalspec.core.finish_reasons import MALFORMED_CALL
from evalspec.core.halt import Halt
from evalspec.core.records import (
    NO_TOOL_USE,
    Message,
    Prompt,
    Request,
    Sample,
    ToolUse,
    Turn,
    estimate_tokens,
    reasoning_field,
    text_of,
)
from evalspec.models.faults import ContextOverflow
from evalspec.rules.tags import Call, is_user_traffic, parser_fault, unparsed_call
from evalspec.settings.agent import AgentSettings
from evalspec.solvers.direct import Direct
from evalspec.solvers.rollout_tools import RolloutTools, asking
from evalspec.solvers.steps import (
    ENDED,
    UNREACHED,
    USER_CALLED,
    USER_RESULTS,
    USER_SAID,
    USER_STOP,
    Steps,
    is_from_model,
    reply_in,
)
from evalspec.solvers.tool_protocols import NATIVE, ToolProtocol
from evalspec.solvers.users import SimulatedUser
from evalspec.support.errors import RolloutError
from evalspec.tools.base import Context
from evalspec.tools.clock import Clock

if TYPE_CHECKING:
    from evalspec.tools.visit import Visit

_GAVE_UP = ("max_turns", "max_seconds")


@dataclass
class Episode:
    """Without `tools`, the model only talks. Its user is the `script` of further turns, a simulated `user`, or none."""

    solver: Direct
    settings: AgentSettings
    protocol: ToolProtocol
    halt: Halt
    sample: Sample
    prompt: Prompt
    steps: Steps
    script: list[Message]
    user: SimulatedUser | None
    scope: str = ""  # under which the replies of a model without tools are stored
    tools: RolloutTools | None = None
    user_tools: RolloutTools | None = None
    has_environment: bool = False
    visit: "Visit | None" = None

    async def run(self) -> str:
        """Goes on from the stored steps. Returns why the rollout ends."""
        steps = self.steps
        if self._parser_fault():  # an earlier run's error, and this run tries again
            steps.go_back_to(len(steps.all) - 1)
        if self.has_environment or steps.has_unreached or not (steps.must_answer or self._termination()):
            await self._repeat_calls()
        termination = self._termination()
        while not termination:
            self.halt.check()
            termination = await self._step() or self._termination()
        return termination

    def last_reply(self, termination: str) -> Message | None:
        """The message that is graded, if there is one."""
        steps = self.steps
        if self.user:  # however it ended, this is the last that the user was told
            told = [step for step, following in pairwise(steps.all) if _is_answered(step, following)]
            if told and not self._gives_reply():
                return reply_in(told[-1])
        elif termination in _GAVE_UP or steps.user_turns < len(self.script):
            return None
        return reply_in(steps.all[-1]) if self._gives_reply() else None

    async def _step(self) -> str | None:
        """Adds one step, or returns why the rollout ends without it."""
        steps = self.steps
        if steps.ending == USER_CALLED:
            steps.add(await self._user_results(steps.all[-1]), ending=USER_RESULTS)
            return None
        if self.user and (not steps.all or steps.ending == USER_RESULTS or self._has_replied()):
            offer = self.user_tools.offer if self.user_tools else []
            await self.user.speak(steps, self.sample, self.prompt.messages, offer)
            return None
        if self._has_replied():
            steps.add([self.script[steps.user_turns]], ending=USER_SAID)
            return None
        return await (self._run_tools() if steps.model_spoke_last else self._ask_model())

    def _termination(self) -> str | None:
        """Why the rollout ends with the steps that it has, if it does."""
        steps, ending = self.steps, self.steps.ending
        if ending in (USER_STOP, ENDED):
            return ending
        if ending == USER_RESULTS and self._user_has_ended():
            return ENDED
        if not steps.model_spoke_last:
            return None if steps.must_answer or ending in (USER_CALLED, USER_RESULTS) else self._limit()
        is_whole = ending in ("answer", MALFORMED_CALL)
        if steps.must_answer:
            return "max_context" if is_whole else ending
        if self._has_replied():
            return None if self.user or steps.user_turns < len(self.script) else ending
        if not is_whole:
            return ending
        # The last turn's calls still change an environment, though the model will not see their results.
        return None if self.has_environment and steps.seconds < self.settings.max_seconds else self._limit()

    def _limit(self) -> str | None:
        if self.steps.model_turns >= self.settings.max_turns:
            return "max_turns"
        return "max_seconds" if self.steps.seconds >= self.settings.max_seconds else None

    def _gives_reply(self) -> bool:
        """Whether the last step is the model's and has no call, not even a malformed one."""
        if not self.steps.model_spoke_last:
            return False
        if not self.tools:
            return True
        message = self.steps.transcript[-1]
        if self.protocol.calls(message) or self.steps.ending == MALFORMED_CALL:
            return False
        if self.protocol.has_tagged_answer(message):
            return True
        return unparsed_call(text_of(message), reasoning_field(message), self.tools.names) is None

    def _has_replied(self) -> bool:
        """Whether it is the user's turn, if there is one."""
        if not self._gives_reply():
            return False
        return self.settings.no_answer == "stop" or self.protocol.has_tagged_answer(self.steps.transcript[-1])

    # The model's turn

    async def _ask_model(self) -> str | None:
        if not self.tools:
            await self._ask_without_tools()
            return None
        steps, model, protocol = self.steps, self.solver.model, self.protocol
        tools, extra = protocol.request(self.tools.offer, model.sampling.sent, must_answer=steps.must_answer)
        messages = [*steps.opening, *steps.seen_by("model", self._view)]
        request = Request(messages, self.sample.id, tools, extra, row=self.sample.row, previous=self._previous())
        try:
            reply = protocol.tidy(await steps.rollout.ask(model, request, store=False))
        except ContextOverflow:
            if not steps.model_turns:
                raise
            if steps.must_answer or steps.ending == USER_SAID:
                return "max_context"
            self._demand_answer(protocol.calls(steps.all[-2].messages[0]))
            return None
        steps.add_reply(reply, [reply.message], usage=reply.usage, origin=reply.origin)
        if fault := self._parser_fault():
            raise RolloutError(fault)
        return None

    async def _ask_without_tools(self) -> None:
        steps, solver = self.steps, self.solver
        messages = [*steps.opening, *steps.seen_by("model", self._view)]
        request = replace(solver.request(self.sample, self.prompt), messages=messages, previous=self._previous())
        reply = await steps.sound_reply(solver.model, request, partial(solver.parser_fault, self.prompt), self.scope)
        steps.add_reply(reply, reply.transcript or [reply.message])

    def _view(self, step: Turn, following: Turn | None) -> Iterable[Message]:
        if is_from_model(step) and not self.tools:  # only the text of its reply is sent back
            return [{"role": "assistant", "content": NATIVE.spoken(reply_in(step)).strip()}]
        if not is_from_model(step) and following and following.ending == "max_context":  # results that did not fit
            return []
        return map(self.protocol.replay, filterfalse(is_user_traffic, step.messages))

    def _previous(self) -> Any:
        last = self.steps.last_of_model
        return last.response if last else None

    def _parser_fault(self) -> str | None:
        """A server parses no call once the model has been told to answer, and none under the tag protocol."""
        steps = self.steps
        if not self.tools or not steps.model_spoke_last or steps.must_answer or self.protocol is not NATIVE:
            return None
        return parser_fault(steps.transcript[-1], steps.ending, self.tools.offer)

    def _demand_answer(self, calls: list[Call], tool_use: ToolUse = NO_TOOL_USE) -> None:
        self.steps.add(self.protocol.demand_answer(calls), ending="max_context", tool_use=tool_use)

    # The tools' turn

    async def _run_tools(self) -> str | None:
        """Runs the last turn's calls, or asks again if it has none."""
        steps = self.steps
        calls = self.protocol.calls(steps.transcript[-1])
        try:
            results, context = await self._results(calls, self.settings.max_seconds - steps.seconds)
        except TimeoutError:
            return "max_seconds"
        tool_use = ToolUse(context.cache.hits, context.cache.paid, tuple(sorted(context.found)))
        ending = self._ending_of(calls, results, context)
        is_last = ending == ENDED or steps.model_turns >= self.settings.max_turns
        if not is_last and steps.tokens + sum(map(estimate_tokens, results)) > self.settings.max_context_tokens:
            self._demand_answer(calls, replace(tool_use, found=()))
        elif calls:
            messages = self.protocol.results(calls, results)
            steps.add(messages, seconds=context.clock.seconds, tool_use=tool_use, ending=ending)
        else:
            steps.add([{"role": "user", "content": self.protocol.reminder}])
        return None

    async def _results(self, calls: list[Call], seconds: float = math.inf) -> tuple[list[str], Context]:
        assert self.tools
        await self.tools.start_sessions(calls)
        async with asking(self.steps.rollout, self.sample) as ask, Clock(seconds).running() as clock:
            context = Context("" if self.user else self.sample.question, self.sample.files, ask, clock)
            return await self.tools.run(calls, context), context

    def _ending_of(self, calls: list[Call], results: list[str], context: Context) -> str | None:
        if self.tools and self.tools.ends_episode(calls, results):
            return ENDED
        return UNREACHED if context.has_unreached and self.visit and not self.visit.has_reached_a_site else None

    async def _user_results(self, asked: Turn) -> list[Message]:
        assert self.user_tools
        calls = NATIVE.calls(asked.messages[0])
        results = await self.user_tools.run(calls, Context())
        return [message | {"requestor": "user"} for message in NATIVE.results(calls, results)]

    def _user_has_ended(self) -> bool:
        assert self.user_tools
        asked, answered = self.steps.all[-2:]
        return self.user_tools.ends_episode(NATIVE.calls(asked.messages[0]), list(map(text_of, answered.messages)))

    # An interrupted rollout

    async def _repeat_calls(self) -> None:
        """Makes again the stored calls that give a new session its state, and the visits that reached no site.

        The later steps stand for as long as the results are the same.
        """
        steps = self.steps
        for number, (asked, step) in enumerate(pairwise(steps.all), 1):
            if asked.ending == USER_CALLED:
                again = replace(step, messages=await self._user_results(asked))
            elif self.tools and is_from_model(asked):
                again = await self._repeated(asked, step)
            else:
                continue
            if again.messages != step.messages:
                steps.go_back_to(number)
                steps.add(again.messages, seconds=again.seconds, tool_use=again.tool_use, ending=again.ending)
                return

    async def _repeated(self, asked: Turn, step: Turn) -> Turn:
        """The step that followed the model's turn, with the results that its calls have now."""
        assert self.tools
        due = {
            position: call
            for position, call in enumerate(self.protocol.calls(asked.messages[0]))
            if self.tools.changes_session(call) or (step.ending == UNREACHED and call.name == "visit")
        }
        is_unseen = step.ending == "max_context"
        if not due or (is_unseen and not self.has_environment):
            return step
        self.halt.check()
        calls = list(due.values())
        texts, context = await self._results(calls)
        if is_unseen:
            return step
        results = dict(zip(due, self.protocol.results(calls, texts), strict=True))
        messages = [results.get(position, stored) for position, stored in enumerate(step.messages)]
        return replace(step, messages=messages, ending=self._ending_of(calls, texts, context))


def _is_answered(step: Turn, following: Turn) -> bool:
    return is_from_model(step) and following.ending in (USER_SAID, USER_STOP, USER_CALLED)
