"""A spec's view of rows: which to keep, how to decrypt them, and where each part is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from evalspec.core.records import Message, Sample, without_quotes
from evalspec.data import omitted
from evalspec.data.attachments import as_files
from evalspec.data.cipher import decrypt
from evalspec.data.fields import DEFAULT_COLUMNS, Field, FileRow, Row, as_group, as_ideal, as_input, as_label, as_shown
from evalspec.data.formats import is_parquet, read_rows, stem_of
from evalspec.data.join import Join
from evalspec.data.sources import folder_of
from evalspec.settings.data import Decrypt
from evalspec.support import blobs
from evalspec.support.cells import BrokenCell, is_blank, is_boolean, is_true
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.packed import PackedList
from evalspec.support.templating import UnknownName, cell_of, find_column

# Past this many, further rows only repeat the same mistakes.
_MOST_PROBLEMS = 1000
_NO_ROW: Row = {}


class RowError(Exception):
    """A field could not be read from a row."""

    def __init__(self, source: Field, cause: ValueError) -> None:
        self.source, self.cause = source, cause


class _Failure(NamedTuple):
    line: int
    error: RowError
    columns: tuple[str, ...]


def read(source: Field, row: Row, convert: Callable[[Any], Any] | None = None) -> Any:
    try:
        return convert(source(row)) if convert else source(row)
    except ValueError as error:
        raise RowError(source, error) from None


def optional(source: Field, row: Row, convert: Callable[[Any], Any] | None = None) -> Any:
    """None if the row lacks a default column. A column that the spec names must be there."""
    is_given = source.draws or (source.columns and (source.setting or source.has_default(tuple(row))))
    return read(source, row, convert) if is_given else None


@dataclass
class Table:
    fields: dict[str, Field]
    problems: list[str]
    where: Field | None = None
    groups: dict[str, Field] = field(default_factory=dict)
    cipher: Decrypt | None = None
    is_private: bool = False
    needs_ideal: bool = True
    needs_input: bool = True
    keep_rows: bool = True
    more: dict[str, Field] = field(default_factory=dict)  # for `Sample.fields`
    stores: dict[str, Callable[[Any], str]] = field(default_factory=dict)  # for those of `more` that stay on disk
    unkept: frozenset[str] = frozenset()  # casefolded columns that a kept row goes without
    header: Sequence[str] = ()  # for a table that has none
    join: Join | None = None
    cluster: Field | None = None
    compares_text: bool = False  # whether the ideal is the very text to expect
    needs_images: bool = False  # whether a question may not be asked without its own
    needs_options: bool = False  # likewise
    columns: tuple[str, ...] = ()  # those of the first sample, once it is read
    has_images: bool = False  # whether a sample so far had one that no field attaches

    @property
    def wanted(self) -> set[str]:
        """The casefolded columns that the fields look for."""
        return _columns_of([*self.fields.values(), *self.more.values()])

    @cached_property
    def used(self) -> frozenset[str]:
        """The casefolded columns that anything reads: the fields, `where`, the groups and the cluster."""
        fields = [*self.fields.values(), *self.more.values(), *self.groups.values()]
        fields += filter(None, [self.where, self.cluster])
        return frozenset(_columns_of(fields) | {name.casefold() for source in fields for name in source.row_columns})

    def _rows_of(self, path: Path, problems: list[str]) -> Iterator[tuple[int, Row]]:
        return read_rows(path, problems, self.used if is_parquet(path) else self.wanted, self.header)

    @property
    def stored_columns(self) -> frozenset[str]:
        """The casefolded columns that only the fields in `stores` read."""
        others = {name: own for name, own in self.more.items() if name not in self.stores}
        return self.used - replace(self, more=others).used

    def as_input(self, value: Any) -> str | list[Message]:
        """An input may be empty only if the spec itself says so. An empty cell is a mistake."""
        is_meant = value == "" and not self.needs_input and not self.fields["input"].columns
        return "" if is_meant else as_input(value)

    def lacks_column(self, path: Path) -> bool:
        """Whether the spec reads something that the file's first row does not have."""
        for _, columns in self._rows_of(path, []):
            row = FileRow(columns, stem_of(path), 0, folder_of(path))
            try:
                if self.where:
                    read(self.where, row)
                return self._sample(row, 0, "", 0).ideal in (None, "") and self.needs_ideal
            except RowError:
                return True
        return False

    def samples(self, paths: list[Path]) -> Sequence[Sample]:
        """Every kept row as a sample. Mistakes go to `problems`."""
        self.problems.extend(self._groups_of_one_name(paths))
        before = len(self.problems)
        samples = PackedList(Sample)
        positions: dict[str, int] = {}
        for sample in self.convert(paths, self._sample):
            if sample.id not in positions:
                positions[sample.id] = len(positions)
                samples.append(sample)
            else:
                first = samples[positions[sample.id]]
                at = f"on line {first.line}" if first.source == sample.source else f"at {first.place}"
                self.problems.append(f'{sample.place}: id "{sample.id}" is already used {at}. Rename one of them.')
        if not samples and len(self.problems) == before:
            self.problems.append(f"{paths[0]}: the file has no rows. Add some, or name another file.")
        return samples

    def _groups_of_one_name(self, paths: list[Path]) -> Iterator[str]:
        if len(paths) > 1 and len(set(map(stem_of, paths))) == 1 and len(set(map(folder_of, paths))) > 1:
            for group in self.groups.values():
                if group.columns == ["_file"]:
                    yield (
                        f'{group.place}: _file is "{stem_of(paths[0])}" in all {len(paths):,} files, so they would be '
                        "one group. Use _folder, the name of each file's folder."
                    )

    def convert(self, paths: Iterable[Path], make: Callable[[Row, int, str, int], Any]) -> Iterator[Any]:
        """`make(row, number, file, line)` for every kept row for which it raises no RowError."""
        number = kept = 0
        for path in paths:
            source, stem, folder = str(path), stem_of(path), folder_of(path)
            failed: list[_Failure] = []
            rows = 0
            for position, (line, columns) in enumerate(self._rows_of(path, self.problems)):
                row = FileRow(columns, stem, position, folder)
                try:
                    if self._complete_and_filter(row):
                        kept += 1
                        rows += 1
                        yield make(row, number, source, line)
                except RowError as error:
                    if error.source is self.where or error.source.key in ("data.decrypt", "data.join.on"):
                        rows += 1  # it failed before it could be counted as kept
                    failed.append(_Failure(line, error, tuple(row)))
                number += 1
                if len(failed) + len(self.problems) > _MOST_PROBLEMS:
                    raise EvalspecError(*self.problems, *_explain(source, failed, rows, is_private=self.is_private))
            self.problems += _explain(source, failed, rows, is_private=self.is_private)
        if self.where and number and not kept and not self.problems:
            raise EvalspecError(f"{self.where.place}: data.where keeps none of the {number:,} rows. Correct it.")

    def own_or_default(
        self, name: str, row: Row, convert: Callable[[Any], Any] | None = None, *, required: bool = False
    ) -> Any:
        """For files other than the spec's data, which may use the default columns instead of the spec's fields."""
        own = self.fields[name]
        row = self._for_ideal(row) if name == "ideal" else row
        try:
            return (read if required else optional)(own, row, convert)
        except RowError as error:
            if isinstance(error.cause, BrokenCell):
                raise
            is_missing = isinstance(error.cause, UnknownName)
            found = None
            if is_missing or not own.is_column:
                found = optional(Field(own.key, None, defaults=DEFAULT_COLUMNS[name]), row, convert)
            # A field typed for this very command is meant for this file, so a mistake in it is not passed over.
            if own.is_override and not required:
                raise
            if found is None and (required or not is_missing):
                raise
            return found

    def _sample(self, row: Row, number: int, source: str, line: int) -> Sample:
        self.columns = self.columns or tuple(row)
        listed = optional(self.fields["files"], row, as_files) or ()
        sample = Sample(
            id=optional(self.fields["id"], row, as_id) or str(number),
            input=read(self.fields["input"], row, self.as_input),
            ideal=(read if self.needs_ideal else optional)(self.fields["ideal"], self._for_ideal(row), as_ideal),
            row=self._kept(row) if self.keep_rows else _NO_ROW,
            files=listed,
            groups={name: read(group, row, as_group) for name, group in self.groups.items()} if self.groups else None,
            index=number,
            source=source,
            line=line,
            fields={name: self.further(name, row) for name in self.more} if self.more else None,
            cluster=self.cluster_of(row),
        )
        if is_parquet(source):
            self._check_bytes(sample)
        if isinstance(row, FileRow) and (row.marks or omitted.may_be_among(tuple(row))):
            self._check_is_whole(sample, row)
        return sample

    def _check_bytes(self, sample: Sample) -> None:
        """Raises RowError if bytes would be taken for text."""
        values = {"input": sample.input, "ideal": sample.ideal} | (sample.fields or {})
        for name, value in values.items():
            if _names_bytes(value):
                cause = "it gives bytes that are no text, which only data.fields.files can take"
                raise RowError((self.fields | self.more)[name], ValueError(cause))

    def _check_is_whole(self, sample: Sample, row: FileRow) -> None:
        """Raises RowError if the question would be asked without a part of it. Whatever gets the row may add that."""
        if not self.fields["files"].setting:
            images = omitted.embedded_images(sample, row) if row.marks else []
            if not images and not self.keep_rows:
                images = omitted.named_images(row, self.used)
            self.has_images |= bool(images)
            if images and self.needs_images:
                cause = f'the question has an image, and nothing attaches the column "{images[0]}"'
                raise RowError(self.fields["files"], UnknownName(f"{cause} (data.unattached=ask asks without it)"))
        if self.needs_options and not self.keep_rows and (column := omitted.options(sample, row, self.used)):
            cause = f'the ideal is a letter, and the question does not show the options in the column "{column}"'
            fix = "use template: choice with data.fields.choices, or write them into the question"
            raise RowError(self.fields["input"], ValueError(f"{cause} ({fix})"))

    def further(self, name: str, row: Row) -> Any:
        """The value of one of `more`."""
        return read(self.more[name], row, self.stores.get(name))

    def _kept(self, row: Row) -> Row:
        return {name: cell for name, cell in row.items() if name.casefold() not in self.unkept} if self.unkept else row

    def _for_ideal(self, row: Row) -> Row:
        return as_shown(row) if self.compares_text else row

    def cluster_of(self, row: Row) -> str | None:
        """A row with a blank cell is in no cluster."""
        return (read(self.cluster, row, as_label) or None) if self.cluster else None

    def _complete_and_filter(self, row: FileRow) -> bool:
        """Completes the row, by joining and decrypting, and says whether `where` keeps it."""
        if self.join:
            try:
                self.join.extend(row)
            except ValueError as error:
                if self._is_left_out(row):
                    return False
                raise RowError(self.join.on, error) from None
        if self.cipher:
            self._decrypt(row, self.cipher)
        if not self.where:
            return True
        for name in self.where.flags.intersection(map(str.casefold, self.fields["ideal"].columns)):
            _check_is_flag(self.where, name, cell_of(row, name))
        return bool(read(self.where, row))

    def _is_left_out(self, row: Row) -> bool:
        """Whether `where` drops a row by its own columns, so that it needs no partner in a joined file."""
        try:
            return self.where is not None and not self.where(row)
        except ValueError:
            return False

    def _decrypt(self, row: Row, cipher: Decrypt) -> None:
        canary = str(read(Field("data.decrypt", cipher.key), row))
        for name in cipher.columns:
            clear = read(Field("data.decrypt", name), row, lambda cell: decrypt(str(cell), canary, cipher.method))
            row[str(find_column(row, name))] = clear


