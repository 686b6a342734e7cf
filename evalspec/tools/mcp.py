"""mcp: the tools of any MCP server, over stdio or streamable HTTP."""

import asyncio
import os
import shlex
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalspec.data.attachments import fingerprint
from evalspec.settings.agent import McpSettings
from evalspec.support import secrets
from evalspec.support.errors import EvalspecError, require
from evalspec.support.jsonio import digest
from evalspec.tools.base import Context, Function, Tool, sends
from evalspec.tools.calls import SessionExpired, shortened

if TYPE_CHECKING:
    from evalspec.tools.mcp_connection import Connection, Server

# Other files that a command names, such as a log or a database, may change as it runs.
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".rb", ".sh")


def is_script(path: Path) -> bool:
    return path.suffix in _SCRIPTS and os.path.isfile(path)  # noqa: PTH113 (which never raises)


def version_of(settings: McpSettings) -> list[object]:
    """What a command's results depend on besides its words: its scripts, and its variables that are no keys."""
    scripts = [fingerprint(word) for word in settings.command or () if is_script(Path(word))]
    return [scripts, {name: value for name, value in settings.env.items() if not secrets.SECRET_NAME.search(name)}]


def server_of(settings: McpSettings, block: str) -> "Server":
    require("mcp", "agent")
    from evalspec.tools.mcp_connection import Server

    return Server(settings, _label(settings), block)


def disclosure(settings: McpSettings) -> str:
    if settings.command:
        return f"start the MCP command {_label(settings)}" + ("" if settings.shared else ", once for each rollout")
    return sends("MCP calls", settings.api_key_env, _label(settings))


def _label(settings: McpSettings) -> str:
    """Each word is masked before it is quoted, which could change a key."""
    return secrets.redact(settings.url or "") or shlex.join(map(secrets.redact, settings.command or ()))


class Mcp(Tool[McpSettings]):
    def prepare(self) -> None:
        self.servers = [self.settings.url or self.name]
        if self.settings.command:
            self.servers.append(f"{self.name} (version {digest(version_of(self.settings))[:8]})")

    def key(self) -> dict[str, Any]:
        return {name: value for name, value in super().key().items() if name != "shared" or value}

    def disclosures(self) -> Iterator[str]:
        yield disclosure(self.settings)

    async def open(self, resources: AsyncExitStack) -> list[Function]:
        self._server = server_of(self.settings, "agent.tools")
        async with AsyncExitStack() as listing:
            first = await self._server.first_connection(resources if self.settings.shared else listing)
        if not first.tools:
            raise EvalspecError(f"agent.tools.mcp: {self._server.label} has no tools. Use another server.")
        functions = first.functions(self._call_common)
        if not self.settings.shared:
            return [replace(function, start_session=self._start_session) for function in functions]
        self._common, self._resources, self._renewing = first, resources, asyncio.Lock()
        return functions

    async def _start_session(self, resources: AsyncExitStack) -> list[Function]:
        fix = f"If it cannot have several sessions at once, set concurrency=1 or {self.path}.shared=true."
        connection = await self._server.connect(resources, fix)
        return connection.functions(partial(_call, connection))

    async def _call_common(self, name: str, arguments: dict[str, Any], context: Context) -> str:
        connection = self._common
        try:
            return await _call(connection, name, arguments, context)
        except SessionExpired:
            async with self._renewing:
                if self._common is connection:  # otherwise another call has renewed it
                    self._common = await self._server.connect(self._resources)
        return await _call(self._common, name, arguments, context)


async def _call(connection: "Connection", name: str, arguments: dict[str, Any], context: Context) -> str:
    return shortened(await connection.call(name, arguments)) or "The tool returned nothing."
