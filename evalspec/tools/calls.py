"""What all tools share: reading a model's arguments, batches, and what may go back to the model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from evalspec.support import jsonio, secrets
from evalspec.support.errors import RolloutError

LONGEST_BATCH = 10
LONGEST_RESULT = 100_000
_LONGEST_QUOTED_LIST = 20_000  # the JSON5 parser is slow
OFFSET = {"type": "integer", "description": "The character to start at, to read on after text was cut. Default 0."}


class CallError(Exception):
    """A bad call, or a page or file that cannot be read. The model is told, and the rollout goes on."""


class TransientError(CallError):
    """A page that cannot be had now, but may be later."""


class Unreachable(TransientError):
    """A site that gave no answer at all: the link is dead, or this machine has no network."""


class SessionExpired(RolloutError):
    """The server has forgotten a rollout's session, with all its state."""


def masked(text: str, keys: Iterable[str]) -> str:
    return jsonio.well_formed(secrets.mask(text, keys))


def shortened(text: str) -> str:
    if len(text) <= LONGEST_RESULT:
        return text
    return f"{text[:LONGEST_RESULT]}\n\n[Cut here, after {LONGEST_RESULT} of {len(text)} characters.]"


def batch_schema(name: str, description: str, **optional: dict[str, str]) -> dict[str, Any]:
    """The parameters of a tool whose one required argument is a list of texts."""
    texts = {"type": "array", "items": {"type": "string"}, "description": f"{description} At most {LONGEST_BATCH}."}
    return {"type": "object", "properties": {name: texts, **optional}, "required": [name]}


def batch_of(arguments: dict[str, Any], name: str) -> list[str]:
    """An argument that is one text or a list of them."""
    value = arguments.get(name)
    items = value if isinstance(value, list) else [value]
    if len(items) == 1:
        items = _quoted_list(items[0]) or items
    if not items or not all(isinstance(item, str) and item.strip() for item in items):
        raise CallError(f'"{name}" must be a string or a list of strings, none of them empty.')
    if len(items) > LONGEST_BATCH:
        raise CallError(f'"{name}" has {len(items)} items. Send at most {LONGEST_BATCH} in one call.')
    return list(dict.fromkeys(str(item).strip() for item in items))


def _quoted_list(value: object) -> list[str] | None:
    """The texts of a list that came as one string, in JSON or in Python's notation, as models often send it."""
    if isinstance(value, str) and value.strip().startswith("[") and len(value) <= _LONGEST_QUOTED_LIST:
        import json5

        with suppress(ValueError, RecursionError):
            items = json5.loads(value, strict=False)
            if all(isinstance(item, str) for item in items):
                return [jsonio.well_formed(item) for item in items]
    return None


def offset_of(arguments: dict[str, Any]) -> int:
    digits = str(arguments.get("offset") or 0).removesuffix(".0")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 12):
        raise CallError('"offset" must be a whole number, 0 or more.')
    return int(digits)


async def run_batch(items: Sequence[str], run: Callable[[str], Awaitable[str]]) -> str:
    """The results for all items, in order. One that fails does not cost the model the others."""

    async def labelled(item: str) -> str:
        try:
            return f"# {item}\n\n{await run(item)}"
        except CallError as error:
            return f"Error: {item[:200]}: {error}"

    return "\n\n---\n\n".join(await all_of(map(labelled, items)))


async def all_of(calls: Iterable[Awaitable[str]]) -> list[str]:
    """Runs them at once. The first to raise ends the others."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def cause(error: BaseException) -> str:
    """A short reason, also for errors that have no message, come in groups, or leave the detail to their cause."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    reason, detail = str(error) or type(error).__name__, str(error.__cause__ or "")
    return (reason if detail in reason else f"{reason} ({detail})")[:500]
