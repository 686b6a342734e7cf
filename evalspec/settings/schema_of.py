"""Turns typed fields into a JSON schema, in the flat form in which the spec's loader looks keys up."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import inspect as types

from evalspec.settings.kinds import AbsolutePath

Node = dict[str, Any]
# Gives the help for each field of a class.
Help = Callable[[type], Mapping[str, str]]

_SIMPLE: dict[type, str] = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.NoneType: "null",
}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum", "pattern": "pattern"}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}


class Schemas:
    """A block that is in `named` is written once, under `definitions`, and referred to."""

    def __init__(self, help: Help = lambda _: {}, named: Mapping[type, str] = {}) -> None:
        self._help, self._named = help, named
        self.definitions: dict[str, Node] = {}

    def of(self, kind: Any) -> Node:
        return self._node(types.type_info(kind))

    def _node(self, kind: types.Type) -> Node:
        match kind:
            case types.Metadata():
                written = (kind.extra or {}).get("written")
                return (self.of(written) if written else self._node(kind.type)) | (kind.extra_json_schema or {})
            case types.UnionType():
                return _either([self._node(each) for each in kind.types])
            case types.LiteralType():
                names = sorted({"string" if isinstance(value, str) else "integer" for value in kind.values})
                return {"type": names, "enum": list(kind.values)}
            case types.StructType() if kind.cls in self._named:
                self.definitions[self._named[kind.cls]] = _or_null(self._block(kind))
                return {"$ref": f"#/$defs/{self._named[kind.cls]}"}
            case types.StructType() | types.DataclassType() | types.TypedDictType():
                return self._block(kind)
            case types.CustomType() if kind.cls is Path:
                return self.of(AbsolutePath)
            case types.CollectionType():
                items = self._node(kind.item_type)
                return _bounded(kind, "array") | ({"items": items} if items else {})
            case types.DictType():
                values = self._node(kind.value_type)
                return _bounded(kind, "object") | ({"additionalProperties": values} if values else {})
        # A type that JSON lacks, such as a date, is left for msgspec to check.
        return _bounded(kind, _SIMPLE[type(kind)]) if type(kind) in _SIMPLE else {}

    def _block(self, kind: types.StructType | types.DataclassType | types.TypedDictType) -> Node:
        help, properties, required = self._help(kind.cls), {}, []
        for field in kind.fields:
            node = _or_null(self._node(field.type))
            if node.pop("x-is-required", False) or field.required:
                required.append(field.encode_name)
            elif (default := _default(field)) is not None:
                node["default"] = default
            properties[field.encode_name] = ({"description": help[field.name]} if field.name in help else {}) | node
        block: Node = {"type": ["object"], "properties": properties, "additionalProperties": False}
        if shorthand := getattr(kind.cls, "shorthand", ""):
            bare = properties[shorthand].get("type", ["string"])[0]
            block |= {"type": [bare, "object"], "x-shorthand": shorthand}
        return block | ({"x-required": required} if required else {})


def _default(field: types.Field) -> Any:
    """None unless it is a plain value."""
    return field.default if isinstance(field.default, str | int | float) and field.default != "" else None


def _or_null(node: Node) -> Node:
    """Any key may be null, which unsets it."""
    return _either([node, {"type": ["null"]}]) if "type" in node else node


def _bounded(kind: types.Type, name: str) -> Node:
    bounds = {own: getattr(kind, key, None) for key, own in _BOUNDS.items()}
    if name in _LENGTHS:
        bounds |= {f"{end}{_LENGTHS[name]}": getattr(kind, f"{end}_length") for end in ("min", "max")}
    return {"type": [name]} | {key: value for key, value in bounds.items() if value is not None}


def _either(nodes: list[Node]) -> Node:
    """Each keyword holds for one type alone, so they can stand side by side. Only an enum needs a condition."""
    merged: Node = {}
    for node in nodes:
        merged |= node
    if "$ref" in merged or not all("type" in node for node in nodes):
        return {key: value for key, value in merged.items() if key == "$ref" or key.startswith("x-")}
    names = list(dict.fromkeys(name for node in nodes for name in node["type"]))
    merged["type"] = [name for name in names if name != "integer" or "number" not in names]
    if listed := [node for node in nodes if "enum" in node]:
        merged["enum"] = list(dict.fromkeys(value for node in listed for value in node["enum"]))
        if any(node not in listed and node["type"] != ["null"] for node in nodes):
            merged |= {"if": {"type": listed[0]["type"]}, "then": {"enum": merged.pop("enum")}}
        elif "null" in names and None not in merged["enum"]:
            merged["enum"].append(None)
    return merged
