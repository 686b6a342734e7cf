"""The two sides of a program whose tests run apart from the model's code. The tests' side trusts nothing."""

from __future__ import annotations

import builtins
import importlib
import linecache
import os
import re
import sys
import types
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from evalspec.sandbox.inside.endings import (
    FINISHED,
    LOST,
    TEXT_CHARS,
    End,
    Report,
    as_utf8,
    is_verdict,
    new_module,
    run,
    traceback_of,
)
from evalspec.sandbox.inside.link import OPERATIONS, OPERATORS, ORDERING, Link, Reference
from evalspec.sandbox.inside.values import Packer, name_of

# The tests call the first where the code stands. A script calls the second after the lines that both sides run.
RUN_CODE, USE_STREAMS = "__run_the_code__", "__use_the_streams_of_the_tests__"
_SCRIPT = "tests.py"
# Where the tests replace one of these, it is the code that they mean to use it.
_STREAMS = {"stdin": sys, "stdout": sys, "stderr": sys, "input": builtins, "print": builtins, "open": builtins}
_WORD = re.compile(r"\w+")
_SCALING = ("mul", "truediv", "pow", "imul", "itruediv", "ipow")
# An answer may well compute with these, where the tests expect plain numbers.
_NUMBERS = {"sympy.Integer": int, "sympy.Float": float}
_INSIDES = (types.FrameType, types.CodeType, types.TracebackType)


class Tests(NamedTuple):
    source: str
    opened: Sequence[str] = ()  # the functions and classes that are left open for the code
    reads: Sequence[str] = ()  # the names that they do not define, if none is left open
    modules: Sequence[str] = ()  # names that the code may only have imported
    is_script: bool = False
    expects_objects: bool = False  # of the code's classes, and not only plain data
    lent_names: Sequence[str] = ()  # that the code may take from them
    lent: Sequence[str] = ()  # the statements that define those


class CodeSide(Link):
    def __init__(self, reading: int, writing: int, source: str, script: str) -> None:
        super().__init__(reading, writing)
        self._source, self._script, self._names = source, script, new_module(script)
        self._names[USE_STREAMS] = self._use_streams
        self._pid, self._leave = os.getpid(), os._exit
        self._streams: dict[str, Any] = {}
        self.operations |= {"run": self._run, "global": self._names.__getitem__, "await": self._await}

    def lost(self, error: Exception | None) -> NoReturn:
        self._leave(0)

    def perform(self, operation: str, arguments: list[Any]) -> Any:
        """The last argument has the streams that the tests have replaced."""
        self._streams = dict(arguments.pop())
        own = {name: getattr(_STREAMS[name], name) for name in self._streams}
        _set_streams(self._streams)
        try:
            return super().perform(operation, arguments)
        finally:
            _set_streams(own)
            if os.getpid() != self._pid:  # a fork that the code made
                self._leave(0)

    def traceback_for(self, error: BaseException) -> str:
        return "" if isinstance(error, StopIteration) else traceback_of(error)[-TEXT_CHARS:]

    def _pack(self, value: Any, packer: Packer) -> Any:
        for name in map(name_of, type(value).__mro__):
            if name in _NUMBERS and not self.gives_objects:
                return _NUMBERS[name](value)
        return super()._pack(value, packer)

    def _run(self, lent_names: Sequence[str], lent: Sequence[str], expects_objects: bool) -> tuple[Any, ...]:
        """How it ended, and its names: all, those that can be called, and those that it did not import."""
        self.gives_objects = expects_objects
        end = run(self._source, self._script, self._names, may_exit=lambda *_: False)
        callables = [name for name, value in self._names.items() if callable(value)]
        defined = [name for name in callables if getattr(self._names[name], "__module__", None) == "__main__"]
        own = dict(self._names)
        if "*" in lent_names or any(name not in own and name in self._source for name in lent_names):
            for statement in lent:
                with suppress(Exception):  # it needs more of the tests
                    exec(statement, self._names)
            self._names |= own
        return tuple(end), tuple(own), tuple(callables), tuple(defined)

    def _use_streams(self) -> None:
        _set_streams(self._streams)
        for name in {"input", "print"}.intersection(self._streams, self._names):
            del self._names[name]

    def _await(self, coroutine: Any) -> Any:
        return self._loop.run_until_complete(coroutine)

    @cached_property
    def _loop(self) -> Any:
        return importlib.import_module("asyncio").new_event_loop()


def _set_streams(streams: dict[str, Any]) -> None:
    for name, stream in streams.items():
        setattr(_STREAMS[name], name, stream)


class Interrupted(BaseException):
    """In place of an exception of the code's that would have ended the tests early, and not as a failure."""


