"""The proof that a task can be solved: its solution earns 1, in a container of its own."""

import math
from contextlib import aclosing
from pathlib import Path

from evalspec.core.records import Verification
from evalspec.environments.container.box import Box, apart, failure
from evalspec.environments.container.engine import PATIENCE, Engine, cache_folder
from evalspec.environments.container.output import ending
from evalspec.environments.container.shell import Outcome, Shell
from evalspec.environments.container.tasks import Task
from evalspec.environments.container.verification import verify
from evalspec.support.disk import holding
from evalspec.support.errors import RolloutError
from evalspec.support.jsonio import digest

# It fails if any process runs but the container's first, those that the engine started, and their shells.
_NO_JOBS = """
for folder in /proc/[0-9]*; do
  read -r line <"$folder/stat" && mapfile -d '' words <"$folder/cmdline" || continue
  fields=(${line##*) })
  [[ ${fields[0]} == Z || ${fields[1]} == 0 || ${words[*]} == 'bash --norc' ]] || exit 1
done
"""
_WITH_JOBS, _WITHOUT_JOBS = "with jobs", "without jobs"
_PROOF_VERSION = 2  # raise it when a cached proof no longer means the same


class Proofs:
    """A pass is kept in the cache, and a failure only for this command."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tried: dict[Path, str | RolloutError] = {}

    async def require(self, task: Task, image: str, *, trust_cache: bool = True) -> bool:
        """Whether it is proven that the verifier needs no process to be left running.

        Raises RolloutError if the task has a solution that does not pass.
        """
        if not (task.solution and task.verify):
            return False
        path = cache_folder("proofs") / digest(_PROOF_VERSION, image, task.key(), task.solution.key())
        async with holding(path.with_suffix(".lock")):
            if path not in self._tried and not (trust_cache and path.exists()):
                path.unlink(missing_ok=True)
                try:
                    self._tried[path] = proof = await self._solve(task, image)
                    path.write_text(proof)
                except RolloutError as error:
                    self._tried[path] = error
            if isinstance(found := self._tried.get(path) or path.read_text(), RolloutError):
                raise RolloutError(f"the task's own solution does not pass: {found}")
        return found == _WITHOUT_JOBS

    async def _solve(self, task: Task, image: str, *, may_end_jobs: bool = True) -> str:
        """Says whether it passes once the processes that it has left running are ended."""
        step = task.solution
        assert step
        async with aclosing(Box(self._engine, task)) as box:
            await box.start(image)
            await box.copy(step.copy)
            shell = box.shell(step.user, step.env)
            # One of the image or the setup must be spared, since the task may be to use it or to stop it.
            ends_jobs = may_end_jobs and not await _has_jobs(shell)
            solved = await shell.run(apart(step.run), step.timeout)
            may_need_jobs = ends_jobs and await _has_jobs(shell)
            try:
                _require_full_reward(await verify(box, ends_jobs=ends_jobs), solved)
                return _WITHOUT_JOBS if ends_jobs else _WITH_JOBS
            except RolloutError:
                if not may_need_jobs:
                    raise
        return await self._solve(task, image, may_end_jobs=False)


async def _has_jobs(shell: Shell) -> bool:
    return (await shell.run(f"({_NO_JOBS})", PATIENCE)).code != 0


def _require_full_reward(verification: Verification, solved: Outcome) -> None:
    if not math.isclose(reward := verification.reward or 0, 1, abs_tol=1e-6):
        own = "" if solved.code == 0 else f"\nThe solution {failure(solved.code)}:\n{ending(solved.output)}"
        raise RolloutError(f"it earns {reward:g}. The verifier's log ends:\n{ending(verification.log)}{own}")
