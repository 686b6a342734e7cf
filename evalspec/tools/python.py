"""python: the model's programs, run in the sandbox beside copies of the row's attachments."""

import asyncio
import base64
import mimetypes
import re
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from evalspec.sandbox import Ending, Outcome
from evalspec.settings.agent import PythonSettings
from evalspec.support.errors import RolloutError
from evalspec.support.limits import MB, PROGRAM_FILE_BYTES
from evalspec.tools.base import Context, Function, Tool
from evalspec.tools.calls import CallError

DESCRIPTION = (
    "Run a Python program and get what it prints. Nothing is kept from one call to the next, and there is no network. "
    "Files attached to the question are in the working folder."
)
PARAMETERS = {
    "type": "object",
    "properties": {"code": {"type": "string", "description": "The whole program. Print what you want to see."}},
    "required": ["code"],
}
_TAGGED = re.compile(r"\s*<code>(.*)</code>\s*", re.DOTALL)
_FENCED = re.compile(r"\s*```[\w+]*[ \t]*\r?\n(.*)```\s*", re.DOTALL)
_MOST_BYTES_PER_CHARACTER = 4


class Python(Tool[PythonSettings]):
    def prepare(self) -> None:
        self._sandbox = self.toolbox.sandbox()

    def key(self) -> dict[str, Any]:
        """Unlike another tool's, this timeout decides which of the model's calls succeed, and so does the sandbox."""
        return self.written | {"sandbox": [self._sandbox.prefix, self._sandbox.memory_mb]}

    def disclosures(self) -> Iterator[str]:
        yield f"run the model's code {self._sandbox.description}"

    def opens(self, file: str) -> bool:
        return True

    def introduce(self, files: Sequence[str]) -> str:
        return f"Attached, in the python tool's working folder: {', '.join(_by_name(files))}" if files else ""

    async def open(self, resources: AsyncExitStack) -> list[Function]:
        await self._sandbox.open(resources)
        return [Function("python", DESCRIPTION, PARAMETERS, self._run)]

    async def _run(self, arguments: dict[str, Any], context: Context) -> str:
        code = arguments.get("code")
        if not isinstance(code, str) or not code.strip():
            raise CallError('"code" must be the text of a program.')
        for wrapper in (_TAGGED, _FENCED):
            if wrapped := wrapper.fullmatch(code):
                code = wrapped[1]
        files = await asyncio.to_thread(_contents, context.files)
        room = self._sandbox.turn(code, self.settings.timeout, self.settings.max_chars * _MOST_BYTES_PER_CHARACTER)
        async with AsyncExitStack() as stack:
            with context.clock.stopped():
                turn = await stack.enter_async_context(room)
            outcome = await turn.run(files=files)
        return "\n".join(_report(outcome, self.settings.max_chars)) or "The program printed nothing. Use print()."


def _report(outcome: Outcome, max_chars: int) -> Iterator[str]:
    if outcome.output.strip():
        yield outcome.output[:max_chars].rstrip()
    if outcome.is_cut or len(outcome.output) > max_chars:
        yield f"[Cut here, after {max_chars} characters. Print less.]"
    if outcome.ending == Ending.RAISED:
        yield f"Error: the program raised an exception.\n{outcome.traceback.rstrip()}"
    elif outcome.ending == Ending.EXITED:
        yield f"[The program ended: {outcome.reason}.]"
    elif outcome.ending != Ending.FINISHED:
        yield f"Error: the program was stopped ({outcome.ending}): {outcome.reason}."


def _by_name(files: Sequence[str]) -> dict[str, str]:
    """Each attachment under a name of its own. An inline one has none yet, and two folders may hold the same."""
    named: dict[str, str] = {}
    for number, file in enumerate(files, 1):
        if file.startswith("data:"):
            media_type = re.split("[;,]", file.removeprefix("data:"), maxsplit=1)[0]
            name = f"attachment{number}{mimetypes.guess_extension(media_type) or ''}"
        else:
            name = Path(file).name
        while name in named:
            name = f"{number}-{name}"
        named[name] = file
    return named


def _contents(files: Sequence[str]) -> dict[str, bytes]:
    contents = {}
    for name, file in _by_name(files).items():
        try:
            if file.startswith("data:"):
                header, _, data = file.partition(",")
                contents[name] = base64.b64decode(data) if header.endswith(";base64") else unquote_to_bytes(data)
            elif Path(file).stat().st_size > PROGRAM_FILE_BYTES:
                raise ValueError(f"it is over the sandbox's limit of {PROGRAM_FILE_BYTES // MB} MB")
            else:
                contents[name] = Path(file).read_bytes()
        except (OSError, ValueError) as error:
            raise RolloutError(f"python: the attachment {name} cannot be read: {error}.") from None
    return contents
