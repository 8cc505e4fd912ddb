"""A small adapter on the real SDKs: one streamed tool loop for each of three protocols."""

import json

from anthropic import Anthropic
from openai import OpenAI

# llama.cpp, where the cassettes were recorded. Replaying them needs no server and no key.
SERVER = "http://127.0.0.1:18081"
MODEL = "smollm2"
MAX_TOKENS = 60

TOOL = {"name": "get_time", "description": "Tell the time in a city"}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def get_time(city):
    return "noon"


def ask_chat(question):
    client = OpenAI(base_url=f"{SERVER}/v1")
    tools = [{"type": "function", "function": {**TOOL, "parameters": PARAMETERS, "strict": True}}]

    def turn(messages, tool_choice):
        with client.chat.completions.stream(
            model=MODEL, messages=messages, tools=tools, tool_choice=tool_choice, temperature=0, max_tokens=MAX_TOKENS
        ) as stream:
            return stream.get_final_completion().choices[0].message

    messages = [{"role": "user", "content": question}]
    for call in turn(messages, "required").tool_calls:
        function = {"name": call.function.name, "arguments": call.function.arguments}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call.id, "content": get_time(**json.loads(call.function.arguments))},
        ]
    return turn(messages, "none").content


def ask_responses(question):
    client = OpenAI(base_url=f"{SERVER}/v1")
    tools = [{"type": "function", **TOOL, "parameters": PARAMETERS}]

    def turn(items, tool_choice):
        events = client.responses.create(
            model=MODEL,
            input=items,
            tools=tools,
            tool_choice=tool_choice,
            temperature=0,
            max_output_tokens=MAX_TOKENS,
            stream=True,
        )
        (response,) = [event.response for event in events if event.type == "response.completed"]
        return response

    items = [{"role": "user", "content": question}]
    for call in turn(items, "required").output:
        if call.type == "function_call":
            items += [
                {"type": "function_call", "call_id": call.call_id, "name": call.name, "arguments": call.arguments},
                {
                    "type": "function_call_output",
                    "call_id": call.call_id,
                    "output": get_time(**json.loads(call.arguments)),
                },
            ]
    return turn(items, "none").output_text


def ask_messages(question):
    client = Anthropic(base_url=SERVER)
    tools = [{**TOOL, "input_schema": PARAMETERS}]

    def turn(messages, tool_choice):
        with client.messages.stream(
            model=MODEL,
            messages=messages,
            tools=tools,
            tool_choice={"type": tool_choice},
            max_tokens=MAX_TOKENS,
            extra_body={"temperature": 0},
        ) as stream:
            return stream.get_final_message().content

    messages = [{"role": "user", "content": question}]
    for call in turn(messages, "any"):
        if call.type == "tool_use":
            result = {"type": "tool_result", "tool_use_id": call.id, "content": get_time(**call.input)}
            messages += [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}],
                },
                {"role": "user", "content": [result]},
            ]
    return "".join(block.text for block in turn(messages, "none") if block.type == "text")
