"""Ctrl-C and SIGTERM: the first keeps what is in flight, and the second leaves at once."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

from evalspec.core.halt import Halt
from evalspec.support.errors import log

EXIT_INTERRUPTED = 130
SIGNALS = (signal.SIGINT, signal.SIGTERM)
WAITING = "Waiting for the requests in flight. Press Ctrl-C again to leave at once."


def stop_on_signals(halt: Halt) -> contextlib.AbstractContextManager[None]:
    loop, is_first = asyncio.get_running_loop(), True

    def interrupted(*_: object) -> None:
        nonlocal is_first
        if not is_first:
            os._exit(EXIT_INTERRUPTED)  # every answer so far is already on disk
        is_first = False
        halt.interrupt()
        loop.call_soon_threadsafe(log.info, WAITING)

    return handled(interrupted)


@contextlib.contextmanager
def handled(handler: Callable[..., None]) -> Iterator[None]:
    numbers = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}

    def restore() -> None:
        while earlier:
            signal.signal(*earlier.popitem())

    if hasattr(os, "fork"):
        os.register_at_fork(after_in_child=restore)  # or a user's code could not terminate a process that it forks
    try:
        yield
    finally:
        restore()
