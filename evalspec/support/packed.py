"""A list of records that stops growing in memory once it is long."""

import pickle
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import IO, TypeVar, overload

from msgspec import Struct
from msgspec.structs import astuple

from evalspec.support.disk import temporary_file

Record = TypeVar("Record", bound=Struct)

# So many stay objects, since unpacking takes time and they take little room.
UNPACKED = 30_000
_AT_ONCE = 200


class PackedList(Sequence[Record]):
    """Later records go to a nameless temporary file. Reading one gives a copy, so a change to it is not kept."""

    def __init__(self, kind: type[Record]) -> None:
        self._kind = kind
        self._first: list[Record] = []
        self._ends = array("Q", [0])
        self._is_at_end = True

    @cached_property
    def _file(self) -> IO[bytes]:
        return temporary_file(self)

    def append(self, record: Record) -> None:
        if len(self._first) < UNPACKED:
            self._first.append(record)
            return
        if not self._is_at_end:
            self._file.seek(self._ends[-1])
            self._is_at_end = True
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(astuple(record))))

    def __len__(self) -> int:
        return len(self._first) + len(self._ends) - 1

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self[start : start + _AT_ONCE] for start in range(0, len(self), _AT_ONCE))

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...

    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if len(self._ends) == 1:
            return self._first[index]
        if isinstance(index, int):
            index = index + len(self) if index < 0 else index
            return self._first[index] if index < UNPACKED else self._unpack(index, index + 1)[0]
        start, stop, step = index.indices(len(self))
        return (self._first[start:stop] + self._unpack(max(start, UNPACKED), max(stop, UNPACKED)))[::step]

    def _unpack(self, start: int, stop: int) -> list[Record]:
        ends = self._ends[start - UNPACKED : max(start, stop) - UNPACKED + 1]
        self._is_at_end = False
        self._file.seek(ends[0])
        kind, read = self._kind, self._file.read
        return [kind(*pickle.loads(read(end - begin))) for begin, end in pairwise(ends)]
