"""One entry of `checks`: its grader, the rows that it applies to, and its outcome."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from msgspec.structs import replace

from evalspec.core.records import Answer, Grade, Part, Sample
from evalspec.data.fields import DEFAULT_COLUMNS, ORIGIN_NAMES, Field, Row, as_shown
from evalspec.grading.check_assert import AssertCheck
from evalspec.grading.check_criterion import CriterionCheck
from evalspec.grading.check_setup import grader_of_check, reads_whole_reply
from evalspec.grading.grader import ungraded
from evalspec.grading.setup import Resource, TemplateSetup
from evalspec.settings.grading import CheckSettings
from evalspec.solvers.base import Rollout
from evalspec.support.cells import BlankCell, is_blank
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.templating import UnknownName, cell_of, find_column, in_braces

# What Jinja says of row["Some column"] where the cell is null or absent.
_NO_CELL = re.compile(r"'None' has no attribute|'[\w. ]+Row object' has no attribute|'dict object' has no attribute")
_LONGEST_QUOTE = 200


class Check(Resource):
    def __init__(self, setup: TemplateSetup, index: int, entry: CheckSettings) -> None:
        key, own_ideal = f"checks.{index}", setup.settings.data.fields.ideal
        self.entry, self.name, self.place = entry, entry.name, setup.spec.where(key)
        self.grader = grader_of_check(setup, index, entry)
        self._template = template = self.grader.template
        if entry.all and not template.needs_ideal:
            raise EvalspecError(f"{self.place}: the check {self.name} reads no ideal, so all means nothing. Remove it.")
        self._assertion = template.assertion if isinstance(template, AssertCheck) else None
        self._criterion = template if isinstance(template, CriterionCheck) else None
        self._ideal = Field(f"{key}.ideal", entry.ideal, self.place) if entry.ideal else None
        self._where = Field(f"{key}.where", in_braces(entry.where), self.place) if entry.where else None
        self._fields = {name: Field(own.key, own.column, self.place) for name, own in self.grader.setup.fields.items()}
        sentence = self._criterion.field if self._criterion else None
        named = filter(None, (self._ideal, self._where, sentence, *self._fields.values()))
        self._columns = [name for field in named for name in _columns_of(field)]
        self._columns += self._assertion.columns if self._assertion else []
        self._ideal_columns = [own_ideal or "ideal", *DEFAULT_COLUMNS["ideal"]]
        self._rows_ideal = Field("data.fields.ideal", own_ideal, self.place, DEFAULT_COLUMNS["ideal"])
        self._model_gives_fields = list(self._fields) == ["context"] and setup.model_gives_context

    def before_asking(self, sample: Sample) -> None:
        if self.grader.setup.resources and (view := self.view(sample)):
            self.grader.resources.before_asking(view)

    def disclosures(self) -> Iterable[str]:
        return self.grader.resources.disclosures()

    def requests(self, sample: Sample) -> Iterable[tuple[str, str]]:
        return self.grader.resources.requests(view) if (view := self.view(sample)) else ()

    async def open(self, stack: AsyncExitStack) -> None:
        await self.grader.resources.open(stack)

    async def smoke_test(self, samples: Sequence[Sample], rollout: Rollout) -> str | None:
        views = list(self.views(samples))
        result = await self.grader.resources.smoke_test(views, rollout) if views else None
        return result and f"{self.name}: {result}"

    def view(self, sample: Sample) -> Sample | None:
        """The sample as this check's grader sees it, or None if the check skips it. Raises ValueError for a bad row."""
        if self._where and not self._read(self._where, _with_nulls(sample.row, self._where)):
            return None
        if not self._has_what_it_reads(sample.row):
            return None
        given = self._own_or_rows_ideal(sample)
        ideal = given if self._template.compares == "json" and isinstance(given, list) else _without_blanks(given)
        if ideal is None and (self._ideal or self._template.needs_ideal):
            return None
        fields = {name: self._read(field, sample.row) for name, field in self._fields.items()}
        if fields and not any(map(_without_blanks, fields.values())) and not self._model_gives_fields:
            return None
        return replace(sample, ideal=ideal, fields=fields or None)

    def _has_what_it_reads(self, row: Row) -> bool:
        try:
            if self._assertion:
                return self._assertion.applies_to(row)
            return not self._criterion or bool(self._criterion.sentence(row))
        except ValueError as error:
            fault = "assert cannot be evaluated" if self._assertion else "criterion cannot be written"
            raise ValueError(f"for the check {self.name}, its {fault}: {error}") from None

    def _own_or_rows_ideal(self, sample: Sample) -> Any:
        row = as_shown(sample.row) if self._template.compares == "text" else sample.row
        if not self._ideal and (row is sample.row or sample.ideal is None):
            return sample.ideal
        return self._read(self._ideal or self._rows_ideal, row)

    def views(self, samples: Sequence[Sample]) -> Iterator[Sample]:
        for sample in samples:
            with suppress(ValueError):  # a bad row is reported already
                if view := self.view(sample):
                    yield view

    def has_columns(self, row: Row) -> bool:
        if self._template.needs_ideal and not self._ideal and not any(_has(row, name) for name in self._ideal_columns):
            return False
        return all(_has(row, name) for name in self._columns) and self.grader.resources.has_columns(row)

    def idleness(self, samples: Sequence[Sample]) -> str | None:
        """Why it would check nothing. A column that some rows lack is blank, but one that all lack is misspelt."""
        columns = dict.fromkeys(column for sample in samples for column in sample.row)
        for name in self._columns:
            if not _has(columns, name):
                hint = did_you_mean(name, columns)
                return f'{self.place}: the check {self.name} names "{name}", which is no column. {hint}'
        if self._template.needs_ideal and not self._ideal and all(sample.ideal is None for sample in samples):
            return f"{self.place}: the check {self.name} has no ideal, nor has any row. Give it ideal: COLUMN."
        with suppress(ValueError):  # a bad row is reported already
            if not any(map(self.view, samples)):
                cause = "its where is false, or what it reads is blank" if self._where else "what it reads is blank"
                return f"{self.place}: the check {self.name} applies to no row: {cause} in all. Correct or remove it."
        return None

    async def outcome(self, sample: Sample, answer: Answer, rollout: Rollout, *, is_empty: bool) -> Part:
        """`sample` is this check's view."""
        entry = self.entry
        negate = entry.negate and not self._assertion
        if negate and self.grader.setup.reader.read(answer).is_cut_off:
            return Part(self.name, False, None, "the reply was cut off, so what it lacks does not count", entry.weight)
        if reads_whole_reply(entry):
            answer = replace(answer, form="")
        # To name the item that decided, a rule gets them one by one. A judge is paid for each request.
        one_by_one = isinstance(sample.ideal, list) and (entry.all or (negate and self._template.compares == "text"))
        items = [replace(sample, ideal=item) for item in sample.ideal] if one_by_one else [sample]
        try:
            grades = [await self.grader.grade(item, answer, rollout) for item in items]
        except Exception as error:  # which leaves the other checks their verdicts
            return Part(self.name, None, None, ungraded(answer, error).reason, entry.weight)
        graded = [grade for grade in grades if grade.correct is not None]
        # One item that fails settles `all`, whatever the others would have got.
        if len(graded) < len(grades) and not any(grade.correct != entry.all for grade in graded):
            return Part(self.name, None, None, next(own.reason for own in grades if own.correct is None), entry.weight)
        deciding = (min if entry.all else max)(graded, key=lambda grade: grade.credit)
        passed = bool(deciding.correct)
        score = None if deciding.score is None else max(0.0, deciding.score)
        if is_empty and not passed:  # saying nothing is no way to pass a negated check
            return Part(
                self.name, False, None, deciding.reason or "the reply is empty", entry.weight, _for_metrics(deciding)
            )
        if negate:
            passed = not passed
            score = None if score is None else 1 - score
        at_fault = [(item, grade) for item, grade in zip(items, grades, strict=True) if grade.correct == negate]
        reason = deciding.reason if passed else _why(at_fault, negate=negate, has_ideal=self._template.needs_ideal)
        return Part(self.name, passed, score, reason, entry.weight, _for_metrics(deciding))

    def _read(self, field: Field, row: Row) -> Any:
        """None where the field cannot be read because a cell is blank."""
        try:
            return field(row)
        except ValueError as error:
            cells = [cell_of(row, name) for name in _columns_of(field)]
            is_absent = isinstance(error, UnknownName) and (field.is_column or _NO_CELL.match(str(error)))
            are_blank = cells and all(_without_blanks(cell) is None for cell in cells)
            if is_absent or are_blank or isinstance(error, BlankCell):
                return None
            hint = " (a number in a cell needs the filter string)" if "int object" in str(error) else ""
            raise ValueError(f"{field.key} of the check {self.name} cannot be read: {error}{hint}") from None


