"""A rollout in which the model writes nothing, and says how likely it finds some given texts."""

import asyncio
import time
from collections.abc import Sequence
from typing import NoReturn

from evalspec.core.halt import Halted
from evalspec.core.records import (
    FORMAT,
    NO_USAGE,
    Answer,
    Origin,
    Prompt,
    Request,
    Sample,
    Turn,
    Usage,
    estimate_tokens,
)
from evalspec.models.logprobs import Likelihood, Method, Pair, find_method
from evalspec.models.model import Model
from evalspec.models.provider import Body
from evalspec.solvers.base import Rollout, Solver, new_answer
from evalspec.solvers.setup import Setup
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.jsonio import digest


def set_up_scoring(setup: Setup) -> None:
    """For a template that is scored in this way: makes prompts plain, and reports settings that have no meaning."""
    spec, settings = setup.spec, setup.spec.settings
    setup.prompter.is_plain = True
    if not setup.asks:
        setup.problems.append(
            f"{spec.where('template')}: this spec is scored by log-probability, which recorded answers do not have. "
            "Use evalspec run, or a spec in which the model writes its answer."
        )
    for key, is_set, fix in [
        ("rollouts", settings.rollouts > 1, "Every rollout would be the same, so set it to 1."),
        ("agent", settings.agent, "The model writes nothing, so remove it."),
        ("data.fields.files", settings.data.fields.files, "Only text is sent, so remove it."),
        ("few_shot.format", settings.few_shot.format == "chat", "Only plain text is sent, so remove it."),
    ]:
        if is_set:
            setup.problems.append(spec.refusal(key, f"{key} does not go with scoring by log-probability.", fix))
    for key in ("sampling", "grading.extract", "grading.filters", "grading.until", "grading.truncated"):
        spec.unused(
            key, "the model writes nothing when it is scored by log-probability", ("template", "choice.scoring")
        )


def check_input(sample: Sample) -> None:
    if not isinstance(sample.input, str):
        raise ValueError("the input is a chat, and only plain text can be scored by log-probability")


def prompt_of(pairs: Sequence[Pair]) -> Prompt:
    """Each continuation follows its context. A context that several share is given once."""
    messages, last = [], None
    for pair in pairs:
        if pair.context != last:
            messages.append({"role": "context", "content": pair.context})
        messages.append({"role": "continuation", "content": pair.continuation})
        last = pair.context
    return Prompt(messages)


def _pairs_of(prompt: Prompt) -> list[Pair]:
    pairs, context = [], ""
    for message in prompt.messages:
        if message["role"] == "context":
            context = message["content"]
        else:
            pairs.append(Pair(context, message["content"]))
    return pairs


