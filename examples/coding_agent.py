"""A small coding agent. It has a shell, a test runner, and the tools of an MCP server."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

from openai import OpenAI

SERVER = "http://127.0.0.1:18082/v1"
COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
OWN_TOOLS = [
    {"name": "bash", "description": "Run a command in the repository", "parameters": COMMAND},
    {"name": "run_tests", "description": "Run the repository's tests", "parameters": {"type": "object"}},
]


class McpClient:
    """Enough of MCP to call tools. The mcp SDK's client is recorded in the same way."""

    def __init__(self, process):
        self.process, self.ids = process, count(1)
        client = {"name": "agent", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self.send(id=next(self.ids), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, check=False)
    return f"{done.stdout}{done.stderr}[exit {done.returncode}]"


def use_tool(function, folder, tracker):
    arguments = json.loads(function.arguments)
    if function.name == "bash":
        return shell(arguments["command"], folder)
    if function.name == "run_tests":
        return shell(f'"{sys.executable}" -B -m unittest', folder)
    return tracker.ask("tools/call", name=function.name, arguments=arguments)["content"][0]["text"]


def solve(task, folder):
    client, messages = OpenAI(base_url=SERVER), [{"role": "user", "content": task}]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with client, subprocess.Popen([sys.executable, "tracker.py"], cwd=Path(__file__).parent, **pipes) as process:
        tracker = McpClient(process)
        served = [
            {"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}
            for tool in tracker.ask("tools/list")["tools"]
        ]
        tools = [{"type": "function", "function": tool} for tool in OWN_TOOLS + served]
        while True:
            reply = client.chat.completions.create(model="coder", messages=messages, tools=tools).choices[0].message
            if not reply.tool_calls:
                return reply.content
            ids = [call.id for call in reply.tool_calls]
            results = [use_tool(call.function, folder, tracker) for call in reply.tool_calls]
            messages.append({"role": "assistant", "tool_calls": [call.to_dict() for call in reply.tool_calls]})
            for call_id, result in zip(ids, results, strict=True):
                messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
