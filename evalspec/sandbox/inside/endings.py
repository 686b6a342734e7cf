"""Runs a program as Python would, and tells the supervisor how it ended."""

from __future__ import annotations

import ast
import json
import mmap
import os
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

TEXT_CHARS = 2000
# An exception that came from another process has this attribute, with its traceback there.
FROM_AFAR = "_evalspec_traceback"


class End(NamedTuple):
    ending: str
    reason: str = ""
    traceback: str = ""


FINISHED = End("finished")
# The tests have lost the process of the code, and only the supervisor can see why.
LOST = End("lost")


class Report:
    """Shared memory, since a program may close any file descriptor. Only forks made after it can write to it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 32 * TEXT_CHARS)
        # A program may replace anything in a module that it shares with this one.
        self._getpid, self._leave, self._dumps = os.getpid, os._exit, json.dumps

    def of(self, work: Callable[[], End]) -> NoReturn:
        """Does the work in this process, and ends it."""
        self._pid = self._getpid()
        try:
            self.end(work())
        finally:
            self._leave(1)

    def end(self, end: End) -> NoReturn:
        try:
            if self._getpid() == self._pid:  # and not a fork that the program made
                self._memory.write(self._dumps(end).encode() + b"\n")
            sys.stdout.flush()
        finally:
            self._leave(0)

    def read(self) -> End | None:
        return End(*json.loads(self._memory.readline())) if self._memory[0] else None


def new_module(script: str, name: str = "__main__") -> dict[str, Any]:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = script
    sys.argv = [script]
    return vars(module)


def is_last_line(program: ast.Module, lines: list[int], code: object) -> bool:
    """Whether the last statement has exited by itself, as unittest.main() does. `lines` are those of the stack."""
    last = max(node.lineno for node in ast.walk(program) if isinstance(node, ast.stmt))
    return len(lines) == 1 and lines[0] >= last


def is_verdict(program: ast.Module, lines: list[int], code: object) -> bool:
    """Where only tests run, their last statement may also give an exit code from a branch or a function."""
    return is_last_line(program, lines, code) or (code is not None and lines[0] >= program.body[-1].lineno)


def run(source: str, script: str, names: dict[str, Any], may_exit: Callable[..., bool] = is_last_line) -> End:
    try:
        exec(compile(source, script, "exec", dont_inherit=True), names)
    except SystemExit as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
        if hasattr(error, FROM_AFAR) or not may_exit(ast.parse(source), lines, error.code):
            return End("exited", f"it exited before its last line, with code {str(error.code or 0)[:TEXT_CHARS]}")
        if error.code:
            return End("exited", f"its last line exited with code {str(error.code)[:TEXT_CHARS]}")
    except BaseException as error:
        return raised(error)
    return FINISHED


def raised(error: BaseException) -> End:
    reason = f"{type(error).__name__}: {error}".removesuffix(": ").partition("\n")[0]
    return End("raised", as_utf8(reason[:TEXT_CHARS]), as_utf8(traceback_of(error)[-TEXT_CHARS:]))


def traceback_of(error: BaseException) -> str:
    """Without the sandbox's own frames, and with those in the other process."""
    whole = traceback.TracebackException.from_exception(error)
    whole.stack[:] = [frame for frame in whole.stack if not frame.filename.startswith("<evalspec.")]
    lines = list(whole.format())
    if frames_afar := getattr(error, FROM_AFAR, "").partition("\n")[2]:
        lines[-1] = frames_afar
    return "".join(lines)


def as_utf8(text: str) -> str:
    return text.encode(errors="replace").decode()