def _columns_of(fields: Iterable[Field]) -> set[str]:
    return {name.casefold().split(".")[0] for source in fields for name in source.columns}


def as_id(value: Any) -> str:
    if label := as_label(value):
        return label
    raise ValueError("the id is empty")


def _names_bytes(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_names_bytes, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and blobs.PREFIX in value and bool(blobs.REFERENCE.search(value))


def _check_is_flag(where: Field, name: str, ideal: Any) -> None:
    """`where: answer` may ask whether a row has an answer, and 0 or No is one."""
    if isinstance(ideal, str) and not (is_blank(ideal) or is_boolean(ideal) or is_true(ideal)):
        cause = f"""the ideal "{ideal}" could count as false or as filled (write {name} != '' or {name} == true)"""
        raise RowError(where, ValueError(cause))


def _explain(source: str, failed: list[_Failure], rows: int, *, is_private: bool) -> list[str]:
    """One message a row, or one for the file when every row has the same mistake."""
    mistakes = {(failure.error.source.key, str(failure.error.cause)) for failure in failed}
    if len(failed) == rows and len(mistakes) == 1:
        first = failed[0].error
        if isinstance(first.cause, UnknownName) or not first.source.is_column or rows > 3:
            failed = failed[:1]
    return [f"{source}:{line}: {cause_and_fix(error, columns, is_private)}" for line, error, columns in failed]


def cause_and_fix(error: RowError, columns: tuple[str, ...], is_private: bool) -> str:
    return f"{_cause(error, is_private)}. {_fix(error, columns)}"


def _cause(error: RowError, is_private: bool) -> str:
    cause, source = str(error.cause).rstrip("."), error.source
    is_about_column = isinstance(error.cause, UnknownName) and (source.is_column or cause.endswith("is undefined"))
    if is_private and not is_about_column:
        cause = without_quotes(cause)
    if not source.key:
        return cause
    place = f" ({source.place})" if source.place and source.setting else ""
    return f"{cause}, for {source.key}{place}"


def _fix(error: RowError, columns: tuple[str, ...]) -> str:
    key, listing = error.source.key, f"Its columns are: {', '.join(columns)}."
    is_missing = isinstance(error.cause, UnknownName)
    if not key:  # no spec names these columns
        return listing if is_missing else "Correct the row."
    if key == "data.decrypt":
        return "If the file is not encrypted, add data.decrypt=null."
    if is_missing:
        fix = f"Set {key}."
        return f"{listing} {did_you_mean(error.source.columns[0], columns, fix) if error.source.columns else fix}"
    if isinstance(error.cause.__cause__, TypeError):
        return "Correct the row or that setting. A CSV cell is text until a filter such as |int converts it."
    return "Correct the row or that setting."
