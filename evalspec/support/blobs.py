"""The bytes that data files hold, kept in the cache so that a row needs only a short text that names them."""

import hashlib
import re
from pathlib import Path

from evalspec.support.disk import cache_dir, writing_to_cache

PREFIX = "bytes:"
REFERENCE = re.compile(PREFIX + r"[0-9a-f]{64}\.[a-z0-9]{1,8}")


def folder() -> Path:
    return cache_dir().absolute() / "attachments"


def keep(content: bytes, ending: str) -> str:
    """The reference to the content. It is the same on every machine."""
    reference = PREFIX + hashlib.sha256(content).hexdigest() + ending
    if not (path := path_of(reference)).exists():
        with writing_to_cache(path) as stream:
            stream.write(content)
    return reference


def path_of(reference: str) -> Path:
    return folder() / reference.removeprefix(PREFIX)


def is_cached(file: str) -> bool:
    return not file.startswith("data:") and Path(file).parent == folder()
