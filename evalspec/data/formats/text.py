"""The lines of a text file."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from evalspec.data.formats.files import first_bytes, too_large
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

# A spreadsheet may save all its 1,048,576 rows, however few are used.
MOST_EMPTY_LINES = 1_100_000

_GZIP = b"\x1f\x8b"
# Readers pass over these lines, so no limit on rows would ever stop them.
_EMPTY = re.compile(r'[\s\ufeff,;|":-]*+')
_SAVE_AS_UTF8 = 'the file is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8" or xlsx).'


def lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped or not. Only CR, LF and CRLF end a line, and each becomes LF."""
    limit, number = limits.ROW_BYTES, 0
    surely_small = limit // 4
    empty = empty_size = 0
    try:
        with _open_text(path) as file:
            while line := file.readline(limit + 1):
                number += 1
                if len(line) > surely_small and (len(line) > limit or len(line.encode("utf-8")) > limit):
                    raise too_large(path, number)
                # UTF-16 without a byte-order mark is valid UTF-8 with NULs between the letters.
                if number == 1 and "\0" in line[:2]:
                    raise EvalspecError(f"{path}:1: {_SAVE_AS_UTF8}")
                if _EMPTY.fullmatch(line):
                    empty, empty_size = empty + 1, empty_size + len(line)
                    filled = number - empty  # each allows one more empty line, since a long file may be double-spaced
                    if empty - filled > MOST_EMPTY_LINES or empty_size > limits.WHOLE_FILE_BYTES:
                        raise _too_many_empty(path, number)
                yield line
    except UnicodeDecodeError as error:
        if first_bytes(path).startswith((b"PK\x03\x04", b"PAR1")):
            raise EvalspecError(f"{path}: this is a workbook, zip or Parquet file. Correct its ending.") from None
        # Text is decoded a block ahead of the lines handed out.
        number += len(error.object[: error.start + 1].splitlines())
        raise EvalspecError(f"{path}:{number}: {_SAVE_AS_UTF8}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise EvalspecError(f"{path}: the gzip file is cut off or damaged. Download or pack it again.") from None


def _too_many_empty(path: Path, number: int) -> EvalspecError:
    return EvalspecError(
        f"{path}:{number}: the empty lines are over the limit of {MOST_EMPTY_LINES:,} lines or "
        f"{limits.WHOLE_FILE_BYTES / limits.MB:g} MB. Delete them."
    )


def _open_text(path: Path) -> IO[str]:
    # The content decides, because browsers and servers unpack a file and leave ".gz" in its name.
    if first_bytes(path).startswith(_GZIP):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")
