"""Hands programs to supervisors inside the sandbox, one for each processor, whichever run they belong to."""

import asyncio
import base64
import contextlib
import json
import os
import re
import shlex
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from enum import StrEnum
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from evalspec.sandbox import bubblewrap, inside
from evalspec.sandbox.children import send, spawn, stop
from evalspec.sandbox.inside.apart import Tests
from evalspec.sandbox.slots import Slots
from evalspec.support import limits
from evalspec.support.errors import EvalspecError, RolloutError

# A program may wait or sleep for this many times its CPU limit.
CLOCK_FACTOR = 10
# Long enough for a container's image to be fetched, or for a program's turn on a busy machine.
_START_SECONDS = 300
_STOP_SECONDS = 5
_TRIES = 3
_SENDS_SIGNALS = re.compile(r"\b(?:kill|killpg|pthread_kill|raise_signal|send_signal|terminate)\(")
_OWN_TIME_LIMIT = re.compile(r"(?i)time[d_ -]*(?:out|limit)|too slow|elapsed|time\(\)|perf_counter|monotonic")
# Makes modules of the arguments that follow the layout, since the sandbox has none of our files.
_LOADER = """
import json, sys
for name, source in zip(sys.argv[2::2], sys.argv[3::2]):
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, f"<{name}>", "exec"), vars(module))
module.main(json.loads(sys.argv[1]))
"""
_spawn = partial(spawn, stderr=PIPE, limit=limits.REPLY_BYTES)


class Ending(StrEnum):
    FINISHED = "finished"  # it ran to its last line
    RAISED = "raised"
    EXITED = "exited"  # before its last line, or by a signal
    TIMED_OUT = "timed out"
    OVER_LIMIT = "over a limit"  # of memory or processes


class Outcome(msgspec.Struct, frozen=True, array_like=True):
    """How a program ended. `reason` says it in one line, and is empty if it finished."""

    ending: Ending
    reason: str
    traceback: str
    output: str  # stdout and stderr together, unless stdout is the result
    is_cut: bool
    result: bytes = b""  # of a case


class _Reply(msgspec.Struct):
    outcome: Outcome
    is_reusable: bool
    was_killed: bool
    were_tests_killed: bool  # and not for want of memory
    was_starved: bool
    result_bytes: int


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_slots = Slots(processors())
# Supervisors that can take another program. Only those in bubblewrap ever can, and they are all alike.
_idle: dict[asyncio.AbstractEventLoop, list[Process]] = {}


class Sandbox:
    """Starts nothing until it is used. Call `open` before the first paid request."""

    def __init__(self, command: str | Sequence[str] | None = None, memory_mb: int = limits.PROGRAM_MEMORY_MB) -> None:
        """`command` is a prefix to use in place of bubblewrap. Raises ValueError if its quotes do not match."""
        self.prefix = shlex.split(command) if isinstance(command, str) else list(command or ())
        self.memory_mb = memory_mb

    @property
    def description(self) -> str:
        """Where programs run, for `validate`."""
        if self.prefix:
            return f"through the command {shlex.join(self.prefix)}, trusting it to be a sandbox"
        return "in a bubblewrap sandbox"

    async def open(self, resources: contextlib.AsyncExitStack) -> None:
        """Raises EvalspecError, which says how to get a sandbox, unless a program runs in this one."""
        resources.push_async_callback(self.aclose)
        try:
            outcome = await self.run("bytearray(1_000_000)", seconds=10)
        except RolloutError as error:
            fix = "Correct sandbox.command: it must pass on stdin, and have python3." if self.prefix else ""
            raise EvalspecError(
                f"A model's code only runs in a sandbox, but {error}. {fix or bubblewrap.HOW_TO_GET_ONE}"
            ) from None
        if outcome.ending != Ending.FINISHED:
            raise EvalspecError(f"The sandbox cannot run a trivial program: {outcome.reason}. Raise sandbox.memory_mb.")

    async def run(self, program: str, *, seconds: float) -> Outcome:
        async with self.turn(program, seconds) as turn:
            return await turn.run()

    @contextlib.asynccontextmanager
    async def turn(
        self, program: str, seconds: float, output_bytes: int = limits.PROGRAM_OUTPUT_BYTES
    ) -> AsyncIterator["Turn"]:
        """A processor for one program, however often it is run, with `seconds` of CPU time for each."""
        request = {
            "program": program,
            "files": {},
            "cpu_seconds": seconds,
            "clock_seconds": seconds * CLOCK_FACTOR,
            "memory_bytes": self.memory_mb * limits.MB,
            "processes": limits.PROGRAM_PROCESSES,
            "threads": limits.PROGRAM_THREADS,
            "file_bytes": limits.PROGRAM_FILE_BYTES,
            "output_bytes": output_bytes,
        }
        async with _slots.taken(), contextlib.aclosing(Turn(self.prefix, request)) as turn:
            yield turn

    async def aclose(self) -> None:
        """Runs that go on start new supervisors."""
        idle = _idle.pop(asyncio.get_running_loop(), [])
        await asyncio.gather(*(stop(supervisor, _STOP_SECONDS) for supervisor in idle))


