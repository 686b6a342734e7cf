"""Who answers back in a rollout: the row's further turns, or a model that plays the user."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from typing import Any

from evalspec.core.records import Message, Reply, Request, Sample, Turn, question_of
from evalspec.data.fields import as_items, as_label
from evalspec.rules.tags import is_user_traffic, parser_fault
from evalspec.solvers.setup import Setup
from evalspec.solvers.steps import USER_CALLED, USER_SAID, USER_STOP, Steps, is_from_model, reply_in
from evalspec.solvers.tool_protocols import NATIVE, ToolProtocol
from evalspec.support import limits
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.tools.prompts import PromptFile

_MOST_CALLING_TURNS = 50  # in a row


def scripted_turns(sample: Sample) -> list[Message]:
    return [_message(item) for item in as_items(sample.field("turns"), "turns", limits.TURNS)]


def _message(item: Any) -> Message:
    if not isinstance(item, dict):
        return {"role": "user", "content": item if isinstance(item, str) else as_label(item)}
    if item.get("role") != "user" or not isinstance(item.get("content"), str | list):
        raise ValueError("a turn is neither text nor a user's message")
    return item


class SimulatedUser:
    """It sees the conversation with the roles swapped, and with no tool traffic but its own."""

    def __init__(self, setup: Setup, protocol: ToolProtocol) -> None:
        """`protocol` is the agent's."""
        spec = setup.spec
        assert spec.settings.user
        self._settings = settings = spec.settings.user
        self._protocol = protocol
        self._model = setup.model("user.model", settings.model, "user", sampling=settings.sampling or {})
        variables = {"brief": "", "stop": settings.stop, "row": None}
        self._prompt = PromptFile(settings.prompt, spec.place("user.prompt"), variables, of_row="row")
        self.needs_row = "row" in self._prompt.names
        setup.problems.extend(self._mistakes(setup))

    def _mistakes(self, setup: Setup) -> Iterator[str]:
        spec, run = setup.spec, setup.spec.settings
        for key, is_set in [
            ("data.fields.turns", run.data.fields.turns),
            ("data.fields.files", run.data.fields.files),
            ("few_shot", run.few_shot.count),
        ]:
            if is_set:
                cause = f"a simulated user writes all that the agent is told, so {key} would not reach it."
                yield spec.refusal(key, cause, f"Remove {key}, or user.")
        if self._settings.tools and not (run.environment and run.environment.mcp):
            yield f"{spec.where('user.tools')}: these are tools of environment.mcp, which is not set. Remove them."
        elif self._settings.tools and not self._model.provider.takes_tools:
            yield f"{spec.where('user.tools')}: the user's provider or API has no tool calling. Use another model."

    def owns(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self._settings.tools)

    def key(self, sample: Sample, prompt: list[Message]) -> object:
        settings, model = self._settings, self._model
        return [model.identity, model.sampling.wanted, self.opening(sample, prompt), settings.stop, settings.tools]

    def opening(self, sample: Sample, prompt: list[Message]) -> list[Message]:
        brief = question_of([message for message in prompt if not is_system(message)])
        try:
            system = self._prompt.render(brief=brief, stop=self._settings.stop, row=sample.row)
        except EvalspecError as error:
            raise RolloutError(str(error).removesuffix(". Correct the prompt.")) from None
        return [{"role": "system", "content": system}, {"role": "user", "content": self._settings.opening}]

    async def speak(self, steps: Steps, sample: Sample, prompt: list[Message], tools: list[dict[str, Any]]) -> None:
        """Adds its next step: a message, or calls of its own tools."""
        request = Request(
            [*self.opening(sample, prompt), *steps.seen_by("user", self._view)], sample.id, tools, row=sample.row
        )
        try:
            reply = await steps.sound_reply(self._model, request, partial(_fault, tools=tools))
        except RolloutError as error:
            raise RolloutError(f"the user model failed: {error}") from None
        text = NATIVE.spoken(reply.message)
        if tools and NATIVE.calls(reply.message):
            steps.add([NATIVE.replay(reply.message) | {"role": "user", "content": text}], ending=USER_CALLED)
            if _calling_turns(steps) % _MOST_CALLING_TURNS == 0:
                raise RolloutError(f"the user model called its tools {_MOST_CALLING_TURNS} times without a word.")
        else:
            stops = any(marker in text for marker in self._settings.stop)
            steps.add([{"role": "user", "content": text}], ending=USER_STOP if stops else USER_SAID)

    def _view(self, step: Turn, following: Turn | None) -> Iterator[Message]:
        if is_from_model(step):
            if following is None or following.ending in (USER_SAID, USER_CALLED):
                text = self._protocol.spoken(reply_in(step))
                yield {"role": "user", "content": text if text.strip() else "(no reply)"}
        elif step.ending in (USER_SAID, USER_CALLED):
            yield step.messages[0] | {"role": "assistant"}
        else:
            for result in filter(is_user_traffic, step.messages):
                yield {key: value for key, value in result.items() if key != "requestor"}


def is_system(message: Message) -> bool:
    return message["role"] in ("system", "developer")


def _fault(reply: Reply, tools: Sequence[dict[str, Any]]) -> str | None:
    if reply.ending != "answer":
        return f"its message ended by {reply.ending}."
    if tools and NATIVE.calls(reply.message):
        return None
    if not NATIVE.spoken(reply.message).strip():
        return "its message is empty."
    return parser_fault(reply.message, reply.ending, tools)


def _calling_turns(steps: Steps) -> int:
    """Since anyone last spoke."""
    since = takewhile(lambda step: not is_from_model(step), reversed(steps.all))
    return sum(step.ending == USER_CALLED for step in since)
