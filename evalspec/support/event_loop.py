"""The event loop of a run."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from evalspec.support import usercode

Result = TypeVar("Result")


def run_in_new_loop(work: Coroutine[Any, Any, Result]) -> Result:
    """uvloop saves a tenth of a fast run's CPU. Only the main thread gets it, as two cannot start processes at once.

    A user's code may count on asyncio's own loop, as nest_asyncio does, or a child process that opens /dev/stdin.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread() or usercode.is_loaded():
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)
