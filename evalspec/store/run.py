"""A RUN: one choice of questions and grading over a model's ledger."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from ruamel.yaml.error import YAMLError

from evalspec.core.metrics import MetricSet
from evalspec.core.records import OVERFLOW, Answer, Grade, Message, Question, question_of
from evalspec.core.summary import Summary
from evalspec.settings import Settings
from evalspec.store import migrations
from evalspec.store.folder import METRICS, latest, read_spec
from evalspec.store.ledger import Ledger
from evalspec.store.log import check_format, decode_line
from evalspec.support import jsonio
from evalspec.support.errors import EvalspecError, log
from evalspec.support.secrets import without_secrets


class State(StrEnum):
    GRADED = "graded"
    ERROR = "error"
    UNGRADED = "ungraded"
    PENDING = "pending"


class Result(NamedTuple):
    """What is stored of one rollout. `answer` is None until it is asked, and `grade` until it is graded."""

    answer: Answer | None
    grade: Grade | None

    @property
    def correct(self) -> bool | None:
        return self.grade.correct if self.grade else None

    @property
    def verdict(self) -> Grade | None:
        """The grade, if it reached one."""
        return self.grade if self.grade and self.grade.correct is not None else None

    @property
    def state(self) -> State:
        if self.grade and not self.grade.pending:
            return State.UNGRADED if self.grade.correct is None else State.GRADED
        return State.ERROR if self.answer and self.answer.error is not None else State.PENDING


class Wording(NamedTuple):
    """Digests of a question's input, by which runs are paired.

    `text` ignores a system message and outer spaces, `whole` only the spaces, and `exact` nothing.
    """

    text: str
    whole: str
    exact: str

    @classmethod
    def of(cls, given: str | list[Message]) -> "Wording":
        words = question_of(given).strip()
        text = jsonio.digest(words)
        exact = text if given == words else jsonio.digest(given)
        return cls(text, text if isinstance(given, str) or len(given) == 1 else exact, exact)


@dataclass
class StoredRun:
    """`questions` are in the order in which they are asked, and `values` is the spec as it was saved.

    `saved` is the summary as it was last written. It has what no record holds, and its scores may be out of date.
    """

    path: Path
    settings: Settings
    values: dict[str, Any]
    questions: Sequence[Question]
    ledger: Ledger
    saved: Summary
    metrics: MetricSet
    is_old: bool = False  # written by release 1.0 or 1.1

    @property
    def private(self) -> bool:
        return self.settings.private

    @cached_property
    def wordings(self) -> dict[str, Wording]:
        """By id."""
        return {question.id: Wording.of(question.input) for question in self.questions}

    @cached_property
    def shown_values(self) -> dict[str, Any]:
        """Masked once, since each run of a table is compared with each other."""
        return dict(without_secrets(self.values))

    def result(self, question: Question, request: str) -> Result:
        answer = self.ledger.answers.get(request)
        grade = self.ledger.grades.get(answer.id + question.grade_key) if answer else None
        if answer and grade and answer.termination == OVERFLOW:  # an error, which grading.overflow counts as wrong
            answer = msgspec.structs.replace(answer, error=None)
        if answer and grade and question.evidence:
            grade = _with_recall(grade, answer, question)
        return Result(answer, grade)

    def rollouts(self, question: Question) -> list[Result]:
        return [self.result(question, request) for request in question.requests]

    def results(self) -> Iterator[tuple[Question, list[Result]]]:
        """Each question with its rollouts, read from disk as they are needed."""
        try:
            for question in self.questions:
                yield question, self.rollouts(question)
        finally:
            self.ledger.close_readers()


def _with_recall(grade: Grade, answer: Answer, question: Question) -> Grade:
    """Worked out on reading, so that no template need know of it and editing the evidence changes no record."""
    recall = len(set(question.evidence) & set(answer.tool_use.found)) / len(question.evidence)
    return msgspec.structs.replace(grade, values={**(grade.values or {}), "recall": recall})


def open_run(given: str | Path) -> StoredRun:
    """A RUN folder, or a model's folder for its latest RUN."""
    return _open(given, {}, None)


