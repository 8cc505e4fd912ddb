"""Between an interaction and the pair of mappings that vcrpy keeps for one."""

from typing import Any

from msgspec.structs import replace

from replayer.cassette import Interaction, Request, Response
from replayer.cassette.wire import reason_of
from replayer.importers import vcr

Pair = dict[str, Any]
_NO_REPLY = Response(200)


def stored_request(request: Request) -> dict[str, Any]:
    # vcrpy gives hooks what the client had: None from requests and urllib, and empty bytes from httpx.
    has_none = request.headers.get("user-agent", "").lower().startswith(("python-requests", "python-urllib"))
    body = None if has_none and not request.body else request.body
    return {"method": request.method, "uri": vcr.uri_of(request.url), "body": body, "headers": dict(request.headers)}


def as_pair(item: Interaction) -> Pair:
    reply = item.response or _NO_REPLY
    spelled = {name.lower(): name for name in reply.spellings}
    response = {
        "status": {"code": reply.status, "message": reason_of(reply)},
        "headers": {spelled.get(name, name): value.split("\n") for name, value in reply.headers.items()},
        "body": {"string": reply.body},
    }
    return {"request": stored_request(item.request), "response": response}


def changed_to(item: Interaction, pair: Pair) -> Interaction:
    """`item` with the changes that were made to its pair. All that vcrpy has no place for stays."""
    before = as_pair(item)
    if pair == before:
        return item
    (new,) = vcr.read({"interactions": [pair]}).interactions
    assert new.response
    if pair["request"] != before["request"]:
        item = replace(item, request=new.request)
    if item.response is None or pair["response"] == before["response"]:
        return item
    reply = replace(item.response, status=new.response.status, headers=new.response.headers)
    if new.response.body == reply.body:
        return replace(item, response=reply)
    reply = replace(reply, chunks=new.response.chunks, framing=new.response.framing)
    is_as_long = len(reply.chunks) == len(item.response.chunks)
    return replace(item, response=reply) if is_as_long else replace(item, response=reply, timing=[], order=[])
