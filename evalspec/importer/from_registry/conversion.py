"""Converts a whole openai/evals registry in memory, and looks at the state of its data."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalspec.data.formats import read_rows
from evalspec.errors import EvalspecError
from evalspec.importer.from_registry.entries import Entry, convert_entry
from evalspec.importer.from_registry.registry import Registry, Skip
from evalspec.importer.text import SCHEMA_LINE, as_yaml, file_stems, quoted
from evalspec.jsonio import well_formed
from evalspec.templating import find_column

_LFS_POINTER = b"version https://git-lfs"


@dataclass
class Conversion:
    """`files` holds each text by its path in the new folder. `skipped` and `notes` hold names by message."""

    stems: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    aliases: list[str] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def convert(registry: Registry, to: Path) -> Conversion:
    evals = registry.evals
    done = Conversion(file_stems(evals.items))
    for name, item in evals.items.items():
        try:
            target = evals.resolve(name)
            entry = convert_entry(registry, evals.items[target], to)
        except Skip as reason:
            done.skipped[str(reason)].append(name)
            _note(done, name, _columns_of_skipped(registry, item))
            continue
        stem, settings = done.stems[name], _description(item)
        if stem != name:
            done.notes["The name is not safe as a file name, or differs from another only in case."].append(
                f"{name} -> {stem}.yaml"
            )
        if target != name:
            done.aliases.append(name)
            settings = {"defaults": [f"{done.stems[target]}.yaml"], **settings, "folder": done.stems[target]}
        else:
            done.entries[name] = entry
            settings |= entry.settings
            _note(done, name, _misfits(entry.files[0], entry.columns, entry.prompt.output if entry.prompt else None))
            if entry.prompt:
                done.files[settings["judge"]["prompt"]] = well_formed(entry.prompt.text)
                _note(done, name, iter(entry.prompt.notes))
        done.files[f"{stem}.yaml"] = (
            f"{SCHEMA_LINE}# Converted from {quoted(name)} of openai/evals.\n{as_yaml(settings)}"
        )
    return done


def is_missing(path: Path) -> bool:
    return not os.path.exists(path)  # noqa: PTH110 (never raises)


def is_pointer(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_LFS_POINTER)) == _LFS_POINTER
    return False


def _note(done: Conversion, name: str, notes: Iterator[str]) -> None:
    for note in notes:
        done.notes[note].append(name)


def _description(item: Any) -> dict[str, Any]:
    parts = [item.get(key) for key in ("description", "disclaimer")] if isinstance(item, dict) else []
    text = " ".join(word for part in parts if part for word in well_formed(str(part)).split())
    return {"description": text} if text else {}


def _columns_of_skipped(registry: Registry, item: Any) -> Iterator[str]:
    """Data that does not fit is worth knowing of before the user sets out to repair the entry."""
    with suppress(Skip, LookupError, TypeError, AttributeError):  # a skipped entry may have any shape
        args = item["args"]
        source = registry.modelgraded.items[registry.modelgraded.resolve(args["modelgraded_spec"])]
        yield from _misfits(registry.data(args["samples_jsonl"]), list(source["input_outputs"]), None)


def _misfits(path: Path, columns: list[str], output: str | None) -> Iterator[str]:
    """What the first row shows. Data that cannot be read yet is for `evalspec validate` to check."""
    try:
        _, row = next(read_rows(path, []))
        lacking = [column for column in columns if not find_column(row, column)]
    except (EvalspecError, StopIteration, ValueError):
        return
    if lacking:
        yield (
            f"{path} has the columns {', '.join(row)}, but no {' or '.join(lacking)}, which the entry reads. "
            "Rename them, or name them in data.fields."
        )
    elif output in row:
        yield (
            f'The rows hold a "{output}", which openai/evals judges in place of the model\'s answer. '
            f"To do the same:  evalspec grade SPEC DATA data.fields.prediction={output}"
        )
