"""Hands a sweep's jobs to Hydra's multirun and its launchers."""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

from msgspec.structs import astuple, replace

from evalspec.runner.budget import Budget
from evalspec.runner.flags import Flags
from evalspec.runner.signals import SIGNALS, WAITING, handled
from evalspec.store import folder
from evalspec.support.errors import EvalspecError, log, require
from evalspec.support.secrets import redact
from evalspec.sweep.exchange import Exchange, Grid, Handover, Outcome
from evalspec.sweep.jobs import Job
from evalspec.sweep.launched import run_job

_SECONDS_TO_LEAVE = 2


def check_launcher(grid: Grid) -> None:
    for name in grid.launchers:
        if (extra := name.partition("_")[0]) in ("joblib", "submitit", "ray"):
            require(f"hydra_plugins.hydra_{extra}_launcher", extra)


def launch(grid: Grid, jobs: list[Job], flags: Flags) -> bool:
    """Gives each job what it reported. True if the sweep was interrupted."""
    # Beside the runs, since a cluster's jobs share that disk but not the temporary folder.
    folder.create(sweeps := jobs[0].model_folder.parents[1] / ".sweeps")
    exchange = Exchange(Path(tempfile.mkdtemp(dir=sweeps)).absolute())
    exchange.open(Handover(grid, flags, [str(job.model_folder) for job in jobs], _shares(jobs)))
    try:
        _in_child(exchange)
        failure = (exchange.outcome("hydra") or Outcome()).error or ""
        outcomes = [exchange.outcome(number) for number in range(len(jobs))]
        if not all(outcomes):
            exchange.report("sweep", Outcome())  # if the disk kept the jobs from reporting, this raises the true cause
        if failure and not exchange.interrupted and not any(outcomes):
            raise EvalspecError(f"Hydra could not launch the jobs: {failure}")
        lost = Outcome() if exchange.interrupted else Outcome(error=f"the job was lost. {failure}")
        for job, outcome in zip(jobs, outcomes, strict=True):
            job.summary, job.error, job.disk_failed = astuple(outcome or lost)
        return exchange.interrupted
    finally:
        exchange.close()
        if not (exchange.path / ".submitit").exists():  # its jobs' logs are worth keeping
            shutil.rmtree(exchange.path, ignore_errors=True)


def _shares(jobs: list[Job]) -> list[list[Budget]]:
    """Jobs in other processes cannot see each other's spending, so each gets an equal part of a budget."""
    sharing = Counter(budget for job in jobs for budget in job.budgets)
    return [[replace(budget, most=budget.most / sharing[budget]) for budget in job.budgets] for job in jobs]


def _in_child(exchange: Exchange) -> None:
    """A signal makes a launcher kill its workers with their answers in flight, so it runs where none can reach it."""

    def interrupted(*_: object) -> None:
        if exchange.interrupted:
            raise KeyboardInterrupt
        exchange.interrupt()
        log.info(WAITING)

    command = [sys.executable, "-P", "-c", f"from {__name__} import _as_child; _as_child()", str(exchange.path)]
    with handled(interrupted), subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        try:
            child.wait()
        except KeyboardInterrupt:
            exchange.close()  # at which the jobs leave, and then the launcher
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_LEAVE)
            child.kill()
            raise


def _as_child() -> None:
    exchange = Exchange(Path(sys.argv[1]))
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # the workers inherit this

    def stop_when_orphaned() -> None:
        os.read(sys.stdin.fileno(), 1)
        exchange.interrupt()

    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    with contextlib.suppress(OSError):  # the sweep's own process finds out, and says so
        _multirun(exchange)


def _multirun(exchange: Exchange) -> None:
    """Hydra gets only the jobs' numbers, since its own grammar and interpolation would misread some overrides."""
    import hydra
    from hydra.core.config_store import ConfigStore

    if sys.version_info >= (3, 14):  # whose argparse refuses one of Hydra's help strings
        argparse.ArgumentParser._check_help = lambda *_: None
    place = str(exchange.path).replace("${", "\\${")
    quiet = [{"override hydra/job_logging": "none"}, {"override hydra/hydra_logging": "none"}]
    own = {"output_subdir": None, "job": {"chdir": False}, "run": {"dir": place}, "sweep": {"dir": place}}
    ConfigStore.instance().store("sweep", {"defaults": ["_self_", *quiet], "hydra": own, "exchange": place, "job": 0})
    handover = exchange.handover()
    sys.argv = ["evalspec", "-m", f"job=range({len(handover.model_folders)})", *handover.grid.for_hydra]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print a traceback and exit
    try:
        hydra.main(None, "sweep", version_base="1.3")(run_job)()
    except KeyboardInterrupt:
        exchange.interrupt()
    except Exception as error:
        if not exchange.closed:
            exchange.report("hydra", Outcome(error=redact(" ".join(str(error).split())[:600])))
