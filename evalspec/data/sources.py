"""From a path, glob, URL or hf:// address to files on this machine."""

import glob
import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

from evalspec.data import cache, download, hub
from evalspec.data.formats.files import check_is_file
from evalspec.support.disk import files_digest
from evalspec.support.errors import EvalspecError
from evalspec.support.ordering import natural_key
from evalspec.support.secrets import redact

# The cache has its own names for the folders of downloads.
_remote_folders: dict[Path, str] = {}


def folder_of(path: str | Path) -> str:
    """The name of a located file's folder. For a download, that is the one at its address."""
    return _remote_folders.get(Path(path)) or Path(os.path.abspath(path)).parent.name  # noqa: PTH100 (keeps links)


def is_remote(source: str) -> bool:
    return source.lower().startswith(("http://", "https://", "hf://"))


def locate(source: str, sha256: str | None = None, config: str | None = None, split: str | None = None) -> list[Path]:
    """The source's files in natural order, downloaded unless the cache has them as they now are.

    `sha256` is that of all of them, joined. `config` and `split` pick a part of a data set on the hub.
    """
    try:
        if config or split or is_remote(source):
            return _download(source, sha256, config, split)
        paths = _local_files(source)
        _check_digest(source, paths, sha256, "Restore the data")
        return paths
    except OSError as error:
        raise EvalspecError(f"{redact(source)}: cannot be read ({error.strerror}). Check the path.") from None


def fetch_beside(source: str, name: str) -> Path | None:
    """The attachment `name` in the folder of a remote data file, or None if the server has no such file."""
    relative = posixpath.normpath(name.replace("\\", "/"))
    if not hub.is_plain_path(relative) or re.match(r"\w+:/", relative):
        raise EvalspecError(f'{redact(source)}: the attachment "{name}" is outside its folder. Name a file inside it.')
    if _is_on_hub(source):
        data = hub.parse(source)
        folder = posixpath.dirname(data.path)
        if hub.WILDCARD.search(folder):
            raise EvalspecError(f'{source}: "{name}" could be in several folders. Use a glob in the file name only.')
        url = replace(data, path=posixpath.join(folder, relative)).url
    else:
        url = urljoin(source, quote(relative))
    try:
        return cache.file(url, is_pinned=hub.names_commit(source), is_data=False)
    except download.Refused as refusal:
        if refusal.status == 404:
            return None
        raise


def _is_on_hub(source: str) -> bool:
    return source.lower().startswith("hf://")


def _local_files(source: str) -> list[Path]:
    if re.match(r"\w{2,}://", source):
        raise EvalspecError(f"{redact(source)}: unknown kind of address. Use a path, an https:// URL or hf://.")
    path = Path(source)
    if path.exists() or not hub.WILDCARD.search(source):
        check_is_file(path)
        return [path]
    # Brackets in the name of a folder that exists are not a pattern.
    folder = next((parent for parent in path.parents if parent.is_dir()), Path(path.anchor))
    names = glob.glob(str(path.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207 (skips dotfiles)
    in_order = sorted(set(names), key=lambda name: natural_key(Path(name).as_posix()))
    paths = [folder / name for name in in_order if (folder / name).is_file()]
    if not paths:
        raise _no_match(source)
    return paths


def _no_match(source: str) -> EvalspecError:
    return EvalspecError(f"{source}: no file matches. Check the folder and the pattern.")


def _download(source: str, sha256: str | None, config: str | None, split: str | None) -> list[Path]:
    new: list[Path] = []

    def fetch(*, is_pinned: bool) -> list[Path]:
        urls = _urls(source, config, split, is_pinned=is_pinned)
        new.extend(path for path in map(download.cached_path, urls) if not path.exists())
        return [_fetch(url, is_pinned=is_pinned) for url in urls]

    paths = fetch(is_pinned=bool(sha256) or hub.names_commit(source))
    if sha256 is None or files_digest(paths) == sha256.strip().lower():
        return paths
    paths = fetch(is_pinned=False)  # the digest may be that of a newer version
    cached = ", ".join(str(path) for path in paths if path not in new)
    try:
        _check_digest(source, paths, sha256, f"Delete the cached {cached} to download again" if cached else "Try again")
    except EvalspecError:
        for path in new:
            cache.forget(path)
        raise
    return paths


def _urls(source: str, config: str | None, split: str | None, *, is_pinned: bool) -> list[str]:
    if config or split or hub.is_data_set(source):
        files = hub.split_files(source, config, split, is_pinned=is_pinned)
    elif _is_on_hub(source):
        files = hub.expand(hub.parse(source), is_pinned=is_pinned)
    else:
        return [source]
    if not files:
        raise _no_match(source)
    return [file.url for file in sorted(files, key=lambda file: natural_key(file.path))]


def _fetch(url: str, *, is_pinned: bool) -> Path:
    path = download.cached_path(url)
    _remote_folders[path] = unquote(posixpath.basename(posixpath.dirname(urlsplit(url).path)))
    try:
        return cache.file(url, is_pinned=is_pinned, is_data=True)
    except download.Refused as refusal:
        if path.exists():
            raise EvalspecError(f"{refusal} (An earlier copy is at {path}.)") from None
        raise


def _check_digest(source: str, paths: list[Path], expected: str | None, fix: str) -> None:
    if expected is not None and (found := files_digest(paths)) != expected.strip().lower():
        raise EvalspecError(
            f"{redact(source)}: its sha256 is {found}, but {expected} is expected. "
            f"{fix}, or update data.sha256 if the data was meant to change."
        )
