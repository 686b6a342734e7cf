"""${...} in settings, resolved by OmegaConf. Prompt text is never touched."""

import re
from typing import Any

from evalspec.spec import schema
from evalspec.spec.layer import OF_PATH, Layer, merge, setting
from evalspec.spec.schema import KeyPath
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

_MISSING: Any = "???"
_REFERENCE = re.compile(r"(?<!\\)\$\{([\w.]+)\}")


def interpolate(layer: Layer, only: KeyPath = ()) -> Layer:
    """The layer with its references resolved, everywhere or under one key."""
    unresolved = {path: value for path, value in schema.walk(layer.values) if _refers(path, value)}
    if not any(path[: len(only)] == only for path in unresolved):
        return layer
    if len(unresolved) > limits.SPEC_REFERENCES:
        place = layer.place(list(unresolved)[limits.SPEC_REFERENCES]).text
        raise EvalspecError(f"{place}: over the limit of {limits.SPEC_REFERENCES:,} values with ${{...}}. Simplify it.")
    values, failures = _resolve(layer, unresolved)
    if problems := [
        f"{layer.place(path).text}: {cause}. Set what it refers to, or write \\${{ for plain text."
        for path, cause in failures.items()
        if path[: len(only)] == only
    ]:
        raise EvalspecError(*problems)
    resolved = []
    for path, value in values.items():
        # "judge: {model: ${model}}" was taken for a name, but stands for the whole block.
        target = path[:-1] if isinstance(value, dict) and schema.leaf_of(path[:-1]) == path else path
        resolved.append(setting(target, value, layer.place(path)))
        for sibling in ((*path[:-1], key) for key in OF_PATH if path[-1] == "path"):
            if kept := values.get(sibling, layer.get(sibling)):
                resolved.append(setting(sibling, kept, layer.place(path)))
    return Layer(merge([layer, *resolved]).values, layer.places)


def _resolve(layer: Layer, texts: dict[KeyPath, str]) -> tuple[dict[KeyPath, Any], dict[KeyPath, str]]:
    """The values, and why the others have none.

    Each text is resolved once, against values that are already final. Left to itself, OmegaConf would follow
    references anew each time, and ten lines that each repeat the one before would never end.
    """
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    config = OmegaConf.create(_escaped(layer.values, texts))
    values: dict[KeyPath, Any] = {}
    failures = dict.fromkeys(texts, "")
    size = 0
    for _ in range(limits.SPEC_DEPTH):
        for path in (tried := list(failures)):
            key, value = ".".join(path), _MISSING
            try:
                OmegaConf.update(config, key, _by_leaf(texts[path], path), merge=False)
                found = OmegaConf.select(config, key)
                value = (
                    OmegaConf.to_container(found, resolve=True, throw_on_missing=True)
                    if OmegaConf.is_config(found)
                    else found
                )
                values[path] = value
                del failures[path]
            except OmegaConfBaseException as error:
                failures[path] = str(error).splitlines()[0].rstrip(".")
            if (size := size + len(str(value)) * texts[path].count("${")) > limits.INTERPOLATED_CHARACTERS:
                raise EvalspecError(
                    f"{layer.place(path).text}: over the limit of {limits.INTERPOLATED_CHARACTERS:,} "
                    "interpolated characters. Simplify it."
                )
            OmegaConf.update(config, key, _escaped(value, {}) if path in values else _MISSING, merge=False)
        if len(failures) == len(tried):
            break
    return values, failures


def _refers(path: KeyPath, value: Any) -> bool:
    return isinstance(value, str) and "${" in value and not schema.marked(path, "x-literal")


def _escaped(value: Any, unresolved: dict[KeyPath, str], path: KeyPath = ()) -> Any:
    """The value as plain data for OmegaConf, with what is not yet resolved marked as missing."""
    if isinstance(value, dict):
        return {key: _escaped(item, unresolved, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item, unresolved, (*path, str(index))) for index, item in enumerate(value)]
    if path in unresolved:
        return _MISSING
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _by_leaf(text: str, path: KeyPath) -> str:
    """${model} means what a bare "model:" holds, its name, unless it stands for a whole block."""
    if _REFERENCE.fullmatch(text) and schema.leaf_of(path[:-1]) == path:
        return text
    return _REFERENCE.sub(lambda found: "${" + ".".join(schema.leaf_of(tuple(found[1].split(".")))) + "}", text)
