"""The solver of every rollout that has several turns: with tools, an environment, a user, or any of these together."""

import asyncio
import datetime
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace as changed
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from evalspec.core.records import Answer, Message, Prompt, Request, Sample, Verification, reasoning_field, text_of
from evalspec.environments import environment_of
from evalspec.environments.base import Instance
from evalspec.settings.agent import AgentSettings
from evalspec.solvers.base import Rollout, Solver, Undecided, new_answer
from evalspec.solvers.direct import Direct
from evalspec.solvers.episode import Episode
from evalspec.solvers.rollout_tools import RolloutTools
from evalspec.solvers.setup import Setup
from evalspec.solvers.steps import Steps
from evalspec.solvers.tool_protocols import PROTOCOLS
from evalspec.solvers.users import SimulatedUser, is_system, scripted_turns
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.images import with_parts
from evalspec.support.jsonio import digest
from evalspec.support.secrets import redact
from evalspec.tools import Toolbox
from evalspec.tools.calls import CallError, SessionExpired, batch_of
from evalspec.tools.prompts import PromptFile
from evalspec.tools.web.corpus import as_ids

_PROMPT_VARIABLES = {"tools": ["{}"] * 100, "names": ["search"] * 100, "date": "2025-01-31"}
_SUMMARY = "summary"  # the role of the model that summarises pages
_RENEWALS = 2  # of an expired session, without the rollout getting any further
_WITHOUT_LIMITS = AgentSettings(max_turns=sys.maxsize, max_seconds=math.inf)


class AgentWithoutModel(Solver):
    """All but the model under test. It stands alone for `validate`, which discloses that even if no model is named."""

    def __init__(self, setup: Setup) -> None:
        spec, run = setup.spec, setup.spec.settings
        self._spec, self._halt = spec, setup.halt
        self._settings = settings = run.agent or (AgentSettings() if run.environment or run.user else _WITHOUT_LIMITS)
        self._protocol = PROTOCOLS[settings.protocol]
        self._runs_tools = bool(settings.tools or run.environment)
        self._prompt = self._own_prompt(setup)
        self._toolbox = toolbox = Toolbox(settings, spec, setup.sandbox)
        if not toolbox.uses_web:
            spec.unused("agent.cache", "no tool searches or visits the web", by=("agent.tools",))
        for name in () if self._runs_tools else ("protocol", "no_answer", "max_context_tokens"):
            spec.unused(f"agent.{name}", "the agent has no tools", by=("agent.tools", "environment"))
        if (visit := toolbox.visit) and (own := visit.settings.model):
            visit.model = setup.model(f"{visit.path}.model", own, _SUMMARY, sampling=visit.settings.sampling or {})
        self._user = SimulatedUser(setup, self._protocol) if run.user else None
        self._environment = environment_of(spec, toolbox.bash)
        setup.problems.extend(self._lacking_verifier())
        self.fields = ("turns", "evidence") if toolbox.corpus else ("turns",)
        self.needs_row = self.needs_row or bool(self._environment or (self._user and self._user.needs_row))

    def _own_prompt(self, setup: Setup) -> PromptFile | None:
        """The shipped prompt of native calling is a researcher's. An environment or a user's task brings its own."""
        settings, run, place = self._settings, setup.spec.settings, setup.spec.place("agent.prompt")
        is_needed = self._runs_tools and (settings.protocol == "tags" or not (run.environment or run.user))
        if not (settings.prompt or is_needed):
            return None
        try:
            return PromptFile(settings.prompt or settings.protocol, place, _PROMPT_VARIABLES)
        except EvalspecError as error:  # the shipped prompt stands in while other mistakes are found
            setup.problems.extend(error.problems)
            return PromptFile(settings.protocol, place, _PROMPT_VARIABLES)

    def _lacking_verifier(self) -> Iterator[str]:
        if self._environment and not self._environment.verifies and self._spec.settings.reads_reward:
            fix = "Give the server a tool verify" if self._environment.settings.mcp else "Add environment.verify"
            yield f"{self._spec.where('environment')}: nothing gives a reward. {fix}, or use another template."

    def row_problems(self, samples: Sequence[Sample]) -> Iterator[str]:
        if self._environment:
            yield from self._environment.problems(samples)
        if not (corpus := self._toolbox.corpus):
            return
        for sample in samples:
            try:
                ids = self.evidence(sample)
            except ValueError as error:
                yield f"{sample.place}: the evidence is no id or list of ids ({error}). Correct it."
                continue
            if missing := [f'"{key}"' for key in ids if key not in corpus.ids()]:
                yield (
                    f"{sample.place}: the corpus has no document {', '.join(missing[:5])}, so no agent could find this "
                    "evidence. Correct the row or the corpus, or do without recall: data.fields.evidence=null."
                )

    def follow_ups(self, sample: Sample) -> list[Message]:
        return scripted_turns(sample)

    def disclosures(self, samples: Sequence[Sample]) -> Iterator[str]:
        yield from self._toolbox.disclosures()
        if self._environment:
            yield from self._environment.disclosures(samples)

    def evidence(self, sample: Sample) -> tuple[str, ...]:
        return as_ids(sample.field("evidence"))

    async def outdated(self, stored: Iterable[tuple[Sample, Answer]]) -> list[str]:
        return await self._environment.outdated(stored) if self._environment else []

    async def open(self, resources: AsyncExitStack, samples: Sequence[Sample]) -> None:
        functions = await self._halt.unless_halted(self._toolbox.open(resources))  # indexing can take minutes
        self._functions = {function.name: function for function in functions}
        self._today = datetime.date.today().isoformat()
        if self._environment:
            await self._halt.unless_halted(self._environment.open(resources, samples))
            if problems := list(self._lacking_verifier()):
                raise EvalspecError(*problems)

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str | None:
        return await self._environment.smoke_test(samples) if self._environment else None


