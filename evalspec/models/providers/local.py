"""A model that llama.cpp serves on loopback for the length of the run."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from evalspec.models import local
from evalspec.models.providers.compatible import Http
from evalspec.models.providers.daemons import Daemons
from evalspec.models.transport import Response


class Provider(Http):
    is_remote = False

    def __init__(self, block: dict[str, Any], key: str, place: str, folder: Path) -> None:
        super().__init__(use_proxy=False)
        name = block["name"].removeprefix("local:")
        self._name = str(folder / name) if (folder / name).is_file() else name
        local.check(self._name)
        # In place of a URL, whose port differs in every run: a file that is replaced brings the warning about reuse.
        file = Path(self._name)
        self.urls = [f"local:{file.name}@{file.stat().st_mtime:.0f}" if file.is_file() else "local"]
        self.slots = local.SLOTS

    async def _open(self, resources: AsyncExitStack) -> None:
        server = local.serve(self._name)
        # A daemon, so that Ctrl-C need not wait for a download. A server that starts after all is then stopped.
        started = Daemons().submit(server.__enter__)
        resources.callback(
            started.add_done_callback, lambda _: started.exception() or server.__exit__(None, None, None)
        )
        self._url = await asyncio.wrap_future(started)
        await super()._open(resources)

    async def post(self, url: str, path: str, body: dict[str, Any]) -> Response:
        return await super().post(self._url, path, body)
