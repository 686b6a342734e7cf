"""Which of a data file's columns is the input, the ideal and the id, and which could group the score."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalspec.core.records import alternatives
from evalspec.data.fields import DEFAULT_COLUMNS, Row, as_label
from evalspec.data.formats import read_rows
from evalspec.data.formats.marked import marks_of
from evalspec.data.hub import is_data_set
from evalspec.data.omitted import named_images
from evalspec.data.sources import locate
from evalspec.importer import ROW_NUMBER
from evalspec.importer.text import as_field, as_variable, quoted
from evalspec.support.errors import EvalspecError
from evalspec.support.images import of_the_question

# In order of preference, after the default names.
_SYNONYMS = {
    "input": "problem query questiontext instruction messages task text sentence 问题 题目",
    "ideal": (
        "finalanswer correctanswer answers answerkey gold goldanswer groundtruth expected expectedanswer "
        "expectedoutput reference referenceanswer label solution 答案 output completion"
    ),
}
_BACKGROUND = (
    "instruction context passage paragraph article story body background premise scenario document support evidence "
    "abstract narrative dialogue table vignette 材料 文章 背景"
)
# Columns that may give the answer away, or that are about the row rather than part of it.
_NOT_FOR_THE_MODEL = re.compile(
    r"(?i)answer|solution|explan|rationale|reason|cot|step|hint|proof|equation|respon|reply|output|predict|complet"
    r"|note|comment|remark|feedback|source|url|licen|canary|meta|question|prompt|答案|解析"
)
_PROSE_BYTES = 40
_ID = re.compile(r"(?i:(?:^|[\W_])(?:q|uu?)?id)$|[a-z]I[dD]$")
_MOST_GROUPS = 20
_MOST_LISTED = 40


class Columns:
    """All rows of a source.

    `seen` are all its columns, `names` are those that every row has, and `notes` explain each guess.
    """

    def __init__(self, source: str, asked: str | None, ideal: str | None) -> None:
        problems: list[str] = []
        # These names pick a table's header and a workbook's sheet.
        wanted = {"id", *_likely_names("input", asked), *_likely_names("ideal", ideal)}
        self.source = source
        self.rows: list[Row] = [row for path in _files(source) for _, row in read_rows(path, problems, wanted)]
        if problems or not self.rows:
            raise EvalspecError(*problems or [f"{source}: the file has no rows. Add some, or name another file."])
        self.seen = list(dict.fromkeys(name for row in self.rows for name in row))
        self.names = [name for name in self.seen if all(name in row for row in self.rows)]
        self.notes: list[str] = []
        for given in (asked, ideal):
            if given is not None and given not in self.seen:
                raise self._refusal(f"there is no column {quoted(given)}")

    def __getitem__(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def called(self, *words: str, among: Sequence[str] | None = None) -> list[str]:
        """The columns with one of the names, whatever their case and punctuation, in the order of the words."""
        names = self.names if among is None else among
        return [name for word in words for name in names if re.sub(r"[\W_]", "", name).casefold() == word]

    def first_called(self, *words: str) -> str | None:
        """As `called`, but some rows may lack it."""
        return next(iter(self.called(*words, among=self.seen)), None)

    def variable(self, name: str) -> str:
        """The column in a Jinja expression, which is empty in rows that lack it."""
        return as_variable(name) if name in self.names else f"{as_variable(name)} | default('')"

    def likely(self, part: str, taken: str | None) -> str | None:
        """The column whose name suggests that it is the input, or the ideal."""
        return next(iter(self._candidates(part, taken)), None)

    def input(self, asked: str | None, ideal: str | None = None) -> str:
        """The input's column, which is guessed unless the user named it."""
        found = self._by_name("input", ideal) if asked is None else asked
        if found is None:
            raise self._refusal("no column is plainly the input")
        return found

    def background(self, asked: str, ideal: str, taken: Sequence[str], *, by_name_only: bool) -> list[str]:
        """The columns that a question may rest on: those with such a name, and prose that comes before the ideal."""
        rest = [name for name in self.seen if name not in taken and any(self[name])]
        named = self.called(*_BACKGROUND.split(), among=rest)
        early = self.seen[: max(self.seen.index(asked), self.seen.index(ideal))]

        def is_background(name: str) -> bool:
            if by_name_only or name not in early or not self._is_prose(name) or _NOT_FOR_THE_MODEL.search(name):
                return False
            # A text that follows the question and holds its answer may well be a solution.
            is_before = self.seen.index(name) < self.seen.index(asked)
            return not self._holds(name, asked) and (is_before or not self._holds(name, ideal))

        return [name for name in rest if name in named or is_background(name)]

    def images(self) -> list[str]:
        """The columns that hold or name the questions' images, and not those of a solution."""
        with_files = {name for row in self.rows for name, cell in marks_of(row).items() if cell.is_file}
        with_files.update(name for row in self.rows for name in named_images(row))
        return of_the_question([name for name in self.names if name in with_files])

    def note_unused(self, used: Sequence[str], *, has_questions: bool) -> None:
        unused = [name for name in self.seen if name not in used]
        if unused:
            self.notes.append(f"These columns are not used: {_listing(unused)}.")
        prose = [name for name in unused if self._is_prose(name) and not _NOT_FOR_THE_MODEL.search(name)]
        if prose and has_questions:
            self.notes.append(f"If the questions rest on the text in {_listing(prose)}, add it to data.fields.input.")

    def input_and_ideal(self, asked: str | None, ideal: str | None) -> tuple[str, str]:
        """Those that the user did not name are guessed."""
        asked = self._by_name("input", ideal) if asked is None else asked
        ideal = self._by_name("ideal", asked) if ideal is None else ideal
        rest = [name for name in self.names if name not in (asked, ideal) and not _ID.search(name)]
        if asked is None and ideal is None and len(rest) == 2:
            if any(name.endswith(("?", "？")) or len(name.split()) > 5 for name in rest):
                raise EvalspecError(
                    f"{self.source}: the first row looks like a question. Add a header: question,answer"
                )
            ideal, asked = sorted(rest, key=lambda name: sum(len(str(value)) for value in self[name]))
            self.notes.append(
                f"No column has a usual name, so the longer of the two, {quoted(asked)}, is taken as the input, and "
                f"{quoted(ideal)} as the ideal. --input and --ideal name others."
            )
        if asked is None or ideal is None:
            raise self._refusal(f"no column is plainly the {'input' if asked is None else 'ideal'}")
        return asked, ideal

    def id(self) -> str | None:
        """The id's field, or None if the default will do."""
        default = [name for name in self.seen if name.strip().casefold() == "id"]
        for name in dict.fromkeys([*default, *filter(_ID.search, self.names)]):
            labels = self._labels(name)
            if "" not in labels and len(labels) == len(self.rows):
                return as_field(name)
            self.notes.append(f"{quoted(name)} is not used as the id, since not every row has a value of its own.")
        return ROW_NUMBER if default else None

    def groups(self, used: Sequence[str]) -> dict[str, int]:
        """The columns with a few recurring values, and how many each has."""
        sizes = {name: len(self._labels(name)) for name in self.names if name not in used}
        return {name: size for name, size in sizes.items() if 1 < size <= min(_MOST_GROUPS, len(self.rows) - 1)}

    def listing(self) -> str:
        return _listing(self.seen)

    def _is_prose(self, name: str) -> bool:
        texts = [value for value in self[name] if value and isinstance(value, str)]
        is_long = bool(texts) and statistics.median(len(text.encode()) for text in texts) >= _PROSE_BYTES
        return is_long and any(" " in text or not text.isascii() for text in texts)

    def _holds(self, name: str, other: str) -> bool:
        """Whether, in most rows, the column's text contains that of the other column."""
        pairs = zip(self[name], self[other], strict=True)
        return 2 * sum(any(part in str(text) for part in alternatives(value)) for text, value in pairs) > len(self.rows)

    def _candidates(self, part: str, taken: str | None) -> list[str]:
        # A column that some rows lack is still the one meant, and those rows are then reported.
        found = self.called(*_likely_names(part), among=self.seen)
        return [name for name in found if name != taken and any(value not in (None, "") for value in self[name])]

    def _by_name(self, part: str, taken: str | None) -> str | None:
        found = self._candidates(part, taken)
        if len(found) > 1 or (found and found[0].strip().casefold() not in DEFAULT_COLUMNS[part]):
            rivals = f", rather than {' or '.join(map(quoted, found[1:]))}" if len(found) > 1 else ""
            self.notes.append(
                f"{quoted(found[0])} is taken as the {part} for its name{rivals}. --{part} names another."
            )
        return found[0] if found else None

    def _labels(self, name: str) -> set[str]:
        try:
            return set(map(as_label, self[name]))
        except ValueError:
            return set()

    def _refusal(self, cause: str) -> EvalspecError:
        return EvalspecError(
            f"{self.source}: {cause}. Its columns are {self.listing()}. "
            "Name the questions with --input COLUMN, and the right answers with --ideal COLUMN."
        )


def _files(source: str) -> list[Path]:
    try:
        return locate(source)
    except EvalspecError as error:
        if not is_data_set(source):
            raise
        files = f"{source.rstrip('/')}@refs/convert/parquet/CONFIG/SPLIT/*.parquet"
        raise EvalspecError(*error.problems, f"To give init one config and split, write {files}") from None


def _listing(names: Sequence[str]) -> str:
    listed = ", ".join(map(quoted, names[:_MOST_LISTED]))
    return f"{listed} and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else listed


def _likely_names(part: str, named: str | None = None) -> list[str]:
    return [*DEFAULT_COLUMNS[part], *([named.casefold()] if named else _SYNONYMS[part].split())]
