"""Compares answers as mathematics in worker processes, so that a slow comparison never holds up the run."""

import gc
import signal
from importlib.util import find_spec
from typing import Any

from evalspec.rules import integers
from evalspec.rules.integers import Comparison
from evalspec.support import limits
from evalspec.support.errors import require
from evalspec.support.workers import SharedWorkers, WorkerDied, serve

# A new worker spends about five seconds on imports and on teaching its parser, which only much work makes up for.
_WORKERS = SharedWorkers(__name__, seconds_alone=15)
_TRIES = 3


def require_library() -> None:
    if not find_spec("math_verify"):  # Only the workers need to spend a second on importing it.
        require("math_verify", "math")


async def compare(answer: str, ideals: list[str], *, is_extracted: bool, is_cut_off: bool) -> Comparison:
    """A comparison whose process the system killed, as when memory is short, is tried again."""
    if compared := integers.compare(answer, ideals, is_extracted=is_extracted, is_cut_off=is_cut_off):
        return compared
    request = {"answer": answer, "ideals": ideals, "is_extracted": is_extracted, "is_cut_off": is_cut_off}
    for _ in range(_TRIES):
        try:
            return Comparison(**await _WORKERS.ask(request))
        except WorkerDied as death:
            code = death.code
        if code == -signal.SIGPROF:
            return Comparison(None, reason=f"comparing it as mathematics ran out of time ({limits.MATH_SECONDS} s)")
    return Comparison(None, reason=f"the process that compares mathematics ended with code {code}")


def _reply(request: dict[str, Any]) -> dict[str, Any]:
    try:
        from evalspec.rules.maths import compare

        # The signal ends the process, even inside a multiplication of huge numbers. It counts CPU time, so that a
        # busy machine changes no grade.
        signal.setitimer(signal.ITIMER_PROF, limits.MATH_SECONDS)
        return compare(**request)._asdict()
    except Exception as error:  # SymPy raises errors of every class.
        return {"is_equal": None, "reason": f"it cannot be compared as mathematics: {error!r:.200}"}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # The parser keeps nearly all that it makes, so frequent collections are wasted.
    serve(_reply)
