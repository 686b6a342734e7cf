"""OpenAI's Responses API."""

from collections.abc import Sequence

from evalspec.core.records import Message, text_of
from evalspec.models.apis.base import Api, Body, ParsedReply, parsed_reply
from evalspec.models.streams import Stream


class ResponsesStream(Stream):
    """The last event holds the whole response, so the pieces before it only show that the server is at work."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Body] = []
        self._response: Body = {}

    def add(self, event: Body) -> None:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = {"status": kind.removeprefix("response."), **event["response"]}
            self.is_over = self.is_complete = True

    def body(self) -> Body:
        # Some gateways leave the items out of the last event.
        return self._response | {"output": self._response.get("output") or self._items}


class Responses(Api):
    stream = ResponsesStream

    def path(self, url: str) -> str:
        return "/responses"

    def write(self, messages: list[Message], settings: Body, tools: Sequence[Body]) -> Body:
        items = [item for message in messages for item in _items(message)]
        # OpenAI would keep the request for 30 days. Since it does not, thinking must go back whole, and not by its id.
        body = {"input": items, "store": False, **settings}
        if body["store"] is False and tools:
            body["include"] = list(dict.fromkeys([*body.get("include", ()), "reasoning.encrypted_content"]))
        elif body["store"] is False and any(map(_is_known_only_by_id, items)):
            body["input"] = [_without_id(item) for item in items if not _is_known_only_by_id(item)]
        if "max_tokens" in body:
            body["max_output_tokens"] = body.pop("max_tokens")
        if shape := body.pop("response_format", None):
            body["text"] = {**body.get("text", {}), "format": {"type": shape["type"], **shape.get("json_schema", {})}}
        if tools:
            functions = [{"type": "function", "strict": False, **tool} for tool in tools]
            body["tools"] = [*settings.get("tools", ()), *functions]
        return body

    def read(self, body: Body) -> ParsedReply:
        """As a chat message that also keeps `output`, the items to send back on the next turn."""
        output = body["output"]
        contents = [item["content"] for item in output if item["type"] == "message"]
        said = [parts for parts in contents if any(part.get("text") or part.get("refusal") for part in parts)]
        parts = said[-1] if said else []  # earlier messages are remarks between hosted tool calls
        thoughts = [
            part
            for item in output
            if item["type"] == "reasoning"
            for part in item.get("content") or item.get("summary") or ()
        ]
        extras = {
            "refusal": "".join(part.get("refusal") or "" for part in parts),
            "reasoning": text_of({"content": thoughts}),
            "tool_calls": [_call(item) for item in output if item["type"] == "function_call"],
        }
        message = {"role": "assistant", "content": text_of({"content": parts}), "output": output}
        message |= {key: value for key, value in extras.items() if value}
        reason = body.get("status")
        if reason == "incomplete":  # for any of a growing list of reasons
            is_filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
            reason = "refusal" if is_filtered else "length"
        return parsed_reply(message, reason)


def _items(message: Message) -> list[Body]:
    if "output" in message:
        return list(message["output"])
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": text_of(message)}]
    if isinstance(message.get("content"), list) and message["role"] != "assistant":
        return [{"role": message["role"], "content": [_input_part(part) for part in message["content"]]}]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()
    ]
    return [{"role": message["role"], "content": text_of(message)}, *calls]


def _is_known_only_by_id(item: Body) -> bool:
    return item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def _without_id(item: Body) -> Body:
    """A message with an id is refused without the thinking that came before it."""
    return {"role": item["role"], "content": text_of(item)} if item.get("type") == "message" else item


def _input_part(part: Body) -> Body:
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_text", "text": part["text"]} if part.get("type") == "text" else part


def _call(item: Body) -> Body:
    function = {"name": item["name"], "arguments": item["arguments"]}
    return {"id": item["call_id"], "type": "function", "function": function}
