"""Rows from data files. A format is one module with a `read` function, and an entry in one of the tables."""

import functools
import importlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from evalspec.data.formats.files import Rows, check_holds_data
from evalspec.support.errors import EvalspecError

# A module is imported only for a file of its format. A table's `read` also takes the names for a missing header.
TABLE_READERS = {".csv": "delimited", ".tsv": "delimited", ".xlsx": "xlsx"}
RECORD_READERS = {
    ".jsonl": "json_rows",
    ".ndjson": "json_rows",
    ".json": "json_rows",
    ".parquet": "parquet",
    ".toml": "task",
}
MOST_BROKEN_ROWS = 1000


def _unpacked(path: str | Path) -> Path:
    return Path(path).with_suffix("") if str(path).lower().endswith(".gz") else Path(path)


@functools.cache
def stem_of(path: str | Path) -> str:
    """The file's name without its ending: "test" for test.jsonl.gz."""
    return _unpacked(path).stem


def is_table(path: str | Path) -> bool:
    """Whether the format is a grid of cells, rather than records that name their own values."""
    return _unpacked(path).suffix.lower() in TABLE_READERS


def is_parquet(path: str | Path) -> bool:
    """The one format that holds bytes."""
    return str(path).lower().endswith(".parquet")


def read_rows(
    path: Path, problems: list[str], columns: Collection[str] = (), names: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with the line or row number on which it starts.

    A broken row is skipped and added to `problems`; a file that cannot be read raises EvalspecError.
    `columns` are the casefolded names that the caller looks for. They tell a header from a title.
    `names` are for the columns of a table that has no header.
    """
    try:
        check_holds_data(path, str(path))
        broken = 0
        for number, row in _read(path, frozenset(columns), names):
            if not isinstance(row, str):
                yield number, row
                continue
            problems.append(f"{path}:{number}: {row}")
            broken += 1
            if broken == MOST_BROKEN_ROWS:
                problems.append(f"{path}:{number}: stopped reading after {broken:,} broken rows. Fix those first.")
                return
    except OSError as error:
        raise EvalspecError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from None


def _read(path: Path, columns: frozenset[str], names: Sequence[str]) -> Rows:
    ending, readers = _unpacked(path).suffix.lower(), RECORD_READERS | TABLE_READERS
    if ending not in readers:
        raise EvalspecError(f"{path}: unknown file ending. Save it as one of: {', '.join(readers)}.")
    read: Callable[..., Rows] = importlib.import_module(f"{__name__}.{readers[ending]}").read
    if ending in RECORD_READERS:
        return read(path, columns)
    return read(path, columns.union(name.strip().casefold() for name in names), names)
