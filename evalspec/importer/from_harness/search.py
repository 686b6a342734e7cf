"""Finds the files that may define a name, by their text. Parsing them all would take ten times as long."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from evalspec.spec.yamlfile import read_text
from evalspec.support.errors import EvalspecError

# The group is empty unless the value is one plain name.
_INCLUDE = re.compile(r"""include["']? *:(?: *["']?([\w./-]+)["']?\s*$)?""", re.MULTILINE)
_PLAIN = re.compile(r"[\w./-]+", re.ASCII)
_SPACE_BETWEEN_WORDS = re.sub(rb"[^\w./-]", b" ", bytes(range(256)))


def task_files(folder: Path) -> list[Path]:
    """In the order in which that project reads them."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [f"{parent}/{name}" for name in names if name.endswith((".yaml", ".yml")) and name[0] != "."]
    return list(map(Path, sorted(found)))


class Search:
    def __init__(self, files: list[Path]) -> None:
        self._included: dict[tuple[str, str], bytes | None] = {}  # by a folder, and a name that is included there
        self._texts = [(file, self._text_of(file)) for file in files]

    def mentioning(self, names: Collection[str]) -> list[Path]:
        """The files that may have one of the names, in any letter case. A name may have wildcards."""
        words = {_as_words(name) for name in names if _PLAIN.fullmatch(name)}
        # Of any other name, a file has only a part just so.
        others = (re.sub(r"\[.*\]", "*", name) for name in names if not _PLAIN.fullmatch(name))
        parts = {max(_as_words(name).split(), key=len, default=b"") for name in others}
        return [
            file
            for file, text in self._texts
            if text is None or not words.isdisjoint(text.split()) or any(part in text for part in parts)
        ]

    def _text_of(self, file: Path) -> bytes | None:
        """Its words, and those of the files that it includes. None if only parsing it can tell."""
        try:
            text = read_text(file)
            texts = [_as_words(text), *(self._included_text(file, name) for name in _INCLUDE.findall(text))]
        except (EvalspecError, RecursionError):
            return None
        return None if None in texts else b" ".join(filter(None, texts))

    def _included_text(self, file: Path, name: str) -> bytes | None:
        if (key := (str(file.parent), name)) not in self._included:
            self._included[key] = None  # which ends a circle of includes
            self._included[key] = self._text_of(file.parent / name)
        return self._included[key]


def _as_words(text: str) -> bytes:
    return text.encode(errors="replace").lower().translate(_SPACE_BETWEEN_WORDS)
