"""An append-only JSON Lines file, with its shards. Only the position of each record is kept in memory."""

import contextlib
import re
import threading
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import msgspec

from evalspec.core.records import FORMAT, Answer, Grade, Question, StoredReply, Turn
from evalspec.support.errors import EvalspecError

Record = TypeVar("Record", Answer, Grade, Turn, StoredReply)

LOG_NAME = re.compile(r"(answers|grades|turns|paid-replies)(\.\d+of\d+)?\.jsonl")
_MOST_FILES = 1 << 16
_MOST_OPEN = 64
# Records are written as they finish, and read in the order of their questions. This spans the difference.
_READ_BYTES = 1 << 15
_encode_lines = msgspec.json.Encoder().encode_lines


class _Versioned(msgspec.Struct):
    format: int


def check_format(found: object, place: object) -> None:
    if found not in range(1, FORMAT + 1):
        raise EvalspecError(
            f"{place}: written in format {found}, and this evalspec reads up to {FORMAT}. Upgrade evalspec."
        )


def decode_line(decode: Callable[[bytes], Any], line: bytes, path: Path, number: int) -> Any:
    try:
        record: Answer | Grade | Turn | Question = decode(line)
    except ValueError as error:
        with contextlib.suppress(ValueError):
            check_format(msgspec.json.decode(line, type=_Versioned).format, f"{path}:{number}")
        raise EvalspecError(
            f"{path}:{number}: the line is damaged ({error}). Restore the file, or delete the line to redo its work."
        ) from None
    if record.format != FORMAT:
        check_format(record.format, f"{path}:{number}")
    return _as_current(record)


def _as_current(record: Any) -> Any:
    """Or it would differ from the same record made today."""
    if record.format != FORMAT:
        msgspec.structs.force_setattr(record, "format", FORMAT)
    return record


class Log(Generic[Record]):
    """Of several records with one key, that of the highest `rank` counts. `decode` may replace the usual reader."""

    def __init__(
        self,
        folder: Path,
        stem: str,
        kind: type[Record],
        key: Callable[[Record], str],
        rank: Callable[[Record], Any],
        decode: Callable[[bytes], Record] | None = None,
    ) -> None:
        self.stem, self.appended = stem, 0
        self._key: Callable[[Record], str] = key
        self._decode: Callable[[bytes], Record] = decode or msgspec.json.Decoder(kind).decode
        self._paths = sorted(path for path in folder.glob(f"{stem}*.jsonl") if self._is_part(path))
        self._ends: dict[Path, int] = {}
        self._readers: dict[int, BinaryIO] = {}
        self._reading = threading.Lock()  # one job may be summed up in a thread while another runs
        self._writer: FileIO | None = None
        self.index: dict[str, int] = {}
        for file, path in enumerate(self._paths):
            offset = 0
            with path.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    try:
                        record = None if line.isspace() else decode_line(self._decode, line, path, number)
                    except EvalspecError:
                        if line.endswith(b"\n"):
                            raise
                        break  # torn by a crash, or another shard is writing it
                    if record and ((old := self.get(own := key(record))) is None or rank(record) >= rank(old)):
                        self.index[own] = offset * _MOST_FILES + file
                    offset += len(line)
            self._ends[path] = offset

    def _is_part(self, path: Path) -> bool:
        """A file under another name may be a copy from another machine, which counts, or an export, which does not."""
        if LOG_NAME.fullmatch(path.name):
            return True
        with contextlib.suppress(OSError, ValueError), path.open("rb") as lines:
            self._decode(lines.readline())
            return True
        return False

    def get(self, key: str) -> Record | None:
        position = self.index.get(key)
        if position is None:
            return None
        offset, file = divmod(position, _MOST_FILES)
        with self._reading:
            reader = self._readers.get(file)
            if reader is None:
                if len(self._readers) >= _MOST_OPEN:
                    self._readers.popitem()[1].close()
                reader = self._readers[file] = self._paths[file].open("rb", buffering=_READ_BYTES)
            reader.seek(offset)
            line = reader.readline()
        record: Record = _as_current(self._decode(line))
        return record

    def append_to(self, path: Path) -> None:
        """Name the file that `append` writes. The caller holds its lock, and did so while the log was read."""
        self._own = path

    def open_writer(self) -> FileIO:
        path = self._own
        if path not in self._paths:
            self._paths.append(path)
        self._file, self._end = self._paths.index(path), self._ends.get(path, 0)
        self._writer = FileIO(path, "a+")
        if self._writer.tell() > self._end:
            self._writer.truncate(self._end)
        self._writer.seek(max(self._end - 1, 0))
        if self._writer.read(1) not in (b"", b"\n"):
            self._end += self._writer.write(b"\n")
        self.close_readers()  # they may have buffered the torn line
        return self._writer

    def append(self, record: Record) -> None:
        """Unbuffered: the record outlives a kill as soon as this returns."""
        writer = self._writer or self.open_writer()
        line = _encode_lines((record,))
        try:
            written = writer.write(line)
            while written < len(line):
                written += writer.write(line[written:])
        except OSError:
            writer.truncate(self._end)  # or the next record would follow half a line
            raise
        self.index[self._key(record)] = self._end * _MOST_FILES + self._file
        self._end += len(line)
        self.appended += 1

    def close_readers(self) -> None:
        with self._reading:
            while self._readers:
                self._readers.popitem()[1].close()

    def close(self) -> None:
        self.close_readers()
        if self._writer:
            self._writer.close()
