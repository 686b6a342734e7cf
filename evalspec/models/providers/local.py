"""A model that llama.cpp serves on loopback for the length of the run."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from evalspec.models import local
from evalspec.models.providers.compatible import Http
from evalspec.models.transport import Response


class Provider(Http):
    is_remote = False

    def __init__(self, block: dict[str, Any], key: str, place: str, folder: Path) -> None:
        super().__init__(use_proxy=False)
        name = block["name"].removeprefix("local:")
        self._name = str(folder / name) if (folder / name).is_file() else name
        local.check(self._name)
        self.urls, self.slots = ["local"], local.SLOTS  # its port differs in every run, and so identifies nothing

    async def _open(self, resources: AsyncExitStack) -> None:
        server = local.serve(self._name)
        self._url = await asyncio.to_thread(server.__enter__)
        resources.push(server)
        await super()._open(resources)

    async def post(self, url: str, path: str, body: dict[str, Any]) -> Response:
        return await super().post(self._url, path, body)
