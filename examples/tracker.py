"""An MCP server with one tool. It stands for one that needs a network and a token, and runs only while recording."""

import json
import sys

TICKETS = {7: "total() adds the discount to the price. It should take it off."}
NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


def answer(method, params):
    if method == "initialize":
        server = {"name": "tracker", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        return {"tools": [{"name": "get_ticket", "description": "Read a ticket", "inputSchema": NUMBER}]}
    return {"content": [{"type": "text", "text": TICKETS[params["arguments"]["number"]]}]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
