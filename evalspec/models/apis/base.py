"""What an API is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from evalspec.core.finish_reasons import BROKEN, CALL, meaning_of
from evalspec.core.records import Message
from evalspec.models.streams import Stream

Body = dict[str, Any]


class ParsedReply(NamedTuple):
    """The assistant's message and why it ended. A finish reason that we do not know ends an answer, and is named."""

    message: Message
    ending: str
    unknown_reason: str = ""


class Api:
    """Messages and tools come and go in the chat API's shape, whatever is sent."""

    stream: type[Stream]
    stream_settings: Mapping[str, Any] = {"stream": True}

    def path(self, url: str) -> str:
        """What follows the server's URL."""
        raise NotImplementedError

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def write(self, messages: list[Message], settings: Body, tools: Sequence[Body]) -> Body:
        raise NotImplementedError

    def read(self, body: Body) -> ParsedReply:
        """Raises ValueError, LookupError, TypeError or AttributeError for a body that is no reply."""
        raise NotImplementedError


def parsed_reply(message: Message, reason: object) -> ParsedReply:
    """Raises ValueError if the finish reason shows that the message is not the model's whole reply."""
    meaning = "answer" if reason == "stop" or not reason else meaning_of(reason)
    if meaning == BROKEN:
        raise ValueError(f'the server broke off with "{reason}"')
    if message.get("refusal"):
        return ParsedReply(message, "refusal")
    if meaning == CALL:
        if not (message.get("tool_calls") or message.get("function_call")):
            raise ValueError("the model called a tool, and the server lost the call")
        return ParsedReply(message, "answer")
    return ParsedReply(message, meaning) if meaning else ParsedReply(message, "answer", str(reason)[:100])
