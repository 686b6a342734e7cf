"""The file that `--to` names."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from evalspec.support.disk import file_error, replacing
from evalspec.support.errors import EvalspecError, log


def check_replaceable(path: Path, own: re.Pattern[str] | None) -> None:
    """Refuses a file with content, unless it starts as the command's `own` do."""
    if not path.is_file():
        return
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        start = stream.read(9999)
    if start and not (own and own.match(start)):
        raise EvalspecError(f"{path}: the file exists, and may hold someone's work. Name another, or delete it.")


@contextlib.contextmanager
def output_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """It is written whole or not at all. A symbolic link stays, and its target is written."""
    is_device = path.exists() and not path.is_file()  # or a pipe; neither can be replaced
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            path.open("wb") if is_device else replacing(path.resolve()) as file,
            io.TextIOWrapper(file, encoding=encoding, errors="backslashreplace", newline="") as stream,
        ):
            yield stream
    except BrokenPipeError:
        return
    except OSError as error:
        raise file_error(path, error) from None
    log.info(f"Wrote {path}.")