class TestsSide(Link):
    def __init__(self, reading: int, writing: int, tests: Tests, report: Report) -> None:
        super().__init__(reading, writing)
        self._tests, self._report = tests, report
        self._words = set(_WORD.findall(tests.source))
        self._usual_streams = {name: getattr(module, name) for name, module in _STREAMS.items()}
        self._names_of_code: frozenset[str] = frozenset()
        self._names = new_module(_SCRIPT)
        self._names |= {"__builtins__": _Builtins(self), RUN_CODE: self._run_code}

    def run(self) -> End:
        source = self._tests.source
        linecache.cache[_SCRIPT] = len(source), None, [f"{line}\n" for line in source.split("\n")], _SCRIPT
        return run(source, _SCRIPT, self._names, may_exit=is_verdict)

    def ask(self, operation: str, *arguments: Any) -> Any:
        now = {name: getattr(module, name) for name, module in _STREAMS.items()}
        if self._tests.is_script and "print" in self._names:
            now["print"] = self._names["print"]
        replaced = tuple(item for item in now.items() if item[1] is not self._usual_streams[item[0]])
        return super().ask(operation, *arguments, replaced)

    def lost(self, error: Exception | None) -> NoReturn:
        """No exception, since the tests may be waiting to catch one."""
        reason = as_utf8(f"what the code gave cannot reach the tests ({error!r:.200})")
        self._report.end(End("raised", reason) if error else LOST)

    def perform(self, operation: str, arguments: list[Any]) -> Any:
        """Nothing that leads from an object to the tests' variables is given out."""
        # A module or a text that the code sends is made anew here, and through it anything could be called.
        if not any(id(each) in self._own for each in arguments[: 2 if operation in OPERATORS else 1]):
            raise TypeError("the code may only use objects that the tests gave it")
        if operation.endswith("attr") and arguments[1].startswith("__") and arguments[1] not in ("__name__", "__doc__"):
            raise AttributeError(arguments[1])
        value = super().perform(operation, arguments)
        if isinstance(value, _INSIDES):
            raise AttributeError(f"the tests keep their {type(value).__name__}")
        return value

    def as_raised(self, error: BaseException, operation: str) -> BaseException:
        if not isinstance(error, BaseException):
            self.lost(TypeError("it is no exception"))
        kinds = type(error).__mro__
        if any(kind.__module__.partition(".")[0] in ("unittest", "_pytest") for kind in kinds):  # such as SkipTest
            return Interrupted(f"the code raised {type(error).__name__}")
        # A StopIteration would end a loop such as all(map(f, cases)).
        ends_loop = isinstance(error, (StopIteration, StopAsyncIteration)) and operation != "next"
        is_expected = any(kind.__name__ in self._words for kind in kinds if kind not in Exception.__mro__)
        if (ends_loop or not isinstance(error, Exception)) and not is_expected:
            if isinstance(error, SystemExit):
                self._report.end(End("exited", "it exited before its last line"))
            return (RuntimeError if ends_loop else Interrupted)(f"the code raised {type(error).__name__}")
        return error

    def holds(self, container: Any, value: Any) -> bool:
        """Where the tests may expect plain data, an object could say that it holds everything."""
        if self._tests.expects_objects:
            return super().holds(container, value)
        return any(item is value or item == value for item in container)

    def operate(self, operation: str, *operands: Any) -> Any:
        """A value of the tests may only scale an object, and to another object, so that nothing is learned of it."""
        if all(isinstance(each, Reference) for each in operands):
            result = super().operate(operation, *operands)
            is_doubtful = operation in ORDERING and not self._tests.expects_objects and result
            return NotImplemented if is_doubtful and not self._rank_so(operation, *operands) else result
        if operation == "or" and operands[1] is None:  # as in the annotation Node | None
            return operands[0], type(None)
        if operation not in _SCALING or not self._tests.expects_objects:
            return NotImplemented
        result = super().operate(operation, *operands)
        return result if isinstance(result, Reference) else NotImplemented

    def _rank_so(self, operation: str, left: Reference, right: Reference) -> bool:
        """Whether `<` bears it out. That is asked both ways, in a sequence that does not show what the tests want."""
        one, other = sorted((left, right), key=id)
        is_above = {id(one): bool(self.ask("lt", other, one)), id(other): bool(self.ask("lt", one, other))}
        return bool(OPERATIONS[operation](is_above[id(left)], is_above[id(right)]))

    def name_of_code(self, name: str) -> Any:
        """Raises KeyError if the code has no such name."""
        if name not in self._names_of_code or name.startswith("__"):
            raise KeyError(name)
        value = self.ask("global", name)
        return importlib.import_module(name) if name in self._tests.modules and isinstance(value, Reference) else value

    def _run_code(self) -> None:
        lent = tuple(self._tests.lent_names), tuple(self._tests.lent)
        end, names, callables, defined = self.ask("run", *lent, self._tests.expects_objects)
        if end != FINISHED:
            ending, *texts = (as_utf8(str(text)[:TEXT_CHARS]) for text in end)
            self._report.end(End("exited" if ending == "exited" else "raised", *texts))
        self._names_of_code = frozenset(names)
        # These are also found by globals() and by an import. Any other name is fetched each time that it is read.
        taken = [*self._tests.opened, *filter(self._lacks, self._words.intersection(callables))]
        reads = set(self._tests.reads).difference(self._tests.modules)
        if not any(map(self._lacks, reads)) and len(replaced := reads.intersection(defined)) == 1:
            taken += replaced  # the task is to write a function with a builtin's name
        self._names |= {name: self.name_of_code(name) for name in self._names_of_code.intersection(taken)}

    def _lacks(self, name: str) -> bool:
        return name not in self._names and not hasattr(builtins, name) and not name.startswith("__")


class _Builtins(dict):  # type: ignore[type-arg]
    """Where Python looks last for a name of the tests."""

    def __init__(self, side: TestsSide) -> None:
        super().__init__(item for item in vars(builtins).items() if item[0] not in _STREAMS)
        self._side = side

    def __missing__(self, name: str) -> Any:
        return getattr(builtins, name) if hasattr(builtins, name) else self._side.name_of_code(name)
