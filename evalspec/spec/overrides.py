"""key=value arguments, in Hydra's grammar but with no need for + or inner quotes."""

import itertools
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalspec.spec import schema
from evalspec.spec.layer import Layer, Place, setting
from evalspec.spec.schema import KeyPath
from evalspec.support import limits
from evalspec.support.errors import EvalspecError
from evalspec.support.secrets import redact

_OVERRIDE = re.compile(r"(~|\+{0,2})([^\s=.~+]+(?:\.[^\s=.]+)*)(?:=(.*))?", re.DOTALL)
_DIGITS = "[0-9](?:_?[0-9])*"
_WHOLE = "(?:0|[1-9](?:_?[0-9])*)"
_INTEGER = re.compile(f"[+-]?{_WHOLE}")
_FLOAT = re.compile(rf"[+-]?(?:{_WHOLE}\.?|{_WHOLE}?\.{_DIGITS})(?:[eE][+-]?{_DIGITS})?")
_SWEEP_FUNCTION = re.compile(r"(?:range|choice|sort|shuffle|int|float|str)\(.*\)")
_QUOTED = re.compile(r"""\s*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")""", re.DOTALL)
# Hydra's parser refuses these outside quotes, so they pass through it in disguise.
_REFUSED = re.compile(r"[^\x00-\x7f]|[=#&~!<>^;`\n]|(?<=\w)'(?=\w)")
_HEADERS = re.compile(r"\A([+~]*(?:model|judge|checks|agent)\b.*?\bheaders\b[^=:]{0,100}[=:]).*", re.DOTALL)
_DISGUISED = re.compile(r"Zq([0-9a-f]+)qZ")
# A shell passes \n on as two characters, and a stop text of those would never end a reply.
_OF_LINE_BREAKS = ("stop", "until", "delimiter", "separator")
_TYPED_LINE_BREAK = re.compile(r"(?<!\\)\\n")


def listed(overrides: Sequence[str]) -> list[str]:
    """Those that were passed from Python."""
    if isinstance(overrides, str | dict):
        raise TypeError('overrides is a list of texts, such as ["model=m", "limit=10"]')
    return list(overrides)


def parse(argument: str) -> Layer:
    """One override of a single run."""
    path, text = _split(argument)
    secret = schema.marked(path, "x-secret") or "key" in path[-1].lower()
    place = Place(f'override "{".".join(path) if secret else shown(argument)}"', Path(), override=path)
    if path[0] == "defaults":  # inheritance is settled by the files alone, before any override applies
        raise EvalspecError(f"{place.text}: defaults has no effect as an override. Write it in a spec, and run that.")
    node = schema.along(schema.leaf_of(path))[-1]
    if text is not None and not node.get("x-literal") and choices(text) != [text]:
        raise EvalspecError(
            f"{place.text}: this is a sweep. Add -m, write a list as [a,b], or escape a comma that is text as \\,"
        )
    try:
        return setting(path, None if text is None else _value(text, path), place)
    except ValueError as error:
        raise EvalspecError(f"{place.text}: {error}. Check its brackets and quotes.") from None


def shown(argument: str) -> str:
    """An override as it may be printed: without keys, and without all that follows a model's headers."""
    return redact(_HEADERS.sub(r"\1***", argument))


def grid(arguments: Sequence[str]) -> list[list[str]]:
    """The overrides of each job of a sweep."""
    axes = []
    for argument in arguments:
        text = _split(argument)[1]
        key = argument.partition("=")[0]
        axes.append([argument] if text is None else [f"{key}={choice}" for choice in choices(text)])
    if math.prod(map(len, axes)) > limits.SWEEP_JOBS:
        raise EvalspecError(f"The sweep is over the limit of {limits.SWEEP_JOBS:,} jobs. Vary fewer values.")
    return [list(job) for job in itertools.product(*axes)]


def key_of(argument: str) -> str:
    return ".".join(_split(argument)[0])


def choices(text: str) -> list[str]:
    """The values that a sweep goes through, each as it would be typed alone."""
    parts: list[str] = []
    start = depth = index = 0
    while index < len(text):
        if (index == start or depth) and (quoted := _QUOTED.match(text, index)):
            index = quoted.end()
            continue
        depth += (text[index] in "[{(") - (text[index] in "]})" and depth > 0)
        if text[index] == "," and not depth:
            parts.append(text[start:index].strip())
            start = index + 1
        index += 2 if text[index] == "\\" else 1
    if parts:
        return [*parts, text[start:].strip()]
    if not _SWEEP_FUNCTION.fullmatch(text):
        return [text]
    try:
        override = _hydra(text)
        values = override.sweep_string_iterator() if override.is_sweep_override() else [str(override.value())]
        return [_undisguise(value) for value in itertools.islice(values, limits.SWEEP_JOBS + 1)]
    except ValueError as error:
        raise EvalspecError(f"{text}: {error}. Write it as in Hydra, such as range(1,4).") from None


def _split(argument: str) -> tuple[KeyPath, str | None]:
    """The key, and the value's text or None for ~key."""
    match = _OVERRIDE.fullmatch(argument)
    if not match or (match[3] is None and match[1] != "~"):
        raise EvalspecError(
            f'"{shown(argument)}" is not an override. Write key=value, such as model=NAME or limit=10, '
            "with no space after a comma, and in quotes if the value has spaces."
        )
    if not argument.isascii() and argument.encode(errors="ignore").decode() != argument:
        raise EvalspecError(f"{argument!a} is not UTF-8. Set it in the spec instead.")
    return tuple(match[2].split(".")), None if match[1] == "~" else match[3]


def _value(text: str, path: KeyPath) -> Any:
    """The schema says where text is wanted, so that model=1.10 stays a name and {{ q }} a template."""
    wanted = set(schema.types(schema.along(schema.leaf_of(path))[-1]))
    takes_blocks = not wanted or bool({"object", "array"} & {*wanted, *schema.types(schema.along(path)[-1])})
    meant = _TYPED_LINE_BREAK.sub("\n", text) if path[-1] in _OF_LINE_BREAKS else text
    bare = meant.strip()
    if bare.lower() == "null":
        return None
    if _QUOTED.fullmatch(bare):
        return _undisguise(_hydra(bare).value())
    if path == ("system",):  # a message may open with a bracket
        takes_blocks = re.match(r"""\{\s*"?file"?\s*:""", bare) is not None
    if bare[:1] in ("[", "{") and takes_blocks and not bare.startswith("{{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return _undisguise(_hydra(bare).value())
    if "string" not in wanted:
        if bare.lower() in ("true", "false"):
            return bare.lower() == "true"
        if _FLOAT.fullmatch(bare):
            return int(bare) if _INTEGER.fullmatch(bare) else float(bare)
    return meant.replace("\\,", ",").replace("\\=", "=")


def _hydra(text: str) -> Any:
    # Importing Hydra's parser takes longer than the rest of start-up, so plain values go without it.
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        disguised = _REFUSED.sub(lambda found: f"Zq{ord(found[0]):x}qZ", text)
        return OverridesParser.create().parse_override(f"key={disguised}")
    except (HydraException, RecursionError):
        raise ValueError("the value cannot be read") from None


def _undisguise(value: Any) -> Any:
    if isinstance(value, str):
        return _DISGUISED.sub(lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, dict):
        return {str(_undisguise(key)): _undisguise(item) for key, item in value.items()}
    return [_undisguise(item) for item in value] if isinstance(value, list) else value
