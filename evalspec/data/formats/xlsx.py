"""Excel workbooks: the one visible sheet that holds the data."""

import zipfile
import zlib
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from evalspec.data.formats import table
from evalspec.data.formats.files import Rows, too_large_to_load
from evalspec.data.formats.xlsx_marks import CELL_WITH_CONTENT, Mark, column_number, marked, marks_of
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ElementTree.ParseError, RuntimeError, KeyError)
_NO_MARK = Mark()
_BYTES_PER_CELL = 8


def read(path: Path, columns: Collection[str], names: Sequence[str] = ()) -> Rows:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            _check_size(path, archive)
            with CalamineWorkbook.from_filelike(file) as book:
                sheets = {
                    sheet.name: _cells(book, archive, sheet.name, columns)
                    for sheet in book.sheets_metadata
                    if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
                }
    except (CalamineError, *_DAMAGE) as error:
        raise EvalspecError(
            f"{path}: not a readable xlsx workbook ({error}). Save it again as xlsx, without a password."
        ) from None
    return table.read(path, enumerate(_choose(path, sheets, columns), 1), columns, names)


def _cells(book: CalamineWorkbook, archive: zipfile.ZipFile, name: str, columns: Collection[str]) -> list[list[Any]]:
    sheet, marks = book.get_sheet_by_name(name, load_merged_cells=True), marks_of(archive, name)
    stored = sheet.to_python(skip_empty_area=False)
    # Calamine leaves out rows and columns at the edge that have nothing but formulas without a value.
    height = max([len(stored), *(row + 1 for row, _ in marks)])
    width = max([len(stored[0]) if stored else 0, *(column + 1 for _, column in marks)])
    padded = (cells + [""] * (width - len(cells)) for cells in stored + [[]] * (height - len(stored)))
    grid = [
        [marked(cell, marks.get((row, column), _NO_MARK)) for column, cell in enumerate(cells)]
        for row, cells in enumerate(padded)
    ]
    header, _ = _header(grid, columns)
    # A cell merged down over several rows is stored in the first alone, but the reader sees it in all.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for cells in grid[top + 1 : bottom + 1]:
            if top > header and left < len(cells) and table.filled(cells):
                cells[left] = grid[top][left]
    return grid


def _header(grid: list[list[Any]], columns: Collection[str]) -> tuple[int, int]:
    """The header's index in the grid, and how many of the columns it names."""
    head = list(islice((index for index, cells in enumerate(grid) if table.filled(cells)), table.HEAD_ROWS))
    if not head:
        return 0, 0
    index = head[table.find_header([grid[index] for index in head], columns)]
    return index, table.hits(grid[index], columns)


def _choose(path: Path, sheets: dict[str, list[list[Any]]], columns: Collection[str]) -> list[list[Any]]:
    # Two names make a sheet a candidate, however many another has.
    scores = {name: min(_header(grid, columns)[1], 2) for name, grid in sheets.items()}
    best = max(scores.values(), default=0)
    if not best:
        return max(sheets.values(), key=lambda grid: sum(len(table.filled(cells)) for cells in grid), default=[])
    names = [name for name, score in scores.items() if score == best]
    if len(names) > 1:
        raise EvalspecError(f"{path}: several sheets hold data ({', '.join(names)}). Hide or delete all but one.")
    return sheets[names[0]]


def _check_size(path: Path, archive: zipfile.ZipFile) -> None:
    """Calamine fills the rectangle from A1 to the last cell, and aborts the process if that does not fit in memory."""
    parts = [part for part in archive.infolist() if "/media/" not in part.filename]
    if sum(part.file_size for part in parts) > limits.WHOLE_FILE_BYTES:
        raise too_large_to_load(path)
    for part in parts:
        height, column = 0, b""
        for cell in CELL_WITH_CONTENT.finditer(archive.read(part)):
            column, height = max(column, cell[1].rjust(3)), max(height, int(cell[2]))
        if column_number(column.strip()) * height * _BYTES_PER_CELL > limits.WHOLE_FILE_BYTES:
            raise EvalspecError(
                f"{path}: a sheet reaches to column {column.decode('ascii').strip()} and row {height}, "
                "which is too large to load. Delete the stray cells outside the table."
            )
