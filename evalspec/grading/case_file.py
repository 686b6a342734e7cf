"""Keeps the rows' cases on disk, since a benchmark's can take many gigabytes."""

import hashlib
import json
import os
import tempfile
from array import array
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

from evalspec.data.fields import as_data
from evalspec.support.disk import temporary_file
from evalspec.support.errors import EvalspecError

_FORM = 'a list such as [{"input": "1 2", "output": "3"}]'


class Case(NamedTuple):
    input: bytes
    output: bytes


class Stored(str):
    """The digest of a row's cases, which stands for them in its sample and in the key of its grades."""


class CaseFile:
    """A nameless temporary file. Equal lists are kept once, since a trainer passes its rows again and again."""

    def __init__(self) -> None:
        self._bounds: dict[str, array[int]] = {}  # where each input and output starts, and the last one ends

    @cached_property
    def _file(self) -> IO[bytes]:
        return temporary_file(self)

    def store(self, value: Any) -> Stored:
        """Raises ValueError unless the value is a list of cases, or its JSON."""
        if isinstance(value, Stored):
            return value
        texts, whole = _texts_of(as_data(value)), hashlib.sha256()
        for text in texts:
            whole.update(b"%d:" % len(text))
            whole.update(text.encode())
        if (name := Stored(whole.hexdigest())) not in self._bounds:
            self._bounds[name] = self._write(texts)
        return name

    def count(self, name: Stored) -> int:
        return len(self._bounds[name]) // 2

    def cases(self, name: Stored) -> Iterator[Case]:
        bounds = self._bounds[name]
        for index in range(0, len(bounds) - 1, 2):
            start, middle, end = bounds[index : index + 3]
            yield Case(self._read(start, middle), self._read(middle, end))

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)

    def _write(self, texts: list[str]) -> "array[int]":
        try:
            bounds = array("Q", [self._file.seek(0, os.SEEK_END)])
            for text in texts:
                bounds.append(bounds[-1] + self._file.write(text.encode()))
            self._file.flush()
        except OSError as error:
            raise EvalspecError(
                f"{tempfile.gettempdir()}: the rows' cases cannot be kept there ({error.strerror}). "
                "Set TMPDIR to a folder with more room."
            ) from None
        return bounds


def _texts_of(cases: Any) -> list[str]:
    """Each input, and then its output."""
    if not cases or (isinstance(cases, str) and cases.isspace()):
        raise ValueError("it has no cases")
    if not isinstance(cases, list):
        raise ValueError(f"its cases are not {_FORM}")
    texts = []
    for number, case in enumerate(cases, 1):
        for key in Case._fields:
            value = case.get(key) if isinstance(case, dict) else None
            if not isinstance(value, str | int | float) or isinstance(value, bool):
                raise ValueError(f"case {number} has no text as its {key}, as in {_FORM}")
            texts.append(value if isinstance(value, str) else json.dumps(value))
    return texts
