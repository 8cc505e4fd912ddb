"""The Responses API over WebSocket, in front of llama.cpp's HTTP one. The WebSocket cassette was recorded from this."""

import json

import httpx
from adapter import MAX_TOKENS, SERVER
from websockets.sync.server import serve

PORT = 18082


def converse(socket):
    contexts = {None: []}
    for message in socket:
        request = json.loads(message)
        del request["type"]
        previous = request.pop("previous_response_id", None)
        items = contexts[previous] + request["input"]
        # The model is too small to decide on a tool by itself.
        request |= {"input": items, "tool_choice": "none" if previous else "required"}
        request |= {"stream": True, "temperature": 0, "max_output_tokens": MAX_TOKENS}
        headers = {"authorization": socket.request.headers["authorization"]}
        with httpx.stream("POST", f"{SERVER}/v1/responses", json=request, headers=headers, timeout=120) as reply:
            for data in (line.removeprefix("data: ") for line in reply.iter_lines() if line.startswith("data: ")):
                if (event := json.loads(data))["type"] == "response.completed":
                    contexts[event["response"]["id"]] = items + event["response"]["output"]
                socket.send(data)


if __name__ == "__main__":
    serve(converse, "127.0.0.1", PORT).serve_forever()
