"""One bash that stays open in a container, so that a command costs no call of the engine.

Each command is followed by a line with a random mark and its exit code. Around the shell runs a loop that starts it
again, and that keeps the output's pipe open for background jobs.
"""

import asyncio
import os
import re
from asyncio.subprocess import Process
from collections.abc import Mapping
from shlex import quote
from typing import NamedTuple

from evalspec.environments.container.engine import PATIENCE, Engine
from evalspec.environments.container.output import CHUNK, Output, ending
from evalspec.sandbox.children import send, stop
from evalspec.support.errors import RolloutError

_LOOP = """
while read -r line; do
  [ "$line" = start ] || continue
  bash --norc 2>/dev/null
  printf '%s %d ended\\n' "$0" $?
done 2>/dev/null
"""
# Ends the shell with all that it has started since the list of processes was written, so earlier jobs go on.
_INTERRUPT = """
read -r shell earlier <"$0"
end() {
  local file line fields
  kill -STOP "$1"
  for file in /proc/[0-9]*/stat; do
    read -r line <"$file" || continue
    fields=(${line##*) })
    [[ ${fields[1]} == "$1" && " $earlier " != *" ${file%/stat} "* ]] && end "${line%% *}"
  done
  kill -KILL "$1"
}
end "$shell"
"""
_STOP_SECONDS = 30


class Outcome(NamedTuple):
    code: int | None  # None if its time ran out
    output: str
    has_ended_shell: bool = False


class Shell:
    """After `exit` or a timeout, a new shell takes over the folder, variables and functions of the last."""

    def __init__(
        self, engine: Engine, container: str, user: str, workdir: str, env: Mapping[str, str], max_chars: int
    ) -> None:
        self._engine, self._max_chars = engine, max_chars
        self._exec = ["exec", "--interactive", *([f"--user={user}"] if user else []), container, "bash", "-c"]
        self._mark = os.urandom(16).hex()
        files = f"/dev/shm/.shell-{os.urandom(4).hex()}"
        self._state, self._processes = f"{files}.state", f"{files}.processes"
        self._save = f"{{ builtin declare -p; builtin declare -f; builtin printf 'cd %q' \"$PWD\"; }} >|{self._state}"
        opening = [f"export {name}={quote(value)}" for name, value in env.items()]
        opening += [f"mkdir -p {quote(workdir)}", f"cd {quote(workdir)}"] if workdir else []
        self._opening = " && ".join(opening) or ":"
        self._output = Output(max_chars)
        self._outcomes: asyncio.Queue[Outcome] = asyncio.Queue()
        self._process: Process | None = None
        self._reading: asyncio.Task[None] | None = None
        self._is_open = self._is_busy = self._was_open = False

    async def run(self, command: str, timeout: float) -> Outcome:
        """Raises RolloutError if the container has died."""
        await self.interrupt()
        await self.open()
        self._is_busy = True
        self._send(
            f'builtin printf "%s " "$$" /proc/[0-9]* >|{self._processes} || :\n'
            f"builtin eval {quote(command)} </dev/null >&199 2>&199 199>&-\n"
            f'builtin set -- "$?"; {self._save} || :; builtin printf "{self._mark} %d\\n" "$1"; builtin set --\n'
        )
        try:
            outcome = await asyncio.wait_for(self._outcomes.get(), timeout)
        except TimeoutError:
            outcome = Outcome(None, await self.interrupt(), has_ended_shell=True)
        self._is_busy = False
        if outcome.has_ended_shell:
            self._is_open = False
            await self.open()  # at once, so that a dead container is not taken for a failed command
        return outcome

    async def interrupt(self) -> str:
        """Ends a command that is still running, and gives its output."""
        if not self._is_busy:
            return ""
        await self._engine.call(*self._exec, _INTERRUPT, self._processes, timeout=_STOP_SECONDS)
        output = ""
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                while not (outcome := await self._outcomes.get()).has_ended_shell:
                    output += outcome.output
                output += outcome.output
        except TimeoutError:
            output += self._output.text
            await self.close()
        self._is_open = self._is_busy = False
        return output

    async def open(self) -> None:
        if self._is_open and self._outcomes.empty():  # or else a background job has ended the shell
            return
        outcome = await self._start() if self._reading and not self._reading.done() else None
        if not outcome or outcome.has_ended_shell:  # the agent can end the loop too
            await self.close()
            self._process = await self._engine.spawn(*self._exec, _LOOP, self._mark)
            self._reading = asyncio.create_task(self._read(self._process))
            outcome = await self._start()
        if outcome.has_ended_shell:
            raise RolloutError(f"the container has died, or no shell starts in it: {ending(outcome.output)}")
        self._is_open = self._was_open = True

    async def _start(self) -> Outcome:
        self._outcomes = asyncio.Queue()
        restore = f"[ ! -f {self._state} ] || . {self._state}\n" if self._was_open else ""
        self._send(
            f"start\nexec 199>&1; trap {quote(self._save)} EXIT\n{{ {self._opening}; }} 2>&1 || exit\n"
            f"{restore}builtin printf '{self._mark} 0\\n'\n"
        )
        try:
            return await asyncio.wait_for(self._outcomes.get(), PATIENCE)
        except TimeoutError:
            raise RolloutError("the container does not answer.") from None

    async def close(self) -> None:
        if self._process and self._reading:
            await stop(self._process, 1)
            self._reading.cancel()
        self._process = self._reading = None

    def _send(self, text: str) -> None:
        assert self._process
        send(self._process, text.encode())

    async def _read(self, process: Process) -> None:
        """It reads between commands too, or a background server would stall on a full pipe."""
        assert process.stdout
        mark = self._mark.encode()
        last_line = re.compile(mark + rb" (\d+)( ended)?\n")
        held = b""
        while data := await process.stdout.read(CHUNK):
            held += data
            while found := last_line.search(held):
                self._finish(held[: found.start()], int(found[1]), has_ended_shell=bool(found[2]))
                held = held[found.end() :]
            room = len(mark) + len(" 255 ended")  # for a last line that has only begun
            self._output.add(held[:-room])
            held = held[-room:]
        self._finish(held, await process.wait(), has_ended_shell=True)

    def _finish(self, rest: bytes, code: int, *, has_ended_shell: bool) -> None:
        self._output.add(rest)
        self._outcomes.put_nowait(Outcome(code, self._output.text, has_ended_shell))
        self._output = Output(self._max_chars)
