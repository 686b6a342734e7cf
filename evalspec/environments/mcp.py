"""An environment that lives in an MCP server, with a session for each rollout."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from evalspec.core.records import Message, Sample, Verification
from evalspec.environments.base import Environment, Instance, room_at
from evalspec.rules.rewards import read_reward
from evalspec.spec.load import Spec
from evalspec.support import jsonio
from evalspec.support.errors import EvalspecError, RolloutError, did_you_mean
from evalspec.support.shipped import CONF
from evalspec.tools.base import Context
from evalspec.tools.calls import CallError, shortened
from evalspec.tools.mcp import disclosure, is_script, server_of, version_of

if TYPE_CHECKING:
    from evalspec.tools.mcp_connection import Connection

_OURS = ("reset", "verify")
_KEYS = ("mcp", "ends_on", "concurrency")
_ROWS_TO_SEARCH = 200  # for a tool that only some rows have
_ROWS_TO_TRY = 50


class McpEnvironment(Environment):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        assert self.settings.mcp
        self._mcp = mcp = self.settings.mcp
        if mcp.shared:
            place = spec.where("environment.mcp.shared")
            raise EvalspecError(f"{place}: an environment is made anew for each rollout. Remove shared.")
        for name in self.settings.__struct_fields__:
            if name not in _KEYS:
                spec.unused(f"environment.{name}", "it is for a container", by=("environment.mcp",))
        command = mcp.command and _located(mcp.command, spec.place("environment.mcp.command").folder)
        self._located = msgspec.structs.replace(mcp, command=command)
        self._version = version_of(self._located)
        self.address = mcp.url
        self._limit = self.settings.concurrency or spec.settings.concurrency

    def identity(self) -> object:
        return [self._mcp.command, *self._version]

    def key(self, sample: Sample) -> object:
        return sample.row

    def disclosures(self, samples: Sequence[Sample]) -> Iterator[str]:
        yield disclosure(self._located)

    async def open(self, resources: AsyncExitStack, samples: Sequence[Sample]) -> None:
        self._server = server_of(self._located, "environment")
        async with AsyncExitStack() as session:
            connection = await self._server.first_connection(session)
            if not connection.is_session and self._limit != 1:
                raise EvalspecError(
                    f"{self.spec.where('environment.mcp')}: {self._server.label} keeps no sessions, so rollouts would "
                    "change each other's state. If its reset starts afresh, set environment.concurrency=1."
                )
            names = await self._tool_names(_Session(connection), samples)
        self.verifies = "verify" in names
        offered = sorted(names.difference(_OURS))
        problems = [
            f'{self.spec.where(key)}: the environment has no tool "{name}". {did_you_mean(name, offered)}'
            for key, name in self._unknown(names)
        ]
        if problems:
            raise EvalspecError(*problems)

    async def _tool_names(self, session: "_Session", samples: Sequence[Sample]) -> set[str]:
        """A server may list some tools only after a reset, so rows are tried until those that the spec names show."""
        names = session.names
        for sample in samples[:_ROWS_TO_SEARCH] if "reset" in names else ():
            if "verify" in names and not self._unknown(names):
                break
            try:
                await session.reset(sample)
            except RolloutError as error:
                raise EvalspecError(f"{sample.place}: {error} Correct the row or the server.") from None
            names |= session.names
        return names

    def _unknown(self, names: set[str]) -> list[tuple[str, str]]:
        """The tools that the spec names and the server lacks, each with its key."""
        user, offered = self.spec.settings.user, names.difference(_OURS)
        unknown = [("environment.ends_on", name) for name in self.settings.ends_on if name not in offered]
        patterns = user.tools if user else []
        return unknown + [("user.tools", own) for own in patterns if not any(fnmatchcase(n, own) for n in offered)]

    async def start(self, sample: Sample, resources: AsyncExitStack) -> Instance:
        is_shared = self.address and self._limit == 1  # then the server may have one state for all
        await resources.enter_async_context(room_at(self.address if is_shared else self, self._limit))
        fix = "If it cannot have several sessions at once, set environment.concurrency=1."
        session = _Session(await self._server.connect(resources, fix))
        await session.reset(sample)
        return session

    async def smoke_test(self, samples: Sequence[Sample]) -> str:
        if not self.verifies:
            return "The environment opens."
        rewards = await self._idle_rewards(samples[:_ROWS_TO_TRY])
        return f"Doing nothing scores {sum(rewards) / len(rewards):.1%} on {len(rewards):,} of {len(samples):,} tasks."


class _Session(Instance):
    def __init__(self, connection: "Connection") -> None:
        self._connection = connection

    @property
    def names(self) -> set[str]:
        return {function.name for function in self._connection.functions(self._call)}

    async def reset(self, sample: Sample) -> None:
        if "reset" in self.names:
            self.system = await self._call_ours("reset", row=sample.row)
            await self._connection.list_again()
        self.functions = [each for each in self._connection.functions(self._call) if each.name not in _OURS]

    async def verify(self, messages: list[Message], termination: str) -> Verification:
        if "verify" not in self.names:
            return Verification()
        text = await self._call_ours("verify", messages=messages, termination=termination)
        try:
            reward, values = read_reward(text)
        except ValueError:
            raise RolloutError(f"the environment's verify gave no reward: {text[:200]!r}.") from None
        return Verification(reward, values or None, log=shortened(text) if text.lstrip().startswith("{") else "")

    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> str:
        """A benchmark's results reach the model as they are, even empty ones."""
        try:
            return shortened(await self._connection.call(name, arguments))
        except CallError as error:
            raise CallError(str(error).removeprefix("Error: ")) from None

    async def _call_ours(self, name: str, **arguments: object) -> str:
        schema = next(tool.input_schema for tool in self._connection.tools if tool.name == name)
        if schema.get("additionalProperties") is False:
            arguments = {key: value for key, value in arguments.items() if key in schema.get("properties", ())}
        plain = jsonio.loads(msgspec.json.encode(arguments, enc_hook=str))
        try:
            return await self._connection.call(name, plain)
        except CallError as error:
            raise RolloutError(self._connection.server.masked(f"the environment's {name} failed: {error}")) from None


def _located(command: list[str], folder: Path) -> list[str]:
    """With the scripts that lie beside the spec. A shipped one needs the Python that has our libraries."""
    words = [str((folder / word).absolute()) if is_script(folder / word) else word for word in command]
    if words[0] == "python" and (folder.absolute().is_relative_to(CONF) or not shutil.which("python")):
        words[0] = sys.executable
    return words
