"""How tools are offered to a model, how it calls them, and how their results go back."""

import contextlib
import json
import re
from typing import Any

from msgspec.structs import replace

from evalspec.core.records import Message, Reply, text_of
from evalspec.rules.extract import answer_tag
from evalspec.rules.reasoning import strip_reasoning
from evalspec.rules.tags import Call, native_calls, tagged_calls

Body = dict[str, Any]

_ANSWER_NOW = "There is no room for more tool results. Give your final answer now, from what you have found."
# As in: end your reply with a line that starts with "FINAL ANSWER: ".
_LAST_LINE_LABEL = re.compile(r"""(?i)(\bend your reply with [^."\n]{0,40})"(?:final )?answer: ?\"""")
_ABOUT_THE_ANSWER = re.compile(r"(?i)answer|result|\\boxed|回答|答案")
_FORM_IN_TAGS = "Whatever form the instructions above give for your final answer, use it inside the answer tags."


class ToolProtocol:
    """The API's own tool calling, from which `Tags` departs."""

    form = ""  # the answer's `form`, which tells the grader where in the reply it is
    # What follows a turn that has neither a call to run nor an answer.
    reminder = "Error: your tool call was malformed, and no tool ran. Write it again, with arguments in valid JSON."

    def system(self, benchmark: str, agent: str) -> str:
        """The spec's system message together with the agent's."""
        return f"{benchmark}\n\n{agent}"

    def request(self, tools: list[Body], sampling: Body, *, must_answer: bool) -> tuple[list[Body], Body]:
        """The tools and the further keys of a request."""
        return tools, {"tool_choice": "none"} if must_answer else {}

    def tidy(self, reply: Reply) -> Reply:
        """The reply as it is kept."""
        return reply

    def replay(self, message: Message) -> Message:
        """A kept message as it is sent back. Servers refuse broken JSON, calls without ids and empty turns."""
        if message["role"] != "assistant":
            return message
        kept = {key: value for key, value in message.items() if key == "content" or value not in (None, [])}
        if calls := _calls_with_ids(message):
            kept["tool_calls"] = [_mended(*pair) for pair in zip(message["tool_calls"], calls, strict=True)]
        elif not text_of(message).strip():
            kept["content"] = "(no reply)"
        return kept

    def calls(self, message: Message) -> list[Call]:
        """Those that are to be run."""
        return _calls_with_ids(message)

    def has_tagged_answer(self, message: Message) -> bool:
        return False

    def spoken(self, message: Message) -> str:
        """What a user gets of a reply."""
        return strip_reasoning(text_of(message))

    def results(self, calls: list[Call], texts: list[str]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": text} for call, text in zip(calls, texts, strict=True)
        ]

    def demand_answer(self, calls: list[Call]) -> list[Message]:
        """What is sent in place of the results of these calls, when they do not fit in the context."""
        placeholders = self.results(calls, ["(left out)"] * len(calls))  # the API wants a result for every call
        return [*placeholders, {"role": "user", "content": _ANSWER_NOW}]


class Tags(ToolProtocol):
    """DeepResearch's text protocol."""

    form = "tags"
    reminder = (
        "That reply had neither a readable tool call nor an answer. Call a tool between <tool_call> and </tool_call>, "
        "or give your final answer between <answer> and </answer>."
    )

    def system(self, benchmark: str, agent: str) -> str:
        """Asks for the answer in one form. The tags replace a label that only marks it, and enclose anything else."""
        if "<answer>" in benchmark or "<answer>" not in agent or not _ABOUT_THE_ANSWER.search(benchmark):
            return super().system(benchmark, agent)
        relabelled = _LAST_LINE_LABEL.sub(r"\1<answer> (closed by </answer>)", benchmark)
        return super().system(relabelled, f"{agent.rstrip()}\n\n{_FORM_IN_TAGS}" if relabelled == benchmark else agent)

    def request(self, tools: list[Body], sampling: Body, *, must_answer: bool) -> tuple[list[Body], Body]:
        stop = sampling.get("stop", [])
        return [], {"stop": ["\n<tool_response>", "<tool_response>", *([stop] if isinstance(stop, str) else stop)]}

    def tidy(self, reply: Reply) -> Reply:
        """A server may ignore stop strings, and let the model make up the tool's response until it is cut off."""
        text, stop, _ = text_of(reply.message).partition("<tool_response>")
        ending = "answer" if stop and reply.ending == "truncated" else reply.ending
        message = reply.message | {"content": text}
        if parsed := native_calls(message):  # some servers take the call out of the text, though offered no tools
            call = f'{{"name": {json.dumps(parsed[0].name)}, "arguments": {parsed[0].written or "{}"}}}'
            message |= {"content": f"{text}<tool_call>\n{call}\n</tool_call>", "tool_calls": None}
        return replace(reply, message=message, ending=ending)

    def calls(self, message: Message) -> list[Call]:
        return [] if self.has_tagged_answer(message) else tagged_calls(text_of(message))[:1]

    def has_tagged_answer(self, message: Message) -> bool:
        return bool(answer_tag(strip_reasoning(text_of(message))))

    def spoken(self, message: Message) -> str:
        text = super().spoken(message)
        return answer_tag(text).strip() or text

    def results(self, calls: list[Call], texts: list[str]) -> list[Message]:
        text = texts[0].replace("</tool_response>", "&lt;/tool_response>")
        return [{"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"}]

    def demand_answer(self, calls: list[Call]) -> list[Message]:
        return [{"role": "user", "content": f"{_ANSWER_NOW} Put it between <answer> and </answer>."}]


def _calls_with_ids(message: Message) -> list[Call]:
    return [call._replace(id=call.id or f"call{number:05}") for number, call in enumerate(native_calls(message))]


def _mended(given: Any, call: Call) -> Body:
    function = {"name": call.name or "unnamed", "arguments": json.dumps(call.arguments or {}, ensure_ascii=False)}
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(json.loads(call.written), dict):
            function["arguments"] = call.written
    return (given if isinstance(given, dict) else {}) | {"id": call.id, "type": "function", "function": function}


NATIVE = ToolProtocol()
PROTOCOLS = {"native": NATIVE, "tags": Tags()}
