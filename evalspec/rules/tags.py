"""Tool calls in an assistant message: the API's own, those written as <tool_call> tags, and those left unparsed."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from evalspec.core.records import Message, reasoning_field, text_of
from evalspec.rules.reasoning import reasoning_of, strip_reasoning
from evalspec.rules.source import parsed
from evalspec.support.jsonio import well_formed

# The JSON5 parser is slow, so the calls of one message share this many characters of it.
_LENIENT_CHARS = 20_000
# A call that starts like one may lack its closing tag. Any other mention of the opening tag is prose.
_BLOCK = re.compile(
    r"<tool_call>\s*+(?:```(?:json5?)?\s*+)?(\{.*?)(?:</tool_call>|\Z)|<tool_call>((?:(?!<tool_call>).)*?)</tool_call>",
    re.DOTALL,
)
_NAME = re.compile(r"""name["']?\s*+:\s*+["']([\w.-]{1,99})""")
# How models write a call, which a server with the right parser turns into the API's own.
_WRITTEN_CALL = re.compile(
    r"""<(?:
        (?:\w+:)?tool_calls?>(?=\s*+(?:[{\[<]|```|[\w.-]++\s*+[<(]))  # Qwen, Hermes, GLM, MiniMax, Seed
      | tool_call(?=\ \w+=)
      | function=[\w.-]+> | function_calls?>(?=\s*+[{\[<]) | TOOLCALL>  # Qwen Coder, Llama, Nemotron
      | \|(?:python_tag|tool_calls?(?:_section)?[_:](?:begin|start)|tool_call|START_ACTION|tools_prefix)\|>
      | \|tool_call> | ｜tool▁calls?▁begin｜> | ｜DSML｜ | \|open\|>tools  # Gemma, DeepSeek, Kimi
    ) | \[TOOL_CALLS\] | to=functions\.[\w-]+  # Mistral, gpt-oss""",
    re.VERBOSE,
)
# Llama, xLAM and others mark a call in no way, so it is known by its function's name.
_BARE_CALL = re.compile(
    r"""^[ \t]*+(?P<call>
        (?:\[\s*+)?\{\s*+(?:"type":\s*+"function",\s*+)?"name":\s*+"(?P<in_json>[\w.-]++)",\s*+"(?:argument|parameter)s"
      | (?:\[\s*+|\A)(?P<in_python>[\w.]++)\(\s*+(?:\w++\s*+=|\))
    )""",
    re.VERBOSE | re.MULTILINE,
)
# Where a call's arguments start, after its marker and perhaps its name.
_ARGUMENTS = re.compile(
    r"(?P<elements><(?:｜DSML｜)?(?:parameter|arg_key)|</|call:[\w.-]++\{|<\|open\|>arg)"
    r"|(?P<json>(?:\[\s*+)?\{)|(?P<python>(?:\[\s*+)?(?<![\w.])[\w.]++\()"
)
_END_OF_ELEMENTS = re.compile(r"</(?:function|(?:｜DSML｜)?invoke|(?:\w+:)?tool_call)>|<tool_call\|>|<\|close\|>tools")
_AFTER_JSON = re.compile(r"[ \t]*+(?:[\r\n<\[{;`]|\Z)")
_NAMED = re.compile(r"[A-Za-z]")
_PROSE = re.compile(r"\b[a-z]+ [a-z]+ [a-z]+\b")
_FENCED = re.compile(r"\s*+```\w*+\s*\n((?:(?!```).)*+)```\s*+", re.DOTALL)
_LONGEST_HEADER = 200
_MOST_MARKERS = 50


class Call(NamedTuple):
    """`arguments` is None if they cannot be read from the `written` text."""

    name: str
    arguments: dict[str, Any] | None
    id: str = ""
    written: str = ""


class UnparsedCall(NamedTuple):
    """A whole call shows that the server has no parser for it. Any other is the model's mistake."""

    marker: str
    is_in_reasoning: bool
    is_whole: bool


def native_calls(message: dict[str, Any]) -> list[Call]:
    listed = message.get("tool_calls")
    if not isinstance(listed, list):
        return []
    calls = []
    for call in listed:
        outer = call if isinstance(call, dict) else {}
        function = outer["function"] if isinstance(outer.get("function"), dict) else outer
        given = function.get("arguments")
        written = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        arguments = _object(given, _LENIENT_CHARS // len(listed))
        calls.append(Call(str(function.get("name") or ""), arguments, str(outer.get("id") or ""), written))
    return calls


def is_user_traffic(message: dict[str, Any]) -> bool:
    """Whether it has a user's own tool calls or one of their results, which the agent does not see."""
    if message["role"] == "tool":
        return message.get("requestor") == "user"
    return message["role"] == "user" and bool(message.get("tool_calls"))


def hosted_calls(message: dict[str, Any]) -> list[str]:
    """The names of the tools that the Responses API ran on its own side."""
    output = message.get("output")
    kinds = [str(item.get("type")) for item in output if isinstance(item, dict)] if isinstance(output, list) else []
    return [kind.removesuffix("_call") for kind in kinds if kind.endswith("_call") and kind != "function_call"]


def tagged_calls(reply: str) -> list[Call]:
    """The calls outside the reply's reasoning, empty ones too."""
    if "<tool_call>" not in reply:
        return []
    blocks = [(found[1] or found[2]).strip() for found in _BLOCK.finditer(strip_reasoning(reply))]
    return [_call(block, _LENIENT_CHARS // len(blocks)) for block in blocks]


def unparsed_call(reply: str, reasoning: str, names: Collection[str] = ()) -> UnparsedCall | None:
    """A call that was left as text, in whatever format the model writes them. `names` are the functions on offer.

    One that is quoted, or is part of a sentence, is only talked about.
    """
    visible, inline = strip_reasoning(reply).strip(), reasoning_of(reply)
    found = [*_marked_calls(_after(inline, reply), is_in_reasoning=False), *_bare_calls(visible, names)]
    if not found and not visible:  # otherwise it drafted a call, thought better of it, and went on to a real answer
        found += _marked_calls(f"{reasoning}\n{reply}", is_in_reasoning=True)
    return max(found, key=lambda call: call.is_whole, default=None)


def parser_fault(message: Message, ending: str | None, tools: Sequence[dict[str, Any]]) -> str | None:
    """The error that stands in place of a reply to a request with these tools, if it has a whole call as text."""
    if not tools or native_calls(message) or ending not in ("answer", "truncated"):
        return None
    names = {str(tool.get("function", tool).get("name")) for tool in tools}  # in the shape of any API
    call = unparsed_call(text_of(message), reasoning_field(message), names)
    if not (call and call.is_whole) or (call.is_in_reasoning and ending == "truncated"):
        return None
    place = "inside the model's reasoning" if call.is_in_reasoning else "as text"
    return (
        f"the server left a tool call {place} ({call.marker}). Start it with the tool-call parser and the reasoning "
        "parser for this model (--tool-call-parser at vLLM and SGLang), or for an agent set agent.protocol=tags."
    )


def _after(reasoning: str, reply: str) -> str:
    """The rest of a reply. Unlike what `strip_reasoning` gives, it still has its special tokens."""
    end = 0
    for line in reasoning.splitlines():
        end = max(reply.find(line, end), end) + len(line)
    return reply[end:]


def _marked_calls(text: str, *, is_in_reasoning: bool) -> Iterator[UnparsedCall]:
    text = _unfenced(text.strip().removeprefix("</think>"))
    for found in islice(_WRITTEN_CALL.finditer(text), _MOST_MARKERS):
        before, after = _line_around(text, found.start())
        arguments = _ARGUMENTS.search(text, found.end(), found.end() + _LONGEST_HEADER)
        if not arguments or _is_quoted(text, found.start()) or (before.strip() and _ends_in_prose(after)):
            continue
        header = text[found.end() : arguments.start()]
        if not _PROSE.search(header):
            is_named = "=" in found[0] or bool(_NAMED.search(re.sub(r"<[^<>]*>|```\w*", "", header)))
            yield UnparsedCall(found[0], is_in_reasoning, _is_whole(arguments, is_named=is_named))


def _bare_calls(visible: str, names: Collection[str]) -> Iterator[UnparsedCall]:
    text = _unfenced(visible).strip()
    for found in islice(_BARE_CALL.finditer(text), _MOST_MARKERS if names else 0):
        name, start = found["in_json"] or found["in_python"], found.start("call")
        is_talk = _is_quoted(text, start) or _ends_in_prose(_line_around(text, start)[1])
        if name in names and not is_talk and (arguments := _ARGUMENTS.match(text, start)):
            yield UnparsedCall(name, is_in_reasoning=False, is_whole=_is_whole(arguments, is_named=False))


def _unfenced(text: str) -> str:
    """A fence that is all there is quotes nothing."""
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def _line_around(text: str, position: int) -> tuple[str, str]:
    return text[:position].rpartition("\n")[2], text[position:].partition("\n")[0]


def _is_quoted(text: str, position: int) -> bool:
    return bool(text.count("```", 0, position) % 2 or _line_around(text, position)[0].replace("```", "").count("`") % 2)


def _ends_in_prose(line: str) -> bool:
    """Whether words or a sentence's end follow the last bracket."""
    return bool(re.search(r"[>}\])]['\"]?(?:[.?!。]|[,;:]? [^<>{}\[\]()]*+)\Z", line.rstrip()[-2000:]))


def _is_whole(arguments: re.Match[str], *, is_named: bool) -> bool:
    """Whether a parser could read the call whose arguments start here."""
    text = arguments.string[arguments.start() :]
    if arguments["elements"]:
        return bool(_END_OF_ELEMENTS.search(text))
    if arguments["python"]:
        return parsed(re.split(r"(?<=[)\]])\s*+(?:<[|/]|\n\n)", text, maxsplit=1)[0][:_LENIENT_CHARS]) is not None
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError, MemoryError):
        return False
    calls = value if isinstance(value, list) else [value]
    has_names = all(isinstance(call, dict) and call.keys() & {"name", "tool_name", "function"} for call in calls)
    return (is_named or has_names) and bool(_AFTER_JSON.match(text, end))


def all_calls(message: dict[str, Any]) -> list[Call]:
    """Each call in the message, run or not. An empty pair of tags is no call, and a hosted one shows no arguments."""
    calls = native_calls(message) or [call for call in tagged_calls(text_of(message)) if call.written]
    return calls + [Call(name, None) for name in hosted_calls(message)]


def _call(block: str, lenient_chars: int) -> Call:
    call, code = _object(block.removesuffix("```"), lenient_chars), ""
    if call is None and "<code>" in block:  # DeepResearch puts a program after the JSON
        text, _, code = block.partition("<code>")
        call = _object(text, lenient_chars)
    if not call or not isinstance(call.get("name"), str):
        named = _NAME.search(block)
        return Call(named[1] if named else "", None, written=block)
    arguments = _object(call.get("arguments"), lenient_chars)
    if code and arguments is not None:
        arguments["code"] = code.rsplit("</code>", 1)[0].strip()
    return Call(call["name"], arguments, written=block)


def _object(value: object, lenient_chars: int) -> dict[str, Any] | None:
    if value is None or value == "":
        return {}
    if not isinstance(value, str):
        return value if isinstance(value, dict) else None
    try:
        try:
            loaded = json.loads(value, strict=False)
        except ValueError:
            import json5

            loaded = json5.loads(value, strict=False) if "{" in value and len(value) <= lenient_chars else None
        loaded = json.loads(well_formed(json.dumps(loaded, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return loaded if isinstance(loaded, dict) else None
