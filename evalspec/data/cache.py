"""Keeps downloads, and asks their servers once in each command whether they have changed."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING

from evalspec.data import download
from evalspec.data.formats.files import check_holds_data
from evalspec.support import limits
from evalspec.support.disk import writing_to_cache
from evalspec.support.errors import EvalspecError, log
from evalspec.support.secrets import redact
from evalspec.support.terminal import progress_bar

if TYPE_CHECKING:
    import httpx2

# So that all the jobs of a command get the same data, and a server that is down is waited for once.
_checked: set[Path] = set()
_unreachable: set[str] = set()


def check_again() -> None:
    """Starts a new command, for which every server is asked anew."""
    _checked.clear()
    _unreachable.clear()


def file(url: str, *, is_pinned: bool, is_data: bool) -> Path:
    """With `is_data`, a web page in the file's place is refused."""
    path = download.cached_path(url)
    _keep_current(url, path, lambda: _save(url, path, is_data=is_data), is_pinned=is_pinned)
    return path


def listing(url: str, find: Callable[[], list[str]], *, is_pinned: bool) -> list[str]:
    """The paths that `find` gives, kept under a URL."""
    path = download.cached_path(url).with_name("matches.txt")

    def save() -> None:
        if not (paths := find()):
            path.unlink(missing_ok=True)
            return
        with writing_to_cache(path) as stream:
            stream.write(json.dumps(paths).encode("utf-8"))

    _keep_current(url, path, save, is_pinned=is_pinned)
    return list(json.loads(path.read_bytes())) if path.exists() else []


def forget(path: Path) -> None:
    path.unlink(missing_ok=True)
    _version_file(path).unlink(missing_ok=True)


def _keep_current(url: str, path: Path, save: Callable[[], None], *, is_pinned: bool) -> None:
    origin = "/".join(url.split("/")[:3])
    if not path.exists():
        save()
    elif is_pinned or path in _checked or origin in _unreachable:
        return
    else:
        try:
            save()
        except (download.Unreachable, download.Refused) as error:
            if isinstance(error, download.Unreachable) or error.status == 429 or error.status >= 500:
                _unreachable.add(origin)
            elif error.status in (404, 410):  # any other refusal tells nothing of the data
                raise
            log.warning(f"{redact(url)} cannot be checked for changes now, so its cached copy is used.")
    _checked.add(path)


def _save(url: str, path: Path, *, is_data: bool) -> None:
    known, is_outdated = _stored_version(path), False

    def write(response: "httpx2.Response") -> None:
        nonlocal is_outdated
        version = _version_of(response.headers)
        if response.status_code == 304 or (version and version == known):
            return
        is_outdated = True
        size = download.length(response)
        with writing_to_cache(path) as stream, progress_bar(path.name, size, in_bytes=True) as show:
            for chunk in download.chunks(url, response, limits.DOWNLOAD_BYTES):
                stream.write(chunk)
                show(response.num_bytes_downloaded)
            stream.flush()
            if is_data:
                check_holds_data(Path(stream.name), redact(url))
        with writing_to_cache(_version_file(path)) as stream:
            stream.write(json.dumps(version).encode("utf-8"))

    try:
        download.get(url, write, known_tag=known.get("ETag", ""), is_optional=path.exists())
    except download.Unreachable as error:
        # A download that broke off is no reason to use the copy that it was to replace.
        raise EvalspecError(*error.problems) if is_outdated else error from None


def _version_of(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers that change whenever the content does. Without any, the content is fetched each time."""
    if (tag := headers.get("ETag", "")) and tag.isascii():
        return {"ETag": tag}
    with suppress(KeyError, ValueError, TypeError):
        # A date counts whole seconds, so it misses a second change within the same one.
        if parsedate_to_datetime(headers["Last-Modified"]) < parsedate_to_datetime(headers["Date"]):
            return {name: headers[name] for name in ("Last-Modified", "Content-Length")}
    return {}


def _stored_version(path: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        if path.exists():
            return dict(json.loads(_version_file(path).read_bytes()))
    return {}


def _version_file(path: Path) -> Path:
    return path.with_name(".version")
