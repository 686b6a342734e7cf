"""What a tool is: an entry of `agent.tools` that, once open, offers functions to the model."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from msgspec.structs import asdict

from evalspec.core.records import Message, Reply
from evalspec.sandbox import Sandbox
from evalspec.settings.kinds import Block
from evalspec.settings.model import ModelSettings
from evalspec.spec.layer import Place
from evalspec.spec.load import Spec
from evalspec.support import jsonio, secrets
from evalspec.support.errors import RolloutError
from evalspec.tools.calls import CallError, masked
from evalspec.tools.clock import Clock
from evalspec.tools.web.cache import Cache, CacheUse
from evalspec.tools.web.corpus import Corpus

if TYPE_CHECKING:
    from evalspec.tools.visit import Visit

Settings = TypeVar("Settings", bound=Block)

# Asks the model that a tool has listed under this role. The reply is stored, counted and budgeted.
Ask = Callable[[str, list[Message]], Awaitable[Reply]]

# These settings are taken not to change what a tool returns, so they are left out of the key of an answer.
OUTSIDE_KEY = ("url", "env", "timeout")


@dataclass(frozen=True)
class Entry(Generic[Settings]):
    """One item of `agent.tools`. `path` is its dotted key in the spec, such as agent.tools.0.search."""

    name: str
    settings: Settings
    path: str
    spec: Spec

    @property
    def written(self) -> dict[str, Any]:
        """The settings that the spec gives a value."""
        return {name: value for name, value in asdict(self.settings).items() if self.spec.is_set(f"{self.path}.{name}")}

    def place(self, setting: str) -> Place:
        return self.spec.place(f"{self.path}.{setting}")


class ToolModel(NamedTuple):
    """A model of a tool's own, which the spec names at `key`."""

    key: str
    settings: ModelSettings
    sampling: dict[str, Any]


@dataclass
class Shared:
    """What the tools of one agent have in common."""

    sandbox: Callable[[], Sandbox]
    cache: Cache | None = None
    corpus: Corpus | None = None
    visit: "Visit | None" = None

    @property
    def replays(self) -> bool:
        return self.cache is not None and self.cache.replay


async def _no_model(role: str, messages: list[Message]) -> Reply:
    raise RolloutError(f"there is no {role} model to ask.")


@dataclass
class Context:
    """What the calls of one turn may use of their rollout, and what they report back to it."""

    question: str = ""
    files: Sequence[str] = ()  # the row's attachments, as paths or data: URIs
    ask: Ask = _no_model
    clock: Clock = field(default_factory=Clock)
    cache: CacheUse = field(default_factory=CacheUse)
    found: set[str] = field(default_factory=set)  # ids of the corpus's documents that the model was shown
    has_unreached: bool = False  # whether a visit could not reach its site


@dataclass
class Function:
    """What the model calls. `run` raises CallError for the model to read, and RolloutError if the tool is down."""

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any], Context], Awaitable[str]]
    # Its own keys, to mask besides the spec's. `redact` would also mask the ?key= of a link that the model needs.
    keys: set[str] = field(default_factory=set, repr=False)
    # If set, this one cannot be called. It starts a rollout's own session, and gives all the functions of that.
    start_session: Callable[[AsyncExitStack], Awaitable[list["Function"]]] | None = None
    changes_session: bool = False  # so that a new session needs its earlier calls again

    @property
    def schema(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    async def call(self, arguments: dict[str, Any], context: Context) -> str:
        """The text for the model."""
        try:
            text = await self.run(_valid_arguments(arguments), context)
        except CallError as error:
            text = f"Error: {error}"
        except RolloutError as error:
            raise type(error)(secrets.redact(masked(str(error), self.keys))) from None
        return masked(text, self.keys | secrets.named_keys())


class Tool(Generic[Settings]):
    """A subclass's `__init__` checks its settings and raises EvalspecError. It starts nothing: `validate` runs it."""

    def __init__(self, entry: Entry[Settings], shared: Shared) -> None:
        self.entry, self.settings, self.shared = entry, entry.settings, shared
        self.address: str | None = None  # of its server. Answers that rest on another are not reused unasked
        self.models: dict[str, ToolModel | None] = {}  # those that it asks, by role. None is the model under test

    def key(self) -> dict[str, Any]:
        """The settings that are part of a rollout's request. A change to one of them asks the questions again."""
        return {name: value for name, value in self.entry.written.items() if name not in (*OUTSIDE_KEY, "api_key_env")}

    def disclosures(self) -> Iterator[str]:
        """What the tool can do to the user's machine, for `validate` to disclose after "Running it will:"."""
        return iter(())

    @property
    def uses_web(self) -> bool:
        """Whether it has results for `agent.cache` to hold."""
        return False

    def opens(self, file: str) -> bool:
        """Whether the model can get at such an attachment through this tool."""
        return False

    def introduce(self, files: Sequence[str]) -> str:
        """A line to add to the question, which names those of the row's attachments that the tool opens."""
        return ""

    async def open(self, resources: AsyncExitStack) -> list[Function]:
        """Raises EvalspecError if something that it needs, such as a key, is missing."""
        raise NotImplementedError


def sends(what: str, variable: str | None, target: str) -> str:
    """A disclosure of what leaves the machine. `variable` holds the key that goes with it."""
    if variable:
        return f"send {what} and the key in {variable} to {target}"
    return f"send {what} to {target}"


def _valid_arguments(arguments: object) -> dict[str, Any]:
    """The arguments without the NaNs and lone surrogates that a request cannot hold."""
    try:
        value = jsonio.loads(json.dumps(arguments))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise CallError("the arguments must be a JSON object.")
    return value
