"""What a container shows once its agent has ended: the collected output, and the verifier's reward."""

import json
import re
from pathlib import PurePosixPath
from shlex import join

from evalspec.core.records import Verification
from evalspec.environments.container.box import END_ALL_PROCESSES, Box, apart, failure
from evalspec.environments.container.engine import PATIENCE
from evalspec.environments.container.output import ending
from evalspec.environments.container.shell import Shell
from evalspec.environments.container.tasks import Step
from evalspec.rules.rewards import read_reward
from evalspec.support import jsonio
from evalspec.support.errors import RolloutError

_NOT_FOUND = 127
_MOST_COLLECTED = 5_000_000
_ERRORS = "/dev/shm/.collect.errors"
# Whatever planted a reward may write it again, so then nothing of the agent's is left running.
_CLEAR_REWARDS = """
for file in {files}; do
  if [ -e "$file" ] || [ -L "$file" ]; then {end_all}; rm -rf "$file" || exit; fi
done
for folder in {folders}; do
  [ -d "$folder" ] || {{ rm -f "$folder"; mkdir -p "$folder" && chmod 777 "$folder"; }} || exit
done
"""


async def verify(box: Box, *, ends_jobs: bool) -> Verification:
    """Raises RolloutError if there is a verifier and it gives no reward."""
    task = box.task
    # First, or the copied tests would be part of it.
    collected, note = await _collect(box) if task.collect else (None, "")
    if not (step := task.verify):
        return Verification(log=note, collected=collected)
    if ends_jobs:  # or one could wait for the verifier, and change its tests or its reward
        await box.as_root("end the agent's processes", f"{END_ALL_PROCESSES}; :")
    await box.copy(step.copy)
    if step.reward:
        folders = join({str(PurePosixPath(file).parent) for file in step.reward})
        script = _CLEAR_REWARDS.format(files=join(step.reward), folders=folders, end_all=END_ALL_PROCESSES)
        await box.as_root("delete the reward files", script)
    shell = box.shell(step.user, step.env)
    code, log, was_cut_off = await shell.run(apart(step.run), step.timeout)
    try:
        if was_cut_off:
            raise ValueError(f"took over {step.timeout:g} s" if code is None else "was killed")
        if step.reward:
            reward, values = numbers_in(await _reward_text(shell, step))
        elif code == _NOT_FOUND and not task.solution:
            raise ValueError("did not find a command, and no solution shows that this is the agent's doing")
        else:
            reward, values = float(code == 0), {}
    except ValueError as error:
        raise RolloutError(f"the verifier {error}. Its log ends:\n{ending(log)}") from None
    return Verification(reward, values or None, note + log, collected)


def numbers_in(text: str) -> tuple[float, dict[str, float]]:
    """The reward and the other named numbers. Raises ValueError, which completes "the verifier"."""
    try:
        given = jsonio.loads(text) if text.lstrip().startswith("{") else {"reward": float(text)}
        if len(given) == 1:  # a lone number is the reward, whatever its name
            given |= {"reward": next(iter(given.values()))}
        return read_reward(json.dumps(given))
    except ValueError:
        raise ValueError(f'wrote {text[:80]!r}, which is neither a number nor JSON with a "reward"') from None


async def _reward_text(shell: Shell, step: Step) -> str:
    """In tags, since a job that the verifier left running may be writing too."""
    script = f"""for file in {join(step.reward)}; do
        [ -f "$file" ] && printf '<reward>%s</reward>' "$(<"$file")" && break
    done"""
    if found := re.search("<reward>(.*)</reward>", (await shell.run(script, PATIENCE)).output, re.DOTALL):
        return found[1]
    raise ValueError(f"wrote no reward to {' or '.join(step.reward)}")


async def _collect(box: Box) -> tuple[str, str]:
    """The output, and a note for the log. It may fail by the agent's doing, which must not spare it its score."""
    shell = box.shell(box.task.user, max_chars=_MOST_COLLECTED)
    code, output, was_cut_off = await shell.run(f"{apart(box.task.collect)} 2>{_ERRORS}", PATIENCE)
    if code == 0:
        return output, ""
    problem = f"environment.collect {failure(code)}: {ending((await shell.run(f'cat {_ERRORS}', PATIENCE)).output)}"
    if was_cut_off or code == _NOT_FOUND or not (output or box.task.verify):
        raise RolloutError(problem)
    return output, f"{problem}\n"
