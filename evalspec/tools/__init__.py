"""The tools an agent may call. Each is a module here whose `open_tool(**settings)` yields its functions."""

import importlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Protocol

from evalspec.errors import EvalspecError, did_you_mean
from evalspec.tools.formats import can_read

__all__ = ["Tool", "can_read", "open_tools"]

NAMES = ("search", "visit", "read_file", "mcp")


class Tool(Protocol):
    name: str
    description: str
    parameters: dict[str, Any]

    async def call(self, arguments: dict[str, Any], files: Sequence[Path]) -> str:
        """Text for the model. `files` are the row's attachments. Raises RolloutError if the tool itself is down."""
        ...


@asynccontextmanager
async def open_tools(entries: Sequence[str | dict[str, dict[str, Any]]]) -> AsyncIterator[list[Tool]]:
    """The tools of a spec's `agent.tools`, where an entry is a name or {name: settings}."""
    tools: list[Tool] = []
    async with AsyncExitStack() as stack:
        for entry in entries:
            name, settings = (entry, {}) if isinstance(entry, str) else next(iter(entry.items()))
            if name not in NAMES:
                raise EvalspecError(f'agent.tools: there is no tool "{name}". {did_you_mean(name, NAMES)}')
            given = {key: value for key, value in (settings or {}).items() if value is not None}
            tools += await stack.enter_async_context(importlib.import_module(f"{__name__}.{name}").open_tool(**given))
        if repeated := [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]:
            raise EvalspecError(*(f'agent.tools: two tools are called "{name}". Remove one.' for name in repeated))
        yield tools
