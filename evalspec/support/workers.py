"""Worker processes, for work that may hang or crash: one JSON request a line on stdin, one reply a line on stdout."""

import asyncio
import atexit
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

MOST_WORKERS = min(4, os.cpu_count() or 1)


class WorkerProcess:
    """Runs a module that calls `serve`. Raises OSError if it cannot be started."""

    def __init__(self, module: str) -> None:
        self.cpu_seconds = 0.0
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Out of reach of the Ctrl-C that lets rollouts in flight finish.
        )

    def ask(self, request: object) -> dict[str, Any] | None:
        """Waits for the reply. None if the process has died, as when another thread stops it."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
        line = self.process.stdout.readline()
        if not line.endswith(b"\n"):
            return None
        reply, self.cpu_seconds = json.loads(line)
        return dict(reply)

    def stop(self) -> int:
        """Gives its exit code."""
        with suppress(BrokenPipeError), self.process:
            self.process.kill()
        return self.process.wait()


class WorkerDied(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class SharedWorkers:
    """A few workers for the whole process, kept until it ends. The first has no help for `seconds_alone` of CPU.

    Threads wait on them, so they belong to no event loop, and serve every job and every later call from Python.
    """

    def __init__(self, module: str, seconds_alone: float) -> None:
        self._module, self._seconds_alone = module, seconds_alone
        self._begin()
        os.register_at_fork(after_in_child=self._begin)  # A child has neither our threads nor any right to our pipes.
        atexit.register(self._stop_idle)

    async def ask(self, request: object) -> dict[str, Any]:
        """Raises WorkerDied, or OSError if none can be started."""
        return await asyncio.wrap_future(self._threads.submit(self._ask, request))

    def _begin(self) -> None:
        self._threads, self._places = ThreadPoolExecutor(MOST_WORKERS), threading.Semaphore()
        self._idle: list[WorkerProcess] = []

    def _ask(self, request: object) -> dict[str, Any]:
        with self._places:
            worker = self._take()
            reply = worker.ask(request)
            if reply is None or worker.cpu_seconds > self._seconds_alone:
                self._places.release()
            if reply is None:
                raise WorkerDied(worker.stop())
            self._idle.append(worker)
            return reply

    def _take(self) -> WorkerProcess:
        with suppress(IndexError):
            while (worker := self._idle.pop()).process.poll() is not None:
                worker.stop()
            return worker
        return WorkerProcess(self._module)

    def _stop_idle(self) -> None:
        for worker in self._idle:
            worker.stop()


def serve(reply: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """The worker's side. It ends when its parent does, as that closes stdin."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin.buffer:
        print(json.dumps([reply(json.loads(line)), time.process_time()]), file=replies, flush=True)
