"""Cells of a table of which there is more to know than their value."""

from typing import Any, NamedTuple

# What a spreadsheet writes into a CSV file in place of a formula's result.
ERROR_VALUES = {"#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#N/A", "#SPILL!", "#CALC!", "#ERROR!"}
UNREAD_BYTES = "holds bytes, which are read only where a key of data names their column"


class Marked(NamedTuple):
    """A cell. `fault` says why it has no value, `shown` is its text, and `unshown` why that text is not known."""

    value: Any
    fault: str = ""
    shown: str = ""
    unshown: str = ""
    is_file: bool = False  # whether it holds an image or the like

    def __str__(self) -> str:
        """For finding a table's header and its edges, where a cell without a value is blank."""
        return "" if self.fault else str(self.value)


class MarkedRow(dict[str, Any]):
    """Plain values, with the marks of some columns beside them."""

    __slots__ = ("marks",)

    def __init__(self, cells: dict[str, Any]) -> None:
        self.marks = {name: cell for name, cell in cells.items() if isinstance(cell, Marked)}
        super().__init__(cells | {name: cell.value for name, cell in self.marks.items()})


def marks_of(row: dict[str, Any]) -> dict[str, Marked]:
    return getattr(row, "marks", {})


def error_cell(text: str) -> Marked:
    return Marked(text, fault=f"holds a spreadsheet's error {text} (if that is meant, save it as text in xlsx or JSON)")


def is_broken(cell: object) -> bool:
    return type(cell) is Marked and bool(cell.fault)


def unmarked(cells: dict[str, Any]) -> dict[str, Any]:
    return MarkedRow(cells) if Marked in map(type, cells.values()) else cells
