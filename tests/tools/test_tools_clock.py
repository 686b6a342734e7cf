import asyncio
import time

from project import needs_sandbox
from test_tools import open_tools

from evalspec.sandbox.slots import Slots
from evalspec.tools.base import Context
from evalspec.tools.clock import Clock


@needs_sandbox
def test_the_wait_for_a_free_sandbox_is_not_the_agents_time(monkeypatch):
    slots, context = Slots(1), Context(clock=Clock(600))
    monkeypatch.setattr("evalspec.sandbox.pool._slots", slots)

    async def main():
        async with open_tools(["python"]) as (python,), context.clock.running():
            is_waiting, taken = asyncio.Event(), slots.taken
            slots.taken = lambda: is_waiting.set() or taken()
            async with taken():
                call = asyncio.create_task(python.call({"code": "print(1)"}, context))
                await is_waiting.wait()
                asyncio.get_running_loop().time = lambda: time.monotonic() + 3600  # an hour passes
                await asyncio.sleep(0)
            return await call

    assert asyncio.run(main()) == "1" and context.clock.seconds < 600
