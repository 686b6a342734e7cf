"""Parquet, with its values turned into those of JSON.

Bytes become text if they are that, and otherwise a reference to their copy in the cache.
"""

import contextlib
import datetime
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalspec.data.formats.files import Rows, too_large
from evalspec.data.formats.marked import UNREAD_BYTES, Marked, unmarked
from evalspec.support import blobs, limits
from evalspec.support.containers import map_leaves
from evalspec.support.disk import writing_to_cache
from evalspec.support.errors import EvalspecError, require
from evalspec.support.images import FORMATS, QUESTION_COLUMN, ending_of
from evalspec.support.jsonio import digest

_BATCH_ROWS = 64
_BATCH_BYTES = 4 * limits.MB
_BUFFER_BYTES = 1 << 20  # without a buffer, a row group is read whole

Convert = Callable[[bytes, str | None], object]


class _Unread(NamedTuple):
    is_file: bool


def read(path: Path, columns: Collection[str]) -> Rows:
    parquet, arrow = require("pyarrow.parquet", "parquet"), require("pyarrow", "parquet")
    try:
        with arrow.OSFile(os.fsencode(path)) as file:  # with Python's file, each page would be copied once more
            opened = parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            yield from _rows(path, opened, set(columns))
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise EvalspecError(f"{path}: not a readable Parquet file ({cause}). Download or write it again.") from None


def _rows(path: Path, file: Any, wanted: set[str]) -> Rows:
    names = file.schema_arrow.names
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise EvalspecError(f'{path}: there is more than one column "{repeated[0]}". Rename one of them.')
    binary = [field.name for field in file.schema_arrow if _has_bytes(field.type)]
    kept = {name: _kept_cells(path, file, name) for name in binary if wanted & {name.strip().casefold(), "row"}}
    others = [name for name in names if name not in kept]
    for number, row in enumerate(_read(path, file, others, _left_unread), 1):
        if binary:
            row |= {name: _marked(name, kept[name][number - 1] if name in kept else row[name]) for name in binary}
            row = unmarked({name: row[name] for name in names})
        yield number, row


def _has_bytes(kind: Any) -> bool:
    if hasattr(kind, "value_type"):
        return _has_bytes(kind.value_type)
    if kind.num_fields:
        return any(_has_bytes(kind.field(index).type) for index in range(kind.num_fields))
    return "binary" in str(kind)


def _kept_cells(path: Path, file: Any, name: str) -> list[Any]:
    """A column with bytes. It is decoded once, for as long as the file stays as it is."""
    status = path.stat()
    version = digest(str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, name)
    index = blobs.folder() / f"{version}.json"
    with contextlib.suppress(OSError, ValueError):
        text = index.read_text(encoding="utf-8")
        if all(blobs.path_of(reference).exists() for reference in blobs.REFERENCE.findall(text)):
            return list(msgspec.json.decode(text))
    cells = [row[name] for row in _read(path, file, [name], _text_or_reference)]
    with writing_to_cache(index) as stream:
        stream.write(msgspec.json.encode(cells))
    return cells


def _text_or_reference(content: bytes, name: str | None) -> str:
    """`name` is that of the hub's {bytes, path}, whose bytes are always a file."""
    ending = ending_of(content)
    if not ending and name is None and b"\0" not in content:
        with contextlib.suppress(UnicodeDecodeError):  # some programs write all their text as bytes
            return content.decode()
    named = Path(name or "").suffix.lower()
    is_usable = named not in FORMATS and re.fullmatch(r"\.[a-z0-9]{1,8}", named)
    return blobs.keep(content, ending or (named if is_usable else ".bin"))


def _left_unread(content: bytes, name: str | None) -> _Unread:
    return _Unread(is_file=name is not None or bool(ending_of(content)))


def _marked(column: str, cell: object) -> object:
    """Bytes that no key of the data reads are null, and whatever else reads their cell is told so."""
    unread: list[_Unread] = []
    value = map_leaves(cell, _Unread, unread.append)  # which gives null in their place
    if not unread:
        return Marked(cell, is_file=True) if blobs.REFERENCE.search(str(cell)) else cell
    is_file = any(own.is_file for own in unread) or bool(QUESTION_COLUMN.fullmatch(column))
    return Marked(value, fault=UNREAD_BYTES, is_file=is_file)


def _read(path: Path, file: Any, names: list[str], convert: Convert) -> Iterator[dict[str, Any]]:
    number = 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        if group.num_rows and group.total_byte_size > group.num_rows * limits.ROW_BYTES:
            raise too_large(path, number + 1)
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES * group.num_rows // (group.total_byte_size or 1)))
        for batch in file.iter_batches(size, row_groups=[index], columns=names, use_threads=False):
            is_large = batch.nbytes > limits.ROW_BYTES
            columns = {name: _values(batch.column(name), convert) for name in names}
            for offset in range(batch.num_rows):
                number += 1
                if is_large and batch.slice(offset, 1).nbytes > limits.ROW_BYTES:
                    raise too_large(path, number)
                yield {name: values[offset] for name, values in columns.items()}


def _values(column: Any, convert: Convert) -> list[Any]:
    if column.type == "float32":
        # Widened directly, 0.1 would become 0.10000000149.
        column = column.cast("string").cast("float64")
    return [_plain(value, convert) for value in column.to_pylist()]


def _plain(value: object, convert: Convert) -> object:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None
        case list() | tuple():
            return [_plain(item, convert) for item in value]
        case {"bytes": bytes(content), "path": str() | None as name, **rest} if not rest:
            return {"bytes": convert(content, name or ""), "path": name}
        case dict():
            return {key: _plain(item, convert) for key, item in value.items()}
        case bytes():
            return convert(value, None)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case Decimal():
            return format(value, "f")
        case _:
            return str(value)
