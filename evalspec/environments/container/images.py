"""Each image is built or pulled once, however many rollouts, jobs and commands need it."""

import asyncio
import re
import time
from typing import NamedTuple

from evalspec.environments.container.engine import Engine, cache_folder
from evalspec.environments.container.output import Output, ending
from evalspec.environments.container.tasks import Task
from evalspec.support.disk import holding
from evalspec.support.errors import RolloutError, log
from evalspec.support.jsonio import digest

_LOCAL = "localhost/"  # no registry has these
_PROGRESS_SECONDS = 15


class Image(NamedTuple):
    id: str
    sources: list[str]  # the ids of those of its task's sources that the engine has


class Images:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._found: dict[str, Image | RolloutError] = {}

    async def of(self, task: Task) -> Image:
        """Raises RolloutError if the image cannot be had."""
        key = task.build.digest if task.build else task.image
        if key not in self._found:
            async with holding(cache_folder("images") / f"{digest(key)}.lock"):
                try:
                    self._found[key] = self._found.get(key) or await self._image(task)
                except RolloutError as error:
                    self._found[key] = error
        if isinstance(found := self._found[key], RolloutError):
            raise RolloutError(str(found))
        return found

    async def find(self, name: str) -> str | None:
        """Its id, if the engine has it."""
        code, output = await self._engine.call("image", "inspect", "--format={{.Id}}", name)
        found = re.search(r"^(?:sha256:)?([0-9a-f]{64})$", output, re.MULTILINE)
        return found[1] if found and code == 0 else None

    async def _image(self, task: Task) -> Image:
        if not task.build:
            found = await self.find(task.image) or await self._get(task.image, task)
            return Image(found, [found])
        name, sources = await self._name_of_build(task)
        if known := await self.find(name):
            return Image(known, sources)
        built = await self._get(name, task)
        name, sources = await self._name_of_build(task)  # the build may have pulled its base
        await self._engine.must(f"name {name}", "tag", built, name)
        return Image(built, sources)

    async def _name_of_build(self, task: Task) -> tuple[str, list[str]]:
        """With the ids of its bases, so that it is built again once one of them has changed."""
        assert task.build
        sources = [found for name in task.sources if (found := await self.find(name))]
        return f"{_LOCAL}evalspec:{digest(task.build.digest, sources)}", sources

    async def _get(self, name: str, task: Task) -> str:
        if task.build:
            offline = [] if task.build_network else ["--network=none"]
            arguments = ["build", "--force-rm", *offline, f"--tag={name}", str(task.build.path)]
            doing = f"Building {task.build.path}"
        elif name.startswith(_LOCAL):
            raise RolloutError(f"there is no image {name}. Build it, or correct environment.image.")
        else:
            offline, arguments, doing = [], ["pull", name], f"Pulling {name}"
        output = Output()
        progress = asyncio.create_task(_show_progress(doing, output))
        try:
            code, text = await self._engine.call(
                *arguments, timeout=task.build_timeout, output=output, downloads=not offline
            )
        finally:
            progress.cancel()
        if code is None:
            raise RolloutError(f"{doing} took over {task.build_timeout:g} s. Raise environment.build_timeout.")
        if code == 0 and (found := await self.find(name)):
            return found
        hint = " If it needs a network, set environment.build_network=true." if offline else ""
        raise RolloutError(f"{doing} failed.{hint} Its log ends:\n{ending(text)}")


async def _show_progress(doing: str, output: Output) -> None:
    log.info(f"{doing} ...")
    started = time.monotonic()
    while True:
        await asyncio.sleep(_PROGRESS_SECONDS)
        log.info(f"{doing}, {time.monotonic() - started:.0f} s: {ending(output.text).splitlines()[-1][:100]}")
