"""An MCP server on stdio whose failures quote its ITS_TOKEN. It dies at the request that follows `reset`."""

import json
import os
import sys

from counter_server import respond

FAILURE = f"{os.environ['ITS_TOKEN']} was refused"
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("reset", "verify", "fail", "die")]

is_reset = False
for line in sys.stdin:
    asked = json.loads(line)
    if "id" not in asked:
        continue
    tool = (asked.get("params") or {}).get("name")
    if is_reset or tool == "die":
        sys.exit(FAILURE)
    is_reset = tool == "reset"
    response = respond(asked, {})
    if asked["method"] == "tools/list":
        response["result"] = {"tools": TOOLS}
    elif tool == "fail":
        response = {"jsonrpc": "2.0", "id": asked["id"], "error": {"code": -32603, "message": FAILURE}}
    print(json.dumps(response), flush=True)
