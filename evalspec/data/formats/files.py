"""What all formats share: the shape of their rows, the checks that a file is data, and the size limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalspec.support import limits
from evalspec.support.errors import EvalspecError

# A line or row number with its row, or else with the cause and the fix of a broken one.
Rows = Iterator[tuple[int, dict[str, Any] | str]]

_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)


def check_is_file(path: Path) -> None:
    if path.is_dir():
        raise EvalspecError(f"{path}: this is a folder. Name a file in it, or several as in {path / '*.jsonl'}")
    if not path.exists():
        raise EvalspecError(f"{path}: no such file. Check the path.")
    if not path.is_file():
        raise EvalspecError(f"{path}: this is a pipe or a device, and data is read more than once. Save it to a file.")


def check_holds_data(path: Path, place: str) -> None:
    """Refuse what a clone or a download leaves in place of the data."""
    check_is_file(path)
    if is_lfs_pointer(path):
        raise EvalspecError(f"{place}: this is a Git LFS pointer, not the data. In its repository, run: git lfs pull")
    if _WEB_PAGE.match(first_bytes(path)):
        raise EvalspecError(f'{place}: this is an HTML page, not the data. Use the "raw" or "download" link.')


def is_lfs_pointer(path: Path) -> bool:
    try:
        return path.is_file() and _LFS_POINTER.match(first_bytes(path)) is not None
    except OSError:
        return False


def too_large(path: Path, number: int) -> EvalspecError:
    return EvalspecError(
        f"{path}:{number}: the row is larger than the limit of {limits.ROW_BYTES / limits.MB:g} MB. "
        "Keep one question to a row, and large content in attachments."
    )


def too_large_to_load(path: Path) -> EvalspecError:
    return EvalspecError(
        f"{path}: this format is loaded whole, and the content is larger than the limit of "
        f"{limits.WHOLE_FILE_BYTES / limits.MB:g} MB. Save it as JSONL or CSV."
    )


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)
