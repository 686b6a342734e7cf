"""What the compiler hands to the runner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalspec.core.halt import Halt
from evalspec.core.metrics import MetricSet
from evalspec.core.records import Prompt, Question, Sample
from evalspec.core.summary import Summary
from evalspec.grading.grader import Grader
from evalspec.models.model import Model
from evalspec.settings import Settings
from evalspec.solvers.base import Solver
from evalspec.spec.load import Spec
from evalspec.store.ledger import Ledger
from evalspec.store.run import StoredRun


class Task(Struct, frozen=True, gc=False):
    """One rollout of a question, and the key of its answer."""

    sample: Sample
    question: Question
    prompt: Prompt
    rollout: int
    key: str
    can_wait: bool = True  # for the others to end, if its solver is undecided


@dataclass(frozen=True)
class Plan:
    """`samples`, `questions` and `prompts` run in step, in the order in which they are asked."""

    spec: Spec
    settings: Settings  # as the run folder keeps them
    values: dict[str, Any]  # the same, for saving
    blank: Summary  # with just the parts that no record holds
    path: Path  # as it is shown
    real_path: Path  # absolute, since a user's code may change the working folder
    samples: Sequence[Sample]
    questions: Sequence[Question]
    prompts: list[tuple[Prompt, ...]]  # one for all rollouts, one for each, or to save memory none for a bare input
    partition: str  # the same for shards that split one list of questions
    solver: Solver
    grader: Grader
    models: dict[str, Model]  # by role
    halt: Halt

    @property
    def metrics(self) -> MetricSet:
        return self.grader.setup.metrics

    @property
    def asks_freely(self) -> bool:
        """Whether a user's class makes the requests, so that `questions` does not list them."""
        return self.solver.repeats

    def as_run(self, ledger: Ledger) -> StoredRun:
        return StoredRun(self.path, self.settings, self.values, self.questions, ledger, self.blank, self.metrics)

    def in_folder(self, model_folder: Path) -> "Plan":
        """The same plan, in a folder beside its model's."""
        return replace(
            self,
            path=model_folder / self.path.name,
            real_path=self.real_path.parent.with_name(model_folder.name) / self.path.name,
        )

    def prompt(self, position: int, rollout: int = 0) -> Prompt:
        return prompt_of(self.samples[position], self.prompts[position], rollout)


def prompt_of(sample: Sample, built: tuple[Prompt, ...], rollout: int) -> Prompt:
    return built[rollout % len(built)] if built else Prompt(sample.messages)
