"""OpenAI's chat completions, which most servers speak, and the older completions that base models take."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from evalspec.core.finish_reasons import MALFORMED_CALL, meaning_of
from evalspec.core.records import Message, text_of
from evalspec.models.apis.base import Api, Body, ParsedReply, parsed_reply
from evalspec.models.faults import is_repeating
from evalspec.models.streams import Stream

_TEXTS = ("content", "reasoning", "reasoning_content", "refusal")
# The keys of a streamed event that tell of the whole response.
_ABOUT = ("model", "usage", "system_fingerprint", "provider", "openrouter_metadata")


class ChatStream(Stream):
    """It is complete once it has a finish reason. [DONE] proves nothing, since servers send it after errors too."""

    def __init__(self) -> None:
        super().__init__()
        self._body: Body = {}
        self._choice: Body = {}
        self._message: Message = {"role": "assistant", "content": None}
        self._completion: list[str] = []
        self._pieces: defaultdict[str, list[Any]] = defaultdict(list)

    def add(self, event: Body) -> None:
        for name in _ABOUT:
            if value := event.get(name):
                self._body[name] = value
        for choice in event.get("choices") or ():
            if _has_failed(choice):
                raise ValueError("the choice holds an error")
            if choice.get("text") is not None:
                self._completion.append(choice["text"])
            for name, value in (choice.get("delta") or {}).items():
                if value is None:
                    continue
                if name in _TEXTS or isinstance(value, list):
                    self._pieces[name].append(value)
                else:
                    self._message[name] = value
            if choice.get("finish_reason") not in (None, "", "null"):
                self._choice = choice
                self.is_complete = True

    def result(self) -> Any:
        if not self.is_complete and _unstated_reason(self._body) and (not self._error or is_repeating(self._error)):
            self.is_complete = True
        return super().result()

    def body(self) -> Body:
        message: Message = self._message | {name: _joined(pieces) for name, pieces in self._pieces.items()}
        if "tool_calls" in message:
            message["tool_calls"] = _joined_calls(message["tool_calls"])
        if "reasoning_details" in message:
            message["reasoning_details"] = _joined_details(message["reasoning_details"])
        reasons = {name: self._choice.get(name) for name in ("finish_reason", "native_finish_reason")}
        return self._body | {"choices": [{"message": message, "text": "".join(self._completion), **reasons}]}


class Chat(Api):
    stream = ChatStream
    stream_settings: Mapping[str, Any] = {"stream": True, "stream_options": {"include_usage": True}}

    def path(self, url: str) -> str:
        return "/chat/completions"

    def write(self, messages: list[Message], settings: Body, tools: Sequence[Body]) -> Body:
        body = {"messages": messages, **settings}
        if tools:
            body["tools"] = [*settings.get("tools", ()), *({"type": "function", "function": tool} for tool in tools)]
        return body

    def read(self, body: Body) -> ParsedReply:
        choice = body["choices"][0]
        # A reply that a filter blocked, or that ran out of tokens while thinking, may have a reason and no message.
        has_only_a_reason = choice.get("finish_reason") and "text" not in choice
        if _has_failed(choice) or not (choice.get("message") or has_only_a_reason):
            raise ValueError("the choice holds no message")
        message = {"role": "assistant", "content": None, **(choice.get("message") or {})}
        if not isinstance(message["content"], str | list | None):
            raise ValueError("the content is not text")
        return _parsed(message, choice, body)


class Completions(Chat):
    def path(self, url: str) -> str:
        return "/completions"

    def write(self, messages: list[Message], settings: Body, tools: Sequence[Body]) -> Body:
        if len(messages) == 1:
            return {"prompt": text_of(messages[0]), **settings}
        lines = [text_of(m) if m["role"] == "system" else f"{m['role'].title()}: {text_of(m)}" for m in messages]
        # A base model would go on to write the next question itself.
        return {"prompt": "\n\n".join([*lines, "Assistant:"]), "stop": ["\nUser:"], **settings}

    def read(self, body: Body) -> ParsedReply:
        choice = body["choices"][0]
        if choice.get("error") or not isinstance(choice["text"], str | None):
            raise ValueError("the choice holds no text")
        message = {"role": "assistant", "content": choice["text"]}
        return _parsed(message, choice, body)


def _parsed(message: Message, choice: Body, body: Body) -> ParsedReply:
    reason = _finish_reason(choice) or _unstated_reason(body)
    has_no_token = not reason and (body.get("usage") or {}).get("completion_tokens") == 0
    # So OpenRouter answers, free of charge, for a host that failed or is still starting.
    if has_no_token and not any(value for name, value in message.items() if name != "role"):
        raise ValueError("the server wrote no token, and gave no finish reason")
    return parsed_reply(message, reason)


def _finish_reason(choice: Body) -> object:
    """OpenRouter may say "stop" or "error" where the model's own server gave a reason that means something else."""
    reason, native = choice.get("finish_reason"), choice.get("native_finish_reason")
    meaning = meaning_of(native) if native else None
    return native if meaning == MALFORMED_CALL or (meaning and reason == "stop") else reason


def is_from_ollama(body: Body) -> bool:
    return body.get("system_fingerprint") == "fp_ollama"


def _unstated_reason(body: Body) -> str | None:
    """Ollama aborts a reply that repeats itself, and then gives neither a finish reason nor a count of tokens."""
    return "repetition" if is_from_ollama(body) and not (body.get("usage") or {}).get("completion_tokens") else None


def _has_failed(choice: Body) -> bool:
    return bool(choice.get("error")) and meaning_of(_finish_reason(choice)) != MALFORMED_CALL


def _joined(pieces: list[Any]) -> str | list[Any]:
    """Text, or else a list. Mistral's content comes as lists of parts while it thinks, and as text afterwards."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    lists = [piece if isinstance(piece, list) else [{"type": "text", "text": piece}] for piece in pieces if piece]
    return [item for items in lists for item in items]


def _joined_calls(pieces: list[Body]) -> list[Body]:
    """Pieces of one call share an `index`. Some servers give none, or 0 for all, and then a new id is a new call."""
    calls: list[Body] = []
    latest: dict[int | None, Body] = {}
    for piece in pieces:
        index, part = piece.get("index"), piece.get("function") or {}
        call = latest.get(index)
        if call is None or (part.get("name") and call["id"] and piece.get("id") not in (None, "", call["id"])):
            call = latest[index] = {"id": None, "type": "function", "function": {"name": "", "arguments": ""}}
            calls.append(call)
        # Unknown keys are kept: Gemini wants its thought signature back.
        call.update({name: value for name, value in piece.items() if value and name not in ("index", "function")})
        function = call["function"]
        if part.get("name") and part["name"] != function["name"]:  # some repeat the name in every piece
            function["name"] += part["name"]
        if isinstance(part.get("arguments"), dict):
            function["arguments"] = part["arguments"]
        elif part.get("arguments"):
            function["arguments"] += part["arguments"]
    return calls


def _joined_details(pieces: list[Body]) -> list[Body]:
    """OpenRouter's blocks of reasoning, which go back whole in a tool loop."""
    details: list[Body] = []
    for piece in pieces:
        last = details[-1] if details else {}
        is_same_block = (last.get("type"), last.get("index")) == (piece.get("type"), piece.get("index"))
        if details and is_same_block and "data" not in piece:  # an encrypted block comes whole
            texts = {name: (last.get(name) or "") + piece[name] for name in ("text", "summary") if piece.get(name)}
            last.update({name: value for name, value in piece.items() if value} | texts)
        else:
            details.append(dict(piece))
    return details
