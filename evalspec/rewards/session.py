"""A spec's grader with what it keeps open, which grades batch after batch and stores nothing."""

from collections.abc import Iterator
from contextlib import AsyncExitStack
from typing import Any

from evalspec.compiler import inputs, mistakes, questions, unused
from evalspec.core.halt import Halted, together
from evalspec.core.records import Answer, Grade, Sample
from evalspec.grading.build import grader_of
from evalspec.grading.grader import ungraded
from evalspec.grading.setup import TemplateSetup
from evalspec.rewards.batch import SOURCE, Item, RowReader, answer_of_item
from evalspec.solvers.base import Rollout, Solver
from evalspec.solvers.prompt import Prompter
from evalspec.spec.load import load_spec
from evalspec.support.errors import EvalspecError

Pair = tuple[Sample, Answer]


class Session:
    """It grades as for recorded answers. All but its making belongs in one event loop."""

    def __init__(self, source: str | dict[str, Any], overrides: list[str]) -> None:
        """Raises EvalspecError for a mistake in the spec."""
        spec = load_spec(source, overrides, recorded=SOURCE)
        self._setup = setup = TemplateSetup(spec, Prompter(spec), asks=False, has_all_rows=False)
        setup.problems += [*spec.problems, *mistakes.before_building(setup)]
        if spec.invalid_keys & {"template", "data"}:
            raise EvalspecError(*setup.problems)
        try:
            self._grader = grader = grader_of(setup)
            table = inputs.table(spec, grader, Solver(), [])
            assert table
            self._rows = RowReader(table, grader)
        except EvalspecError as error:
            raise EvalspecError(*setup.problems, *error.problems) from None
        spec.unused("budget", "evalspec.grader keeps no account of costs", by=())
        if problems := [*setup.problems, *self._batched_judges(), *unused.problems(setup, grader, Solver())]:
            raise EvalspecError(*problems)

        is_named = isinstance(source, str) or spec.settings.name != spec.path.stem
        self.name = spec.settings.name if is_named else spec.settings.template.rpartition(":")[2]
        self._has_bad_rows = False
        self._resources = AsyncExitStack()
        for model in setup.models.values():
            self._resources.push_async_callback(model.provider.close)

    @property
    def has_failed(self) -> bool:
        """Whether a judge has been given up, or the template may still hold rows that it refused."""
        return self._has_bad_rows or self._setup.halt.status is not None

    def take_over(self, failed: "Session") -> None:
        """A judge that has answered before is waited for when it is down, and not taken for a wrong setting."""
        for role, model in self._setup.models.items():
            if earlier := failed._setup.models.get(role):
                model.watch.proven, model.pool.was_reached = earlier.watch.proven, earlier.pool.was_reached

    async def prepare(self, items: list[Item]) -> list[Pair]:
        """Checks the rows as a run does before any request, one batch at a time. Raises EvalspecError."""
        answers = [answer_of_item(item, line) for line, item in enumerate(items, 1)]
        samples = self._rows.samples(items, answers)
        self._has_bad_rows = True
        questions.grade_keys(self._setup, inputs.LoadedSamples(samples, ""), self._grader)
        if self._setup.problems:
            raise EvalspecError(*self._setup.problems)
        await self._grader.resources.open(self._resources)
        self._has_bad_rows = False
        return list(zip(samples, answers, strict=True))

    async def grade(self, pairs: list[Pair]) -> list[Grade]:
        """Raises EvalspecError for a fault that the user must correct, such as a judge's wrong key."""
        setup, waiting = self._setup, enumerate(pairs)
        grades: dict[int, Grade] = {}

        async def work() -> None:
            for position, (sample, answer) in waiting:
                grades[position] = await self._grade(sample, answer)

        workers = sum(model.concurrency for model in setup.models.values()) or setup.settings.concurrency
        await (work() if len(pairs) == 1 else together(work() for _ in range(min(workers + setup.workers, len(pairs)))))
        if setup.halt.error:
            raise EvalspecError(*setup.halt.error.problems)
        return [grades[position] for position in range(len(pairs))]

    async def close(self) -> None:
        await self._resources.aclose()

    async def _grade(self, sample: Sample, answer: Answer) -> Grade:
        if answer.error:
            return Grade(answer.id, None, answer.error)
        try:
            return await self._grader.grade(sample, answer, Rollout())
        except Halted:
            return Grade(answer.id, None, self._setup.halt.reason)
        except Exception as error:
            return ungraded(answer, error)

    def _batched_judges(self) -> Iterator[str]:
        if any(model.provider.is_batch for model in self._setup.models.values()):
            yield (
                f"{self._setup.spec.where('judge.model.batch')}: a batch takes hours and needs a run's folder, which "
                "evalspec.grader has not. Set judge.model.batch=false."
            )
