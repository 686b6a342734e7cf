"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalspec.core.finish_reasons import CUT_SHORT, PAUSED, meaning_of
from evalspec.core.records import Message, text_of
from evalspec.models.apis.base import Api, Body, ParsedReply, parsed_reply
from evalspec.models.streams import Stream
from evalspec.support import jsonio

_SYSTEM_ROLES = ("system", "developer")
_TOOL_CHOICES = {"none": "none", "auto": "auto", "required": "any"}
# Structured output refuses a schema with these.
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")
# Each kind of delta, and its field that holds more text.
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._message: Body = {}
        self._blocks: dict[int, Body] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Body) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            if field := _DELTAS.get(delta["type"]):
                self._pieces[event["index"], field].append(delta[field])
            elif delta["type"] == "citations_delta":
                block = self._blocks[event["index"]]
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
        elif kind == "message_start":
            self._message = event["message"]
        elif kind == "message_delta":
            # Its counts are totals so far. One that it leaves out keeps its earlier value.
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
            self.is_complete = bool(self._message.get("stop_reason"))
        elif kind == "message_stop":
            self.is_over = self.is_complete = True

    def body(self) -> Body:
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                try:
                    block["input"] = jsonio.loads(text)
                except ValueError:
                    if meaning_of(self._message["stop_reason"]) not in ("truncated", CUT_SHORT, "refusal"):
                        raise
        return self._message | {"content": list(self._blocks.values())}


class Messages(Api):
    stream = MessagesStream

    def path(self, url: str) -> str:
        """Anthropic's SDK takes a base URL without /v1, and OpenAI's takes one with it. Either will do."""
        return "/messages" if url.partition("?")[0].rstrip("/").endswith("/v1") else "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key:
            headers["x-api-key"] = key
        return headers

    def write(self, messages: list[Message], settings: Body, tools: Sequence[Body]) -> Body:
        system = [message for message in messages if message["role"] in _SYSTEM_ROLES]
        chat = [message for message in messages if message["role"] not in _SYSTEM_ROLES]
        if not chat:  # some benchmarks put the question itself in a system message
            system, chat = system[:-1], [system[-1] | {"role": "user"}]
        body = {"messages": _turns(chat), **settings}
        if system:
            body["system"] = "\n\n".join(map(text_of, system))
        if stop := body.pop("stop", None):
            body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if json_schema := body.pop("response_format", {}).get("json_schema"):
            shape = {"type": "json_schema", "schema": _without_bounds(json_schema["schema"])}
            body["output_config"] = {**body.get("output_config", {}), "format": shape}
        if isinstance(choice := body.get("tool_choice"), str):
            body["tool_choice"] = {"type": _TOOL_CHOICES.get(choice, choice)}
        if tools:
            body["tools"] = [*settings.get("tools", ()), *map(_tool, tools)]
        return body

    def read(self, body: Body) -> ParsedReply:
        """As a chat message. If there is more than text, it keeps the `blocks`, to send back on the next turn."""
        blocks = body["content"]
        if not isinstance(blocks, list) or not body["stop_reason"]:
            raise ValueError("it is no finished message")
        # Text before the last result of a hosted tool is a remark on the way.
        start = max((at for at, block in enumerate(blocks) if block["type"].endswith("tool_result")), default=0)
        text = "".join(block["text"] for block in blocks[start:] if block["type"] == "text")
        message: Message = {"role": "assistant", "content": text}
        if thinking := "".join(block["thinking"] for block in blocks if block["type"] == "thinking"):
            message["reasoning"] = thinking
        if calls := [_call(block) for block in blocks if block["type"] == "tool_use"]:
            message["tool_calls"] = calls
        if any(block["type"] != "text" for block in blocks) or meaning_of(body["stop_reason"]) == PAUSED:
            message["blocks"] = blocks
        return parsed_reply(message, body["stop_reason"])


def _turns(messages: list[Message]) -> list[Body]:
    """Turns that alternate. The results of one turn's calls must all be in the next."""
    turns: list[Body] = []
    for message in messages:
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = [block for block in _blocks(message) if not _is_blank(block)]
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    for turn in turns:  # a lone text goes as a plain string
        if len(turn["content"]) == 1 and turn["content"][0].keys() == {"type", "text"}:
            turn["content"] = turn["content"][0]["text"]
    return turns


def _blocks(message: Message) -> list[Body]:
    if "blocks" in message:  # thinking goes back unchanged, with its signature
        return list(message["blocks"])
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text_of(message)}]
    content = message.get("content")
    parts = content if isinstance(content, list) else [content or ""]
    return [*map(_block, parts), *map(_tool_use, message.get("tool_calls") or ())]


def _is_blank(block: Body) -> bool:
    """The API refuses such a block, even one of its own."""
    return block.get("type") == "text" and not block["text"].strip()


def _block(part: Body | str) -> Body:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.get("type") != "image_url":
        return part
    url = part["image_url"]["url"]
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    header, _, data = url.removeprefix("data:").partition(",")
    media_type = header.partition(";")[0].replace("/jpg", "/jpeg")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _tool(function: Body) -> Body:
    tool = {"name": function["name"], "input_schema": {"type": "object", **(function.get("parameters") or {})}}
    if function.get("description"):
        tool["description"] = function["description"]
    return tool


def _tool_use(call: Body) -> Body:
    arguments = call["function"].get("arguments")
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = jsonio.loads(arguments)
    arguments = arguments if isinstance(arguments, dict) else {}
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}


def _call(block: Body) -> Body:
    function = {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
    return {"id": block["id"], "type": "function", "function": function}


def _without_bounds(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_bounds(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    # A property may be called "minimum" too, but its value is then a schema.
    kept = {key: value for key, value in schema.items() if key not in _BOUNDS or isinstance(value, dict)}
    return {key: _without_bounds(value) for key, value in kept.items()}
