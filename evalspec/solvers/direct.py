"""A rollout that is one request."""

from typing import Any

from evalspec.core.records import Answer, Message, Prompt, Reply, Request, Sample, reasoning_field, text_of
from evalspec.rules.tags import parser_fault
from evalspec.solvers.base import Rollout, Solver, new_answer
from evalspec.solvers.setup import Setup
from evalspec.support.errors import log
from evalspec.support.images import is_image, with_images
from evalspec.support.jsonio import digest


class Direct(Solver):
    def __init__(self, setup: Setup) -> None:
        settings = setup.spec.settings
        sampling, temperature = settings.sampling, settings.default_temperature
        self.model = model = setup.model("model", settings.model, "model", sampling=sampling, temperature=temperature)
        self.identity = digest(model.identity, model.sampling.wanted, None)
        self.needs_row = model.provider.uses_row
        self._extra_tools: list[dict[str, Any]] = (sampling.get("extra") or {}).get("tools") or []
        self.has_tools = bool(self._extra_tools)
        if model.provider.runs_user_code:
            # The function gets no sampling settings, so its answers stay the same whatever those are.
            self.identity = digest(model.identity, {"temperature": 0.0}, None)
            self.has_tools = True  # for all that we know
        elif settings.rollouts > 1 and sampling.get("temperature") == 0:
            log.warning("At temperature 0 the rollouts of a question are near copies, so pass@k tells little.")

    def key(self, sample: Sample, prompt: Prompt) -> str:
        key, provider = super().key(sample, prompt), self.model.provider
        if prompt.tools and not provider.takes_tools:
            raise ValueError("it offers tools, which this provider or API cannot send")
        request = Request(prompt.messages, sample.id, row=sample.row)
        provider.check_sendable(request, self.follow_ups(sample))
        return digest(key, provider.sent_from_row(request)) if provider.uses_row else key

    def can_give(self, file: str) -> bool:
        if self.model.provider.takes_files and not file.startswith("data:"):
            return True
        return is_image(file) and self.model.provider.takes_images

    def with_images(self, messages: list[Message], sample: Sample) -> list[Message]:
        """A tool or a function may take an image that the model itself cannot."""
        return with_images(messages, sample.images or {}) if self.model.provider.takes_images else messages

    def request(self, sample: Sample, prompt: Prompt) -> Request:
        paths = [file for file in sample.files if not file.startswith("data:")]
        return Request(self.with_images(prompt.messages, sample), sample.id, prompt.tools, None, paths, sample.row)

    def parser_fault(self, prompt: Prompt, reply: Reply) -> str | None:
        """Only a server can be at fault: an application that writes a call as text means to."""
        if self.model.provider.runs_user_code or not self.model.provider.takes_tools:
            return None
        return parser_fault(reply.message, reply.ending, prompt.tools or self._extra_tools)

    async def solve(self, sample: Sample, prompt: Prompt, rollout: Rollout) -> Answer:
        reply = await rollout.ask(self.model, self.request(sample, prompt), store=False)
        message = reply.message
        if fault := self.parser_fault(prompt, reply):
            return new_answer(rollout.key, error=fault, usage=reply.usage, origin=reply.origin, prompt=prompt.messages)
        says_more = message.get("refusal") or message.get("tool_calls") or message.get("output")
        return new_answer(
            rollout.key,
            reply=text_of(message),
            reasoning=reasoning_field(message),
            termination=reply.ending,
            form="tags" if reply.transcript and "<answer>" in text_of(message) else "",
            usage=reply.usage,
            origin=reply.origin,
            prompt=prompt.messages,
            transcript=reply.transcript or ([message] if says_more else None),
            tools=list(prompt.tools) or None,
            seconds=None if reply.usage.batched else reply.seconds,  # a batch's hours are not the model's
            context=reply.context,
            response=reply.response,
        )
