"""The tool through which an agent acts in a container."""

from typing import Any

from evalspec.environments.container.shell import Shell
from evalspec.tools.base import Context, Function
from evalspec.tools.calls import CallError

_DESCRIPTION = (
    "Run a command in bash, and get its output and exit code. The working folder, variables and background jobs last "
    "from call to call. There is no terminal and no input, and a command is stopped after {timeout:g} seconds, so "
    "start what takes longer in the background."
)
_PARAMETERS = {
    "type": "object",
    "properties": {"command": {"type": "string", "description": "The command, which may have several lines."}},
    "required": ["command"],
}


def bash(shell: Shell, timeout: float) -> Function:
    async def run(arguments: dict[str, Any], context: Context) -> str:
        command = arguments.get("command")
        if not isinstance(command, str) or "\0" in command:
            raise CallError('"command" must be a string, without null characters.')
        code, output, has_ended_shell = await shell.run(command, timeout)
        status = f"[timed out after {timeout:g} seconds, and was stopped]" if code is None else f"[exit code {code}]"
        if has_ended_shell:
            status += "\n[The shell has ended. A new one has its folder and variables.]"
        return output + ("\n" if output and not output.endswith("\n") else "") + status

    return Function("bash", _DESCRIPTION.format(timeout=timeout), _PARAMETERS, run)
