"""What a playback was sent, as JSON. Real secrets are scrubbed, and keys that a test made up are not."""

import os
import re
from base64 import b64encode
from typing import TYPE_CHECKING, Any

from replayer.cassette import Cassette, Interaction, Request, jsontext
from replayer.playback.sent import SentRequest
from replayer.scrub.looks import has_random_part, is_dummy
from replayer.scrub.scrubber import Scrubber

if TYPE_CHECKING:
    from replayer.session.session import Session

_PARAMETER = re.compile(r"(?<=[?&])([^=&]+=)([^&]*)")
_SHORTEST_RANDOM_PART = 4


def describe(session: "Session", requests: list[SentRequest]) -> list[dict[str, Any]]:
    # It has seen no request, so it knows as secrets only the keys of the environment and of `.env`.
    known = Scrubber(session.settings, os.environ)
    return [_describe(sent, session.playback.verdict.scrubber, known) for sent in requests]


def _describe(sent: SentRequest, scrubber: Scrubber, known: Scrubber) -> dict[str, Any]:
    request, parameters = scrubber.scrub_request(sent), dict(_PARAMETER.findall(sent.url))

    def shown(original: str | None, scrubbed: str) -> str:
        return original if original and original != scrubbed and _is_made_up(original, known) else scrubbed

    fields: dict[str, Any] = {
        "method": request.method,
        "url": _PARAMETER.sub(lambda found: found[1] + shown(parameters.get(found[1]), found[2]), request.url),
        "headers": {name: shown(sent.headers.get(name), value) for name, value in request.headers.items()},
        "hungUp": sent.hung_up,
    }
    if sent.frames is not None:
        frames = (Request("POST", sent.url, {}, frame.data) for frame in sent.frames)
        fields["frames"] = [_content(scrubber.scrub_request(frame).body) for frame in frames]
    return fields | _content(request.body)


def describe_cassette(cassette: Cassette) -> dict[str, Any]:
    """With whole bodies, as they are replayed."""

    def exchange(item: Interaction) -> dict[str, Any]:
        request, response = item.request, item.response
        sent = {"method": request.method, "url": request.url, "headers": request.headers, **_whole(request.body)}
        fields: dict[str, Any] = {"request": sent}
        if response:
            fields["response"] = {"status": response.status, "headers": response.headers, **_whole(response.body)}
        if item.frames is not None:
            fields["frames"] = [{"from": frame.sender, **_whole(frame.data)} for frame in item.frames]
        return fields

    metadata = {"recordedAt": cassette.recorded_at, **cassette.notes}
    return {"metadata": metadata, "interactions": list(map(exchange, cassette.interactions))}


def _whole(data: bytes) -> dict[str, Any]:
    """JSON's own spelling is kept beside its value."""
    content = _content(data)
    return content | {"text": data.decode(errors="replace")} if "json" in content else content


def _is_made_up(value: str, known: Scrubber) -> bool:
    """Plainly a dummy, or else nothing but words that no variable holds."""
    data = value.encode(errors="replace")
    if not data.isascii():
        return False
    is_known = known.scrub_text(value) != value or value.rpartition(" ")[2] in os.environ.values()
    return is_dummy(data) or not (is_known or has_random_part(data, _SHORTEST_RANDOM_PART))


def _content(data: bytes) -> dict[str, Any]:
    if (value := jsontext.parse(data)) is not jsontext.NOT_JSON:
        return {"json": value}
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": b64encode(data).decode()}
