"""The kinds of environment, one file each."""

from evalspec.environments.base import Environment
from evalspec.settings.agent import BashSettings
from evalspec.spec.load import Spec


def environment_of(spec: Spec, bash: BashSettings) -> Environment | None:
    """Raises EvalspecError for bad settings."""
    if not spec.settings.environment:
        return None
    if spec.settings.environment.mcp:
        from evalspec.environments.mcp import McpEnvironment

        return McpEnvironment(spec)
    from evalspec.environments.container import ContainerEnvironment

    return ContainerEnvironment(spec, bash)
