"""An adapter for the Responses API over WebSocket. It sends only what is new, unless the server has lost the rest."""

import json

from websockets.exceptions import ConnectionClosed


class Conversation:
    def __init__(self, client, model, tools=(), **connect_options):
        self._connect = lambda: client.responses.connect(**connect_options).enter()
        self._options = {"model": model, "tools": list(tools)}
        self._socket = self._connect()
        self._history = []
        self._previous = None

    def ask(self, question, run_tool=None):
        response = self._respond([{"role": "user", "content": question}])
        while calls := [item for item in response.output if item.type == "function_call"]:
            outputs = [(call.call_id, run_tool(**json.loads(call.arguments))) for call in calls]
            response = self._respond(
                [{"type": "function_call_output", "call_id": call, "output": output} for call, output in outputs]
            )
        return response.output_text

    def close(self):
        self._socket.close()

    def _respond(self, items):
        self._history += items
        try:
            response = self._previous and self._create(input=items, previous_response_id=self._previous)
        except ConnectionClosed:
            self._socket, response = self._connect(), None
        response = response or self._create(input=self._history)
        self._history += [item.to_dict() for item in response.output]
        self._previous = response.id
        return response

    def _create(self, **fields):
        """None if the server no longer has the previous response."""
        self._socket.response.create(**self._options, **fields)
        while (event := self._socket.recv()).type != "response.completed":
            if event.type == "error":
                if "previous_response_not_found" not in event.to_json(warnings=False):
                    raise RuntimeError(event)
                return None
        return event.response
