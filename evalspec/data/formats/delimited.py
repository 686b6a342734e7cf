"""CSV and TSV. Cells stay text."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from evalspec.data.formats import table
from evalspec.data.formats.files import Rows, too_large
from evalspec.data.formats.marked import ERROR_VALUES, error_cell
from evalspec.data.formats.text import lines
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*+"?')
_LONGEST_HEADER = 100_000
_BAD_QUOTE = (
    "a quote that opens a cell in this row is not closed at the cell's end. "
    'Close it, and write a quote inside a quoted cell twice ("").'
)
_QUOTE_SPANS_ROWS = (
    "a quoted cell runs over lines that look like rows of their own. "
    "Close the quote on this line, or save the data as JSONL or xlsx if the cell is meant."
)


def read(path: Path, columns: Collection[str], names: Sequence[str] = ()) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    head = [line[:_LONGEST_HEADER] for line in islice(lines(path), table.HEAD_ROWS)]
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    skip = 1 if hint else 0
    separators = hint[1] if hint else "\t,;|" if ".tsv" in path.name.lower() else ",;\t|"
    separator = max(separators, key=lambda candidate: _separator_score(head[skip:], candidate, columns))
    header, _ = _split(head[skip:], separator, columns)
    if names and not table.has_header([header], columns, names):
        header, separator = [], _separator_by_width(path, head[skip:], separators, len(names))
    # Spaces after separators are layout if the header has them too, and otherwise part of the value.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    dialect = {"delimiter": separator, "skipinitialspace": spaced}
    if separator == "\t" and _has_bare_quotes(path, skip, dialect):
        dialect["quoting"] = csv.QUOTE_NONE
    return table.read(path, _records(path, skip, dialect), columns, names)


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # reported with its line once the rows are read
        rows.extend(cells for cells in csv.reader(head, delimiter=separator) if table.filled(cells))
    return rows


def _separator_by_width(path: Path, head: list[str], separators: str, width: int) -> str:
    """For a file without a header: the separator that gives most rows their width."""
    fitting = []
    for separator in separators:
        rows = _first_rows(head, separator)
        if 2 * sum(table.has_width(cells, width) for cells in rows) > len(rows):
            fitting.append(separator)
    if "\t" in fitting and width > 1:  # unlike the others, it is no part of prose
        return "\t"
    if len(fitting) > 1 and width > 1:
        raise EvalspecError(
            f'{path}: both "{fitting[0]}" and "{fitting[1]}" could separate its {width} columns. '
            f"Say which with a first line such as sep={fitting[0]}"
        )
    return (fitting or separators)[0]


def _split(head: list[str], separator: str, columns: Collection[str]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows below it, as far as a file's first lines show them."""
    rows = _first_rows(head, separator)
    if not rows:
        return [], []
    index = table.find_header([[cell.strip(' "') for cell in cells] for cells in rows], columns)
    return rows[index], rows[index + 1 :]


def _separator_score(head: list[str], separator: str, columns: Collection[str]) -> tuple[bool, int, int]:
    """How well a separator suits the file: whether it finds a header, the rows that line up, and the names found."""
    header, rows = _split(head, separator, columns)
    found = table.hits(header, columns)
    aligned = 1 + sum(len(cells) == len(header) for cells in rows) if len(header) > 1 else 0
    return found > 1, aligned, found


def _has_bare_quotes(path: Path, skip: int, dialect: dict[str, Any]) -> bool:
    """Whether this is TSV as scripts write it: one row a line, and quotes that do not work as a spreadsheet's."""
    tabs = set()
    for line in islice(lines(path), skip, None):
        if "\t" in line or not line.isspace():
            tabs.add(line.count("\t"))
        # With a spreadsheet's doubled quote, a fault in the quotes is a fault.
        if '""' in line or len(tabs) > 1:
            return False
    return any(
        isinstance(cells, str) or any("\n" in str(cell) for cell in cells) for _, cells in _records(path, skip, dialect)
    )


def _records(path: Path, skip: int, dialect: dict[str, Any]) -> table.Grid:
    number, size = skip + 1, 0
    row_lines: list[str] = []

    def feed() -> Iterator[str]:
        nonlocal size
        for at, line in enumerate(islice(lines(path), skip, None), skip + 1):
            size += len(line)
            if size > limits.ROW_BYTES:
                raise too_large(path, number)
            if at - number >= limits.ROW_LINES:
                raise _over_limit(path, number, f"{limits.ROW_LINES:,} lines", "Close its quote, or shorten the cell.")
            # The reader would first build every cell, which takes up to 30 times the line's size.
            if len(line) >= limits.ROW_CELLS:
                _check_width(path, number, _separators(line, dialect["delimiter"], in_quotes=at > number) + 1)
            if len(row_lines) < table.HEAD_ROWS:
                row_lines.append(line)
            yield line

    reader = csv.reader(feed(), strict=True, **dialect)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield number, _BAD_QUOTE
        else:
            _check_width(path, number, len(cells))
            if any(cells):
                spans_rows = _look_like_rows(row_lines, dialect["delimiter"], len(cells))
                yield number, _QUOTE_SPANS_ROWS if spans_rows else _with_errors_marked(cells)
        number, size = skip + reader.line_num + 1, 0
        row_lines.clear()


def _with_errors_marked(cells: list[str]) -> list[Any]:
    if ERROR_VALUES.isdisjoint(cells):
        return cells
    return [error_cell(cell) if cell in ERROR_VALUES else cell for cell in cells]


def _separators(line: str, separator: str, *, in_quotes: bool) -> int:
    """How many the line has outside quotes. `in_quotes` says that it continues a quoted cell."""
    return _QUOTED.sub("", f'"{line}' if in_quotes else line).count(separator)


def _check_width(path: Path, number: int, cells: int) -> None:
    if cells > limits.ROW_CELLS:
        raise _over_limit(path, number, f"{limits.ROW_CELLS:,} cells", "Delete the stray separators.")


def _over_limit(path: Path, number: int, limit: str, fix: str) -> EvalspecError:
    return EvalspecError(f"{path}:{number}: the row is over the limit of {limit}. {fix}")


def _look_like_rows(row_lines: list[str], separator: str, width: int) -> bool:
    """Whether two stray quotes made one record of several rows. In prose, a space or line end follows a comma."""
    if (len(row_lines) - 1) * (width - 1) < 2:
        return False
    return all(sum(bool(cell[:1].strip()) for cell in line.split(separator)[1:]) == width - 1 for line in row_lines)
