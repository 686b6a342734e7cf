"""What a tool is: an entry of `agent.tools` that, once open, offers functions to the model."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec.structs import asdict

from evalspec.core.records import Message, Reply
from evalspec.models.model import Model
from evalspec.settings.kinds import Block
from evalspec.spec.layer import Place
from evalspec.support import jsonio, secrets
from evalspec.support.errors import RolloutError
from evalspec.tools.calls import CallError, masked
from evalspec.tools.clock import Clock
from evalspec.tools.web.cache import CacheUse

if TYPE_CHECKING:
    from evalspec.tools import Toolbox

Settings = TypeVar("Settings", bound=Block)
Ask = Callable[[Model, list[Message]], Awaitable[Reply]]  # the reply is stored, counted and budgeted

# These settings are taken not to change what a tool returns, so they are left out of the key of an answer.
OUTSIDE_KEY = ("url", "env", "timeout")


@dataclass
class Context:
    """What the calls of one turn may use of their rollout, and what they report back to it."""

    question: str = ""
    files: Sequence[str] = ()  # the row's attachments, as paths or data: URIs
    ask: Ask | None = None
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
            raise type(error)(secrets.redact(jsonio.well_formed(str(error)))) from None
        return masked(text, secrets.named_keys())  # `redact` would also mask the ?key= of a link that the model needs


class Tool(Generic[Settings]):
    def __init__(self, settings: Settings, path: str, toolbox: "Toolbox") -> None:
        """`path` is its dotted key in the spec, such as agent.tools.0.search."""
        self.settings, self.path, self.toolbox = settings, path, toolbox
        self.name = path.rpartition(".")[2]
        # The settings that the spec gives a value.
        self.written = {key: value for key, value in asdict(settings).items() if toolbox.spec.is_set(f"{path}.{key}")}
        self.servers: list[str] = []  # their addresses or versions. Answers that rest on another are not reused unasked
        self.prepare()

    def prepare(self) -> None:
        """Raises EvalspecError for bad settings. It starts nothing, since `validate` runs it."""

    def place(self, setting: str) -> Place:
        return self.toolbox.spec.place(f"{self.path}.{setting}")

    def key(self) -> dict[str, Any]:
        """The settings that are part of a rollout's request. A change to one of them asks the questions again."""
        return {name: value for name, value in self.written.items() if name not in (*OUTSIDE_KEY, "api_key_env")}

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
