"""A layer is the settings from one source, such as a file or an override. Later layers win."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalspec.spec import schema
from evalspec.spec.schema import KeyPath, Node
from evalspec.support.errors import EvalspecError

# These describe the source that `path` names, so a new path drops them.
OF_PATH = ("sha256", "config", "split")


@dataclass(frozen=True)
class Place:
    """Where a key was set, and the folder that a path in it starts from."""

    text: str
    folder: Path
    override: KeyPath = ()  # the key as typed, if an override set it


@dataclass(frozen=True)
class Layer:
    values: dict[str, Any]
    places: dict[KeyPath, Place]

    def get(self, path: KeyPath) -> Any:
        value: Any = self.values
        for key in path:
            if isinstance(value, list):
                value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    def place(self, path: KeyPath) -> Place:
        """Where the key, or else the nearest block around it, was set."""
        return next(self.places[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self.places)

    def inside(self, *block: str) -> "Layer":
        places = {path[len(block) :]: place for path, place in self.places.items() if path[: len(block)] == block}
        return Layer(self.get(block), {(): self.place(block)} | places)

    def part(self, at: KeyPath, values: dict[str, Any]) -> "Layer":
        """Some keys of the mapping at a path, as a layer of their own."""
        return Layer(values, {path: self.place((*at, *path)) for path, _ in schema.walk(values) if path}).expanded()

    def under(self, prefix: KeyPath) -> "Layer":
        places = {(*prefix, *path): place for path, place in self.places.items()}
        return Layer(nest(prefix, self.values), {prefix[:1]: self.place(())} | places)

    def without(self, paths: Iterable[KeyPath]) -> "Layer":
        layer = Layer(copy.deepcopy(self.values), self.places)
        for path in paths:
            if isinstance(block := layer.get(path[:-1]), dict):
                block.pop(path[-1], None)
            layer = Layer(layer.values, {at: place for at, place in layer.places.items() if at[: len(path)] != path})
        return layer

    def expanded(self) -> "Layer":
        """With shorthands written out, and a place for every value."""
        values = schema.expand(self.values)
        return Layer(values, {path: self.place(path) for path, _ in schema.walk(values) if path or () in self.places})


def nest(path: KeyPath, value: Any) -> Any:
    for key in reversed(path):
        value = {key: value}
    return value


def setting(path: KeyPath, value: Any, place: Place) -> Layer:
    """A layer that sets one key."""
    return Layer(nest(path, value), {path[:1]: place}).expanded()


def merge(layers: Iterable[Layer]) -> Layer:
    """Mappings merge and lists are replaced, as in Hydra."""
    values: dict[str, Any] = {}
    places: dict[KeyPath, Place] = {}
    for layer in layers:
        values = _merge(values, layer.values, schema.SCHEMA, layer, ())
        places |= layer.places
    return Layer(values, places)


def _merge(old: Any, new: Any, node: Node, layer: Layer, path: KeyPath) -> Any:
    # Labels or a schema are one value, unless an override reaches inside them.
    if not isinstance(new, dict) or (node.get("x-whole") and len(layer.place(path).override) <= len(path)):
        return new
    if isinstance(old, list) and new and all(key.isdecimal() for key in new):
        items = list(old)
        for key, item in new.items():
            if int(key) >= len(items):
                raise EvalspecError(
                    f"{layer.place(path).text}: {'.'.join(path)} has {len(items)} items, counted from 0. "
                    "Name one of them, or set the whole list."
                )
            items[int(key)] = _merge(items[int(key)], item, schema.child(node, key), layer, (*path, key))
        return items
    merged = dict(old) if isinstance(old, dict) else {}
    if "sha256" in node.get("properties", ()) and "path" in new:
        merged = {key: item for key, item in merged.items() if key not in OF_PATH}
    for key, item in new.items():
        merged[key] = _merge(merged.get(key), item, schema.child(node, key), layer, (*path, key))
    return merged
