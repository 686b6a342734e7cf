"""The docker or podman command, and the removal of containers that their own command left behind."""

import asyncio
import os
import shlex
import shutil
import socket
from asyncio.subprocess import STDOUT, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evalspec.environments.container.output import Output, ending
from evalspec.sandbox.children import spawn, stop
from evalspec.support.disk import cache_dir, file_error
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.jsonio import digest

PATIENCE = 300  # seconds for what an engine does at once, unless the machine is very busy
_LABEL = "evalspec.owner"


class Engine:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._owner = os.urandom(8).hex()
        self.label = f"{_LABEL}={self._owner}"

    async def spawn(self, *arguments: str, downloads: bool = False) -> Process:
        # podman would hand the host's proxies, with their passwords, to the container.
        variables = {
            name: value for name, value in os.environ.items() if downloads or not name.lower().endswith("_proxy")
        }
        return await spawn([*self._command, *arguments], stderr=STDOUT, env=variables)

    async def call(
        self, *arguments: str, timeout: float = PATIENCE, output: Output | None = None, downloads: bool = False
    ) -> tuple[int | None, str]:
        """Its exit code, or None if its time ran out, and its output."""
        output = output or Output()
        process = await self.spawn(*arguments, downloads=downloads)
        assert process.stdin and process.stdout
        process.stdin.close()
        try:
            async with asyncio.timeout(timeout):
                await output.drain(process.stdout)
                return await process.wait(), output.text
        except TimeoutError:
            return None, output.text
        finally:
            await stop(process, 0)

    async def must(self, what: str, *arguments: str) -> None:
        """`what` completes "the engine could not"."""
        code, output = await self.call(*arguments)
        if code != 0:
            raise RolloutError(f"the engine could not {what}: {ending(output)}")

    @asynccontextmanager
    async def owning(self) -> AsyncIterator[None]:
        """A lock file stands for the containers with this one's label. One that nobody holds is a killed command's."""
        folder = cache_folder("owners", digest(socket.gethostname(), self._command))
        for path in folder.glob("*.owner"):
            with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=False):
                await self._remove_all(path)
        path = folder / f"{self._owner}.owner"
        with FileLock(path.with_suffix(".lock")):
            path.touch()
            try:
                yield
            finally:
                await self._remove_all(path)

    async def _remove_all(self, owner: Path) -> None:
        code, listed = await self.call("ps", "--all", "--quiet", f"--filter=label={_LABEL}={owner.stem}")
        if code == 0 and (ids := [line for line in listed.splitlines() if line.isalnum()]):
            code, _ = await self.call("rm", "--force", "--volumes", *ids)
        if code == 0:
            owner.unlink(missing_ok=True)
            owner.with_suffix(".lock").unlink(missing_ok=True)


async def find_engine(command: str | None, place: str) -> Engine:
    """The first that answers, since a docker command may have no daemon behind it."""
    faults = []
    for words in [shlex.split(command)] if command else [["docker"], ["podman"]]:
        if not shutil.which(words[0]):
            faults.append(f"{words[0]} is not installed")
            continue
        engine = Engine(words)
        code, output = await engine.call("ps", "--quiet", f"--filter=label={engine.label}")
        if code == 0:
            return engine
        faults.append(f"{words[0]} says: {ending(output)}")
    raise EvalspecError(
        f"{place}: no container engine works here ({'; '.join(faults)}). Install podman, as with apt install podman, "
        "or install and start Docker. environment.engine names another command."
    )


def cache_folder(*names: str) -> Path:
    folder = cache_dir().joinpath("containers", *names)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error(folder, error, "set EVALSPEC_CACHE to another folder") from None
    return folder
