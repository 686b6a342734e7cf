"""The runner's view of a template."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from msgspec.structs import replace

from evalspec.core.records import OVERFLOW, Answer, Grade, Sample
from evalspec.grading.eval import Eval, Outcome
from evalspec.grading.fields import settings_of
from evalspec.grading.recorder import CURRENT, Current, Metrics
from evalspec.grading.setup import Resource, TemplateSetup
from evalspec.solvers.base import Rollout
from evalspec.support.errors import RolloutError
from evalspec.support.jsonio import digest
from evalspec.support.usercode import describe, source_digest
from evalspec.version import __version__

_LONGEST_VOTE = 40
_ESSAY = 10_000
_ESSAY_END = 2_000


class Grader:
    """A template that is set up. Runs with one `identity` were graded alike."""

    asks_freely = False  # a user's class has an `eval_sample` of its own, which `Attempts` runs as the solver

    def __init__(self, template: Eval, setup: TemplateSetup) -> None:
        """Raises EvalspecError for settings that the template cannot work with."""
        self.template, self.setup = template, setup
        template.on_setup(setup)
        self.resources: Resource = _All(setup.resources)
        settings = type(template).__name__, settings_of(template), setup.reader.grading, setup.dependencies
        self.identity = digest(settings, self._code_digest())

    def key(self, sample: Sample) -> str:
        """A digest of all that the grade depends on, besides the answer. Raises ValueError for a bad row."""
        fields = [sample.field(name) for name in self.setup.fields]
        return digest(self.identity, sample.ideal, fields, [read(sample) for read in self.setup.row_readers])

    def check(self, sample: Sample) -> None:
        """Raises ValueError for a row that cannot be graded."""
        self.template.on_sample(sample)
        is_text = self.template.compares != "json" and not self.setup.asking.by_logprob
        if self.template.needs_ideal and is_text and not all(map(str.strip, sample.ideals or [""])):
            raise ValueError("the ideal is empty")

    async def grade(self, sample: Sample, answer: Answer, rollout: Rollout) -> Grade:
        """From a reply to its grade."""
        token = CURRENT.set(Current(rollout, sample, {}))
        try:
            answer = self.setup.reader.read(answer, rollout.index, sample)
            if answer.termination == OVERFLOW:
                return await self._overflow_grade(sample, answer)
            return await self.grade_text(sample, answer)
        finally:
            CURRENT.reset(token)

    async def _overflow_grade(self, sample: Sample, answer: Answer) -> Grade:
        """The grade of an empty reply, so that it counts in the template's own metrics, with nothing in it right."""
        try:
            grade = await self._new_grade(sample, answer)
        except Exception:  # a template need not expect an answer that was never given
            grade = self.completed(False, answer)
        return replace(_as_wrong(grade), reason="the prompt is too long for the model")

    async def run(self, run_samples: Callable[[], Awaitable[None]], metrics: Callable[[], Metrics]) -> Metrics:
        """Has the runner go through the samples. Gives any metrics beyond those of the grades."""
        await run_samples()
        return {}

    async def grade_text(self, sample: Sample, answer: Answer) -> Grade:
        """The grade of an answer that has been read."""
        if not self.template.reuse_grades:
            return await self._new_grade(sample, answer)
        rollout = CURRENT.get().rollout
        return await rollout.remembered(answer, self.key(sample), lambda: self._new_grade(sample, answer))

    async def _new_grade(self, sample: Sample, answer: Answer) -> Grade:
        is_graded = answer.text or answer.is_episode or self.template.grades_empty
        outcome = self.template.grade(sample, answer) if is_graded else False
        grade = self.completed(await outcome if inspect.isawaitable(outcome) else outcome, answer)
        if "context" in self.setup.fields:  # the run keeps it nowhere else, and whoever labels the answer needs it
            grade.context = sample.context or None
        return grade

    def completed(self, outcome: Outcome, answer: Answer) -> Grade:
        """The outcome as a grade, with the text that was graded and its vote."""
        if isinstance(outcome, float):
            outcome = Grade(answer.id, outcome == 1, score=outcome)
        grade = outcome if isinstance(outcome, Grade) else Grade(answer.id, None if outcome is None else bool(outcome))
        text, vote = answer.text, self.setup.vote
        if grade.extracted is None:  # else the template has found the answer inside the text
            grade.extracted = text
        if grade.extracted == answer.reply:
            grade.extracted = None
        if grade.vote is None and (vote or not text):
            # Essays are never equal but for their form, and are slow to normalize, or even to hash whole.
            short = text if len(text) < _ESSAY else digest(len(text), text[:_ESSAY_END], text[-_ESSAY_END:])
            grade.vote = vote(short) if vote and short else ""
        if grade.vote and len(grade.vote) > _LONGEST_VOTE:
            grade.vote = digest(grade.vote)
        return grade

    def _code_digest(self) -> object:
        """No grade that is reused may outlive the code behind it."""
        return (__version__, source_digest(type(self.template))) if self.template.reuse_grades else None


def ungraded(answer: Answer, error: Exception) -> Grade:
    """What an error in grading comes to."""
    reason = str(error) if isinstance(error, RolloutError) else f"the template failed: {describe(error)}"
    return Grade(answer.id, None, reason)


def _as_wrong(grade: Grade) -> Grade:
    parts = [
        replace(part, correct=False, score=None, grade=part.grade and _as_wrong(part.grade))
        for part in grade.parts or ()
    ]
    values = {name: min(value, 0) for name, value in (grade.values or {}).items() if isinstance(value, int | float)}
    return replace(
        grade, correct=False, score=grade.score and min(grade.score, 0), values=values or None, parts=parts or None
    )


class _All(Resource):
    def __init__(self, resources: list[Resource]) -> None:
        self._resources = resources

    def has_columns(self, row: dict[str, Any]) -> bool:
        return all(resource.has_columns(row) for resource in self._resources)

    def before_asking(self, sample: Sample) -> None:
        for resource in self._resources:
            resource.before_asking(sample)

    def disclosures(self) -> Iterator[str]:
        return (line for resource in self._resources for line in resource.disclosures())

    def requests(self, sample: Sample) -> Iterator[tuple[str, str]]:
        return (request for resource in self._resources for request in resource.requests(sample))

    async def open(self, stack: AsyncExitStack) -> None:
        for resource in self._resources:
            await resource.open(stack)

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str:
        return "\n".join(filter(None, [await resource.smoke_test(samples, rollout) for resource in self._resources]))
