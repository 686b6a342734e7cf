"""Finds the files that may define a name, by their text. Parsing them all would take ten times as long."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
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
        self._files = files
        self._texts: dict[Path, bytes | None] = {}

    def mentioning(self, names: Collection[str]) -> list[Path]:
        """The files that may have one of the names, in any letter case. A name may have wildcards."""
        words = {_as_words(name) for name in names if _PLAIN.fullmatch(name)}
        # Of any other name, a file has only a part just so.
        others = (re.sub(r"\[.*\]", "*", name) for name in names if not _PLAIN.fullmatch(name))
        parts = {max(_as_words(name).split(), key=len, default=b"") for name in others}
        texts = ((file, self._text_of(file)) for file in self._files)
        return [
            file
            for file, text in texts
            if text is None or not words.isdisjoint(text.split()) or any(part in text for part in parts)
        ]

    def _text_of(self, file: Path) -> bytes | None:
        """Its words, and those of the files that it includes. None if only parsing it can tell."""
        if file not in self._texts:
            self._texts[file] = None  # which ends a circle of includes
            with suppress(EvalspecError, RecursionError):
                text = read_text(file)
                texts = [_as_words(text), *(self._text_of(file.parent / name) for name in _INCLUDE.findall(text))]
                self._texts[file] = None if None in texts else b" ".join(filter(None, texts))
        return self._texts[file]


def _as_words(text: str) -> bytes:
    return text.encode(errors="replace").lower().translate(_SPACE_BETWEEN_WORDS)
