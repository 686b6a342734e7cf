"""More columns for each row, from a second file."""

from collections.abc import Collection
from pathlib import Path

from evalspec.data.fields import Field, FileRow, Row, as_label
from evalspec.data.formats import read_rows
from evalspec.data.formats.marked import marks_of
from evalspec.support.errors import EvalspecError
from evalspec.support.templating import find_column


class Join:
    """The rows of the second file, by their value of `on`. `used` are the casefolded columns that the spec reads."""

    def __init__(self, paths: list[Path], on: Field, used: Collection[str]) -> None:
        self.on, self._used, self._file = on, used, paths[0]
        self._rows: dict[str, tuple[str, Row]] = {}
        problems: list[str] = []
        for path in paths:
            for line, row in read_rows(path, problems, {*used, *map(str.casefold, on.columns)}):
                place = f"{path}:{line}"
                try:
                    key = as_label(on(row))
                except ValueError as error:
                    raise EvalspecError(
                        f"{place}: {error}, for {on.key} ({on.place}). Its columns are: {', '.join(row)}."
                    ) from None
                if key in self._rows:
                    problems.append(f"{place}: its {on.setting} is also at {self._rows[key][0]}. Keep one of them.")
                elif key:
                    self._rows[key] = place, row
        if problems:
            raise EvalspecError(*problems)

    def extend(self, row: FileRow) -> None:
        """Adds the matching row's columns. Raises ValueError if there is none, or if it contradicts the row."""
        key = as_label(self.on(row))
        if key not in self._rows:
            raise ValueError(f'no row of {self._file} has the {self.on.setting} "{key}"')
        place, more = self._rows[key]
        for name, value in more.items():
            own = find_column(row, name) or name
            if row.get(own) in (None, ""):
                row[own] = value
                if name in marks_of(more):
                    row.marks = {**row.marks, own: marks_of(more)[name]}
            elif name.casefold() in self._used and value not in (None, "") and not _agree(row[own], value):
                raise ValueError(f'its "{own}" differs from that of {place}')


def _agree(first: object, second: object) -> bool:
    """1 and "1" agree, since a CSV file has only text."""
    if isinstance(first, list | dict) or isinstance(second, list | dict):
        return first == second
    return as_label(first) == as_label(second)