class Turn:
    """It keeps its supervisor to the end, so that a `sandbox.command` starts once for all the cases of a program."""

    def __init__(self, prefix: list[str], request: dict[str, Any]) -> None:
        self._prefix, self._request = prefix, request
        self._supervisor: Process | None = None
        self._is_reusable = False

    async def run(self, *, files: Mapping[str, bytes] = {}, tests: Tests | None = None) -> Outcome:
        """With copies of `files` in its working folder.

        With `tests`, the outcome is theirs. They run in a process of their own, and use the program from there.
        """
        copies = {Path(name).name: base64.b64encode(data).decode() for name, data in files.items()}
        return await self._run(json.dumps(tests).encode() if tests else b"", files=copies, has_tests=bool(tests))

    async def run_case(self, given: bytes, *, prelude: str, function: str, result_bytes: int) -> Outcome:
        """The result is the start of what it prints, or else of the JSON that its `function` returns."""
        return await self._run(given, prelude=prelude, function=function, result_bytes=result_bytes)

    async def _run(self, given: bytes, **more: object) -> Outcome:
        """It runs again if the machine may have made it fail.

        Raises RolloutError if that goes on, or the sandbox fails.
        """
        request = json.dumps(self._request | more | {"given_bytes": len(given)})
        patience = self._request["clock_seconds"] + _START_SECONDS
        for tries in range(1, _TRIES + 1):
            try:
                reply = await self._try(f"{len(request):012}{request}".encode() + given, patience)
            except TimeoutError:
                raise RolloutError(f"the sandbox failed (no reply in {patience:g} s)") from None
            except RolloutError:  # the system may have killed the supervisor
                if tries == _TRIES:
                    raise
                continue
            if not (fault := _fault_of_machine(reply)):
                return reply.outcome
            await self.aclose()
        if reply.were_tests_killed or (reply.was_killed and _SENDS_SIGNALS.search(self._request["program"])):
            return reply.outcome  # it ends its tests or itself
        raise RolloutError(f"{fault}, and did not let it finish in {_TRIES} tries")

    async def aclose(self) -> None:
        supervisor, self._supervisor = self._supervisor, None
        if supervisor and self._is_reusable:
            _idle.setdefault(asyncio.get_running_loop(), []).append(supervisor)
        elif supervisor:
            await stop(supervisor, _STOP_SECONDS)

    async def _try(self, request: bytes, patience: float) -> _Reply:
        if not self._supervisor:
            idle = _idle.get(asyncio.get_running_loop())
            self._supervisor = idle.pop() if idle and not self._prefix else await self._start()
        self._is_reusable = False
        try:
            reply = await _exchange(self._supervisor, request, patience)
        except BaseException:
            await self.aclose()
            raise
        self._is_reusable = reply.is_reusable
        if not reply.is_reusable and not self._prefix:
            await self.aclose()
        return reply

    async def _start(self) -> Process:
        if self._prefix:
            # The command may need variables such as DOCKER_HOST. The supervisor drops those that reach it.
            return await _spawn([*self._prefix, "python3", "-I", "-u", "-c", _LOADER, "{}", *_modules()])
        layout = json.dumps({"scratch": bubblewrap.SCRATCH, "packages": bubblewrap.package_folders()})
        with bubblewrap.passwd_file() as passwd:
            command = [*bubblewrap.python_command(passwd.fileno()), "-u", "-c", _LOADER, layout, *_modules()]
            return await _spawn(command, env={}, pass_fds=[passwd.fileno()])


@cache
def _modules() -> list[str]:
    """The name of each, and its source."""
    arguments = []
    for name in inside.MODULES:
        arguments += [f"{inside.__name__}.{name}", Path(inside.__file__).with_name(f"{name}.py").read_text("utf-8")]
    return arguments


def _fault_of_machine(reply: _Reply) -> str | None:
    """Why the program's failure may not be its own."""
    outcome = reply.outcome
    if outcome.ending in (Ending.FINISHED, Ending.OVER_LIMIT):
        return None
    if reply.was_killed or "SIGKILL" in outcome.reason:  # as subprocess says it of a child
        return "the system killed the program"
    if reply.was_starved and _OWN_TIME_LIMIT.search(outcome.traceback):
        return "the machine was too busy for the program's own time limit"
    return None


async def _exchange(supervisor: Process, request: bytes, seconds: float) -> _Reply:
    assert supervisor.stdout and supervisor.stderr
    async with asyncio.timeout(seconds):
        send(supervisor, request)
        # A command may print lines of its own first.
        async for line in supervisor.stdout:
            with contextlib.suppress(msgspec.DecodeError, asyncio.IncompleteReadError):
                reply = msgspec.json.decode(line, type=_Reply)
                result = await supervisor.stdout.readexactly(reply.result_bytes)
                reply.outcome = msgspec.structs.replace(reply.outcome, result=result)
                return reply
        complaint = (await supervisor.stderr.read()).decode(errors="replace").strip()
        cause = complaint.splitlines()[-1] if complaint else f"exit code {await supervisor.wait()}"
    raise RolloutError(f"the sandbox failed ({cause})")
