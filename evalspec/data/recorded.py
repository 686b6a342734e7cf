"""Answers that were recorded elsewhere, one file (or one set of split files) per rollout."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalspec.data.fields import Field, Row, as_input, as_label, as_messages
from evalspec.data.table import RowError, Table, as_id, optional, read
from evalspec.errors import EvalspecError, log
from evalspec.jsonio import digest
from evalspec.records import FORMAT, Answer, Message, Sample, alternatives, question_of, text_of
from evalspec.templating import UnknownName, find_column

_SPLIT = re.compile(r"_split(\d+)of(\d+)", re.IGNORECASE)
_ROUND = re.compile(r"iter(\d+)", re.IGNORECASE)
_MESSAGES = Field("messages", None, defaults=["messages"])
_TERMINATIONS = {
    "generate an answer as token limit reached": "max_context",
    "format error: generate an answer as token limit reached": "max_context",
    "exceed available llm calls": "max_turns",
    "No answer found after 2h30mins": "max_seconds",
}
_GAVE_UP = ("No answer found.", "No answer found after 2h30mins")


_Key = tuple[str, str, int]  # the id or the question, a digest of question and ideal, and the copy number


class _Entry(NamedTuple):
    sample: Sample
    has_id: bool
    content: str  # a digest of the answer
    failed: bool


@dataclass
class Recorded:
    """`table` is the spec's view of rows, and `data` loads the spec's own samples, should a row need them."""

    paths: list[Path]
    table: Table
    data: Callable[[], list[Sample]]

    def __post_init__(self) -> None:
        self.rollouts = _rollouts(self.paths)
        self._requests: dict[tuple[str, int], str] = {}  # by a row's file and number
        self._missing: list[Answer] = []
        self._absent: set[str] = set()
        self._rows = replace(self.table, cipher=None, where=None)

    def samples(self) -> list[tuple[Sample, tuple[str, ...]]]:
        """Every question of any file, with the request key of its answer in each rollout."""
        rounds = [[entry for entry in self._rows.convert(files, self._entry) if entry] for files in self.rollouts]
        problems = self.table.problems
        if not problems:
            empty = [files[0] for files, entries in zip(self.rollouts, rounds, strict=True) if not entries]
            problems += [f"{path}: no rows to grade. Name another file, or change data.where." for path in empty]
        by_id = all(entry.has_id for entries in rounds for entry in entries)
        matched = [_match(entries, by_id, problems) for entries in rounds]
        _check_agreement(matched, problems)
        for name in sorted(self._absent):
            log.warning(f"{name} is not applied to rows that lack its column.")
        copies: Counter[str] = Counter()
        planned = []
        for index, key in enumerate(dict.fromkeys(key for entries in matched for key in entries)):
            sample = next(entries[key].sample for entries in matched if key in entries)
            sample = msgspec.structs.replace(sample, index=index, id=sample.id if by_id else str(index))
            requests = []
            for files, entries in zip(self.rollouts, matched, strict=True):
                entry = entries.get(key)
                base = digest(sample.input, entry.content if entry else files[0].name)
                copies[base] += 1
                requests.append(request := f"{base}-{copies[base]}")
                if entry:
                    self._requests[entry.sample.source, entry.sample.index] = request
                else:
                    error = f"the question is missing from {files[0].name}"
                    self._missing.append(Answer(FORMAT, request, request, time.time(), error=error))
            planned.append((sample, tuple(requests)))
        return planned

    def answers(self) -> Iterator[Answer]:
        """Read again rather than kept, since transcripts can outgrow memory."""

        def of_row(row: Row, number: int, source: str, line: int) -> Answer | None:
            key = self._requests.get((source, number))
            return Answer(FORMAT, key, key, time.time(), **self._answer(row)) if key else None

        for files in self.rollouts:
            yield from filter(None, self._rows.convert(files, of_row))
        yield from self._missing

    def _entry(self, row: Row, number: int, source: str, line: int) -> _Entry | None:
        if self.table.where and self._applied(self.table.where, row, bool) is False:
            return None
        part = self.table.own_or_default
        own_id, ideal = part("id", row, as_id), part("ideal", row)
        given = None if row.get("question") == "" else part("input", row, as_input)  # DeepResearch allows that
        known = None
        asked = given or _transcript(row)[0]
        if (own_id or asked) and ((ideal is None and self.table.needs_ideal) or not asked):
            known = self._look_up(own_id, asked, f"{source}:{line}")
        given = given or (known.input if known else asked)
        if not given:
            raise RowError(self.table.fields["input"], UnknownName("no question, id or user message"))
        groups = {name: self._applied(group, row, as_label, known) for name, group in self.table.groups.items()}
        sample = Sample(
            id=own_id or str(number),
            input=given,
            ideal=known.ideal if known and ideal is None else ideal,
            row=((known.row if known else {}) | row) if self.table.keep_rows else {},
            groups={name: value for name, value in groups.items() if value is not None} or None,
            index=number,
            source=source,
            line=line,
        )
        answer = self._answer(row)
        return _Entry(sample, own_id is not None, digest(answer), "error" in answer)

    def _applied(self, field: Field, row: Row, convert: Callable[[Any], Any], known: Sample | None = None) -> Any:
        """The value of `where` or of a group, or None if the row lacks what the spec names for it."""
        try:
            return read(field, (known.row if known else {}) | row, convert)
        except RowError as error:
            if field.is_override or not isinstance(error.cause, UnknownName):
                raise
            self._absent.add(f"{field.key} ({field.place})")
            return None

    @cached_property
    def _known(self) -> dict[tuple[str, str], Sample | None]:
        """The spec's samples by id and by question. A question with two different ideals has no one sample."""
        known: dict[tuple[str, str], Sample | None] = {}
        for sample in self.data():
            known["id", sample.id] = sample
            first = known.setdefault(key := ("question", sample.question.strip()), sample)
            known[key] = first if first and first.ideal == sample.ideal else None
        return known

    def _look_up(self, own_id: str | None, given: Any, place: str) -> Sample:
        try:
            known = self._known.get(("id", own_id) if own_id else ("question", question_of(given).strip()))
        except EvalspecError as error:
            raise EvalspecError(
                f"{place}: the row lacks its question or ideal, and the spec's data cannot supply it. "
                "Name the column with data.fields.ideal=COLUMN, or the data with data=FILE.",
                *error.problems,
            ) from None
        if not known:
            what = f'id "{own_id}"' if own_id else "the question"
            raise RowError(
                self.table.fields["ideal"], ValueError(f"no ideal, and {what} is not once in the spec's data")
            )
        return known

    def _answer(self, row: Row) -> dict[str, Any]:
        """The fields of the row's Answer."""
        prompt, transcript = _transcript(row)
        replies = [message for message in transcript if message["role"] == "assistant"]
        error, termination = (row.get(find_column(row, name) or "") for name in ("error", "termination"))
        field = self.table.fields["prediction"]
        prediction = optional(field, row)
        # DeepResearch's scored files also have `error` where only its judge failed.
        if error and not termination and prediction in (None, "", "[Failed]"):
            return {"error": str(error)}
        if prediction is None and not replies:
            if field.setting or find_column(row, "prediction") or prompt:
                return {"error": "the recorded answer is null"}
            raise RowError(field, UnknownName('no column "prediction" and no assistant message'))
        # Our own exports have `termination` too, but keep the whole reply beside `extracted`.
        extracted = prediction is not None and bool(termination) and not find_column(row, "extracted")
        reply = text_of(replies[-1]) if prediction is None else prediction
        if not isinstance(reply, str):
            reply = msgspec.json.encode(reply).decode() if isinstance(reply, list) else alternatives(reply)[0]
        tagged = any("<tool_call>" in text_of(message) for message in replies) or (replies and "<answer>" in reply)
        return {
            "reply": "" if extracted and reply in _GAVE_UP else reply,
            "form": "extracted" if extracted else "tags" if tagged else "",
            "termination": _TERMINATIONS.get(str(termination), str(termination)) if termination else "answer",
            "prompt": prompt or None,
            "transcript": transcript or None,
        }


