"""Runs blocking calls that may never return."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any

_IDLE_SECONDS = 1


class Daemons(ThreadPoolExecutor):
    """As many daemon threads as there are calls at once, so that a hung one holds up neither others nor the exit."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)  # the threads that no call has claimed

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_running_or_notify_cancel()

        def call() -> None:
            try:
                # In the thread's own context, a call would find the variables that the last one set.
                done.set_result(Context().run(function, *args, **kwargs))
            except BaseException as error:
                done.set_exception(error)

        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True).start()
        self._calls.put(call)
        return done

    def _work(self) -> None:
        while True:
            try:
                self._calls.get(timeout=_IDLE_SECONDS)()
                self._idle.release()
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
