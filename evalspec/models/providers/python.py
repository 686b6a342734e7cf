"""The user's own function as a model: messages in, text or a transcript out."""

import asyncio
import contextlib
import copy
import inspect
import json
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalspec.core.records import Message, Origin, Reply, Request
from evalspec.models.daemons import Daemons
from evalspec.models.provider import HTTP_SETTINGS, ModelSetup, Provider
from evalspec.models.sampling import RequestSettings
from evalspec.models.usage import usage_of
from evalspec.support import jsonio
from evalspec.support.errors import EvalspecError, RolloutError, log
from evalspec.support.secrets import long_keys, mask, redact
from evalspec.support.usercode import describe, import_object, imports_digest, source_digest

_SECONDS_TO_CANCEL = 1


class Python(Provider):
    ignores = (*HTTP_SETTINGS, "sampling", "model.api_key_env", "model.headers", "model.stream")
    is_remote = False
    runs_user_code = True
    # Async functions share one loop, so that they can share clients. It is not the run's, which they could block.
    _loop: asyncio.AbstractEventLoop | None = None

    def __init__(self, setup: ModelSetup) -> None:
        super().__init__(setup)
        self._name = setup.name.removeprefix("python:")
        self._parameters: Mapping[str, inspect.Parameter] = {}
        self._threads = Daemons()

    def disclosure(self) -> str:
        return f"import and run the Python function {self.setup.name}"

    def prepare(self) -> None:
        setup = self.setup
        if setup.urls:
            raise EvalspecError(f"{setup.place}: a python: model takes no base_url. Name the server's model.")
        self._function = import_object(self._name, setup.place, setup.folder)
        if not callable(self._function) or setup.settings.api != "chat":
            raise EvalspecError(f"{setup.place}: {setup.name} must be a function of messages, with api left at chat.")
        with contextlib.suppress(ValueError):  # compiled functions may have no signature
            self._parameters = inspect.signature(self._function).parameters
        self.takes_files = "files" in self._parameters
        # A digest of the code takes the place of a URL, so that a judge's replies stand only for that code.
        code = (self._function, sys.modules[self._name.partition(":")[0]])
        own, imported = f"python:{jsonio.digest(*map(source_digest, code))[:8]}", imports_digest(*code)
        self.urls = [f"{own}+{imported[:8]}" if imported else own]

    async def send(self, request: Request, settings: RequestSettings, url: str) -> Reply:
        try:
            async with asyncio.timeout(self.setup.timeout):
                if inspect.iscoroutinefunction(self._function):  # none of it runs until it is awaited
                    result = self._call(request)
                else:
                    result = await asyncio.wrap_future(self._threads.submit(self._call, request))
                if inspect.isawaitable(result):
                    result = await self._in_own_loop(result)
        except TimeoutError:  # not a Fault: the function may still be running, so it is not called again
            raise RolloutError(f"no reply within the timeout of {self.setup.timeout:g} s") from None
        try:
            return _as_reply(result, request.messages)
        except Exception as error:
            raise RolloutError(redact(f"{self._name} returned no usable answer: {error}")) from None

    def _call(self, request: Request) -> Any:
        arguments: dict[str, Any] = {"files": [Path(file) for file in request.files]} if self.takes_files else {}
        # Where none are offered, the function keeps its default, which may be tools of its own.
        if (tools := self._parameters.get("tools")) and (request.tools or tools.default is tools.empty):
            arguments["tools"] = [{"type": "function", "function": copy.deepcopy(tool)} for tool in request.tools]
        try:
            return self._function(copy.deepcopy(request.messages), **arguments)
        except BaseException as error:
            raise RolloutError(redact(describe(error))) from None

    async def _in_own_loop(self, awaitable: Any) -> Any:
        async def call() -> Any:
            try:
                return await awaitable
            except BaseException as error:  # its exit() or CancelledError is no signal to the run
                return RolloutError(redact(describe(error)))  # if it were raised, asyncio would log it

        loop = Python._loop
        if loop is None:
            loop = Python._loop = asyncio.new_event_loop()
            loop.set_default_executor(Daemons())
            Daemons().submit(loop.run_forever)
        try:
            result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), loop))
        except asyncio.CancelledError:
            if await _is_blocked(loop):
                log.warning(f"{self._name} blocks its event loop, and so its other calls. Make it a plain def.")
                if Python._loop is loop:
                    Python._loop = None
            raise
        if isinstance(result, RolloutError):
            raise result
        return result


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=lambda: setattr(Python, "_loop", None))  # its thread stays with the parent


async def _is_blocked(loop: asyncio.AbstractEventLoop) -> bool:
    has_run = threading.Event()
    loop.call_soon_threadsafe(has_run.set)
    return not await asyncio.wrap_future(Daemons().submit(has_run.wait, _SECONDS_TO_CANCEL))


def _as_reply(result: Any, prompt: list[Message]) -> Reply:
    if isinstance(result, str):
        message = _without_keys({"role": "assistant", "content": result})
        return Reply(message, "answer", usage_of(None, prompt, message), Origin(), 0, response=message["content"])
    plain = json.loads(json.dumps(result, default=_plain))
    transcript = _without_keys(_new_messages(plain, prompt, type(result)))
    replies = [message for message in transcript if message["role"] == "assistant"]
    if not replies:
        raise ValueError("its transcript has no assistant message after the question")
    message = {"content": None, **replies[-1]}
    usage = usage_of(plain.get("usage") if isinstance(plain, dict) else None, prompt, message)
    ending = "refusal" if message.get("refusal") else "answer"
    return Reply(message, ending, usage, Origin(), 0, transcript, response=_without_keys(plain))


def _new_messages(result: Any, prompt: list[Message], kind: type) -> list[Message]:
    """Those after the prompt. `result` is a message, a list of them, or an object that has them under "messages"."""
    messages = result.get("messages", [result]) if isinstance(result, dict) else result
    if not isinstance(messages, list) or not all(map(_is_message, messages)):
        raise ValueError(f"its {kind.__name__} is neither text nor chat messages with a role and content")
    if messages[: len(prompt)] == prompt:
        return messages[len(prompt) :]
    if prompt[-1] in messages:  # it has put messages of its own first
        return messages[messages.index(prompt[-1]) + 1 :]
    return messages


def _without_keys(value: Any) -> Any:
    """The function may have read any key in the environment, and set more just now."""
    return jsonio.loads(mask(json.dumps(value), long_keys()))


def _plain(value: Any) -> Any:
    """The SDKs' messages are pydantic models."""
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else str(value)


def _is_message(value: Any) -> bool:
    has_role = isinstance(value, dict) and isinstance(value.get("role"), str)
    return has_role and isinstance(value.get("content"), str | list | None)
