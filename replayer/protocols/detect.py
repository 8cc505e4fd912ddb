"""Which LLM protocol a request speaks. Hosts play no part, since any gateway can serve any of them."""

import re

from replayer.cassette import Request

_PROTOCOLS = re.compile(
    r"""(?: /(?P<chat>chat/completions)
          | /(?P<responses>responses)
          | /(?P<realtime>realtime)
          | (?P<messages>(?:^|/v\d\w*|/anthropic)/messages | /anthropic/models/[^/]+(?<!count-tokens):\w*[rR]awPredict)
          | (?P<gemini>(?::|%3A)(?:streamG|g)enerateContent | BidiGenerateContent\w*)
          | /model/.+/(?: (?P<converse>converse(?:-stream)?) | (?P<invoke>invoke(?:-with-response-stream)?) )
        )/?$""",
    re.VERBOSE,
)
_OTHER_LLM_PATHS = re.compile(
    r"""(?: /(?:embeddings?|completions?|rerank|infill|count[_-]tokens|input_tokens)
          | /v1/(?:models|complete|moderations|audio/\w+|images/\w+)
          | /api/(?:chat|generate|embed)
          | :(?:countTokens|embedContent|batchEmbedContents)
        )/?$""",
    re.VERBOSE,
)


def protocol_of(request: Request) -> str | None:
    """One of "chat", "responses", "realtime", "messages", "gemini" and "converse", or None."""
    found = _PROTOCOLS.search(request.path)
    if found and found.lastgroup == "invoke":
        # Bedrock's invoke carries whatever format the model's maker chose.
        return "messages" if b'"anthropic_version"' in request.body and b'"messages"' in request.body else None
    return found.lastgroup if found else None


def is_llm_path(path: str) -> bool:
    return bool(_PROTOCOLS.search(path) or _OTHER_LLM_PATHS.search(path))
