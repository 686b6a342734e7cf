"""Checks a run's grader against people's verdicts, and corrects the score for its mistakes."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec import Struct

from evalspec.core.summary import Interval
from evalspec.data.fields import Field, Row, as_label
from evalspec.data.table import RowError, Table, as_id, optional, read
from evalspec.results.metrics import Metrics
from evalspec.results.pairing import refuse_stopped
from evalspec.stats.clusters import design_effect
from evalspec.stats.intervals import Estimate, wilson
from evalspec.stats.ppi import corrected_mean
from evalspec.store.run import StoredRun
from evalspec.support.containers import grouped
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest

# Spreadsheets translate TRUE and FALSE when they save.
_WORDS = dict.fromkeys("true t yes y 1 correct right pass wahr vrai verdadero vero 正确 是".split(), True)  # noqa: SIM905
_WORDS |= dict.fromkeys("false f no n 0 incorrect wrong fail falsch faux falso 错误 否".split(), False)  # noqa: SIM905
_FEW_LABELS = 30

Key = tuple[str, int]  # an answer's id and rollout


class Disagreement(Struct):
    """An answer whose label is the opposite of the grader's verdict."""

    id: str
    rollout: int
    grader: bool


class Calibration(Struct):
    """`raw` is the grader's score. `corrected`, with its `interval`, is the score that people would give."""

    labelled: int
    agreement: float
    agreement_interval: Interval
    false_passes: int
    false_fails: int
    raw: float
    corrected: float
    interval: Interval
    disagreements: list[Disagreement]
    notes: list[str]


def answer_check(reply: str) -> str:
    """Ties a label to the answer that was labelled. The letter keeps a spreadsheet from reading it as a number."""
    return f"k{digest(reply)[:6]}"


def scope_of_labels(run: StoredRun) -> Iterator[str]:
    """What a label of yes or no says about this run, where that is less than one might think."""
    metrics = Metrics.of(run)
    if run.metrics.right_means:
        yield f"Here an answer is right only if it {run.metrics.right_means}."
    if metrics.default != "accuracy":
        yield f"Labels of yes and no can check and correct accuracy, but not this run's {metrics.default}."


def calibrate(run: StoredRun, sheet: Path) -> Calibration:
    refuse_stopped(run)
    graded = {
        (question.id, number): rollout.correct
        for question, rollouts in run.results()
        for number, rollout in enumerate(rollouts, 1)
        if rollout.correct is not None
    }
    notes = list(scope_of_labels(run))
    labels = {key: label for key, label in _labels(sheet, run, notes) if key in graded}
    if missing := run.saved.counts.expected - len(graded):
        notes.append(f"{missing:,} answers have no grade, and are left out with any labels that they have.")
    if len(labels) < 2:
        raise EvalspecError(
            f"{sheet}: {len(labels)} graded answers are labelled. Fill in the column correct with yes or no."
        )
    if len(labels) < _FEW_LABELS:
        notes.append(f"Only {len(labels)} labels. Label 100 or more for a useful interval.")

    clusters = {question.id: question.cluster for question in run.questions}
    raw, corrected = _scores(graded, labels, clusters)
    wrong = [Disagreement(*key, grader=graded[key]) for key in labels if graded[key] != labels[key]]
    agreement = 1 - len(wrong) / len(labels)
    effect = design_effect([graded[key] == labels[key] for key in labels], [clusters[own] for own, _ in labels])
    return Calibration(
        labelled=len(labels),
        agreement=agreement,
        agreement_interval=wilson(agreement, len(labels) / effect),
        false_passes=sum(mistake.grader for mistake in wrong),
        false_fails=sum(not mistake.grader for mistake in wrong),
        raw=raw,
        corrected=corrected.value,
        interval=corrected.interval,
        disagreements=wrong,
        notes=notes,
    )


def _scores(
    graded: dict[Key, bool], labels: dict[Key, bool], clusters: dict[str, str | None]
) -> tuple[float, Estimate]:
    """The grader's score, and the corrected one. The question is the unit, since its rollouts are not independent."""
    scores = {question: fmean(graded[key] for key in keys) for question, keys in grouped(graded, itemgetter(0)).items()}
    labelled = grouped((key for key in graded if key in labels), itemgetter(0))
    pairs = [(fmean(graded[key] for key in keys), fmean(labels[key] for key in keys)) for keys in labelled.values()]
    unlabelled = {question: score for question, score in scores.items() if question not in labelled}
    of_both = [clusters[question] for question in labelled], [clusters[question] for question in unlabelled]
    return fmean(scores.values()), corrected_mean(pairs, list(unlabelled.values()), of_both)


def _labels(sheet: Path, run: StoredRun, notes: list[str]) -> Iterator[tuple[Key, bool]]:
    fields = {name: Field("", None, defaults=[name]) for name in ("id", "correct", "rollout", "check")}
    ids = {question.id: question for question in run.questions}
    # A spreadsheet drops the zeros of 007.
    unpadded = {key.lstrip("0") or "0": key for key in ids if key.isdecimal()}
    rollouts = run.settings.rollouts
    problems: list[str] = []
    lines: dict[Key, int] = {}
    blank = 0

    def known_id(value: Any) -> str:
        given = as_id(value)
        for candidate in (given, given.removeprefix("'"), unpadded.get(given)):
            if candidate in ids:
                return str(candidate)
        raise ValueError(f'the run has no id "{given}"')

    def known_rollout(value: Any) -> int:
        if not (text := as_label(value).removesuffix(".0")).isdecimal() or not 1 <= int(text) <= rollouts:
            raise ValueError(f'"{text}" is not a rollout from 1 to {rollouts}')
        return int(text)

    def label_of(row: Row, _: int, source: str, line: int) -> tuple[Key, bool] | None:
        nonlocal blank
        if (label := read(fields["correct"], row, _verdict)) is None:
            blank += 1
            return None
        rollout = optional(fields["rollout"], row, known_rollout)
        key = read(fields["id"], row, known_id), rollout or 1
        if rollout is None and len({own and own.reply for own in map(run.ledger.reply, ids[key[0]].requests)}) > 1:
            raise EvalspecError(
                f"{source}:{line}: this question's rollouts have different replies, and the row does not say which "
                "it labels. Fill in the column rollout."
            )
        if key in lines:
            raise RowError(fields["id"], ValueError(f'"{key[0]}" is already labelled on line {lines[key]}'))
        lines[key] = line
        answer = run.ledger.reply(ids[key[0]].requests[key[1] - 1])
        check = optional(fields["check"], row, as_label)
        if check and check != answer_check(answer.reply if answer else ""):
            raise EvalspecError(
                f"{source}:{line}: this row labels another run's answer. Name the run that the sheet came from."
            )
        if {"extracted", "status"} <= row.keys():
            raise EvalspecError(
                f"{source}: this is a full export, whose column correct holds the grader's own verdicts. Label a sheet "
                "from export --sample, or, if people have checked each row, delete the column extracted."
            )
        return key, label

    yield from filter(None, Table(fields, problems).convert([sheet], label_of))
    if problems:
        raise EvalspecError(*problems)
    if blank:
        notes.append(
            f"{blank:,} rows have no label and are left out. That biases the result if they are the hard ones."
        )


def _verdict(value: Any) -> bool | None:
    text = as_label(value).casefold().removesuffix(".0")
    if text and text not in _WORDS:
        raise ValueError(f'"{text}" is neither yes nor no')
    return _WORDS.get(text)
