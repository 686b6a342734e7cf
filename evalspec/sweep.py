"""`run -m`: checks every job of a grid, then hands the jobs to Hydra's multirun and its launchers."""

import argparse
import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evalspec.compiler import compile_spec
from evalspec.disk import replace_file
from evalspec.errors import EvalspecError, log, require
from evalspec.models.providers import urls_of
from evalspec.runner.execute import execute_now
from evalspec.secrets import redact
from evalspec.spec.overrides import grid
from evalspec.store import folder
from evalspec.terminal import log_to_stderr, stdout_kept_clear

_INTERRUPTED = "interrupted"


class Job(NamedTuple):
    """`varied` are the overrides that tell it from the others. It has a summary or else an error."""

    varied: list[str]
    summary: dict[str, Any] | None
    error: str | None


def sweep(spec: str, arguments: Sequence[str], *, fresh: bool) -> tuple[list[Job], bool]:
    """The jobs in the grid's order, and whether the sweep was interrupted."""
    for_hydra = [argument for argument in arguments if argument.lstrip("+~").startswith(("hydra/", "hydra."))]
    jobs = grid([argument for argument in arguments if argument not in for_hydra])
    varied = [
        [redact(override) for n, override in enumerate(job) if len({other[n] for other in jobs}) > 1] for job in jobs
    ]
    _check_launcher(for_hydra)
    output, model_folders = _validate(spec, jobs)
    for model_folder in model_folders if fresh else ():
        folder.move_aside(model_folder)
    # Beside the runs, since a cluster's jobs share that disk but not the temporary folder.
    folder.create(output / ".sweeps")
    exchange = Path(tempfile.mkdtemp(dir=output / ".sweeps")).absolute()
    # Hydra gets only the jobs' numbers, since its own grammar and interpolation would misread some overrides.
    (exchange / "jobs.json").write_text(json.dumps([spec, str(Path.cwd()), jobs, varied]), encoding="utf-8")
    try:
        failure = _launch(exchange, len(jobs), for_hydra)
        interrupted = (exchange / _INTERRUPTED).exists()
        results = [exchange / f"{number}.json" for number in range(len(jobs))]
        if failure and not interrupted and not any(result.exists() for result in results):
            raise EvalspecError(f"Hydra could not launch the jobs: {failure}")
        lost = [None, "not run" if interrupted else f"the job was lost. {failure}"]
        outcomes = [json.loads(result.read_bytes()) if result.exists() else lost for result in results]
        return [Job(own, *outcome) for own, outcome in zip(varied, outcomes, strict=True)], interrupted
    finally:
        (exchange / "jobs.json").unlink()
        if not (exchange / ".submitit").exists():  # its jobs' logs are worth keeping
            shutil.rmtree(exchange, ignore_errors=True)


def _check_launcher(for_hydra: list[str]) -> None:
    for argument in for_hydra:
        key, _, name = argument.partition("=")
        if key.endswith("hydra/launcher") and (extra := name.partition("_")[0]) in ("joblib", "submitit", "ray"):
            require(f"hydra_plugins.hydra_{extra}_launcher", extra)


def _validate(spec: str, jobs: list[list[str]]) -> tuple[Path, list[Path]]:
    """The first job's output folder, and the model folders of all."""
    problems: list[str] = []
    output = Path()
    model_folders: dict[Path, None] = {}
    servers: dict[tuple[object, ...], set[str]] = {}
    for job in jobs:
        try:
            plan = compile_spec(spec, job)
        except EvalspecError as error:
            problems += error.problems
            continue
        output = output if model_folders else plan.path.parents[2]
        model_folders[plan.path.parent] = None
        for model in plan.models.values():
            # Jobs that would reuse each other's replies, and so hide any difference between the servers.
            same = (model.key, plan.path if model.key != "model" else plan.path.parent, plan.settings.get("shard"))
            if servers.setdefault(same, urls := set(urls_of(model.block))) != urls:
                problems.append(
                    f"Jobs differ in {model.key}.base_url alone, so all would reuse the first one's "
                    f'replies of "{model.block["name"]}". '
                    f"Give each server a preset with its own {model.key}.label, or pool them with "
                    f"{model.key}.base_url=[A,B]."
                )
    if problems:
        raise EvalspecError(*problems)
    return output, list(model_folders)


def _launch(exchange: Path, count: int, for_hydra: list[str]) -> str:
    """Run Hydra's sweep over the jobs' numbers. Returns what went wrong, if anything."""
    import hydra
    from hydra.core.config_store import ConfigStore

    if sys.version_info >= (3, 14):  # whose argparse refuses one of Hydra's help strings
        argparse.ArgumentParser._check_help = lambda *_: None
    place = str(exchange).replace("${", "\\${")
    quiet = [{"override hydra/job_logging": "none"}, {"override hydra/hydra_logging": "none"}]
    own = {"output_subdir": None, "job": {"chdir": False}, "run": {"dir": place}, "sweep": {"dir": place}}
    ConfigStore.instance().store("sweep", {"defaults": ["_self_", *quiet], "hydra": own, "exchange": place, "job": 0})
    argv, sys.argv = sys.argv, ["evalspec", "-m", f"job=range({count})", *for_hydra]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print a traceback and exit
    try:
        hydra.main(None, "sweep", version_base="1.3")(_job)()
    except KeyboardInterrupt:
        (exchange / _INTERRUPTED).touch()
    except Exception as error:
        return redact(" ".join(str(error).split())[:600])
    finally:
        sys.argv = argv
    return ""


def _job(config: Any) -> None:
    """Perhaps in another process or on another machine, so it reports through a file."""
    exchange, number = Path(config.exchange), int(config.job)
    if (exchange / _INTERRUPTED).exists():
        return
    spec, working_folder, jobs, varied = json.loads((exchange / "jobs.json").read_bytes())
    log_to_stderr()
    log.info(f"Job {number + 1} of {len(jobs)}: {' '.join(varied[number])}")
    outcome: list[Any]
    try:
        with contextlib.chdir(working_folder), stdout_kept_clear():
            plan = compile_spec(spec, jobs[number])
            outcome = [execute_now(plan, wait=True), None]
        if plan.halt.interrupted:
            (exchange / _INTERRUPTED).touch()
    except EvalspecError as error:
        outcome = [None, redact(str(error))]
    replace_file(exchange / f"{number}.json", [json.dumps(outcome).encode()])
