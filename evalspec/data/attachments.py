"""Finds a row's attachments, and sorts them into those that the model can be given and the rest."""

import mimetypes
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalspec.core.records import Sample
from evalspec.data.sources import fetch_beside, is_remote
from evalspec.support import blobs
from evalspec.support.disk import files_digest
from evalspec.support.errors import EvalspecError
from evalspec.support.images import is_image, placeholders_in
from evalspec.support.jsonio import digest


def as_files(value: Any) -> tuple[str, ...]:
    """The names of a field's attachments. A blank before another is no text, since <image N> may count it."""
    names = [_as_name(item) for item in (value if isinstance(value, list) else [value])]
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def _as_name(item: Any) -> str:
    if isinstance(item, dict) and item and item.keys() <= {"bytes", "path"}:  # as the hub stores a file
        content = item.get("bytes")
        if content is not None and not (isinstance(content, str) and blobs.REFERENCE.fullmatch(content)):
            raise ValueError("an attachment's bytes can be read only from Parquet")
        item = content or item.get("path")
    if item is not None and not isinstance(item, str):
        raise ValueError("attachments must be file names, bytes or the hub's {bytes, path}")
    return (item or "").strip()


def attach(sample: Sample, data: str, can_give: Callable[[str], bool]) -> Sample:
    """The sample with `files` as local paths or data: URIs. `data` is the spec's data.path."""
    given, left = [], []
    paths = {}
    for name in filter(None, sample.files):
        found = _find(name, sample, data, can_give)
        if found and can_give(name):
            given.append(found)
            paths[name] = found
        else:
            left.append("an inline file" if _is_inline(name) else name)
    numbered = _numbered(sample)
    left += [f"<image {number}>" for number in sorted(_placeholders(sample) - numbered.keys())]
    images = {number: paths[name] for number, name in numbered.items() if name in paths and is_image(name)}
    return replace(sample, files=tuple(given), unattached=tuple(left), images=images)


def _numbered(sample: Sample) -> dict[int, str]:
    """By the N of <image N>. Blanks count, as with a column for each N, unless the question would then name one."""
    listed = [name for name in sample.files if not name or is_image(name) or _is_of_unknown_kind(name)]
    numbered = {number: name for number, name in enumerate(listed, 1) if name}
    if len(numbered) == len(listed) or _placeholders(sample) <= numbered.keys():
        return numbered
    return dict(enumerate(numbered.values(), 1))


def _placeholders(sample: Sample) -> set[int]:
    options = [{"role": "user", "content": str(sample.field("choices") or "")}]
    return placeholders_in(sample.messages + options)


def _is_of_unknown_kind(name: str) -> bool:
    """It may be an image that no API takes, and then those after it keep their numbers."""
    kind = mimetypes.guess_type(name)[0] or ""
    return kind.startswith("image/") or (_is_inline(name) and name.endswith(".bin"))


def _is_inline(name: str) -> bool:
    return name.startswith("data:") or bool(blobs.REFERENCE.fullmatch(name))


def unattached_causes(sample: Sample, data: str, can_give: Callable[[str], bool] | None) -> Iterator[str]:
    """Why `attach` would leave files out. With no model, and so no `can_give`, none is fetched."""
    if unlisted := _placeholders(sample) - _numbered(sample).keys():
        yield f"the question names <image {min(unlisted)}>, and data.fields.files lists no such image"
    for name in filter(None, sample.files):
        shown = "an inline attachment" if _is_inline(name) else f'the attachment "{name}"'
        if not name.startswith("data:") and "://" in name:
            yield f"{shown} is an address, and only files in the data's folder are attached"
        elif can_give and not can_give(name):
            yield f"{shown} cannot be given to this model, and no tool of an agent opens it"
        elif (can_give or not is_remote(data)) and not _find(name, sample, data, lambda _: True):
            yield f"{shown} is missing from the data's folder"


def fingerprint(file: str) -> str:
    """What makes an attachment part of a request: its name and content, not its folder."""
    if file.startswith("data:"):
        return digest(file)
    if blobs.is_cached(file):  # its name is its digest
        return digest(Path(file).name)
    return digest(Path(file).name, files_digest([Path(file)]))


def _find(name: str, sample: Sample, data: str, can_give: Callable[[str], bool]) -> str | None:
    if name.startswith("data:"):
        return name
    if blobs.REFERENCE.fullmatch(name):
        return str(path) if (path := blobs.path_of(name)).is_file() else None
    if "://" in name:
        return None
    if not is_remote(data):
        return _beside(name, sample)
    fetched = fetch_beside(data, name) if can_give(name) else None  # only what will be used is downloaded
    return str(fetched) if fetched else None


def _beside(name: str, sample: Sample) -> str | None:
    source = Path(sample.source)
    folder = source.parent.resolve()
    try:
        path, target = folder / name, Path(os.path.realpath(folder / name))
        # A hub's cache keeps the data and its attachments as links into one other folder.
        if target.is_relative_to(folder) or (path.is_symlink() and target.parent == source.resolve().parent):
            return str(path) if path.is_file() else None
    except (OSError, ValueError):  # no file can have such a name
        return None
    raise EvalspecError(f'{sample.place}: the attachment "{name}" is outside the data\'s folder. Move it there.')
