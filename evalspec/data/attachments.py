"""Finds a row's attachments, and sorts them into those that the model can be given and the rest."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from evalspec.data.sources import fetch_beside, is_remote
from evalspec.errors import EvalspecError
from evalspec.jsonio import digest
from evalspec.records import Sample


def attach(sample: Sample, data: str, can_give: Callable[[str], bool]) -> Sample:
    """The sample with `files` as local paths or data: URIs. `data` is the spec's data.path."""
    given, left = [], []
    for name in sample.files:
        inline = name.startswith("data:")
        found = (name if inline else _find(name, sample, data)) if can_give(name) else None
        if found:
            given.append(found)
        else:
            left.append("an inline file" if inline else name)
    return replace(sample, files=tuple(given), unattached=tuple(left))


def fingerprint(file: str) -> str:
    """What makes an attachment part of a request: its name and content, not its folder."""
    if file.startswith("data:"):
        return digest(file)
    with Path(file).open("rb") as stream:
        return digest(Path(file).name, hashlib.file_digest(stream, "sha256").hexdigest())


def _find(name: str, sample: Sample, data: str) -> str | None:
    if "://" in name:
        return None
    if is_remote(data):
        fetched = fetch_beside(data, name)
        return str(fetched) if fetched else None
    folder = Path(sample.source).parent.resolve()
    # Links are not followed here: a hub's cache keeps every file as a link to somewhere else.
    path = folder / name
    if "\0" in name or ".." in path.parts or not path.is_relative_to(folder):
        raise EvalspecError(f'{sample.place}: the attachment "{name}" is outside the data\'s folder. Move it there.')
    return str(path) if path.is_file() else None
