"""Writes the two reference pages from the schemas:  python docs/generate.py"""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KINDS = {"string": "text", "object": "block", "array": "list"}


def rows(schema, node, prefix, seen):
    for key, own in node.get("properties", {}).items():
        reference = own.get("$ref", "")
        target = schema["$defs"][reference.rpartition("/")[2]] if "$defs" in reference else {}
        full = target | own
        kinds = full.get("type", [])
        kinds = [KINDS.get(kind, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds) if kind != "null"]
        values = [f"`{value}`" for value in full.get("enum", ()) if value is not None] or kinds
        default = f"`{json.dumps(full['default']).strip(chr(34))}`" if full.get("default", {}) != {} else ""
        needed = "required" if key in node.get("x-required", ()) else default
        yield f"`{prefix}{key}`", ", ".join(values), needed, full["description"].replace("|", "\\|")
        if reference not in seen:
            seen |= {reference} - {""}
            inner = full.get("items") if "properties" in full.get("items", {}) else None
            yield from rows(schema, inner or full, f"{prefix}{key}{'[]' if inner else ''}.", seen)


def page(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_bytes())
    table = [("Key", "Value", "Default", "Meaning"), ("---",) * 4, *rows(schema, schema, "", set())]
    lines = ["| " + " | ".join(row if name == "spec" else (*row[:2], row[3])) + " |" for row in table]
    source = f"Generated from `schemas/{name}.schema.json`. A block that occurs twice is listed where it first occurs."
    return "\n".join([f"# {name.title()} reference", "", schema["description"], source, "", *lines, ""])


if __name__ == "__main__":
    for name in ("spec", "summary"):
        (ROOT / "docs" / f"{name}-reference.md").write_text(page(name), encoding="utf-8")
