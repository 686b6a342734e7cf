"""Runs a program on one case. It is given the input, and never sees what is expected."""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import os
import reprlib
import sys
import warnings
from contextlib import suppress
from functools import cache, lru_cache
from types import CodeType
from typing import Any

from evalspec.sandbox.inside.endings import FINISHED, End, new_module, raised

# Importing these takes many times as long as a fork, and a prelude may import them all.
_USUAL_MODULES = "bisect collections copy datetime decimal fractions heapq random statistics string typing"


class Solution:
    """Compiled once for all its cases."""

    def __init__(self, prelude: str, source: str, script: str) -> None:
        self._source, self._script = source, script
        self._prelude = compile(prelude, "prelude.py", "exec", dont_inherit=True)
        self._code: CodeType | None = None
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("error")  # like an error, a warning is for the case's own process to show
            self._code = self._compile()

    def run(self, result: int) -> End:
        """What it prints is its result. To exit, with any code, is a normal end."""
        os.dup2(result, 1)
        # The supervisor's own streams have no buffer, which would be slow.
        sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
        sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", closefd=False)  # type: ignore[misc]  # noqa: SIM115
        names = new_module(self._script)
        try:
            with suppress(SystemExit):
                self._execute(names)
        except BaseException as error:
            return raised(error)
        _shut_down(names)
        return FINISHED

    def call(self, name: str, result: int) -> End:
        """Each line of the input is an argument in JSON, and so is the result."""
        with open(0, encoding="utf-8", closefd=False) as given:
            lines = [line for line in given if line.strip()]
        names = new_module(self._script, "solution")
        try:
            self._execute(names)
            if hasattr(names.get("Solution"), name):
                function = getattr(names["Solution"](), name)
            elif name in names:
                function = names[name]
            else:
                return End("raised", f"it has no function {name}, and no class Solution with that method")
            value = function(*map(json.loads, lines))
            value = list(value) if isinstance(value, tuple) else value
            text = json.dumps(value, default=_as_number)
            if json.loads(text) != value:  # as with a tuple inside it, or a key that is no text
                return End("raised", f"it returned {reprlib.repr(value)}, which equals no JSON value")
            with open(result, "w", encoding="utf-8") as file:
                file.write(text)
        except BaseException as error:
            return raised(error)
        return FINISHED

    def _compile(self) -> CodeType:
        return compile(self._source, self._script, "exec", dont_inherit=True)

    def _execute(self, names: dict[str, Any]) -> None:
        exec(self._prelude, names)
        exec(self._code or self._compile(), names)


@lru_cache(maxsize=1)
def prepared(prelude: str, source: str, script: str) -> Solution:
    _warm_up()
    return Solution(prelude, source, script)


@cache
def _warm_up() -> None:
    for name in _USUAL_MODULES.split():
        importlib.import_module(name)
    gc.freeze()  # or a fork's first collection would copy all these pages


def _shut_down(names: dict[str, Any]) -> None:
    """Those of Python's last steps that can still print. All of them would take longer than most cases."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    names.clear()  # which closes the files that it opened
    gc.collect()


def _as_number(value: Any) -> Any:
    """For numpy's numbers, decimals and fractions."""
    if getattr(value, "shape", None) == ():
        return value.item()
    if hasattr(value, "as_integer_ratio"):
        return int(value) if value == int(value) else float(value)
    raise TypeError(f"it returned a {type(value).__name__}, which equals no JSON value")
