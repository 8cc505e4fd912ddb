"""A request for each way of asking each protocol."""

import json

from msgspec.structs import replace

from replayer.cassette import Request

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/claude"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini"
INTERACTIONS = "https://generativelanguage.googleapis.com/v1beta/interactions"
LIVE = "wss://generativelanguage.googleapis.com/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
COHERE = "https://api.cohere.com/v2/chat"
OLLAMA = "http://localhost:11434/api"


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
    "interactions": post(INTERACTIONS, model="m", stream=True),
    "cohere": post(COHERE, model="m", stream=True),
    "ollama": post(f"{OLLAMA}/chat", model="m"),
    "ollama generate": post(f"{OLLAMA}/generate", model="m"),
    "gemini array": post(f"{GEMINI}:streamGenerateContent"),
}
WHOLE = {
    "whole chat": post(CHAT.url),
    "whole responses": post(RESPONSES.url),
    "whole messages": post(MESSAGES.url),
    "whole converse": post(f"{BEDROCK}/converse"),
    "whole gemini": post(f"{GEMINI}:generateContent"),
    "whole interactions": post(INTERACTIONS, model="m"),
    "whole cohere": post(COHERE, model="m"),
    "whole ollama": post(f"{OLLAMA}/chat", model="m", stream=False),
}
# What a protocol has no field for.
_LACKS = {
    "converse": {"reasoning"},
    "cohere": {"signature", "reasoning"},
    "ollama": {"signature", "cached", "reasoning"},
}


def as_carried(reply, protocol):
    lacks = _LACKS.get(protocol, set())
    usage = replace(reply.usage, **dict.fromkeys(lacks - {"signature"}, 0))
    return replace(reply, usage=usage, signature="" if "signature" in lacks else reply.signature)
