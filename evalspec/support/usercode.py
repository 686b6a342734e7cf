"""Imports the classes and functions that a spec names."""

import contextlib
import functools
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from evalspec.support.errors import EvalspecError
from evalspec.support.imports import local_imports
from evalspec.support.jsonio import digest

_folders: list[str] = []  # that were added to sys.path
_imported: dict[str, str] = {}  # the digest of each module's source at its import


def import_object(name: str, place: str, folder: Path) -> Any:
    """`name` is module:object. The module may be installed, beside the spec or in the working folder."""
    module, colon, attribute = name.partition(":")
    if not colon or module.endswith(".py"):
        raise EvalspecError(f'{place}: "{name}" names no object. Write it as module:name, without .py.')
    _search([str(folder.resolve()), str(Path.cwd())])
    _forget_namesakes(folder.resolve())
    try:
        return functools.reduce(getattr, attribute.split("."), _import(module))
    except Exception as error:
        raise EvalspecError(
            f"{place}: cannot import {name} ({describe(error)}). Put the module beside the spec, or install it."
        ) from None


def is_loaded() -> bool:
    return bool(_imported)


def _search(folders: list[str]) -> None:
    """Has Python look in these after what is installed, but before the folders of earlier specs."""
    installed = [path for path in sys.path if path not in _folders]
    _folders[:] = [path for path in dict.fromkeys(folders + _folders) if path not in installed]
    sys.path[:] = installed + _folders
    importlib.invalidate_caches()


def _forget_namesakes(folder: Path) -> None:
    """Python would give this spec the utils.py that lay beside an earlier one, as in a suite, in place of its own."""
    others = [other for other in _folders if other != str(folder)]
    for name, module in list(sys.modules.items()) if others else ():
        file = getattr(module, "__dict__", {}).get("__file__")
        if name == "__main__" or not (isinstance(file, str) and file.startswith(tuple(others))):
            continue
        stem = name.replace(".", "/")
        for own in (f"{stem}.py", f"{stem}/__init__.py"):
            if (folder / own).is_file() and any(Path(other, own) == Path(file) for other in others):
                del sys.modules[name]


def _import(name: str) -> ModuleType:
    """Python would keep a notebook's first version of a module, though it was edited or another spec has its own."""
    if name in _imported and (module := sys.modules.get(name)):
        found = None if "." in name else PathFinder.find_spec(name)
        is_other = found and module.__spec__ and found.origin != module.__spec__.origin
        if name != "__main__" and (is_other or _imported[name] != source_digest(module)):
            del sys.modules[name]
    module = importlib.import_module(name)
    _imported[name] = source_digest(module)
    return module


def source_digest(thing: Any) -> str:
    """Changes whenever the file that defines the object does."""
    with contextlib.suppress(OSError, TypeError):
        return digest(_source(Path(inspect.getfile(thing))))
    return digest(None)


def imports_digest(*things: Any) -> str | None:
    """Changes whenever a local module does that the objects' files import. None if they import none."""
    sources = sorted(_source(file) for file in local_imports(_files(things)))
    return digest(sources) if sources else None


def mentions(kind: type, name: str) -> bool:
    """Whether the user's code behind a class has the name in it."""
    files = _files(base for base in kind.__mro__ if not base.__module__.startswith("evalspec."))
    return not files or any(name in _source(file) for file in {*files, *local_imports(files)})


def _files(things: Iterable[Any]) -> list[Path]:
    files = []
    for thing in things:
        with contextlib.suppress(OSError, TypeError):  # built in, or typed at a prompt
            files.append(Path(inspect.getfile(thing)))
    return [file for file in files if file.is_file()]


def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


def describe(error: BaseException) -> str:
    """An exception from the user's code on one line, with the place in that code."""
    ours = (str(Path(__file__).parent.parent), str(Path(importlib.__file__).parent), "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}".encode(errors="replace").decode() + place


def as_plain(value: Any) -> Any:
    """For JSON: numpy's numbers become Python's, and any other object text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
