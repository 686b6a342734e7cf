"""The user's own function as a model: messages in, text or a transcript out."""

import asyncio
import concurrent.futures
import copy
import inspect
import json
import threading
from pathlib import Path
from typing import Any

from evalspec.errors import EvalspecError, RolloutError
from evalspec.models.transport import Response, Transport
from evalspec.secrets import redact
from evalspec.usercode import describe, import_object, source_digest


class Provider(Transport):
    repeatable = is_remote = False

    def __init__(self, block: dict[str, Any], key: str, place: str, folder: Path) -> None:
        super().__init__()
        self._function = import_object(block["name"].removeprefix("python:"), place, folder)
        if not callable(self._function) or block["api"] != "chat":
            raise EvalspecError(f"{place}: {block['name']} must be a function of messages, with api left at chat.")
        self.takes_files = "files" in inspect.signature(self._function).parameters
        # Standing in for a URL, it brings the warning about reused answers when the code has changed.
        self.urls = [f"python:{source_digest(self._function)[:8]}"]

    async def post(self, url: str, path: str, body: dict[str, Any]) -> Response:
        messages = copy.deepcopy(body["messages"])
        arguments = {"files": [Path(file) for file in body.get("files", ())]} if self.takes_files else {}
        try:
            result = await self._call(messages, arguments)
            if inspect.isawaitable(result):
                result = await result
            return Response(200, {}, json.dumps(_as_body(result, body["messages"]), default=str).encode())
        except (Exception, SystemExit) as error:
            raise RolloutError(redact(describe(error))) from None

    def _call(self, messages: Any, arguments: dict[str, Any]) -> "asyncio.Future[Any]":
        """In a daemon thread of its own, so that a hung call holds up neither the others nor the exit."""
        done: concurrent.futures.Future[Any] = concurrent.futures.Future()
        done.set_running_or_notify_cancel()

        def call() -> None:
            try:
                done.set_result(self._function(messages, **arguments))
            except Exception as error:
                done.set_exception(RuntimeError(error) if isinstance(error, StopIteration) else error)
            except SystemExit as error:
                done.set_exception(RuntimeError(f"it called exit({error.code})"))

        threading.Thread(target=call, daemon=True).start()
        return asyncio.wrap_future(done)


def _as_body(result: Any, prompt: list[dict[str, Any]]) -> dict[str, Any]:
    """The function's result in the shape of a chat reply."""
    usage = result.get("usage") if isinstance(result, dict) else None
    if isinstance(result, str):
        return {"choices": [{"message": {"content": result}}]}
    messages = result.get("messages", [result]) if isinstance(result, dict) else result
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and "role" in message for message in messages
    ):
        raise TypeError(f"the function returned {type(result).__name__}, not text or a list of chat messages")
    transcript = messages[len(prompt) :] if messages[: len(prompt)] == prompt else messages
    replies = [message for message in transcript if message["role"] == "assistant"]
    if not replies:
        raise ValueError("the function's transcript has no assistant message")
    return {"choices": [{"message": replies[-1]}], "transcript": transcript, "usage": usage}
