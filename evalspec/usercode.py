"""Imports the classes and functions that a spec names."""

import contextlib
import functools
import importlib
import inspect
import sys
import traceback
from pathlib import Path
from typing import Any

from evalspec.errors import EvalspecError
from evalspec.jsonio import digest


def import_object(name: str, place: str, folder: Path) -> Any:
    """`name` is module:object. The module may be installed, beside the spec or in the working folder."""
    module, colon, attribute = name.partition(":")
    if not colon or module.endswith(".py"):
        raise EvalspecError(f'{place}: "{name}" names no object. Write it as module:name, without .py.')
    sys.path += [path for path in (str(folder.resolve()), str(Path.cwd())) if path not in sys.path]
    importlib.invalidate_caches()
    try:
        return functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise EvalspecError(
            f"{place}: cannot import {name} ({describe(error)}). Put the module beside the spec, or install it."
        ) from None


def source_digest(thing: Any) -> str:
    """Changes whenever the file that defines the object does."""
    with contextlib.suppress(OSError, TypeError):
        return digest(Path(inspect.getfile(thing)).read_text(encoding="utf-8", errors="replace"))
    return digest(None)


def describe(error: BaseException) -> str:
    """An exception from the user's code on one line, with the place in that code."""
    ours = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}".encode(errors="replace").decode() + place


def as_plain(value: Any) -> Any:
    """For JSON: numpy's numbers become Python's, and any other object text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
