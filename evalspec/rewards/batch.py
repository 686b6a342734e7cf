"""Turns the replies and rows of one call into answers and samples."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from evalspec.core.records import Answer, Message, Sample, text_of
from evalspec.data.fields import DEFAULT_INPUT, Field, Row, as_chat, as_input, as_messages
from evalspec.data.recorded.answers import answer_of, with_prompt_length
from evalspec.data.table import RowError, Table, as_id, cause_and_fix
from evalspec.grading.grader import Grader
from evalspec.solvers.base import new_answer
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import well_formed
from evalspec.support.templating import UnknownName

SOURCE = "<rows>"  # in place of a file's name
# TRL passes these as lists too.
_NO_COLUMNS = ("completion_ids", "environments")
_NO_PREDICTION = Field("", None)


class Item(NamedTuple):
    """A `prompt` or an `ideal` was passed beside the row."""

    reply: Any
    row: Mapping[str, Any]
    prompt: Any = None
    ideal: Any = None


def items_of(replies: Iterable[Any], rows: Iterable[Mapping[str, Any]]) -> list[Item]:
    if isinstance(replies, str | Mapping) or isinstance(rows, str | Mapping):
        raise TypeError('replies and rows are lists, as in grade(["Paris"], [{"ideal": "Paris"}])')
    replies, rows = list(replies), list(rows)
    if len(replies) != len(rows):
        raise EvalspecError(f"There are {len(replies):,} replies and {len(rows):,} rows. Give each reply its row.")
    return list(map(Item, replies, rows))


def items_of_trl(prompts: Any, completions: Any, others: dict[str, Any]) -> list[Item]:
    """A column has one value for each completion."""
    count = len(completions)
    columns = {
        name: list(values)
        for name, values in others.items()
        if name not in _NO_COLUMNS and _is_list(values) and len(values) == count
    }
    rows = [{name: values[index] for name, values in columns.items()} for index in range(count)]
    if prompts is None:
        return items_of(completions, rows)
    if len(prompts) != count:
        raise EvalspecError(f"There are {count:,} completions and {len(prompts):,} prompts. Give each its prompt.")
    return [
        Item(item.reply, {"prompt": _as_cell(prompt), **item.row}, prompt)
        for item, prompt in zip(items_of(completions, rows), prompts, strict=True)
    ]


def _is_list(values: object) -> bool:
    return isinstance(values, Sized) and isinstance(values, Iterable) and not isinstance(values, str | Mapping)


def _as_cell(prompt: Any) -> Any:
    """TRL keeps back the column `prompt`. A chat of one question is its text again, which a program may start with."""
    spoken = [said for said in prompt if said.get("role") != "system"] if isinstance(prompt, list) else []
    return text_of(spoken[0]) if len(spoken) == 1 else prompt


def answer_of_item(item: Item, line: int) -> Answer:
    """Raises EvalspecError unless the reply is a text, messages or None."""
    reply = _plain(item.reply)
    if reply is None:
        return new_answer("", error="the reply is None")
    try:
        prompt = as_chat(_plain(item.prompt)) if isinstance(item.prompt, list) else None
        if isinstance(reply, str):
            return new_answer("", reply=reply, termination="answer", prompt=prompt)
        return _answer_of_chat(as_messages([reply] if isinstance(reply, dict) else reply), prompt)
    except ValueError as error:
        raise EvalspecError(f"{SOURCE}:{line}: {error}. Pass each reply as a text, or as a list of messages.") from None


def _answer_of_chat(messages: list[Message], prompt: list[Message] | None) -> Answer:
    if all(message["role"] != "assistant" for message in messages):
        raise ValueError("no message is the assistant's")
    fields = answer_of({"messages": messages}, _NO_PREDICTION, text_only=False, error_is_data=True)
    if messages[0]["role"] == "assistant":  # a completion, of which no part is the prompt
        fields = with_prompt_length(fields, 0)
        fields["prompt"] = prompt
    return new_answer("", **fields)


class RowReader:
    """Reads only what grading needs. As in recorded answers, a row may use the default columns for the spec's."""

    def __init__(self, table: Table, grader: Grader) -> None:
        """Raises EvalspecError."""
        for field in (table.fields["ideal"], *table.more.values()):
            if field.draws:
                raise EvalspecError(
                    f"{field.place}: {field.key} draws at random, and this cannot know what the model was shown. "
                    "Set it to a column that has the value as it was shown."
                )
        if table.fields["input"].draws:
            table = replace(table, fields=table.fields | {"input": DEFAULT_INPUT})
        self._table, self._grader = table, grader
        # Across calls, since a judge's failures are told apart, and its servers chosen, by the id.
        self._numbers = itertools.count()

    def samples(self, items: list[Item], answers: list[Answer]) -> list[Sample]:
        """Raises EvalspecError for the first row that lacks something."""
        samples = []
        for line, (item, answer) in enumerate(zip(items, answers, strict=True), 1):
            if not isinstance(item.row, Mapping):
                raise EvalspecError(f"{SOURCE}:{line}: the row is a {type(item.row).__name__}. Pass a dict of columns.")
            row = {str(name): _plain(value) for name, value in item.row.items()}
            try:
                samples.append(self._sample(row, _plain(item.ideal), answer, line))
            except RowError as error:
                problem = cause_and_fix(error, tuple(row), self._table.is_private)
                raise EvalspecError(f"{SOURCE}:{line}: {problem}") from None
        return samples

    def _sample(self, row: Row, ideal: Any, answer: Answer, line: int) -> Sample:
        table, number = self._table, next(self._numbers)
        if ideal is not None:
            ideal = self._as_meant(ideal)
            row = {"ideal": ideal, "ground_truth": ideal} | row
        sample = Sample(
            id=self._if_given("id", row, as_id) or str(number),
            input=self._if_given("input", row, as_input) or answer.prompt or "",
            ideal=self._ideal(row) if ideal is None else ideal,
            row=row,
            index=number,
            source=SOURCE,
            line=line,
            fields={name: table.further(name, row) for name in table.more} or None,
        )
        if not sample.input and self._shows_question(sample):
            cause = UnknownName("the row has no question, which the judge is shown")
            raise RowError(table.fields["input"], cause)
        return sample

    def _if_given(self, name: str, row: Row, convert: Callable[[Any], Any]) -> Any:
        """For what most templates do without."""
        try:
            return self._table.own_or_default(name, row, convert)
        except RowError:
            return None

    def _ideal(self, row: Row) -> Any:
        ideal = self._table.own_or_default("ideal", row)
        if ideal is None and "ground_truth" in row:
            return self._as_meant(row["ground_truth"])
        if ideal is None and self._table.needs_ideal:
            return self._table.own_or_default("ideal", row, required=True)
        return ideal

    def _as_meant(self, ground_truth: Any) -> Any:
        """A whole number that the spec's field turns into a word is the data's own index, as MMLU's 2 is for C."""
        own = self._table.fields["ideal"]
        if type(ground_truth) is int and not own.is_column and len(own.columns) == 1:
            with suppress(ValueError):
                if isinstance(named := own({own.columns[0]: ground_truth}), str) and named[:1].isalpha():
                    return named
        return ground_truth

    def _shows_question(self, sample: Sample) -> bool:
        if not self._grader.setup.models:
            return False
        requests = self._grader.resources.requests
        try:
            return list(requests(sample)) != list(requests(msgspec.structs.replace(sample, input="?")))
        except ValueError:  # which the grader's own check reports
            return False


def _plain(value: Any) -> Any:
    """A copy, as a file would hold it: numpy's arrays are lists, and NaN is None. Other objects stay as they are."""
    if isinstance(value, str):
        return str(value) if value.isascii() else well_formed(value)
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and math.isnan(value) else value
