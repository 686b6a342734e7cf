"""The event loop of a run."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_in_new_loop(work: Coroutine[Any, Any, Result]) -> Result:
    """uvloop saves a tenth of a fast run's CPU. Only the main thread gets it, as two cannot start processes at once."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)
