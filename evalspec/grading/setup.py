"""What a template takes from the spec besides its own settings. All that it is given here is in its grades' keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from evalspec.core.metrics import MetricSet
from evalspec.core.records import Sample
from evalspec.grading.asking import Asking
from evalspec.grading.reading import READING, Reader
from evalspec.models.model import Model
from evalspec.settings.grading import Grading, JudgeSettings
from evalspec.solvers.base import Rollout
from evalspec.solvers.setup import Setup
from evalspec.support.errors import EvalspecError
from evalspec.support.templating import Template, cell_of

if TYPE_CHECKING:
    from evalspec.sandbox import Sandbox


class Resource:
    """Something that a template works with, and that the run must know of, such as a judge or a sandbox."""

    def has_columns(self, row: dict[str, Any]) -> bool:
        """False if a recorded row lacks columns that it needs. The spec's data then gives them."""
        return True

    def before_asking(self, sample: Sample) -> None:
        """Raises RolloutError for a row whose answer could not be graded, so that none is paid for."""

    def disclosures(self) -> Iterable[str]:
        """What it does to the user's machine, to complete "Running it will:"."""
        return ()

    def requests(self, sample: Sample) -> Iterable[tuple[str, str]]:
        """For the estimate of `validate`: the role and the text, less the answer, of each request for one grade."""
        return ()

    async def open(self, stack: AsyncExitStack) -> None:
        """Before any request, and again once more rows are checked. Raises EvalspecError if it cannot be had."""

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str | None:
        """For `validate --live`, after `open`: try it, and say how it did."""
        return None


Used = TypeVar("Used", bound=Resource)


class FieldSetting(NamedTuple):
    key: str
    column: str


@dataclass
class TemplateSetup(Setup):
    """A template may also set `metrics`, `asking`, `vote`, `lowest_score` and `workers`."""

    has_all_rows: bool = True  # False for `evalspec.grader`, which gets a few in each call

    @classmethod
    def of(cls, setup: Setup, **changes: Any) -> Self:
        return cls(**{field.name: getattr(setup, field.name) for field in fields(setup)} | changes)

    def __post_init__(self) -> None:
        self.settings = self.spec.settings
        self.model_gives_context = self.asks and bool(self.settings.model.context)  # recorded answers have none
        self.metrics = MetricSet()
        self.asking = Asking(self.prompter)
        # Gives the form in which equal answers count as one for majority@k. None if they cannot be told apart.
        self.vote: Callable[[str], str] | None = lambda text: self.reader.fold(text)
        self.lowest_score: Callable[[Sample], float] = lambda sample: 0
        self.workers = 0  # how many grades it can work on at once without asking a model
        self.every_row: Callable[[], Sequence[Sample]] = tuple  # reads the data again, without data.where

        self.resources: list[Resource] = []
        self.blocks: dict[str, Any] = {}  # of the spec, as the run folder keeps them
        self.fields: dict[str, FieldSetting] = {}
        # For fields too large for memory: what puts a value elsewhere, and gives the sample a name for it.
        self.field_stores: dict[str, Callable[[Any], str]] = {}
        self.field_keys: set[str] = set()
        self.dependencies: list[object] = []
        self.row_readers: list[Callable[[Sample], object]] = []
        self.needs_row = False  # otherwise the other columns are dropped, to save memory
        self.take_grading(*READING)

    def take_grading(self, *keys: str, compat: Mapping[str, Sequence[str]] = {}) -> Grading:
        """`grading` with only these keys. `compat` has the modes that it knows, each with the keys that still count."""
        given = self.settings.grading
        self.known_grading_keys = self.grading_keys = (*keys, "compat") if compat else keys
        if compat and given.compat:
            if given.compat not in compat:
                raise EvalspecError(
                    f"{self.spec.where('grading.compat')}: {given.compat} has no rules for the "
                    f"{self.settings.template} template. Set grading.compat to null."
                )
            self.grading_keys = (*compat[given.compat], "compat")
        self.grading_keys += ("overflow",)  # which is settled before any template
        self.known_grading_keys += ("overflow",)
        self.reader = Reader(Grading(**{key: getattr(given, key) for key in self.grading_keys}), self.spec)
        return self.reader.grading

    def take_field(self, name: str, needed_as: str = "", fix: str = "") -> None:
        """One of `data.fields`, for `Sample.field`. With `needed_as`, which says what it holds, it must be set."""
        key, column = f"data.fields.{name}", getattr(self.settings.data.fields, name)
        if needed_as and not column and "data" not in self.spec.invalid_keys:  # else a mistake there is reported
            raise EvalspecError(
                f"{self.spec.where('template')}: the {self.settings.template} template needs {needed_as}. "
                + (fix or f"Name their column in {key}.")
            )
        self.add_field(name, key, column)

    def add_field(self, name: str, key: str, column: str | None) -> None:
        """`key` is the setting that names the `column`."""
        self.field_keys.add(key)
        if column:
            self.fields[name] = FieldSetting(key, column)

    def take_row(self, template: Template | None = None) -> None:
        """The columns of `Sample.row` that a Jinja template names, or else all of them."""
        self.needs_row = True
        if template is None or template.uses_whole_row:
            self.row_readers.append(lambda sample: sample.row)
        else:
            self.row_readers.append(lambda sample: [cell_of(sample.row, name) for name in template.row_columns])

    def take_judge(self, judge: JudgeSettings) -> Model:
        model = self.models.get(self.judge_role) or self.model(
            "judge.model", judge.model, self.judge_role, sampling=judge.sampling, concurrency=judge.concurrency
        )
        self.dependencies += [model.identity, model.sampling.wanted]
        return model

    def take_sandbox(self) -> "Sandbox":
        self.dependencies.append(self.settings.sandbox)
        return self.sandbox()

    def use(self, resource: Used) -> Used:
        self.resources.append(resource)
        return resource