class Logprob(Solver):
    """Its prompts are made by `prompt_of`."""

    def __init__(self, setup: Setup) -> None:
        # Pings then go to /completions too, as they must for a base model, which has no chat template.
        settings = setup.spec.settings
        self.model = setup.model("model", settings.model, "model", sampling=settings.sampling, api="completions")
        self.identity = digest(self.model.settings.name, self.model.settings.label, "logprob")
        self._halt = setup.halt
        self._method: Method | None = None
        self._finding_method = asyncio.Lock()
        self._values: set[float] = set()  # of the first tokens that were scored
        self._scoring = 0

    def estimate(self, prompt: Prompt, reply_tokens: int) -> Usage:
        pairs = _pairs_of(prompt)
        return Usage(1, sum(estimate_tokens(pair.text) for pair in pairs), len(pairs))

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str:
        await self._find_method(_Work(self.model, "", rollout))
        await self._require_varied_values()
        return "It gives log-probabilities."

    async def solve(self, sample: Sample, prompt: Prompt, rollout: Rollout) -> Answer:
        pairs, work = _pairs_of(prompt), _Work(self.model, sample.id, rollout)
        self._scoring += 1
        try:
            method = self._method or await self._find_method(work)
            while rest := pairs[len(work.found) :]:
                if work.found and self._has_varied:
                    work.keep()
                work.found += self._noted(await method(work.post, rest))
        except (RolloutError, Halted):
            if self._has_varied:
                work.keep()
            raise
        finally:
            self._scoring -= 1
        await self._require_varied_values()
        return new_answer(
            rollout.key,
            reply=_table(pairs, work.found),
            termination="answer",
            usage=work.usage + work.kept_usage,
            origin=work.origin,
            prompt=prompt.messages,
            seconds=work.seconds,
            logprobs=[found.logprob for found in work.found],
            greedy=[found.greedy for found in work.found],
            tokens=tokens if all(tokens := [found.tokens for found in work.found]) else None,
        )

    async def _find_method(self, work: "_Work") -> Method:
        async with self._finding_method:
            self._halt.check()
            if not self._method:
                try:
                    self._method, found = await find_method(work.post)
                except RolloutError as error:
                    self._stop(str(error))
                self._noted(found)
            return self._method

    @property
    def _has_varied(self) -> bool:
        return len(self._values) > 1

    def _noted(self, found: list[Likelihood]) -> list[Likelihood]:
        if not self._has_varied:
            self._values.update(value for each in found for value in each.values)
        return found

    async def _require_varied_values(self) -> None:
        """Nothing is stored until the server has given two different values, as any rollout under way may show."""
        while not self._has_varied and self._scoring:
            await self._halt.sleep(0.05)
        if not self._has_varied:
            self._stop("it returns the same value for every token")

    def _stop(self, cause: str) -> NoReturn:
        problem = (
            f'model "{self.model.settings.name}" gives no log-probabilities of a given text: {cause}. '
            "Serve it with vLLM, SGLang or llama.cpp, or use a spec in which it writes its answer."
        )
        self._halt.fail(EvalspecError(problem))
        raise Halted from None


class _Work:
    """One rollout's values and their cost. Those that are kept as turns outlast a stop."""

    def __init__(self, model: Model, question: str, rollout: Rollout) -> None:
        self._model, self._question, self._rollout = model, question, rollout
        turns = rollout.turns()
        stored = [kept for turn in turns for kept in turn.messages]
        self.found = [Likelihood(kept["logprob"], kept["greedy"], kept.get("tokens", 0)) for kept in stored]
        self.kept_usage, self.usage = sum((turn.usage for turn in turns), NO_USAGE), NO_USAGE
        self.origin: Origin | None = None
        self.seconds = 0.0
        self._turns, self._kept = len(turns), len(self.found)

    async def post(self, path: str, body: Body) -> Body:
        reply = await self._rollout.ask(self._model, Request([], self._question, extra=body, path=path), store=False)
        self.usage += reply.usage
        self.seconds += reply.seconds
        self.origin = reply.origin
        return reply.message

    def keep(self) -> None:
        if self.usage.requests:
            new = self.found[self._kept :]
            messages = [
                {"role": "value", "content": f"{found.logprob:.3f}"}
                | {"logprob": found.logprob, "greedy": found.greedy, "tokens": found.tokens}
                for found in new
            ]
            self._rollout.keep(Turn(FORMAT, self._rollout.key, self._turns, time.time(), messages, usage=self.usage))
            self._turns, self._kept = self._turns + 1, len(self.found)
            self.kept_usage, self.usage = self.kept_usage + self.usage, NO_USAGE


def _table(pairs: list[Pair], found: list[Likelihood]) -> str:
    """What stands for the reply where answers are shown: each value, and what it is the value of."""
    is_shared = pairs[0].context == pairs[-1].context
    lines = []
    for pair, likelihood in zip(pairs, found, strict=True):
        text = pair.continuation if is_shared else pair.text.rpartition("\n")[2]
        lines.append(f"{likelihood.logprob:.3f}: {text.strip()}")
    return "\n".join(lines)
