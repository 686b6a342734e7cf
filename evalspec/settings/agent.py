"""The keys of an agent and of its tools."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from evalspec.settings.kinds import (
    KEEP_NULL,
    LITERAL,
    REQUIRED,
    AbsolutePath,
    Block,
    Count,
    PathOrName,
    Seconds,
    SecondsAsWritten,
    Text,
    Url,
    Variable,
    Verbatim,
    mark,
)
from evalspec.settings.model import ModelSettings, Sampling


class SearchSettings(Block, frozen=True):
    engine: Literal["searxng", "serper", "corpus"] | None = None
    """corpus if path is given, searxng if url is, else serper."""
    path: AbsolutePath | None = None
    """The corpus: a data file, glob or URL with the columns id, text and perhaps title."""
    url: Url | None = None
    """The engine's address."""
    api_key_env: Variable | None = None
    """The variable that holds the key; SERPER_API_KEY for Serper."""
    results: Count = 10
    """Results for each query."""


class VisitSettings(Block, frozen=True):
    allow_hosts: list[Text] = []
    """Hosts that may be visited although they are not public."""
    block_hosts: list[Text] = []
    """Hosts, with their subdomains, that may not be visited."""
    max_chars: Count | None = None
    """Characters read of a page; 20000 unless set, or 100000 if it is summarised."""
    timeout: Seconds = 30
    """Seconds to download a page, and again to read it."""
    model: ModelSettings | None = None
    """A model that summarises each page for the call's goal, with the same keys as model."""
    sampling: Sampling | None = None
    """That model's sampling keys."""
    prompt: PathOrName | None = None
    """A Jinja file that asks for the summary, or summary (shipped). Without model, the model under test writes it."""


class ReadFileSettings(Block, frozen=True):
    max_chars: Count = 50_000
    """Characters returned of a file."""


class PythonSettings(Block, frozen=True):
    timeout: Annotated[SecondsAsWritten, mark("maximum", 86_400)] = 30
    """Seconds of CPU time for a program."""
    max_chars: Annotated[int, Meta(ge=1, le=1_000_000)] = 20_000
    """Characters returned of a program's output."""


class BashSettings(Block, frozen=True):
    timeout: Seconds = 300
    """Seconds for a command."""
    max_chars: Annotated[int, Meta(ge=1, le=1_000_000)] = 20_000
    """Characters returned of a command's output, from its start and its end."""


class McpSettings(Block, frozen=True):
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    """The program and arguments of a server on stdio."""
    env: dict[str, str] = {}
    """Environment variables for that program."""
    url: Url | None = None
    """A server on streamable HTTP."""
    api_key_env: Variable | None = None
    """The variable that holds its bearer token."""
    shared: bool = False
    """One session for all rollouts, for a server without state. By default each has its own."""
    timeout: Seconds = 300
    """Seconds for a call."""


class ToolSettings(Block, frozen=True):
    """It has one key, whose value may be null."""

    search: SearchSettings | UnsetType | None = UNSET
    """Searches the web, or a local corpus."""
    visit: VisitSettings | UnsetType | None = UNSET
    """Reads a page or a PDF at a public address, or a document of the corpus."""
    read_file: ReadFileSettings | UnsetType | None = UNSET
    """Reads the row's own attachments."""
    python: PythonSettings | UnsetType | None = UNSET
    """Runs the model's programs in the sandbox, beside the row's attachments."""
    bash: BashSettings | UnsetType | None = UNSET
    """One shell for the rollout, in the environment's container."""
    mcp: McpSettings | UnsetType | None = UNSET
    """The tools of an MCP server."""


BareTool = Literal["search", "visit", "read_file", "python", "bash"]
Tool = BareTool | Annotated[ToolSettings, mark("minProperties", 1), mark("maxProperties", 1), KEEP_NULL]


class CacheSettings(Block, frozen=True):
    shorthand = "path"

    path: AbsolutePath
    """The cache's folder."""
    mode: Literal["record", "replay"] = "record"
    """record fetches what the cache lacks. replay fetches nothing, and a miss is that rollout's error."""


class AgentSettings(Block, frozen=True):
    shorthand = "preset"

    tools: Annotated[list[Tool], Meta(min_length=1), REQUIRED] = []
    """Each tool's name, alone or with settings. Optional with an environment or a user."""
    preset: Text | None = None
    """A file in agent/, beside the spec or shipped, such as research."""
    protocol: Literal["native", "tags"] = "native"
    """The API's own tool calling, or DeepResearch's text tags."""
    prompt: PathOrName | None = None
    """The system prompt: a Jinja file, or a shipped one's name. By default the protocol's."""
    no_answer: Literal["stop", "ask_again"] = "stop"
    """What follows a turn with neither a call nor <answer>, under protocol: tags."""
    cache: CacheSettings | None = None
    """Keeps searches and pages for all rollouts, jobs and runs that name it. A bare value is its path."""
    max_turns: Count = 100
    """Model turns in a rollout."""
    max_seconds: SecondsAsWritten = 9000
    """Seconds that a rollout may spend on its requests and tools."""
    max_context_tokens: Count = 110_000
    """Near this size the model is told to answer now."""


class UserSettings(Block, frozen=True):
    shorthand = "model"

    model: ModelSettings
    """The model that plays the user, with the same keys as model."""
    sampling: Sampling | None = None
    """That model's sampling keys."""
    prompt: PathOrName = "user"
    """A Jinja file with its system prompt, on brief, stop and row, or user for the shipped one."""
    opening: Verbatim = "Hi! How can I help you today?"
    """What the user is first told. The agent never sees it."""
    stop: Annotated[list[Text], LITERAL] = field(default_factory=lambda: ["###STOP###"])
    """The episode ends when the user's text contains one of these."""
    tools: list[Text] = []
    """The environment's tools that are the user's and not the agent's, as names or patterns such as phone_*."""
