"""The solver for a user's class that does its own asking, in `eval_sample`."""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from evalspec.core.records import NO_USAGE, Answer, Cost, Message, Prompt, Sample
from evalspec.grading.grader import ungraded
from evalspec.grading.users import UserGrader
from evalspec.solvers.base import Rollout, Solver, new_answer, planned_key
from evalspec.support.errors import RolloutError


class Attempts(Solver):
    """Each request is an answer of the `usual` solver's. The attempt's own is the last, with the cost of all."""

    repeats = True

    def __init__(self, usual: Solver, grader: UserGrader) -> None:
        self._usual, self._grader = usual, grader
        self.identity, self.has_tools = usual.identity, usual.has_tools
        self.outside_key, self.tool_urls = usual.outside_key, usual.tool_urls

    def disclosures(self, samples: Sequence[Sample]) -> Iterable[str]:
        return self._usual.disclosures(samples)

    async def outdated(self, stored: Iterable[tuple[Sample, Answer]]) -> list[str]:
        return await self._usual.outdated(stored)

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str | None:
        return await self._usual.smoke_test(samples, rollout)

    async def open(self, resources: AsyncExitStack, samples: Sequence[Sample]) -> None:
        await self._usual.open(resources, samples)

    async def solve(self, sample: Sample, prompt: Prompt, rollout: Rollout) -> Answer:
        copy_and_rollout = planned_key(rollout.key).partition("-")[2]
        asked: list[str] = []
        answers: dict[int, Answer] = {}  # by the order of asking, in that of arriving

        async def ask(messages: list[Message]) -> Answer:
            key = self._usual.key(sample, Prompt(messages))
            repeats, number = asked.count(key), len(asked)  # asking the same again is another draw
            asked.append(key)
            key = f"{key}+{repeats}-{copy_and_rollout}" if repeats else f"{key}-{copy_and_rollout}"
            answer = answers[number] = await rollout.answer(self._usual, sample, Prompt(messages), key)
            if answer.error is not None:
                raise RolloutError(answer.error)
            return answer

        try:
            grade = await self._grader.attempt(sample, rollout, ask)
        except Exception as error:
            grade = ungraded(new_answer(rollout.key), error)

        usage = sum((answer.usage for answer in answers.values()), NO_USAGE)
        own = new_answer(rollout.key, error=grade.reason or "no answer", usage=usage)
        if not answers or (last := next(reversed(answers.values()))).error is not None:
            return own
        self._grader.attempted[rollout.key] = grade
        ids = tuple(answers[number].id for number in sorted(answers))
        earlier = sum((answer.usage for answer in answers.values() if answer is not last), NO_USAGE)
        others = {"model": Cost(earlier)} if earlier.requests else None
        return replace(last, id=own.id, request=own.request, at=own.at, others=others, asked=ids)
