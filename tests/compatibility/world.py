"""An MCP environment on stdio, in which a sum must be noted. Frozen runs may hold its digest."""

import json
import sys
from pathlib import Path

state = {}


def call(name, arguments):
    state.update(arguments)
    if name == "verify":
        return json.dumps({"reward": state.get("sum") == state["row"]["ideal"]})
    return "Noted." if name == "note" else "Note the sum."


def result(method, params):
    if method == "initialize":
        info = {"name": "world", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("reset", "verify", "note")]}
    return {"content": [{"type": "text", "text": call(params["name"], params.get("arguments") or {})}]}


with Path("paid.txt").open("a") as file:
    file.write("world\n")
for message in map(json.loads, sys.stdin):
    if "id" not in message:
        continue
    if message["method"] in ("initialize", "tools/list", "tools/call"):
        outcome = {"result": result(message["method"], message.get("params"))}
    else:
        outcome = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
