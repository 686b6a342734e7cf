"""One job of a sweep, as a Hydra launcher calls it, perhaps on another machine."""

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

from evalspec.core.halt import Halt
from evalspec.runner.budget import Spending
from evalspec.runner.flags import Flags
from evalspec.runner.signals import EXIT_INTERRUPTED
from evalspec.support.terminal import log_to_stderr, stdout_kept_clear
from evalspec.sweep.exchange import Exchange, Outcome
from evalspec.sweep.jobs import Job, jobs_of
from evalspec.sweep.overlap import run_overlapped

_POLL_SECONDS = 0.1


def run_job(config: Any) -> None:
    exchange, number = Exchange(Path(config.exchange)), int(config.job)
    if exchange.interrupted or exchange.closed:
        return
    grid, flags, model_folders, budgets = exchange.handover()
    log_to_stderr()
    with contextlib.chdir(grid.working_folder), stdout_kept_clear():
        jobs = jobs_of(grid.spec, grid.points)
        job = jobs[number]
        job.model_folder, job.budgets = Path(model_folders[number]), budgets[number]
        asyncio.run(_run(job, len(jobs), exchange, flags))
    exchange.report(number, Outcome(job.summary, job.error, job.disk_failed))


async def _run(job: Job, total: int, exchange: Exchange, flags: Flags) -> None:
    halt = Halt()
    following = asyncio.create_task(_follow(exchange, halt))
    try:
        await run_overlapped([job], total, halt, flags, Spending(flags.started))
    finally:
        following.cancel()


async def _follow(exchange: Exchange, halt: Halt) -> None:
    """Acts on the signals that the sweep's own process got."""
    while not exchange.closed:
        if exchange.interrupted:
            halt.interrupt()
        await asyncio.sleep(_POLL_SECONDS)
    os._exit(EXIT_INTERRUPTED)
