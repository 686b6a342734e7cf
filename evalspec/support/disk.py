"""The cache folder, locks, and files that are written whole or not at all."""

import contextlib
import errno
import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, BinaryIO

from evalspec.support.errors import EvalspecError

_DISK_FIXES = {
    errno.ENOSPC: "Free some disk space",
    errno.EDQUOT: "Free some disk space within your quota",
    errno.EFBIG: "Free some disk space, lift the limit on a file's size (ulimit -f)",
    errno.EROFS: "Make the disk writable",
}


class DiskError(EvalspecError):
    """The disk is full or read-only. Nothing is wrong with the command, so it exits as an incomplete run does."""


def file_error(place: object, error: OSError, otherwise: str = "write to another place") -> EvalspecError:
    """The message for a file that cannot be used, with the fix for its own cause."""
    cause = f"{place}: {error.strerror or error}."
    if error.errno in _DISK_FIXES:
        return DiskError(f"{cause} {_DISK_FIXES[error.errno]} or {otherwise}, then repeat the command.")
    return EvalspecError(f"{cause} Check the path and its rights, or {otherwise}.")


def cache_dir() -> Path:
    import platformdirs

    return Path(os.environ.get("EVALSPEC_CACHE") or platformdirs.user_cache_path("evalspec")).expanduser()


def files_digest(paths: Iterable[Path]) -> str:
    """The SHA-256 of the files' bytes, one after another."""
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            hashlib.file_digest(stream, lambda: whole)
    return whole.hexdigest()


def temporary_file(owner: object) -> IO[bytes]:
    """It has no name, and lasts as long as its owner."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A reader, or a crash, sees the old file or the new one and never half of either."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as stream:
            with contextlib.suppress(OSError):
                draft.chmod(path.stat().st_mode)
            yield stream
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)) and error.errno:
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    with replacing(path) as stream:
        stream.writelines(chunks)


@contextlib.contextmanager
def writing_to_cache(path: Path) -> Iterator[BinaryIO]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            yield stream
    except OSError as error:
        place = f"{path.parent}: cannot write to the cache"
        raise file_error(place, error, "set EVALSPEC_CACHE to another folder") from None


def holding(path: Path) -> contextlib.AbstractAsyncContextManager[object]:
    """Waits for a lock file, against other tasks and processes alike. A killed process's lock is free at once."""
    from filelock import AsyncFileLock

    return AsyncFileLock(path, run_in_executor=False)  # a thread could still take it after a cancellation
