"""Reads of what belongs to a model: its files at the Hugging Face hub, and its tokenizer's table.

Clients keep these on disk, under the hashes that came with them. So a replay must give back the very same hashes.
"""

import re
from urllib.parse import urlsplit

from msgspec.structs import replace

from replayer.cassette import Request

_TOKENIZER_TABLE = re.compile(r"\.tiktoken$|/gpt-2/encodings/")
_HUB_HOST = re.compile(r"(?:^|\.)(?:huggingface|hf)\.co$")
_HUB_READ = re.compile(r"/resolve/[^/]+/.|/api/(?:resolve-cache|models|datasets|spaces)/.|/api/agent-harnesses$")
# A large file's place at its download server.
_NAMED_BY_CONTENT = re.compile(r"/[0-9a-f]{64}$")


def is_model_file(request: Request) -> bool:
    return request.method in ("GET", "HEAD") and (bool(_TOKENIZER_TABLE.search(request.path)) or is_hub_read(request))


def is_hub_read(request: Request) -> bool:
    if request.method not in ("GET", "HEAD"):
        return False
    url = urlsplit(request.url)
    # A mirror is known by the client that calls it.
    is_for_hub = _HUB_HOST.search(url.hostname or "") or "hf_hub/" in request.headers.get("user-agent", "")
    is_read = _HUB_READ.search(url.path) or _NAMED_BY_CONTENT.search(url.path)
    return bool(is_for_hub and is_read) and "/xet-read-token/" not in url.path


def is_dispensable(request: Request) -> bool:
    """huggingface_hub fetches this once a day, and does without it."""
    return request.path.endswith("/api/agent-harnesses") and is_hub_read(request)


def as_anyone_sends_it(request: Request) -> Request:
    """A hub file is the same for each login, and for each signature of its address."""
    if not is_hub_read(request):
        return request
    headers = {name: value for name, value in request.headers.items() if name != "authorization"}
    return replace(request, url=without_signature(request.url), headers=headers)


def without_signature(url: str) -> str:
    address = url.partition("?")[0]
    return address if _NAMED_BY_CONTENT.search(address) else url
