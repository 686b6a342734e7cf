"""Runs jobs in this process. The next starts as soon as its server would otherwise begin to idle."""

import asyncio
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from evalspec.core.halt import Halt, Halted
from evalspec.runner.budget import Spending
from evalspec.runner.engine import Engine
from evalspec.runner.execution import Order
from evalspec.runner.flags import Flags
from evalspec.runner.reuse import sources_of
from evalspec.runner.signals import stop_on_signals
from evalspec.support.containers import grouped
from evalspec.support.errors import log
from evalspec.sweep.jobs import Job, Needs

# Each holds its questions in memory. Those that wait for a batch do not count, or the rest would wait a day.
_MOST_RUNNING = 32
_FILES_OF_A_JOB = 16
_SWITCH_SECONDS = 0.0002


@dataclass(eq=False)
class _Running:
    needs: Needs
    has_started_all: bool = False

    def holds_up(self, waiting: Needs) -> bool:
        if self.needs.exclusive & waiting.exclusive:
            return True
        for own in self.needs.endpoints:
            for other in waiting.endpoints:
                if (own.urls, own.is_under_test) != (other.urls, other.is_under_test):
                    continue
                # Different limits cannot be shared, and together they would exceed both.
                if own != other or (own.is_under_test and not self.has_started_all):
                    return True
        return False


async def run_overlapped(jobs: list[Job], total: int, halt: Halt, flags: Flags, spending: Spending) -> None:
    """Each job gets its summary or its error, unless `halt` comes first. The whole sweep has `total` jobs."""
    queues = {needs: deque(own) for needs, own in grouped(jobs, lambda job: job.needs).items()}
    running: set[_Running] = set()
    most_open = _room_for_jobs() if any(needs.is_batched for needs in queues) else _MOST_RUNNING
    changed = asyncio.Event()
    compiling = asyncio.Lock()  # a job's imports change where modules are looked for

    async def run(job: Job, state: _Running) -> None:
        def on_all_started() -> None:
            state.has_started_all = True
            changed.set()

        try:
            async with compiling:
                plan = (await asyncio.to_thread(job.compile)).in_folder(job.model_folder)
            order = Order(plan, job.budgets, title=job.title, on_all_started=on_all_started)
            with halt.passed_on_to(plan.halt), suppress(Halted):  # which comes while it waits for its folder
                job.summary = await engine.execute(order, await sources_of(plan, flags))
        except Exception as error:
            job.fail(error)
        finally:
            running.remove(state)
            changed.set()

    with stop_on_signals(halt), _quick_to_switch():
        async with Engine(flags, spending, wait=True) as engine, asyncio.TaskGroup() as group:
            while any(queues.values()) and not halt.status:
                ready = [
                    queue
                    for needs, queue in queues.items()
                    if queue and not any(own.holds_up(needs) for own in running)
                ]
                busy = sum(not own.needs.is_batched for own in running)
                if not ready or busy >= _MOST_RUNNING or len(running) >= most_open:
                    await changed.wait()
                    changed.clear()
                    continue
                job = min(ready, key=lambda queue: queue[0].number).popleft()
                log.info(f"Job {job.number + 1} of {total}: {job.title}")
                running.add(state := _Running(job.needs))
                group.create_task(run(job, state))
                await asyncio.sleep(0)


@contextmanager
def _quick_to_switch() -> Iterator[None]:
    """While a thread compiles, each step of a request waits its turn, which by default comes every 5 ms."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _room_for_jobs() -> int:
    """Lets the process open as many files as the system allows, and says for how many jobs that is enough."""
    if sys.platform == "win32":
        return _MOST_RUNNING
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
    return max(_MOST_RUNNING, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _FILES_OF_A_JOB)
