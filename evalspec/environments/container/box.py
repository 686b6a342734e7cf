"""One running container."""

import asyncio
import os
import tempfile
from asyncio.subprocess import Process
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from shlex import quote

from evalspec.environments.container.engine import PATIENCE, Engine
from evalspec.environments.container.output import CHUNK, Output, ending
from evalspec.environments.container.shell import Shell
from evalspec.environments.container.tasks import Files, Task
from evalspec.sandbox.children import stop
from evalspec.sandbox.pool import processors
from evalspec.support.errors import RolloutError

_READY = "evalspec: the container is ready"
# The first process ends with its input, and so the container ends with evalspec, however that is killed.
_KEEPER = f"trap '' HUP INT TERM; echo '{_READY}'; while read -r _; do :; done"
# It makes sure of the first process, since an engine can be set up to share the host's processes.
END_ALL_PROCESSES = f"""mapfile -d '' first </proc/1/cmdline; [[ ${{first[*]}} == *'{_READY}'* ]] && kill -KILL -1"""
_MOST_PROCESSES = 4096


class Box:
    def __init__(self, engine: Engine, task: Task) -> None:
        self.task, self._engine = task, engine
        self._name = f"evalspec-{os.urandom(8).hex()}"
        self._shells: list[Shell] = []
        self._keeper: Process | None = None
        self._reading: asyncio.Task[None] | None = None

    def shell(self, user: str = "", env: Mapping[str, str] = {}, max_chars: int = 20_000) -> Shell:
        """It stays open as long as the container, for the sake of its background jobs."""
        self._shells.append(Shell(self._engine, self._name, user, self.task.workdir, env, max_chars))
        return self._shells[-1]

    async def as_root(self, what: str, script: str) -> None:
        await self._engine.must(what, "exec", "--user=0", self._name, "bash", "-c", script)

    async def copy(self, copies: Mapping[str, Files]) -> None:
        for target, files in copies.items():
            if (parent := str(PurePosixPath(target).parent)) != "/":
                await self.as_root(f"make {parent}", f"mkdir -p {quote(parent)}")
            source = f"{files.path}/." if files.path.is_dir() else str(files.path)
            await self._engine.must(f"copy {files.path}", "cp", source, f"{self._name}:{target}")

    async def start(self, image: str) -> None:
        task = self.task
        options = [f"--name={self._name}", f"--label={self._engine.label}", "--rm", "--interactive", "--stop-timeout=0"]
        # With the same host name, a rollout that starts again gets the same results, and so reuses its replies.
        options += ["--hostname=sandbox", f"--pids-limit={_MOST_PROCESSES}"]
        options += [] if task.network else ["--network=none"]
        options += [f"--memory={task.memory_mb:.0f}m"] if task.memory_mb else []
        options += [f"--cpus={min(task.cpus, processors()):g}"] if task.cpus else []
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="evalspec-") as variables:
            variables.writelines(f"{name}={value}\n" for name, value in task.env.items())
            variables.flush()
            options += [f"--env-file={variables.name}"] if task.env else []
            self._keeper = await self._engine.spawn("run", *options, image, "bash", "-c", _KEEPER)
            await self._wait_until_ready(self._keeper)
        if task.setup:
            code, output, _ = await self.shell().run(apart(task.setup), task.build_timeout)
            if code != 0:
                raise RolloutError(f"environment.setup {failure(code)}. Its log ends:\n{ending(output)}")

    async def aclose(self) -> None:
        if self._keeper:
            await stop(self._keeper, 10)
            if self._keeper.returncode != 0:
                await self._engine.call("rm", "--force", "--volumes", self._name)
            self._keeper = None
        for shell in self._shells:
            await shell.close()
        if self._reading:
            self._reading.cancel()

    async def _wait_until_ready(self, keeper: Process) -> None:
        assert keeper.stdout
        output = Output()
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while _READY not in output.text and (data := await keeper.stdout.read(CHUNK)):
                    output.add(data)
        if _READY not in output.text:
            raise RolloutError(
                "the container did not start. Its image needs bash, and an entrypoint, if any, that runs its "
                f"arguments. The engine says: {ending(output.text)}"
            )
        self._reading = asyncio.create_task(output.drain(keeper.stdout))  # what an entrypoint's services write


def apart(command: str) -> str:
    """The command in a shell of its own, whose `exit` and variables stay its own."""
    return f"bash -c {quote(command)}"


def failure(code: int | None) -> str:
    return "ran out of time" if code is None else f"ended with exit code {code}"
