"""JSONL and JSON. People give either ending to either form, so the content decides."""

import io
import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from evalspec.data.formats.files import Rows, too_large, too_large_to_load
from evalspec.data.formats.text import lines
from evalspec.support import jsonio, limits
from evalspec.support.errors import EvalspecError

_NOT_AN_OBJECT = 'the row is not a JSON object. Write it as in {"question": "...", "answer": "..."}.'
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


def read(path: Path, columns: Collection[str]) -> Rows:
    return _read_lines(path) if _has_row_per_line(path) else _read_document(path, columns)


def _has_row_per_line(path: Path) -> bool:
    head = [line.strip() for line in islice((line for line in lines(path) if not line.isspace()), 2)]
    if not head or (len(head) == 2 and _is_json(head[0])):
        return True
    if head[0].startswith("[") or head[0] == "{":
        return False
    return ".json" not in map(str.lower, path.suffixes[-2:]) or (len(head) == 2 and _is_json(head[1]))


def _is_json(text: str) -> bool:
    try:
        jsonio.loads(text)
    except ValueError:
        return False
    return True


def _read_lines(path: Path) -> Rows:
    for number, line in enumerate(lines(path), 1):
        if line.isspace():
            continue
        try:
            # Joining files leaves their byte-order marks at the start of lines.
            row = jsonio.loads(line.removeprefix("\ufeff"))
        except ValueError as error:
            yield number, f"not valid JSON ({_cause(error)}). Write one whole object on each line."
        else:
            yield number, row if isinstance(row, dict) else _NOT_AN_OBJECT


def _cause(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    rest = error.doc[error.pos : error.pos + 1].strip()
    found = f"{rest!r} in column {error.colno}" if rest else "the end of the line"
    return f"{error.msg.removesuffix(' at')} at {found}"


def _read_document(path: Path, columns: Collection[str]) -> Rows:
    text = _whole_text(path)
    try:
        document = jsonio.loads(text)
    except ValueError as error:
        raise EvalspecError(
            f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON ({_cause(error)}). "
            "Write a list of objects with no comments or trailing commas, or one object on each line."
        ) from None
    start = len(text) - len(text.lstrip())
    if isinstance(document, list):
        rows, spans = document, _spans(text, start)
    elif (key := _key_of_rows(path, document, columns)) is None:
        rows, spans = [document], iter([(start, len(text))])
    else:
        rows, spans = document[key], _spans(text, _start_of_value(path, text, start, key))
    number, counted = 1, 0
    for row, (start, end) in zip(rows, spans, strict=True):
        number, counted = number + text.count("\n", counted, start), start
        if end - start > limits.ROW_BYTES:
            raise too_large(path, number)
        yield number, row if isinstance(row, dict) else _NOT_AN_OBJECT


def _whole_text(path: Path) -> str:
    text, limit = io.BytesIO(), limits.WHOLE_FILE_BYTES
    for line in lines(path):
        text.write(line.encode("utf-8"))
        if text.tell() > limit:
            raise too_large_to_load(path)
    return str(text.getbuffer(), "utf-8")


def _spans(text: str, bracket: int) -> Iterator[tuple[int, int]]:
    """Where each item of the valid list or object at `bracket` starts and ends. An object's keys are items too."""
    end = bracket + 1
    while (gap := _BETWEEN_VALUES.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _decode_at(text, gap.end())
        yield gap.end(), end


def _start_of_value(path: Path, text: str, brace: int, key: str) -> int:
    """Where a key's value starts, in the object at `brace`."""
    spans = list(_spans(text, brace))
    names = [jsonio.loads(text[start:end]) for start, end in spans[::2]]
    if names.count(key) > 1:
        raise EvalspecError(f'{path}: the key "{key}" occurs more than once. Join its lists into one.')
    start, _ = spans[2 * names.index(key) + 1]
    return start


def _key_of_rows(path: Path, document: Any, columns: Collection[str]) -> str | None:
    """The key under which an object holds the rows, or None if it is itself the only row."""

    def hits(row: dict[str, Any]) -> int:
        return sum(name.strip().casefold() in columns for name in row)

    if not isinstance(document, dict):
        raise EvalspecError(f"{path}:1: {_NOT_AN_OBJECT}")
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if not lists and all(isinstance(value, list | dict) for value in document.values()):
        raise EvalspecError(f'{path}: found no list of rows. Write a list of objects (in pandas, orient="records").')
    # A row's own list of chat messages is not the list of rows.
    if all(hits(document[key][0]) < hits(document) for key in lists):
        return None
    if len(lists) > 1:
        raise EvalspecError(f"{path}: there are several lists of rows ({', '.join(lists)}). Keep one to a file.")
    return str(lists[0])