def _transcript(row: Row) -> tuple[list[Message], list[Message]]:
    """The row's messages before the first reply, and the rest."""
    messages = optional(_MESSAGES, row, lambda value: as_messages(value or [])) or []
    first = next((n for n, message in enumerate(messages) if message["role"] == "assistant"), len(messages))
    return messages[:first], messages[first:]


def _rollouts(paths: list[Path]) -> list[list[Path]]:
    """The files of each rollout. iterN files are put in the order of N."""
    rollouts: dict[Path, list[Path]] = defaultdict(list)
    for path, times in Counter(path.resolve() for path in paths).items():
        if times > 1:
            raise EvalspecError(f"{path}: the file is given twice, and would count as two rollouts. Give it once.")
    for path in paths:
        rollouts[path.with_name(_SPLIT.sub("", path.name))].append(path)
    for whole, files in rollouts.items():
        splits = sorted((int(found[1]), int(found[2])) for path in files if (found := _SPLIT.search(path.name)))
        if splits and (len(splits) < len(files) or len({total for _, total in splits}) > 1):
            raise EvalspecError(f"{whole}: this rollout is given in two different splittings. Give one of them.")
        if splits and len(splits) < splits[0][1]:
            log.warning(f"{whole.name}: only {len(splits)} of its {splits[0][1]} split files are given.")
        if whole.with_name(whole.name.replace("_scored", "")) in rollouts.keys() - {whole}:
            raise EvalspecError(f"{whole}: it holds the same answers as the file without _scored. Give one of them.")
    numbers = {whole: int(found[1]) for whole in rollouts if (found := _ROUND.search(whole.name))}
    order = sorted(rollouts, key=numbers.__getitem__) if len(numbers) == len(rollouts) else list(rollouts)
    return [sorted(rollouts[whole]) for whole in order]


