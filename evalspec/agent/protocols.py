"""How tools are offered to a model, how it calls them, and how their results go back."""

from typing import Any

from evalspec.records import Message, text_of
from evalspec.rules.extract import answer_tag
from evalspec.rules.tags import Call, native_calls, tagged_calls
from evalspec.rules.text import strip_reasoning

Body = dict[str, Any]


class Native:
    """The API's own tool calling."""

    form = ""
    answer_now = "There is no room for more tool results. Give your final answer now, from what you have found."

    def request(self, tools: list[Body], sampling: Body, *, last: bool) -> tuple[list[Body], Body]:
        """The tools and the further keys of a request."""
        return tools, {"tool_choice": "none"} if last else {}

    def tidy(self, message: Message) -> Message:
        return message

    def calls(self, message: Message) -> list[Call]:
        return native_calls(message)

    def results(self, calls: list[Call], texts: list[str]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": text} for call, text in zip(calls, texts, strict=True)
        ]


class Tags(Native):
    """DeepResearch's text protocol."""

    form = "tags"
    answer_now = f"{Native.answer_now} Put it between <answer> and </answer>."

    def request(self, tools: list[Body], sampling: Body, *, last: bool) -> tuple[list[Body], Body]:
        own = sampling.get("stop", [])
        return [], {"stop": ["\n<tool_response>", "<tool_response>", *([own] if isinstance(own, str) else own)]}

    def tidy(self, message: Message) -> Message:
        """A server may ignore stop strings, and let the model make up the tool's response."""
        return {**message, "content": text_of(message).partition("<tool_response>")[0]}

    def calls(self, message: Message) -> list[Call]:
        text = text_of(message)
        return [] if answer_tag(strip_reasoning(text)) else tagged_calls(text)[:1]

    def results(self, calls: list[Call], texts: list[str]) -> list[Message]:
        text = texts[0].replace("</tool_response>", "&lt;/tool_response>")
        return [{"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"}]


PROTOCOLS = {"native": Native(), "tags": Tags()}
