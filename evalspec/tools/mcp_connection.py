"""Connections to an MCP server, through the official SDK, which is slow to import and comes with an extra."""

import asyncio
import json
import logging
import os
import re
import ssl
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing, nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from evalspec.settings.agent import McpSettings
from evalspec.support import secrets
from evalspec.support.containers import map_leaves
from evalspec.support.errors import EvalspecError, RolloutError
from evalspec.support.limits import REPLY_BYTES
from evalspec.tools.base import Function
from evalspec.tools.calls import CallError, SessionExpired, cause, masked, shortened

MOST_PAGES = 1000
SECONDS_TO_START = 30

# Without a handler, the SDK's log of every stray line that a server prints is a traceback in the user's terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Server:
    """`block` is the key that holds its settings, such as agent.tools. Raises EvalspecError if they are wrong."""

    def __init__(self, settings: McpSettings, label: str, block: str) -> None:
        is_command = settings.command and not (settings.url or settings.api_key_env)
        is_url = settings.url and not (settings.command or settings.env)
        if not (is_command or is_url):
            raise EvalspecError(f"{block}.mcp: give either command (and env), or url (and api_key_env).")
        self.settings, self.label, self._block = settings, label, block
        self.key = secrets.read_key(settings.api_key_env, f"{block}.mcp") if settings.api_key_env else ""
        self.keys = secrets.named_keys() | secrets.keys_in(settings.env)
        # Since 2026 the protocol has no sessions over HTTP, but most servers also speak one that has.
        self.mode = "legacy" if settings.url and not settings.shared else "auto"
        # Programs that all start at once could starve each other past their time to start.
        self._starting = asyncio.Semaphore(max(os.cpu_count() or 0, 4)) if settings.command else nullcontext()

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """One for all connections, since loading the certificates takes longer than a short episode."""
        return httpx2.create_ssl_context()

    async def first_connection(self, resources: AsyncExitStack) -> "Connection":
        """Comes before any other. Raises EvalspecError."""
        if self.mode == "legacy":
            with suppress(RolloutError):
                return await self.connect(resources)
            self.mode = "auto"
        fix = "Check url and api_key_env." if self.settings.url else "Check that the command runs from this folder."
        try:
            return await self.connect(resources, fix)
        except RolloutError as error:
            raise EvalspecError(f"{self._block}.{error}") from None

    async def connect(self, resources: AsyncExitStack, fix: str = "") -> "Connection":
        async with self._starting:
            connection = Connection(self)
            resources.push_async_callback(connection.aclose)
            if fault := await connection.start(max(self.settings.timeout, SECONDS_TO_START)):
                raise RolloutError(self.masked(f"mcp: cannot connect to {self.label}: {fault} {fix}"))
        return connection

    def masked(self, message: str) -> str:
        return secrets.redact(masked(message, self.keys))


