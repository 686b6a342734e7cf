"""The tools that an agent may call. The tool NAME is the subclass of `Tool` in NAME.py; read_file.py is a short one."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

from msgspec import UNSET
from msgspec.structs import asdict

from evalspec.sandbox import Sandbox
from evalspec.settings.agent import AgentSettings, BashSettings, ToolSettings
from evalspec.spec.load import Spec
from evalspec.support.errors import EvalspecError
from evalspec.tools.base import OUTSIDE_KEY, Function, Tool
from evalspec.tools.web.cache import Cache
from evalspec.tools.web.corpus import Corpus

if TYPE_CHECKING:
    from evalspec.tools.visit import Visit


class Toolbox:
    """The tools of an `agent` block, and what they have in common."""

    def __init__(self, agent: AgentSettings, spec: Spec, sandbox: Callable[[], Sandbox] = Sandbox) -> None:
        self.spec, self.sandbox = spec, sandbox
        self.replays = bool(agent.cache and agent.cache.mode == "replay")
        self.corpus: Corpus | None = None
        self.visit: Visit | None = None
        self.bash = BashSettings()  # for the container, which offers that tool itself
        self.tools: list[Tool[Any]] = []
        problems: list[str] = []
        for number, item in enumerate(agent.tools):
            try:
                self._add(item, number)
            except EvalspecError as error:
                problems += error.problems
        if problems:
            raise EvalspecError(*problems)
        self.uses_web = any(tool.uses_web for tool in self.tools)
        self.cache = Cache(Path(agent.cache.path), replay=self.replays) if agent.cache and self.uses_web else None

    def _add(self, item: str | ToolSettings, number: int) -> None:
        """An item of `agent.tools` is a name or {name: settings}."""
        given = {item: None} if isinstance(item, str) else asdict(item)
        name = next(name for name, settings in given.items() if settings is not UNSET)
        settings = given[name] or get_args(get_type_hints(ToolSettings)[name])[0]()
        path = f"agent.tools.{number}.{name}"
        if name != "bash":
            kind = getattr(importlib.import_module(f"{__name__}.{name}"), name.title().replace("_", ""))
            self.tools.append(kind(settings, path, self))
            return
        environment = self.spec.settings.environment
        if (not environment or environment.mcp) and "environment" not in self.spec.invalid_keys:
            fix = "Set environment.image, or remove the tool."
            raise EvalspecError(f"{self.spec.where(path)}: bash runs in a container. {fix}")
        self.bash = settings

    def outside_key(self) -> dict[str, object]:
        """The settings that can change a tool's results but are no part of a request, by their spec key."""
        return {
            f"{tool.path}.{name}": tool.written.get(name)
            for tool in self.tools
            for name in OUTSIDE_KEY
            if name not in tool.key()
        }

    def disclosures(self) -> Iterator[str]:
        for tool in self.tools:
            yield from tool.disclosures()
        if self.cache:
            yield from self.cache.disclosures()

    async def open(self, resources: AsyncExitStack) -> list[Function]:
        functions = [function for tool in self.tools for function in await tool.open(resources)]
        if repeated := [name for name, count in Counter(function.name for function in functions).items() if count > 1]:
            raise EvalspecError(*(f'agent.tools: two tools are called "{name}". Remove one.' for name in repeated))
        if self.cache:
            # Opened last and so closed first, while the connections of its calls in flight are still there.
            await resources.enter_async_context(self.cache.opened())
        return functions
