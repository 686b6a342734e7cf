"""A semaphore for the whole process. That of asyncio belongs to one event loop."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager


class Slots:
    """One thread does the waiting, so they are given in the order in which they are asked for."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._begin()
        if hasattr(os, "fork"):
            os.register_at_fork(after_in_child=self._begin)  # or those that the parent holds would never come back

    def _begin(self) -> None:
        self._free, self._queue = threading.Semaphore(self._count), ThreadPoolExecutor(1)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        ticket = self._queue.submit(self._free.acquire)
        try:
            await asyncio.wrap_future(ticket)
            yield
        finally:
            if not ticket.cancel():  # the thread has a slot for it, or is about to
                ticket.add_done_callback(lambda _: self._free.release())
