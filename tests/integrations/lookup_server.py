"""An MCP server with one tool, `lookup`, which finds every name but "nobody". "slow" takes 2 s."""

import json
import sys
import time

TOOL = {
    "name": "lookup",
    "description": "Look a name up",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
}


def result(method, params):
    if method == "initialize":
        server = {"serverInfo": {"name": "people", "version": "1"}, "capabilities": {"tools": {}}}
        return server | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/call":
        name = params["arguments"]["name"]
        time.sleep(2 if name == "slow" else 0.2)
        return {"content": [{"type": "text", "text": f"On {name}"}], "isError": name == "nobody"}
    return {"tools": [TOOL]} if method == "tools/list" else {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            answer = result(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)