def _match(entries: list[_Entry], by_id: bool, problems: list[str]) -> dict[_Key, _Entry]:
    """One rollout's rows by id, or by question and copy number. A success replaces an error."""
    rows: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
    for entry in entries:
        # Rows come in the order in which they finished, so only their ideals tell copies of a question apart.
        sample = entry.sample
        rows[sample.id if by_id else sample.question.strip(), digest(sample.question.strip(), sample.ideals)].append(
            entry
        )
    matched: dict[_Key, _Entry] = {}
    firsts: dict[str, Sample] = {}
    for (name, content), same in rows.items():
        for copy, entry in enumerate([entry for entry in same if not entry.failed] or same[-1:]):
            matched[name, content, copy] = entry
            if by_id and (first := firsts.setdefault(name, entry.sample)) is not entry.sample:
                problems.append(
                    f'{entry.sample.place}: id "{name}" is already used at {first.place}. '
                    "Give each rollout a file of its own."
                )
    return dict(sorted(matched.items(), key=lambda item: item[1].sample.index))


def _check_agreement(matched: list[dict[_Key, _Entry]], problems: list[str]) -> None:
    """An id or a question that comes in more versions than any one file has is changed, not repeated."""
    versions: dict[str, dict[_Key, Sample]] = defaultdict(dict)
    most: Counter[str] = Counter()
    for entries in matched:
        most |= Counter(name for name, _, _ in entries)
        for key, entry in entries.items():
            versions[key[0]].setdefault(key, entry.sample)
    for name, found in versions.items():
        if len(found) > most[name]:
            first, *_, last = found.values()
            problems.append(
                f"{last.place}: its question or ideal differs from that of the matching row {first.place}. "
                "Grade files of the same data together."
            )
