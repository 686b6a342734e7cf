"""What all formats share: the shape of their rows, the lines of a text file, and the size limits."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from evalspec import limits
from evalspec.errors import EvalspecError

# A line or row number with its row, or else with the cause and the fix of a broken one.
Rows = Iterator[tuple[int, dict[str, Any] | str]]

_GZIP = b"\x1f\x8b"
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_SAVE_AS_UTF8 = 'the file is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8" or xlsx).'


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
    start = _start(path)
    if _LFS_POINTER.match(start):
        raise EvalspecError(f"{place}: this is a Git LFS pointer, not the data. In its repository, run: git lfs pull")
    if _WEB_PAGE.match(start):
        raise EvalspecError(f'{place}: this is an HTML page, not the data. Use the "raw" or "download" link.')


def too_large(path: Path, number: int) -> EvalspecError:
    return EvalspecError(
        f"{path}:{number}: the row is larger than the limit of {limits.ROW_BYTES / limits.MB:g} MB. "
        "Keep one question to a row, and large content in attachments."
    )


def whole_file_bytes() -> int:
    """The limit for formats that cannot be read a row at a time."""
    return 4 * limits.ROW_BYTES


def too_large_to_load(path: Path) -> EvalspecError:
    return EvalspecError(
        f"{path}: this format is loaded whole, and the content is larger than the limit of "
        f"{whole_file_bytes() / limits.MB:g} MB. Save it as JSONL or CSV."
    )


def lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped or not. Only CR, LF and CRLF end a line, and each becomes LF."""
    limit, number = limits.ROW_BYTES, 0
    surely_small = limit // 4
    try:
        with _open_text(path) as file:
            while line := file.readline(limit + 1):
                number += 1
                if len(line) > surely_small and (len(line) > limit or len(line.encode("utf-8")) > limit):
                    raise too_large(path, number)
                # UTF-16 without a byte-order mark is valid UTF-8 with NULs between the letters.
                if number == 1 and "\0" in line[:2]:
                    raise EvalspecError(f"{path}:1: {_SAVE_AS_UTF8}")
                yield line
    except UnicodeDecodeError as error:
        if _start(path).startswith((b"PK\x03\x04", b"PAR1")):
            raise EvalspecError(f"{path}: this is a workbook, zip or Parquet file. Correct its ending.") from None
        # Text is decoded a block ahead of the lines handed out.
        number += len(error.object[: error.start + 1].splitlines())
        raise EvalspecError(f"{path}:{number}: {_SAVE_AS_UTF8}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise EvalspecError(f"{path}: the gzip file is cut off or damaged. Download or pack it again.") from None


def _open_text(path: Path) -> IO[str]:
    # The content decides, because browsers and servers unpack a file and leave ".gz" in its name.
    if _start(path).startswith(_GZIP):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)