class Agent(Direct, AgentWithoutModel):
    def __init__(self, setup: Setup) -> None:
        Direct.__init__(self, setup)
        setup.problems.extend(self._mistakes(setup))
        AgentWithoutModel.__init__(self, setup)
        self._probe: asyncio.Task[None] | None = None
        if not self._runs_tools:
            return
        toolbox = self._toolbox
        self.has_tools = True
        if (visit := toolbox.visit) and visit.settings.prompt and not visit.model:
            visit.model = setup.second_role(self.model, _SUMMARY)
        self.identity = digest(self.model.identity, self.model.sampling.wanted, self._agent_key())
        self.outside_key = toolbox.outside_key() | {"agent.cache": self._settings.cache}
        addresses: list[str | None] = [server for tool in toolbox.tools for server in tool.servers]
        if self._environment:
            addresses.append(self._environment.address)
            self.outside_key |= {"environment.mcp.url": self._environment.address}
        self.tool_urls = tuple(redact(address) for address in addresses if address)

    def _agent_key(self) -> list[object]:
        """The settings that an answer depends on. A newer one is left out at its default, so stored answers stay."""
        settings = self._settings
        keyed: dict[str, Any] = {
            "protocol": settings.protocol,
            "max_turns": settings.max_turns,
            "max_seconds": settings.max_seconds,
            "max_context_tokens": settings.max_context_tokens,
            "tools": [(tool.name, tool.key()) for tool in self._toolbox.tools],
        }
        if settings.no_answer != "stop":
            keyed["no_answer"] = settings.no_answer
        if (visit := self._toolbox.visit) and visit.model:
            keyed["models"] = {_SUMMARY: [visit.model.identity, visit.model.sampling.wanted]}
        return [keyed, self._prompt and self._prompt.source]

    def _mistakes(self, setup: Setup) -> Iterator[str]:
        spec, agent = setup.spec, setup.spec.settings.agent or AgentSettings()
        if not (agent.tools or spec.settings.environment):
            return
        api, protocol = self.model.settings.api, agent.protocol
        if self.model.provider.runs_user_code:
            key = "environment" if spec.settings.environment else "agent"
            yield f"{spec.where(key)}: a python: model runs its own loop and tools. Remove the {key}, with {key}=null."
        elif protocol == "native" and not self.model.provider.takes_tools:
            what = "the completions API" if api == "completions" else "this provider"
            yield f"{spec.where('model.api')}: {what} has no tool calling. Set agent.protocol=tags."
        elif api == "responses" and protocol == "tags":
            yield f"{spec.where('model.api')}: the responses API has no stop strings. Set agent.protocol=native."
        if agent.no_answer == "ask_again" and protocol != "tags":
            yield (
                f"{spec.where('agent.no_answer')}: only under protocol: tags can a reply lack an answer. "
                "Set agent.protocol=tags or agent.no_answer=stop."
            )
        if protocol == "native" and agent.prompt in ("tags", "deepresearch"):
            yield f"{spec.where('agent.prompt')}: this prompt is for protocol: tags. Set that, or agent.prompt=native."

    def key(self, sample: Sample, prompt: Prompt) -> str:
        key = super().key(sample, prompt)
        if later := self.follow_ups(sample):
            key = digest(key, later)
        if self._user:
            said = {"role": "user", "content": "What the user says."}
            self.model.provider.check_sendable(Request([said], sample.id, row=sample.row), [said])
            key = digest(key, self._user.key(sample, prompt.messages), self._agent_key())
        if environment := self._environment:
            endings = environment.settings.ends_on, self._spec.is_set("agent.max_seconds")
            key = digest(key, environment.identity(), environment.key(sample), endings)
        return key

    def can_give(self, file: str) -> bool:
        return super().can_give(file) or any(tool.opens(file) for tool in self._toolbox.tools)

    async def solve(self, sample: Sample, prompt: Prompt, rollout: Rollout) -> Answer:
        """If a session expires, the rollout goes on as an interrupted one does."""
        if not (self._runs_tools or self._user or self.follow_ups(sample)):
            return await super().solve(sample, prompt, rollout)
        steps = Steps(rollout)
        expired_at: list[int] = []
        while True:
            try:
                async with AsyncExitStack() as resources:
                    return await self._solve(sample, prompt, steps, resources)
            except SessionExpired:
                if sum(turns >= steps.model_turns for turns in expired_at) >= _RENEWALS:
                    raise
                expired_at.append(steps.model_turns)

    async def _solve(self, sample: Sample, prompt: Prompt, steps: Steps, resources: AsyncExitStack) -> Answer:
        script, settings = self.follow_ups(sample), self._settings
        episode = Episode(self, settings, self._protocol, self._halt, sample, prompt, steps, script, self._user)
        episode.visit = self._toolbox.visit
        instance = None
        if self._environment:
            self._halt.check()
            instance = await self._halt.unless_halted(self._environment.start(sample, resources))
            self._join(episode, instance, resources)
        elif self._runs_tools:
            episode.tools = RolloutTools(self._functions, resources, self._halt)
        elif not (self._user or self.model.provider.uses_previous):
            # Replies are stored under the opening alone, so that editing a turn does not pay again for those before it.
            episode.scope = f"{super().key(sample, prompt)}-{steps.rollout.key.partition('-')[2]}"

        offer = episode.tools.offer if episode.tools else []
        opening = self._opening(prompt.messages, sample, offer, instance.system if instance else "")
        start = digest(instance.system, [function.schema for function in instance.functions]) if instance else ""
        steps.open(self.with_images(opening, sample), start)
        termination = await episode.run()
        if steps.has_unreached and not await self._has_reached_a_site(steps.rollout):
            raise Undecided("visit: no site could be reached in this whole run. Check this machine's network access.")
        verification = await self._verify(instance, [*opening, *steps.transcript], termination) if instance else None
        answer, image = self._answer(episode, termination), instance.image if instance else ""
        return replace(answer, prompt=opening, tools=offer or None, verification=verification, image=image)

    def _join(self, episode: Episode, instance: Instance, resources: AsyncExitStack) -> None:
        """Shares out the environment's tools between the agent and the user."""
        assert self._environment
        user, ends_on = self._user, self._environment.settings.ends_on
        own = {function.name: changed(function, changes_session=True) for function in instance.functions}
        if both := sorted(own.keys() & self._functions.keys()):
            raise RolloutError(f'the environment and agent.tools both have a tool "{both[0]}". Remove one.')
        of_user = {name: own.pop(name) for name in list(own) if user and user.owns(name)}
        episode.tools = RolloutTools(own | self._functions, resources, self._halt, ends_on)
        episode.user_tools = RolloutTools(of_user, resources, self._halt, ends_on)
        episode.has_environment = True
        if instance.max_seconds and not self._spec.is_set("agent.max_seconds"):
            episode.settings = replace(self._settings, max_seconds=instance.max_seconds)

    async def _verify(self, instance: Instance, messages: list[Message], termination: str) -> Verification:
        """It is free, so a budget that the last turn has spent does not prevent it."""
        if self._halt.status and not self._halt.interrupted:
            return await instance.verify(messages, termination)
        return await self._halt.unless_halted(instance.verify(messages, termination))

    def _answer(self, episode: Episode, termination: str) -> Answer:
        steps, reply, last = episode.steps, episode.last_reply(termination), episode.steps.last_of_model
        origins = [turn.origin for turn in reversed(steps.all) if turn.origin]
        # The last turn's, unless an earlier one has an unknown finish reason for the summary to name.
        origin = next((origin for origin in origins if origin.unknown_finish), origins[0] if origins else None)
        return new_answer(
            steps.rollout.key,
            reply=text_of(reply) if reply else "",
            reasoning=reasoning_field(reply or steps.transcript[-1]),
            termination=termination,
            form=self._protocol.form,
            usage=steps.usage,
            origin=origin and replace(origin, tools=self.tool_urls),
            seconds=steps.seconds,
            transcript=steps.transcript,
            tool_use=steps.tool_use,
            context=last and last.context,
            response=last and last.response,
            is_episode=bool(self._environment or self._user),
        )

    def _opening(self, prompt: list[Message], sample: Sample, offer: list[dict[str, Any]], more: str) -> list[Message]:
        """The prompt with `more` and the agent's system message, and with the names of the attachments."""
        if self._user:  # the rest is its brief
            prompt = list(takewhile(is_system, prompt))
        elif lines := [line for tool in self._toolbox.tools if (line := tool.introduce(sample.files))]:
            prompt = _with_text(prompt, "\n\n" + "\n".join(lines))
        if not (more or self._prompt):
            return prompt
        has_system = bool(prompt) and prompt[0]["role"] == "system"
        system = "\n\n".join(filter(None, [text_of(prompt[0]) if has_system else "", more]))
        if self._prompt:
            listed = [json.dumps({"type": "function", "function": tool}, ensure_ascii=False) for tool in offer]
            own = self._prompt.render(tools=listed, names=[tool["name"] for tool in offer], date=self._today)
            system = self._protocol.system(system, own) if has_system or more else own
        return [{"role": "system", "content": system}, *prompt[has_system:]]

    async def _has_reached_a_site(self, rollout: Rollout) -> bool:
        """A resumed run may have only a dead link left to visit, so the sites of its stored answers are tried too."""
        visit = self._toolbox.visit
        if visit and not visit.has_reached_a_site:
            self._probe = self._probe or asyncio.create_task(visit.try_sites(self._visited(rollout)))
            await self._probe
        return not visit or visit.has_reached_a_site

    def _visited(self, rollout: Rollout) -> Iterator[str]:
        messages = (message for answer in rollout.answers() for message in answer.transcript or ())
        replies = (message for message in messages if message["role"] == "assistant")
        for call in (call for reply in replies for call in self._protocol.calls(reply)):
            with suppress(CallError):
                yield from batch_of(call.arguments or {}, "url") if call.name == "visit" else ()


def _with_text(messages: list[Message], text: str) -> list[Message]:
    """The messages with more text at the end of the last one."""
    *earlier, last = messages
    if isinstance(last["content"], str):
        return [*earlier, last | {"content": last["content"] + text}]
    return with_parts(messages, [{"type": "text", "text": text}])
