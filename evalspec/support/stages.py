"""Makes a run's workers go through each stage of their work together."""

import types
from collections.abc import Generator


@types.coroutine
def next_stage() -> Generator[None, None, None]:
    """Let the other workers catch up, as asyncio.sleep(0) does at three times the cost.

    Workers that run the same code one after another find it in the processor's cache, which saves a tenth of a fast
    run's CPU. And work on stored records never waits, so it would starve the requests in flight.
    """
    yield
