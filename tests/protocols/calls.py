"""A request for each way of asking each protocol."""

import json

from replayer.cassette import Request

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/claude"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini"


def post(url, **body):
    return Request("POST", url, {"content-type": "application/json"}, json.dumps(body).encode())


CHAT = post("https://api.openai.com/v1/chat/completions", model="m", stream=True)
RESPONSES = post("https://api.openai.com/v1/responses", model="m", stream=True)
MESSAGES = post("https://api.anthropic.com/v1/messages", model="m", stream=True)
STREAMED = {
    "chat": CHAT,
    "responses": RESPONSES,
    "messages": MESSAGES,
    "invoke": post(f"{BEDROCK}/invoke-with-response-stream", anthropic_version="1", messages=[]),
    "converse": post(f"{BEDROCK}/converse-stream"),
    "gemini": post(f"{GEMINI}:streamGenerateContent?alt=sse"),
    "gemini array": post(f"{GEMINI}:streamGenerateContent"),
}
WHOLE = {
    "whole chat": post(CHAT.url),
    "whole responses": post(RESPONSES.url),
    "whole messages": post(MESSAGES.url),
    "whole converse": post(f"{BEDROCK}/converse"),
    "whole gemini": post(f"{GEMINI}:generateContent"),
}