def open_runs(paths: Iterable[str | Path], *, with_texts: bool = False, skip_damaged: bool = False) -> list[StoredRun]:
    """Runs to compare. Each ledger is loaded once, and without `with_texts` the questions' inputs are left empty."""
    ledgers: dict[Path, Ledger] = {}
    inputs: dict[Wording, tuple[Wording, str | list[Message]]] = {}

    def condense(question: Question) -> Wording:
        own = Wording.of(question.input)
        wording, question.input = inputs.setdefault(own, (own, question.input if with_texts else ""))
        if not with_texts:
            question.options = None
        return wording

    runs = []
    for path in paths:
        try:
            runs.append(_open(path, ledgers, condense))
        except EvalspecError as error:
            if not skip_damaged:
                raise
            log.warning(str(error))
    return runs


def _open(given: str | Path, ledgers: dict[Path, Ledger], condense: Callable[[Question], Wording] | None) -> StoredRun:
    """`condense` may replace each question's input as it is read, and gives its wording."""
    path, named = Path(given), None
    if path.is_file():
        with contextlib.suppress(ValueError, KeyError, TypeError):  # a summary names its run
            if path.name == "summary.json" and path.with_name("samples.jsonl").exists():
                path = path.parent
            else:
                named = json.loads(path.read_bytes())
                path = Path(named["path"])
    if newest := latest(path):
        if (count := len(list(path.glob("*/summary.json")))) > 1:
            log.info(f"Of the {count} runs in {path}, this is the latest: {newest.name}.")
        path = newest
    if path.is_file() and not path.stat().st_size:
        raise EvalspecError(f"{given} is empty, so the run that was to save it failed. Mend that, and run it again.")
    if not (path / "summary.json").is_file():
        inside = [
            str(found.parent)
            for depth in range(1, 4)
            for found in sorted(Path(given).glob("*/" * depth + "summary.json"))
        ]
        hint = (
            f"It holds: {', '.join(inside[:10])}. Name one." if inside else "Give the path that evalspec run printed."
        )
        raise EvalspecError(f"{given}: not the folder of a run. {hint}")
    file = path / "summary.json"
    try:
        written = jsonio.loads(file.read_bytes())
        check_format(written["format"], file)
        saved = msgspec.convert(written, Summary)
        values = read_spec(file := path / "spec.yaml")
        check_format(values["format"], file)
        settings = msgspec.convert(values, Settings)
        if is_old := not (path / METRICS).exists():
            metrics = migrations.metrics_of(settings, values)
            migrations.add_prices(saved, values)
        else:
            metrics = msgspec.json.decode((file := path / METRICS).read_bytes(), type=MetricSet)
        decode = msgspec.json.Decoder(Question).decode
        questions, wordings = [], {}
        with (file := path / "samples.jsonl").open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if not line.isspace():
                    questions.append(question := decode_line(decode, line, file, number))
                    if condense:
                        wordings[question.id] = condense(question)
        if len(questions) != saved.counts.samples:
            raise ValueError(f"{len(questions)} of {saved.counts.samples} samples are there")
    except (OSError, ValueError, KeyError, TypeError, YAMLError) as error:
        raise EvalspecError(
            f"{file}: the file is damaged ({error}). Repeat the run's command to write it again."
        ) from None
    if isinstance(named, dict) and _scores_differ(named, written):
        raise EvalspecError(
            f"{given}: its run, {path}, has other results now, since it was continued or run again. "
            "Name a run's folder instead, and give each version of a model its own model.label."
        )
    folder = path.resolve().parent
    ledger = ledgers[folder] = ledgers.get(folder) or Ledger(folder)
    if saved.counts.graded and not any(key in ledger.answers.index for q in questions for key in q.requests):
        raise EvalspecError(f"{path}: its answers are not in the folder above it. Copy the model's whole folder.")
    run = StoredRun(path, settings, values, questions, ledger, saved, metrics, is_old)
    if condense:
        run.wordings = wordings
    return run


def _scores_differ(named: dict[str, Any], written: dict[str, Any]) -> bool:
    if "headline" in named and "headline" in written and named["headline"] != written["headline"]:
        return True
    return bool(named.get("bounds", written["bounds"]) != written["bounds"])
