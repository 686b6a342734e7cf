"""Reads documents in worker processes.

A thread would not do: a parser that hangs on a strange file could not be stopped, and one that crashes or runs out of
memory would take the run with it.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalspec.support.errors import RolloutError, require
from evalspec.support.limits import MB
from evalspec.support.workers import MOST_WORKERS, WorkerProcess
from evalspec.tools.calls import CallError, cause
from evalspec.tools.documents.formats import Document, Excerpt

# Parsers keep caches and seldom hand memory back, so a worker is replaced once it has read this much.
BYTES_PER_WORKER = 30 * MB


class _Worker(WorkerProcess):
    bytes_read = 0


class Reader:
    """A few workers, started when first needed. `modules` are the libraries of the "agent" extra that they will use."""

    def __init__(self, *modules: str) -> None:
        for module in modules:
            if not find_spec(module):  # Only the workers need to spend memory on importing it.
                require(module, "agent")
        self._modules = modules
        self._idle: list[_Worker] = []
        self._slots, self._threads = asyncio.Semaphore(MOST_WORKERS), ThreadPoolExecutor(MOST_WORKERS)

    async def read(self, document: Document, offset: int, max_chars: int, seconds: float) -> Excerpt:
        """Waiting for a worker does not count towards `seconds`, so a busy machine fails no page."""
        async with self._slots:
            size = Path(document.path).stat().st_size
            worker = await self._ready_worker()
            reply = None
            try:
                async with asyncio.timeout(seconds):
                    reply = await self._ask(worker, document=asdict(document), offset=offset, max_chars=max_chars)
            except TimeoutError:
                raise CallError("reading it took too long.") from None
            finally:
                worker.bytes_read += size
                if reply and worker.bytes_read < BYTES_PER_WORKER:
                    self._idle.append(worker)
                else:
                    worker.stop()
        if not reply:
            raise CallError("it cannot be read: the parser crashed.")
        if "error" in reply:
            raise CallError(f"it cannot be read: {reply['error']}.")
        return Excerpt(**reply)

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    async def _ask(self, worker: WorkerProcess, **request: object) -> dict[str, Any] | None:
        return await asyncio.wrap_future(self._threads.submit(worker.ask, request))

    async def _ready_worker(self) -> _Worker:
        """One that is alive and has its libraries loaded, so that neither fault can be taken for the document's."""
        try:
            worker = self._idle.pop() if self._idle else _Worker("evalspec.tools.documents.worker")
        except OSError as error:
            raise RolloutError(f"The process that reads documents did not start: {cause(error)}") from None
        try:
            reply = await self._ask(worker, load=self._modules)
            if reply is None or "error" in reply:
                reason = reply["error"] if reply else "it ended"
                raise RolloutError(f"The process that reads documents is not working: {reason}")
        except BaseException:
            worker.stop()
            raise
        return worker
