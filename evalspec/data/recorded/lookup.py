"""Finds a recorded row's sample in the spec's own data, which is read only if a row needs it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property

from evalspec.core.records import Message, Sample, alternatives, question_of, text_of
from evalspec.data.fields import FileRow, Row
from evalspec.data.formats import stem_of
from evalspec.data.formats.marked import marks_of
from evalspec.data.sources import folder_of
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest

_ById = dict[str, Sample]  # thousands may share a question, such as "What is in the image?"


class Lookup:
    """With `has_turns`, a chat may go on after its question."""

    def __init__(self, load: Callable[[], Sequence[Sample]], *, has_turns: bool) -> None:
        self._load, self._has_turns = load, has_turns
        self._found: set[str] = set()
        self._reworded: set[str] = set()
        self._first_index: dict[str, int] = {}  # of each file
        self._failure: EvalspecError | None = None
        self.folder_of = cache(folder_of)  # for this command alone, as it depends on the working folder
        self.samples: Sequence[Sample] = []

    @property
    def unused(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.id not in self._found and sample.id not in self._reworded]

    @property
    def has_found_any(self) -> bool:
        return bool(self._found)

    def row_of(self, sample: Sample, more: Row) -> FileRow:
        """One of the data's rows as the spec's fields see it, with more columns."""
        position = sample.index - self._first_index[sample.source]
        row = FileRow(sample.row | more, stem_of(sample.source), position, self.folder_of(sample.source))
        row.marks = {name: cell for name, cell in marks_of(sample.row).items() if name not in more} | marks_of(more)
        return row

    def find(self, own_id: str | None, asked: str | list[Message], *, needs_row: bool = False) -> Sample:
        """Raises EvalspecError if the data cannot be read, and ValueError if it has no one sample for the row."""
        same = self._with_question(asked)
        found = list((self._index.get(("id", own_id), {}) if own_id else same).values())
        if not found or any(_differ(sample, found[0], by_row=needs_row) for sample in found):
            what = f'id "{own_id}"' if own_id else "the question"
            raise ValueError(f"no ideal, and {what} is not once in the spec's data")
        if same and found[0].id not in same:
            other = next(iter(same))
            raise ValueError(f'its id is "{own_id}", but its question has the id "{other}" in the spec\'s data')
        self._found.update(sample.id for sample in found)
        return found[0]

    def find_by_question(self, own_id: str | None, asked: str | list[Message]) -> Sample:
        """As `find`, for a row whose id may be its file's own. That only tells repeats of the question apart."""
        return self.find(own_id if own_id in self._with_question(asked) else None, asked)

    def match(self, own_id: str | None, asked: str | list[Message], ideal: object) -> Sample | None:
        """For a row that has its own question and ideal, and need not be in the data. The ideal tells repeats apart."""
        with suppress(ValueError):
            return self.find_by_question(own_id, asked)
        same, wanted = self._with_question(asked), alternatives(ideal)
        candidates = same or self._index.get(("id", own_id or ""), {})
        fitting = [sample for sample in candidates.values() if sample.ideals == wanted]
        # An id alone may be the file's own, and so does not show that the file is about this data.
        (self._found if same else self._reworded).update(sample.id for sample in fitting or same.values())
        return fitting[0] if fitting else None

    def _with_question(self, asked: str | list[Message]) -> _ById:
        keys = [("input", digest(asked)), ("question", question_of(asked).strip())] if asked else []
        if isinstance(asked, list) and asked:  # the question may follow few-shot turns
            keys.append(("question", text_of(asked[-1]).strip()))
            if self._has_turns:
                keys += [("question", text_of(message).strip()) for message in asked if message["role"] == "user"]
        return next(filter(None, map(self._index.get, keys)), {})

    @cached_property
    def _index(self) -> dict[tuple[str, str], _ById]:
        if self._failure:
            raise self._failure
        try:
            self.samples = self._load()
        except EvalspecError as error:
            self._failure = error
            raise
        index: dict[tuple[str, str], _ById] = {}
        for sample in self.samples:
            self._first_index.setdefault(sample.source, sample.index)
            for key in (("id", sample.id), ("input", digest(sample.input)), ("question", sample.question.strip())):
                index.setdefault(key, {})[sample.id] = sample
        return index


def _differ(first: Sample, second: Sample, *, by_row: bool) -> bool:
    """Whether an answer could get another grade as the one than as the other."""
    return first.ideal != second.ideal or first.fields != second.fields or (by_row and first.row != second.row)