class Connection:
    """The client lives in a task of its own: its task groups would cancel ours when the server fails, and would wrap
    every error that passes through them."""

    def __init__(self, server: Server) -> None:
        self.server, self._timeout = server, server.settings.timeout
        self.tools: list[mcp.Tool] = []
        self._session_id: str | None = None  # if an HTTP server gave one
        self._stderr = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")  # noqa: SIM115 (see `aclose`)
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._holder = asyncio.create_task(self._hold())

    @property
    def is_session(self) -> bool:
        """Whether the server can keep state for this connection alone."""
        return bool(self.server.settings.command) or self._session_id is not None

    async def start(self, seconds: float) -> str | None:
        """Waits until the server has listed its tools, or else says why it has not."""
        await asyncio.wait((self._ready, self._holder), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._ready.done():
            return None
        error = self._holder.exception() if self._holder.done() else None
        return self._with_stderr(cause(error) if error else f"no answer in {seconds:g} seconds")

    async def aclose(self) -> None:
        self._closing.set()
        if not self._ready.done():
            self._holder.cancel()
        with closing(self._stderr):
            # Shielded, so that a second Ctrl-C does not leave the server running.
            await asyncio.shield(asyncio.gather(self._holder, return_exceptions=True))

    def functions(self, call: Callable[..., Awaitable[str]]) -> list[Function]:
        """`call` takes a tool's name, and then what a function's `run` does."""
        keys, has_state = self.server.keys, self.is_session and not self.server.settings.shared
        return [
            Function(
                re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64],  # MCP allows dots and longer names; models' APIs do not
                masked(tool.description or "", keys),
                # A server may put its arguments into a schema, as a default or in a description.
                map_leaves(tool.input_schema, str, lambda text: masked(text, keys)),
                partial(call, tool.name),
                changes_session=has_state and not (tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in self.tools
        ]

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        """The whole text of the result. Raises CallError if the tool failed."""
        try:
            async with asyncio.timeout(self._timeout):
                result = await self._client.call_tool(name, arguments)
        except Exception as error:  # The SDK raises its own errors, pydantic's, anyio's and RuntimeError.
            raise await self._failure(error) from None
        text = "\n".join(map(_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        text = masked(text, self.server.keys)  # before it is cut, which could leave half a key
        if result.is_error:
            raise CallError(shortened(text) or "the tool failed.")
        return text

    async def list_again(self) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                await self._list_tools()
        except Exception as error:
            raise self._down(cause(error)) from None

    async def _hold(self) -> None:
        settings = self.server.settings
        async with AsyncExitStack() as stack:
            if settings.command:
                program, *arguments = settings.command
                # The SDK starts it in a session of its own, which a Ctrl-C in the terminal does not reach.
                parameters = mcp.StdioServerParameters(command=program, args=arguments, env=dict(settings.env))
                transport = mcp.stdio_client(parameters, errlog=self._stderr)
            else:
                http = httpx2.AsyncClient(
                    headers={"Authorization": f"Bearer {self.server.key}"} if self.server.key else {},
                    timeout=httpx2.Timeout(30, read=None),
                    limits=httpx2.Limits(max_connections=None),
                    event_hooks={"response": [self._on_response]},
                    verify=self.server.tls,
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(
                    str(settings.url), http_client=http, max_sse_event_size=REPLY_BYTES, keep_open_on_network_error=True
                )
            client = mcp.Client(transport, mode=self.server.mode, cache=None, validate_tool_results=False)
            self._client = await stack.enter_async_context(client)
            await self._list_tools()
            self._ready.set_result(None)
            await self._closing.wait()

    async def _on_response(self, response: httpx2.Response) -> None:
        status = response.status_code
        # The SDK would report these like an error of the tool's own, which goes back to the model.
        if response.request.method == "POST" and (status in (401, 402, 403, 408, 429) or status >= 500):
            raise httpx2.RequestError(f"HTTP {status}", request=response.request)
        self._session_id = response.headers.get(MCP_SESSION_ID, self._session_id)

    async def _list_tools(self) -> None:
        self.tools, cursor = [], None
        for _ in range(MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            self.tools += page.tools
            if not (cursor := page.next_cursor):
                return
        raise ValueError(f"its list of tools has more than {MOST_PAGES} pages")

    async def _failure(self, error: Exception) -> Exception:
        reason = f"no result in {self._timeout:g} seconds" if isinstance(error, TimeoutError) else cause(error)
        if isinstance(error, mcp.ConnectionClosedError):
            return self._down(reason)
        # A model's endless loop and a hung server look alike, until the server is asked something easy.
        if not isinstance(error, mcp.SessionNotFoundError):
            with suppress(Exception):
                async with asyncio.timeout(min(max(self._timeout, 2), 30)):
                    await self._client.list_tools()
                return CallError(masked(f"{reason}.", self.server.keys))
        # Many servers answer an unknown session with 400, where the protocol says 404.
        if self._session_id and isinstance(error, mcp.MCPError):
            return SessionExpired(self.server.masked(f"mcp: {self.server.label} keeps ending its sessions: {reason}."))
        return self._down(reason)

    def _down(self, reason: str) -> RolloutError:
        return RolloutError(self.server.masked(f"mcp: {self.server.label} is down: {self._with_stderr(reason)}"))

    def _with_stderr(self, reason: str) -> str:
        """As a sentence, and then the end of what the server wrote to stderr."""
        size = os.fstat(self._stderr.fileno()).st_size
        self._stderr.seek(max(size - 2000, 0))
        lines = self._stderr.read().splitlines()
        if size > 2000:
            del lines[:1]  # it may have lost its start
        return f"{reason}. Its stderr ends with: {' | '.join(lines[-3:])}" if lines else f"{reason}."


def _text(block: Any) -> str:
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri})"
    text = getattr(block.resource if block.type == "resource" else block, "text", None)
    return f"[The tool returned {block.type} content, which cannot be shown as text.]" if text is None else str(text)
