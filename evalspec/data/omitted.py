"""Finds the parts of a question that its row has, and that the model would never see."""

import functools
import re
from typing import Any

from evalspec.core.records import Sample
from evalspec.data.attachments import as_files
from evalspec.data.fields import FileRow, Row
from evalspec.data.formats.marked import UNREAD_BYTES
from evalspec.support.images import PLACEHOLDER, QUESTION_COLUMN, is_image, of_the_question

_OPTIONS_COLUMN = re.compile(r"(?i)(answer[_ ]?)?(options|choices)|(option|choice)[_ ]?[a-j\d]|[a-j]")
_MENTION = re.compile(r"(?i)\b(?:image|picture|photo(?:graph)?|figure|diagram|chart|graph|screenshot)s?\b|图")
_LETTER = re.compile(r"\(?[A-J]\)?")


@functools.lru_cache(maxsize=64)
def may_be_among(columns: tuple[str, ...]) -> bool:
    """By their names, which spares most rows a closer look."""
    return any(QUESTION_COLUMN.fullmatch(name) or _OPTIONS_COLUMN.fullmatch(name) for name in columns)


def embedded_images(sample: Sample, row: FileRow) -> list[str]:
    """The columns of a Parquet file."""
    unread = [name for name, cell in row.marks.items() if cell.fault == UNREAD_BYTES]
    if unread and PLACEHOLDER.search(str([sample.input, sample.field("choices")])):
        return unread
    return of_the_question([name for name, cell in row.marks.items() if cell.is_file])


def named_images(row: Row, used: frozenset[str] = frozenset()) -> list[str]:
    """The columns with an image's file name or data: URI, if the row's text speaks of one. Others may only adorn it.

    `used` are the casefolded columns that are read anyway.
    """
    columns = [name for name in _unread(QUESTION_COLUMN, tuple(row), used) if _names_image(row.get(name))]
    texts = (str(cell) for name, cell in row.items() if name not in columns)
    return columns if columns and any(map(_MENTION.search, texts)) else []


def options(sample: Sample, row: Row, used: frozenset[str]) -> str | None:
    """The first column of the options that the ideal's letter stands for, if the question does not show them."""
    columns = _unread(_OPTIONS_COLUMN, tuple(row), used)
    has_options = len(columns) > 1 or (columns and len(columns[0]) > 1)  # one column named by a letter is none
    if not (has_options and isinstance(sample.ideal, str) and _LETTER.fullmatch(sample.ideal.strip())):
        return None
    cells = [row.get(name) for name in columns]
    listed = cells[0] if isinstance(cells[0], list) else cells
    # The letter may be an option's own text, and an image may show the options.
    if sample.ideal in listed or sample.files:
        return None
    words, question = re.findall(r"\w+", str(list(filter(None, listed)))), str(sample.input)
    return columns[0] if sum(word in question for word in words) < len(words) / 2 else None


@functools.lru_cache(maxsize=64)
def _unread(pattern: re.Pattern[str], columns: tuple[str, ...], used: frozenset[str]) -> list[str]:
    return [name for name in columns if pattern.fullmatch(name) and name.casefold() not in used]


def _names_image(cell: Any) -> bool:
    try:
        return any(map(is_image, as_files(cell)))
    except ValueError:
        return False
