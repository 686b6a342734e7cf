"""The time that one turn's calls take."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Clock:
    """It stands while a call waits for a free sandbox, since that depends on the machine and not on the model."""

    def __init__(self, limit: float = math.inf) -> None:
        self.seconds, self._limit, self._waiting = 0.0, limit, 0
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Clock"]:
        """Raises TimeoutError at its limit."""
        async with asyncio.timeout(None) as self._timeout:
            self._read_at = asyncio.get_running_loop().time()
            self._advance()
            yield self
            self._advance()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._advance(waiting=1)
        try:
            yield
        finally:
            self._advance(waiting=-1)

    def _advance(self, waiting: int = 0) -> None:
        if self._timeout and not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            self.seconds += 0 if self._waiting else now - self._read_at
            self._read_at, self._waiting = now, self._waiting + waiting
            has_no_end = self._waiting or self._limit == math.inf
            self._timeout.reschedule(None if has_no_end else now + self._limit - self.seconds)
