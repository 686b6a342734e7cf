"""One timer for the timeouts of all requests. A timer for each took a twentieth of a fast run's CPU."""

import asyncio


class Deadlines:
    """Every request has the same time, so the oldest is always the next to expire."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._open: dict[asyncio.Timeout, float] = {}
        self._is_set = False

    def start(self, timeout: asyncio.Timeout) -> None:
        loop = asyncio.get_running_loop()
        self._open[timeout] = loop.time() + self._seconds
        if not self._is_set:
            self._expire(loop)

    def end(self, timeout: asyncio.Timeout) -> None:
        self._open.pop(timeout, None)

    def _expire(self, loop: asyncio.AbstractEventLoop) -> None:
        for timeout in [timeout for timeout, when in self._open.items() if when <= loop.time()]:
            timeout.reschedule(self._open.pop(timeout))
        self._is_set = bool(self._open)
        if self._open:
            loop.call_at(next(iter(self._open.values())), self._expire, loop)
