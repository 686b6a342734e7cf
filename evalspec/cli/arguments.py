"""Arguments that several commands take."""

import argparse
import contextlib
import os
import re
from typing import Any

from evalspec.support.errors import EvalspecError

_KEY = re.compile(r"~|\+{0,2}[\w.-]+=")


def _fraction(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is no fraction from 0 to 1. Write 0.9 for 90%")


_SHARED: dict[str, dict[str, Any]] = {
    "run": {"metavar": "RUN", "help": "a run's folder, or a model's folder for its latest run"},
    "--json": {"action": "store_true", "help": "print one line of JSON for each result"},
    "--reveal": {"action": "store_true", "help": "include the text of private and decrypted data"},
    "--reuse": {"action": "store_true", "help": "take stored replies though their model may have changed"},
    "--where": {"metavar": "TEST", "help": "only the exported rows on which this Jinja expression is true"},
    "--min": {
        "type": _fraction,
        "metavar": "VALUE",
        "help": "exit 1 if a complete run's headline is below this fraction",
    },
}


def add_shared(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, **_SHARED[name])


def split_overrides(words: list[str], wanted: str) -> tuple[list[str], list[str]]:
    """The files, and the key=value overrides. `wanted` says what the files are."""
    files = [word for word in words if not _KEY.match(word) or os.path.isfile(word)]  # noqa: PTH113 (never raises)
    if not files:
        raise EvalspecError(f"No {wanted} is named. Put it before the overrides; --help has examples.")
    return files, [word for word in words if word not in files]
