"""${...} in settings, resolved by OmegaConf. Prompt text is never touched."""

import re
from typing import Any

from evalspec.errors import EvalspecError
from evalspec.spec import schema
from evalspec.spec.layer import Layer, merge, setting
from evalspec.spec.schema import KeyPath

_REFERENCE = re.compile(r"(?<!\\)\$\{([\w.]+)\}")


def interpolate(layer: Layer, only: KeyPath = ()) -> Layer:
    """The layer with its references resolved, everywhere or under one key."""
    paths = [path for path, value in schema.walk(layer.values) if path[: len(only)] == only and _refers(path, value)]
    if not paths:
        return layer
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    resolved, problems = [], []
    for path in paths:
        try:
            value = OmegaConf.select(OmegaConf.create(_prepare(layer.values, ())), ".".join(path))
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True)
        except OmegaConfBaseException as error:
            cause = str(error).splitlines()[0].rstrip(".")
            problems.append(f"{layer.place(path).text}: {cause}. Set what it refers to, or write \\${{ for plain text.")
            continue
        # "judge: {model: ${model}}" was taken for a name, but stands for the whole block.
        target = path[:-1] if isinstance(value, dict) and schema.leaf_of(path[:-1]) == path else path
        resolved.append(setting(target, value, layer.place(path)))
        if path[-1] == "path" and (digest := layer.get((*path[:-1], "sha256"))):
            resolved.append(setting((*path[:-1], "sha256"), digest, layer.place(path)))
    if problems:
        raise EvalspecError(*problems)
    return Layer(merge([layer, *resolved]).values, layer.places)


def _refers(path: KeyPath, value: Any) -> bool:
    return isinstance(value, str) and "${" in value and not schema.marked(path, "x-literal")


def _prepare(value: Any, path: KeyPath) -> Any:
    if isinstance(value, dict):
        return {key: _prepare(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_prepare(item, (*path, str(index))) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if not _refers(path, value):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if _REFERENCE.fullmatch(value) and schema.leaf_of(path[:-1]) == path:
        return value
    # Elsewhere ${model} means what a bare "model:" holds, its name.
    return _REFERENCE.sub(lambda found: "${" + ".".join(schema.leaf_of(tuple(found[1].split(".")))) + "}", value)