def _for_metrics(grade: Grade) -> Grade | None:
    """What the metrics of a check's template read of its grade, if they read any."""
    if grade.score is None and not (grade.values or grade.counts):
        return None
    return Grade("", grade.correct, "", grade.score, grade.values, grade.label, grade.confidence, counts=grade.counts)


def _columns_of(field: Field) -> list[str]:
    return [name for name in field.columns if name not in ("row", *ORIGIN_NAMES)] + field.row_columns


def _has(row: Row, name: str) -> bool:
    """`name` is a column, or a dotted path that starts with one."""
    return bool(find_column(row, name) or find_column(row, name.partition(".")[0]))


def _with_nulls(row: Row, field: Field) -> Row:
    """A column that the row lacks is null, so that a condition such as kind != "json" holds there."""
    absent = [name for name in _columns_of(field) if not _has(row, name)]
    if absent:
        row = copy.copy(row)
        row.update(dict.fromkeys(absent))
    return row


def _why(at_fault: list[tuple[Sample, Grade]], *, negate: bool, has_ideal: bool) -> str:
    if reasons := [grade.reason for _, grade in at_fault if grade.reason]:
        return ("it must not pass, and did: " if negate else "") + "\n".join(reasons)
    if not has_ideal:
        return "it must not pass, and did" if negate else "it did not pass"
    ideals = ", ".join(" or ".join(f'"{ideal[:_LONGEST_QUOTE]}"' for ideal in item.ideals) for item, _ in at_fault)
    return f"found {ideals}" if negate else f"expected {ideals}"


def _without_blanks(value: Any) -> Any:
    """None if nothing is left. Splitting an empty cell, or one that ends in its separator, gives blank items."""
    if isinstance(value, list):
        return [item for item in value if not is_blank(item)] or None
    return None if is_blank(value) else value
