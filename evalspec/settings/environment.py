"""The keys of an environment: a container, or an MCP server."""

from typing import Annotated

from msgspec import Meta

from evalspec.settings.agent import McpSettings
from evalspec.settings.kinds import LITERAL, WHOLE, Block, Concurrency, Count, Seconds, Text, Verbatim

Copies = Annotated[dict[str, Verbatim], LITERAL, WHOLE]
Variables = Annotated[dict[str, str], LITERAL] | Verbatim


class SolutionSettings(Block, frozen=True):
    shorthand = "run"

    run: Verbatim
    """The command that solves the task."""
    copy: Copies = {}
    """Files or folders to copy in first, each with its path in the container. A row with none has no solution."""
    env: Variables = {}
    """More environment variables for the command."""


class VerifySettings(Block, frozen=True):
    shorthand = "run"

    run: Verbatim
    """The command that checks the final state."""
    copy: Copies = {}
    """Files or folders to copy in once the agent has ended, each with its path in the container."""
    reward: Verbatim | Annotated[list[Verbatim], Meta(min_length=1)] | None = None
    """The file of the command's reward, or several, of which the first that exists counts. Unset, exit code 0 is 1."""
    timeout: Seconds | Verbatim = 600
    """Seconds for the command."""
    env: Variables = {}
    """More environment variables for the command."""
    user: Verbatim | None = None
    """Who runs it. By default the image's user."""


class EnvironmentSettings(Block, frozen=True):
    mcp: McpSettings | None = None
    """An MCP server that holds the state, with a session for each rollout. evalspec calls its reset and verify."""
    ends_on: list[Text] = []
    """The episode ends once one of these tools has run."""
    concurrency: Concurrency | None = None
    """The most environments at once. For containers, by default the number of processors."""
    engine: Text | None = None
    """The command that runs containers. By default docker, else podman."""
    image: Verbatim | None = None
    """The container's image. This and the texts below may be Jinja on the row."""
    build: Verbatim | None = None
    """A folder with a Dockerfile, for a row without an image."""
    build_network: bool | None = None
    """Whether the build has a network. By default it has one if the container does."""
    build_timeout: Seconds | Verbatim = 3600
    """Seconds to build or pull the image, and again for setup."""
    network: bool | Verbatim = False
    """Whether the container has a network."""
    workdir: Verbatim | None = None
    """Where commands start. By default the image's folder."""
    user: Verbatim | None = None
    """Who runs the agent's commands, the solution and collect. By default the image's user."""
    env: Variables = {}
    """Environment variables in the container, each of one line."""
    max_seconds: Seconds | Verbatim | None = None
    """The task's own limit for the agent and the solution. Setting agent.max_seconds overrides it for the agent."""
    memory_mb: Count | Verbatim | None = None
    """The container's memory limit."""
    cpus: Annotated[float, Meta(gt=0)] | Verbatim | None = None
    """How many processors the container may use."""
    setup: Verbatim | None = None
    """A command that runs before the agent starts."""
    solution: SolutionSettings | None = None
    """A known solution, which must earn 1 before the task is paid for. A bare value is its command."""
    verify: VerifySettings | None = None
    """What gives the reward. A bare value is its command."""
    collect: Verbatim | None = None
    """A command whose output is kept, and exported as collected, such as git diff."""
