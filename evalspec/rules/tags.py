"""Tool calls in an assistant message: the API's own, and those written as <tool_call> tags."""

import json
import re
from typing import Any, NamedTuple

from evalspec.jsonio import well_formed
from evalspec.rules.text import strip_reasoning

# The lenient parser is slow, and no honest call that needs it is this long.
_LONGEST_LENIENT = 10_000


class Call(NamedTuple):
    """`arguments` is None if they cannot be read."""

    name: str
    arguments: dict[str, Any] | None
    id: str = ""


def native_calls(message: dict[str, Any]) -> list[Call]:
    calls = []
    listed = message.get("tool_calls")
    for call in listed if isinstance(listed, list) else ():
        outer = call if isinstance(call, dict) else {}
        function = outer["function"] if isinstance(outer.get("function"), dict) else outer
        calls.append(
            Call(str(function.get("name") or ""), _object(function.get("arguments")), str(outer.get("id") or ""))
        )
    return calls


def tagged_calls(reply: str) -> list[Call]:
    """The calls outside the reply's reasoning."""
    if "<tool_call>" not in reply:
        return []
    blocks = (rest.partition("</tool_call>")[0] for rest in strip_reasoning(reply).split("<tool_call>")[1:])
    return [_call(block) for block in blocks if block.strip()]


def _call(block: str) -> Call:
    call, code = _object(block), ""
    if call is None and "<code>" in block:  # DeepResearch puts a program after the JSON
        text, _, code = block.partition("<code>")
        call = _object(text) if text.strip() else None
    if call is None:
        named = re.search(r"""name["']?\s{0,9}:\s{0,9}["']([\w.-]{1,99})""", block)
        return Call(named[1] if named else "", None)
    arguments = _object(call.get("arguments"))
    if code and arguments is not None:
        arguments["code"] = code.partition("</code>")[0].strip()
    return Call(str(call.get("name") or ""), arguments)


def _object(value: object) -> dict[str, Any] | None:
    if value is None or value == "":
        return {}
    if not isinstance(value, str):
        return value if isinstance(value, dict) else None
    try:
        try:
            parsed = json.loads(value, strict=False)
        except ValueError:
            import json5

            parsed = json5.loads(value, strict=False) if len(value) <= _LONGEST_LENIENT else None
        parsed = json.loads(well_formed(json.dumps(parsed, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
