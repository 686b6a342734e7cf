"""Runs many jobs for one command: the grid of `run -m`, the members of a suite, or both."""

from collections.abc import Sequence
from pathlib import Path

from evalspec.core.halt import Halt
from evalspec.report.trackers import Finished, track
from evalspec.runner.budget import Spending
from evalspec.runner.flags import Flags
from evalspec.spec import overrides
from evalspec.store import folder
from evalspec.support.containers import grouped
from evalspec.support.errors import log
from evalspec.support.event_loop import run_in_new_loop
from evalspec.sweep.admission import admit
from evalspec.sweep.exchange import Grid
from evalspec.sweep.jobs import Job, jobs_of
from evalspec.sweep.launch import check_launcher, launch
from evalspec.sweep.overlap import run_overlapped


def sweep(spec: str, arguments: Sequence[str], flags: Flags, *, multirun: bool) -> tuple[list[Job], bool]:
    """The jobs in the grid's order, and whether they were interrupted."""
    for_hydra = [argument for argument in arguments if argument.lstrip("+~").startswith(("hydra/", "hydra."))]
    own = [argument for argument in arguments if argument not in for_hydra]
    grid = Grid(spec, str(Path.cwd()), overrides.grid(own) if multirun else [own], for_hydra)
    jobs = jobs_of(spec, grid.points)
    check_launcher(grid)
    admit(jobs, flags, spending := Spending(flags.started))
    if flags.fresh:
        _move_aside(jobs)
    if grid.launchers:
        return jobs, launch(grid, jobs, flags)
    if for_hydra:
        log.warning(f"{for_hydra[0].partition('=')[0]} has no effect without a hydra/launcher.")
    halt = Halt()
    run_in_new_loop(run_overlapped(jobs, len(jobs), halt, flags, spending))
    return jobs, halt.interrupted


def track_jobs(jobs: list[Job]) -> None:
    """All at once, since the models' names give their steps only together."""
    track([Finished(job.settings, job.summary, job.variant) for job in jobs if job.summary and job.settings])


def _move_aside(jobs: list[Job]) -> None:
    by_folder = grouped(jobs, lambda job: job.model_folder)
    for model_folder, own in by_folder.items():
        if jobs[0].member and len(shards := {job.settings.shard for job in own if job.settings}) == 1:
            folder.refuse_other_shards(model_folder, *shards)
    for model_folder in by_folder:
        folder.move_aside(model_folder)
        folder.create(model_folder)  # without it, a python: model would take up another folder of release 1.0
