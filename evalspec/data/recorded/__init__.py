"""Answers that were recorded elsewhere, one file (or one set of split files) per rollout."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from evalspec.core.records import FORMAT, Answer, Message, Sample, alternatives
from evalspec.data.fields import DEFAULT_INPUT, ORIGIN_NAMES, Field, FileRow, Row, as_group, as_ideal, as_input
from evalspec.data.formats import stem_of
from evalspec.data.recorded.answers import answer_of, split_messages, was_cut_off, with_prompt_length
from evalspec.data.recorded.chats import through_examples, through_question
from evalspec.data.recorded.lookup import Lookup
from evalspec.data.recorded.rollouts import Entry, match, rollouts_of, share_given
from evalspec.data.table import RowError, Table, as_id, read
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest
from evalspec.support.templating import UnknownName, find_column

_NO_DATA = (
    "the row lacks its question or ideal, and the spec's data cannot supply it. "
    "Name the column with data.fields.ideal=COLUMN, or the data with data=FILE."
)
# The ending of such an answer's key. A judge's replies are stored without it, and so serve either way.
_CUT_OFF = "~cut"


class Recorded:
    """`table` is the spec's view of rows, and `lookup` has the spec's own samples, should a row need them.

    They are also loaded if `data_at_hand`, to find what is missing from the files, and if `data_named`, for their
    other columns too. `can_grade` says whether a row has the other columns that the template reads.
    """

    def __init__(
        self,
        paths: list[Path],
        table: Table,
        lookup: Lookup,
        *,
        can_grade: Callable[[Row], bool],
        data_named: bool,
        data_at_hand: bool,
        reads_reward: bool,
    ) -> None:
        self._answer_of = partial(
            answer_of,
            field=table.fields["prediction"],
            text_only=table.compares_text,
            error_is_data="error" in table.wanted,
            reads_reward=reads_reward,
        )
        self._data_named, self._data_at_hand = data_named, data_at_hand
        self._can_grade = can_grade
        self.rollouts = rollouts_of(paths)
        # A recorded row has other columns than the data's, and so would draw something else at random.
        if table.fields["input"].draws:
            table = replace(table, fields=table.fields | {"input": DEFAULT_INPUT})
        if table.fields["ideal"].draws:
            table = replace(table, fields=table.fields | {"ideal": Field("data.fields.ideal", None)})
        self._table, self._rows = table, replace(table, cipher=None, where=None, header=())
        self._lookup = lookup
        self._requests: dict[tuple[str, int], str] = {}  # by a row's file and number
        self._prompt_lengths: dict[tuple[str, int], int] = {}  # likewise, where the model's turns start earlier
        self._missing: list[Answer] = []
        self._in_missing_splits = 0  # about how many questions
        self._failures_without_question: dict[str, EvalspecError] = {}  # by id

    def samples(self) -> list[tuple[Sample, tuple[str, ...]]]:
        """Every question of any file, with the request key of its answer in each rollout."""
        rounds = [[entry for entry in self._rows.convert(files, self._entry) if entry] for files in self.rollouts]
        self._check(rounds)
        self._find_prompts([entry for entries in rounds for entry in entries])
        by_id = all(entry.has_id for entries in rounds for entry in entries)
        matched = match(rounds, by_id, self._table.problems)
        copies: Counter[str] = Counter()
        planned = []
        for index, key in enumerate(dict.fromkeys(key for entries in matched for key in entries)):
            sample = next(entries[key].sample for entries in matched if key in entries)
            sample = msgspec.structs.replace(sample, index=index, id=sample.id if by_id else str(index))
            requests = []
            for files, entries in zip(self.rollouts, matched, strict=True):
                # Keyed by content, so that moving or reordering the files does not pay a judge again.
                entry = entries.get(key)
                base = digest(sample.question, entry.content if entry else files[0].name)
                copies[base] += 1
                ending = _CUT_OFF if entry and entry.is_cut_off else ""
                requests.append(request := f"{base}-{copies[base]}{ending}")
                if entry:
                    self._requests[entry.sample.source, entry.sample.index] = request
                else:
                    error = f"the question is missing from {files[0].name}"
                    self._missing.append(Answer(FORMAT, request, request, time.time(), error=error))
            planned.append((sample, tuple(requests)))
        self._in_missing_splits = self._estimate_missing([len(entries) for entries in matched], len(planned))
        return planned

    def answers(self) -> Iterator[Answer]:
        """Read again rather than kept, since transcripts can outgrow memory."""

        def of_row(row: Row, number: int, source: str, line: int) -> Answer | None:
            if not (key := self._requests.get((source, number))):
                return None
            answer = self._answer_of(row)
            if key.endswith(_CUT_OFF):
                answer["termination"] = "truncated"
            if length := self._prompt_lengths.get((source, number)):
                answer = with_prompt_length(answer, length)
            return Answer(FORMAT, key, key, time.time(), **answer)

        for files in self.rollouts:
            yield from filter(None, self._rows.convert(files, of_row))
        yield from self._missing

    def _check(self, rounds: list[list[Entry]]) -> None:
        ids = {entry.sample.id for entries in rounds for entry in entries if entry.has_id}
        for own_id, problem in self._failures_without_question.items():
            if own_id not in ids:
                raise problem
        if not self._table.problems:
            empty = [files[0] for files, entries in zip(self.rollouts, rounds, strict=True) if not entries]
            self._table.problems += [
                f"{path}: no rows to grade. Name another file, or change data.where." for path in empty
            ]

    def _find_prompts(self, entries: list[Entry]) -> None:
        unknown = [entry.sample for entry in entries if entry.prompt_length is None]
        guesses = iter(through_examples([sample.messages for sample in unknown]))
        for entry in entries:
            if length := next(guesses) if entry.prompt_length is None else entry.prompt_length:
                self._prompt_lengths[entry.sample.source, entry.sample.index] = length

    def _estimate_missing(self, sizes: list[int], questions: int) -> int:
        """`sizes` are the rollouts' numbers of rows. What only some of them lack is an error of theirs."""
        shares = [share_given(files) for files in self.rollouts]
        if max(shares) == 1:
            return 0
        expected = max(math.ceil(size / share) for size, share in zip(sizes, shares, strict=True))
        return max(0, expected - questions)

    def unanswered(self) -> int:
        """How many questions are in no file: by the spec's data if that was read, and else by the files' names."""
        lookup, where = self._lookup, self._table.where
        graded = {path.resolve() for files in self.rollouts for path in files}
        is_answered_here = lookup.samples and (lookup.has_found_any or self._data_named)
        if not is_answered_here or Path(lookup.samples[0].source).resolve() in graded:
            return 0 if where and where.is_override else self._in_missing_splits
        try:
            return sum(not where or bool(read(where, lookup.row_of(sample, {}))) for sample in lookup.unused)
        except RowError:
            return 0  # `where` names the files' own columns, so it is not known which questions should be there

    def _entry(self, whole: Row, number: int, source: str, line: int) -> Entry | None:
        table = self._table
        answer = self._answer_of(whole)
        own = FileRow(whole, stem_of(source), folder=self._lookup.folder_of(source))
        row = FileRow(whole, own.file, folder=own.folder)
        # With the reply in a column called "answer", that column is not the ideal as well.
        if prediction_column := find_column(whole, table.fields["prediction"].setting or ""):
            del row[prediction_column]
        own_id = table.own_or_default("id", row, as_id)
        ideal = table.own_or_default("ideal", row, as_ideal)
        # DeepResearch allows an empty question.
        given = None if row.get("question") == "" else table.own_or_default("input", row, as_input)
        asked = given or split_messages(row)[0]
        if not asked and not own_id:
            raise RowError(table.fields["input"], UnknownName("no question, id or user message"))

        lacks_columns = not self._can_grade(whole)
        if not asked or (ideal is None and table.needs_ideal) or lacks_columns:
            try:
                known: Sample | None = self._lookup.find(own_id, asked, needs_row=lacks_columns)
            except ValueError as error:
                raise RowError(table.fields["ideal"], error) from None
            except EvalspecError as error:
                problem = EvalspecError(f"{source}:{line}: {_NO_DATA}", *error.problems)
                if "error" not in answer or not own_id:
                    raise problem from None
                self._failures_without_question[own_id] = problem  # another file may have its question
                return None
            in_data = known
            if known and not asked and not table.fields["ideal"].is_override:
                _check_ideal(ideal, known, f"{source}:{line}")
        else:
            in_data = self._optional_match(own_id, asked, ideal)
            known = in_data if self._data_named else None

        if not in_data and (needed := self._lacking_field(own)):
            in_data = self._needed_match(own_id, asked, ideal, needed, f"{source}:{line}")
        columns = self._lookup.row_of(in_data, whole) if in_data else own
        if table.where and not read(table.where, columns):
            return None
        groups = {name: _group_of(group, columns) for name, group in table.groups.items()}
        sample = Sample(
            id=own_id or str(number),
            input=given or (known.input if known else asked),
            ideal=known.ideal if known and ideal is None else ideal,
            row=(columns if known else own) if table.keep_rows else {},
            groups={name: value for name, value in groups.items() if value is not None} or None,
            index=number,
            source=source,
            line=line,
            fields={name: self._further_field(name, row, known, own_id) for name in table.more} or None,
            cluster=table.cluster_of(columns),
        )
        length = _prompt_length(whole, given or (in_data.input if in_data else None))
        failed, is_episode = "error" in answer, "is_episode" in answer
        is_cut_off = not (failed or is_episode) and was_cut_off(whole)
        return Entry(sample, own_id is not None, digest(answer), failed, length, is_episode, is_cut_off)

    def _optional_match(self, own_id: str | None, asked: str | list[Message], ideal: object) -> Sample | None:
        """For a row that is complete by itself. Looking it up also marks its question as answered."""
        if self._data_named:
            return self._lookup.match(own_id, asked, ideal)
        if self._data_at_hand:
            with suppress(EvalspecError):
                return self._lookup.match(own_id, asked, ideal)
        return None

    def _lacking_field(self, row: FileRow) -> Field | None:
        """`where` or the cluster, if only the spec's data can give its value for this row."""
        for field in filter(None, (self._table.where, self._table.cluster)):
            if any(name in ORIGIN_NAMES for name in field.columns):
                return field
            try:
                field(row)
            except UnknownName:
                return field
            except ValueError:
                continue  # it is reported when the field is read
        return None

    def _needed_match(
        self, own_id: str | None, asked: str | list[Message], ideal: object, field: Field, place: str
    ) -> Sample:
        fix = f"Name data that has it with data=FILE, or set {field.key}=null."
        lack = f"{place}: {field.key} reads what the row lacks"
        try:
            found = self._lookup.match(own_id, asked, ideal)
        except EvalspecError as error:
            raise EvalspecError(f"{lack}, and the spec's data cannot supply it. {fix}", *error.problems) from None
        if found is None:
            raise EvalspecError(f"{lack}, and its question is not once in the spec's data. {fix}")
        return found

    def _further_field(self, name: str, row: Row, known: Sample | None, own_id: str | None) -> Any:
        """A further field, from the file's row or else from the spec's data."""
        try:
            return self._table.further(name, row)
        except RowError as error:
            if not isinstance(error.cause, UnknownName):
                raise
            with suppress(ValueError):
                asked = self._table.own_or_default("input", row, as_input) or split_messages(row)[0]
                return (known or self._lookup.find_by_question(own_id, asked)).field(name)
            raise


def _check_ideal(ideal: object, known: Sample, place: str) -> None:
    """For a row that has only an id. Its column "answer" may well be the model's, which would then always be right."""
    own, of_data = ({text.strip().casefold() for text in alternatives(each)} - {""} for each in (ideal, known.ideal))
    if own and of_data and own.isdisjoint(of_data):
        raise EvalspecError(
            f'{place}: the row has an ideal of its own, and the spec\'s data has another for the id "{known.id}" '
            f"({known.place}). Rename that column, or name it in data.fields.ideal if its ideals are meant."
        )


def _group_of(group: Field, row: Row) -> Any:
    """None if the row lacks what the spec names for it."""
    try:
        return read(group, row, as_group)
    except RowError as error:
        if group.is_override or not isinstance(error.cause, UnknownName):
            raise
        return None


def _prompt_length(row: Row, question: str | list[Message] | None) -> int | None:
    """0 if the model took no turn before the last question, and None if only the other rows can tell."""
    chat = split_messages(row)[0]
    if all(message["role"] != "assistant" for message in chat):
        return 0
    if isinstance(stated := row.get("prompt_messages"), int) and stated > 0:
        return stated
    if question is None:
        return None
    return through_question(chat, question) or through_examples([chat])[0]
