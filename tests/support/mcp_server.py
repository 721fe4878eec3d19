"""An MCP server on standard input and output. Its one tool, `stock`, answers with the variable STOCK."""

import json
import os
import sys

for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pantry", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "stock", "description": "What is left.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ["STOCK"]}]},
    }
    if "id" in request:
        known = request["method"] in results
        reply = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
