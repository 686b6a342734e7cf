"""Ctrl-C and SIGTERM: the first keeps what is in flight, and the second leaves at once."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from evalspec.errors import log
from evalspec.halt import Halt

EXIT_INTERRUPTED = 130


@contextlib.contextmanager
def stop_on_signals(halt: Halt) -> Iterator[None]:
    loop = asyncio.get_running_loop()

    def interrupted(*_: object) -> None:
        if halt.interrupted:
            os._exit(EXIT_INTERRUPTED)  # every answer so far is already on disk
        halt.interrupted, halt.status = True, "interrupted"
        loop.call_soon_threadsafe(halt.event.set)
        loop.call_soon_threadsafe(log.info, "Waiting for the requests in flight. Press Ctrl-C again to leave at once.")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, interrupted) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
