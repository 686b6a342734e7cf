"""A child process that ends with its input: a sandbox's supervisor, or a container engine's client."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Any

from evalspec.support.errors import RolloutError

_SECONDS_TO_TIDY_UP = 10


async def spawn(command: list[str], **options: Any) -> Process:
    try:
        # In a session of its own, Ctrl-C does not reach it, and so cannot look like a failure of what it runs.
        return await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, start_new_session=True, **options
        )
    except OSError as error:
        raise RolloutError(f"{command[0]} cannot be run ({error.strerror})") from None


def send(child: Process, data: bytes) -> None:
    """If it has ended, its output will show that."""
    assert child.stdin
    with suppress(OSError, RuntimeError):  # the second is uvloop's
        child.stdin.write(data)


async def stop(child: Process, seconds: float) -> None:
    """It first has so long to end what it runs, which killing a container's client would not do."""
    assert child.stdin
    child.stdin.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(child.wait(), seconds)
    if child.returncode is not None:
        return
    with suppress(ProcessLookupError, TimeoutError):
        child.terminate()
        await asyncio.wait_for(child.wait(), _SECONDS_TO_TIDY_UP)
    if sys.platform != "win32":  # where it is dead by now
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    await child.wait()
