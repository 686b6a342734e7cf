"""Finds a value in a row by a column, a dotted path or a Jinja template."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from evalspec.core.records import Message, text_of
from evalspec.data.formats.marked import Marked
from evalspec.support import limits
from evalspec.support.cells import BrokenCell, Reading, is_blank
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import loads
from evalspec.support.templating import Template, UnknownName, find_column

Row = dict[str, Any]

DEFAULT_COLUMNS = {
    "id": ("id",),
    "input": ("input", "question", "prompt"),
    "ideal": ("ideal", "answer", "target"),
    "files": (),
    "prediction": ("prediction",),
}
ORIGIN_NAMES = ("_file", "_folder", "_row")
_NO_MARKS: dict[str, Marked] = {}
ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class FileRow(Row):
    """A row that knows its file's stem and folder and its own position, which are `_file`, `_folder` and `_row`.

    Reading a cell that has no value, such as #REF!, raises BrokenCell.
    """

    __slots__ = ("file", "folder", "marks", "position")

    def __init__(self, columns: Row, file: str, position: int | None = None, folder: str = "") -> None:
        super().__init__(columns)
        self.file, self.position, self.folder = file, position, folder
        self.marks: Mapping[str, Marked] = getattr(columns, "marks", _NO_MARKS)

    def __getitem__(self, name: str) -> Any:
        if name in self.marks and (fault := self.marks[name].fault):
            raise BrokenCell(f'the column "{name}" {fault}')
        return super().__getitem__(name)

    @property
    def origin(self) -> Row:
        names = {"_file": self.file, "_folder": self.folder}
        return names if self.position is None else names | {"_row": self.position}


def as_shown(row: Row) -> Row:
    """The row with its cells as the workbook shows them, for an ideal that is compared as text."""
    if not isinstance(row, FileRow) or not row.marks:
        return row
    shown = FileRow(row, row.file, row.position, row.folder)
    shown.update({name: cell.shown for name, cell in row.marks.items() if cell.shown and name in row})
    shown.marks = {name: cell._replace(fault=cell.fault or cell.unshown) for name, cell in row.marks.items()}
    return shown


class Field:
    """Called with a row, it gives the value, or raises UnknownName if the row has none.

    `key` is the spec key that sets it, and `place` where that was. A `plain` template was written for another program,
    and means what it does in plain Jinja. Making one raises EvalspecError for a template that is not valid.
    """

    def __init__(
        self, key: str, setting: str | None, place: str = "", defaults: Sequence[str] = (), *, plain: bool = False
    ) -> None:
        self.key, self.setting, self.place = key, setting, place
        self.is_override = bool(setting) and place.startswith("override")
        self._template: Template | None = None
        self.columns = [setting] if setting else list(defaults)
        self.row_columns: list[str] = []  # those that a template reads as row.NAME
        self.draws = False  # whether it uses a random filter
        if setting and ("{{" in setting or "{%" in setting):
            try:
                self._template = template = Template(setting, keep_value=True, reading=None if plain else _reading(key))
            except ValueError as error:
                raise EvalspecError(f"{place}: {key} is {error}. Correct it.") from None
            self.columns, self.row_columns, self.draws = sorted(template.names), template.row_columns, template.draws
        self.flags = self._template.flags if self._template else set()  # the columns that it tests for truth
        self.is_column = self._template is None
        self._names_origin = any(name in ORIGIN_NAMES for name in self.columns)

    def has_default(self, columns: tuple[str, ...]) -> bool:
        return not _folded(columns).isdisjoint(self.columns)

    def __call__(self, row: Row) -> Any:
        origin = row.origin if self._names_origin and isinstance(row, FileRow) else {}
        if self._template:
            return self._template.over(row, **origin)
        for name in self.columns:
            if column := find_column(row, name):
                return row[column]
        if self.setting and self.setting in origin:
            return origin[self.setting]
        if self.setting and "." in self.setting:
            return _follow(row, self.setting)
        raise UnknownName("no column " + " or ".join(f'"{name}"' for name in self.columns))


# For a row from elsewhere, on which the spec's own field would draw something else at random.
DEFAULT_INPUT = Field("data.fields.input", None, defaults=DEFAULT_COLUMNS["input"])


def _reading(key: str) -> Reading:
    """A check skips a row that it cannot place. For data.where to drop one would change the benchmark."""
    is_condition = key.endswith(".where")
    return Reading(
        bare_names=True, is_condition=is_condition, blanks="nan" if is_condition and key != "data.where" else "refuse"
    )


@functools.lru_cache(maxsize=1024)
def _folded(columns: tuple[str, ...]) -> frozenset[str]:
    return frozenset(column.strip().casefold() for column in columns)


def _follow(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, dict) and (column := find_column(value, step)):
            value = value[column]
        elif isinstance(value, list) and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            raise UnknownName(f'no "{step}" on the path "{path}"')
    return value


def as_input(value: Any) -> str | list[Message]:
    """Raises ValueError unless the value is text or a chat."""
    if isinstance(value, list) and value:
        messages = as_messages(value)
        if any(text_of(message).strip() or isinstance(message.get("content"), list) for message in messages):
            return messages
    elif isinstance(value, dict):
        raise ValueError("the input is an object, not text or a list of messages")
    elif value is not None and value != [] and str(value).strip():
        return str(value)
    raise ValueError("the input is empty")


def as_ideal(value: Any) -> Any:
    if isinstance(value, list) and len(value) > limits.IDEALS:
        raise ValueError(f"the row is over the limit of {limits.IDEALS:,} ideals")
    return value


def as_chat(value: Any) -> list[Message]:
    given = as_input(value)
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def as_messages(value: Any) -> list[Message]:
    if not isinstance(value, list):
        raise ValueError("the messages are not a list")
    for number, message in enumerate(value, 1):
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            raise ValueError(f'message {number} needs a "role" of system, user, assistant or tool')
        if not isinstance(message.get("content"), str | list) and message["role"] != "assistant":
            raise ValueError(f'message {number} needs text as its "content"')
    return value


def is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def as_data(value: Any) -> Any:
    """A list or an object, also if a table's cell holds it as JSON. Any other value is left as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return loads(value)
        except ValueError as error:
            raise ValueError(f"a cell is not valid JSON ({error})") from None
    return value


def as_label(value: Any) -> str:
    """An id or a group's name. 1, 1.0 and "1" are the same, since formats differ in which they keep."""
    if isinstance(value, list | dict):
        raise ValueError("it is a list or an object, not one value")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def as_group(value: Any) -> str | list[str]:
    """A group's name, or the names of all the groups that a list puts its row in."""
    if isinstance(value, list):
        return list(dict.fromkeys(name for item in value if (name := _group_name(item))))
    return _group_name(value)


def _group_name(value: Any) -> str:
    # An accent is the same whether it is stored with its letter or after it.
    return unicodedata.normalize("NFC", as_label(value))


def as_items(value: Any, name: str, most: int) -> list[Any]:
    """A field that holds one item or a list of them, without the blank ones."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*(["'{].*)?\]\s*$""", value, re.DOTALL):
        raise ValueError(f"the {name} are one text that looks like a list, which the filter fromjson would read")
    items = value if isinstance(value, list) else [value]
    if len(items) > most:
        raise ValueError(f"the row is over the limit of {most:,} {name}")
    return [item for item in items if not is_blank(item)]
