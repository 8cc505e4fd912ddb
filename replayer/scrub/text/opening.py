"""Opening a cassette into texts, in the order of the conversation, and putting it together again."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import msgspec
from msgspec.structs import replace

from replayer.cassette import (
    Cassette,
    Frame,
    Headers,
    Interaction,
    Request,
    Response,
    aws,
    media_type,
    multipart,
)
from replayer.cassette.spelling import to_bytes, to_text
from replayer.protocols import framing
from replayer.protocols.fields import Fields
from replayer.scrub.text import wrappers
from replayer.scrub.text.envelope import Exchange, exchanges_of
from replayer.scrub.text.parts import Part, in_parts
from replayer.scrub.text.roles import ALL_ENVELOPE
from replayer.scrub.text.texts import Source, Text
from replayer.scrub.text.tokens import Syntax

_BYTE_ORDER_MARK = rb"(?:\xef\xbb\xbf)?"
_STARTS_AS_JSON = re.compile(_BYTE_ORDER_MARK + rb'[\s,]*+[\[{]\s*+["\[{]')
_JSON_EVENT = re.compile(rb'(?m)^%bdata:\s*+[\[{]\s*+(?:data:\s*+)?["\[{]' % _BYTE_ORDER_MARK)
_STARTS_AS_FORM = re.compile(rb"[\w.%-]+=\S*+\Z")

# What belongs to no exchange: a message, or a cassette's metadata.
NO_EXCHANGE = Exchange(Interaction(Request("", ""), None), is_provider=False)


class Opened:
    """Rules change `texts`. `close()` then gives a new cassette that holds them.

    What a model call repeats from an earlier one is only in that one's texts, unless `whole_bodies` are asked for.
    """

    def __init__(self, cassette: Cassette, *, all_as_providers: bool = False, whole_bodies: bool = False) -> None:
        self.texts: list[Text] = []
        self._cassette = cassette
        exchanges = exchanges_of(cassette.interactions)
        self._parts = {} if whole_bodies else _parts_by_item(exchanges)
        self._shared: dict[object, Callable[[], bytes]] = {}
        self._interactions = [
            self._interaction(
                exchange._replace(is_provider=True) if all_as_providers else exchange, f"interaction {number}"
            )
            for number, exchange in enumerate(exchanges, 1)
        ]
        metadata = Source(NO_EXCHANGE, "the metadata", sent=True)
        self._notes = self._text(msgspec.json.encode(cassette.notes), Syntax.JSON, metadata, ALL_ENVELOPE)
        self._routes = {
            name: self._text(to_bytes(value), Syntax.QUERY, metadata.at(f"variable {name}"), ALL_ENVELOPE)
            for name, value in (cassette.route_env or {}).items()
        }

    def close(self) -> Cassette:
        routes = {name: to_text(text.data) for name, text in self._routes.items()}
        return replace(
            self._cassette,
            interactions=[close() for close in self._interactions],
            notes=msgspec.json.decode(self._notes.data),
            route_env=routes or self._cassette.route_env,
        )

    def _text(self, data: bytes, syntax: Syntax, source: Source, rules: Fields | None, stream: object = None) -> Text:
        self.texts.append(text := Text(data, syntax, source, rules, stream))
        return text

    def _interaction(self, exchange: Exchange, place: str) -> Callable[[], Interaction]:
        item = exchange.item
        request = self._request(item.request, Source(exchange, f"{place}, request", sent=True))
        response = item.response and self._response(item.response, Source(exchange, f"{place}, reply", sent=False))
        sides = {
            sender: Source(exchange, f"{place}, {sender} frames", sent=sender == "client")
            for sender in ("client", "server")
        }
        is_sse = {"client": False, "server": item.response is not None and item.response.framing == "sse"}
        frames = [(it, self._event(it.data, sides[it.sender], is_sse=is_sse[it.sender])) for it in item.frames or ()]
        reason = item.close and self._reason(
            item.close.reason, sides[item.close.sender]._replace(place=f"{place}, close reason")
        )
        return lambda: replace(
            item,
            request=request(),
            response=response() if response else None,
            frames=item.frames and [Frame(frame.sender, text.data, frame.binary) for frame, text in frames],
            close=replace(item.close, reason=reason()) if item.close and reason else None,
        )

    def _request(self, request: Request, source: Source) -> Callable[[], Request]:
        url = self._text(to_bytes(request.url), Syntax.QUERY, source.at("URL"), ALL_ENVELOPE)
        headers = self._headers(request.headers, source.at("header"))
        body = self._body(request.headers, request.body, source.at("body"))
        return lambda: Request(request.method, to_text(url.data), headers(), body())

    def _response(self, response: Response, source: Source) -> Callable[[], Response]:
        reason = self._reason(response.reason, source.at("reason phrase")) if response.reason else None
        headers = self._headers(response.headers, source.at("header"))
        chunks = self._chunks(response, source)
        trailers = self._headers(response.trailers, source.at("trailer"))
        return lambda: replace(
            response,
            reason=reason() if reason else response.reason,
            headers=headers(),
            chunks=chunks(),
            trailers=trailers(),
        )

    def _chunks(self, response: Response, source: Source) -> Callable[[], list[bytes]]:
        if response.framing is None:
            body = self._body(response.headers, response.body, source.at("body"))
            return lambda: [body()] if response.chunks else []
        source = source.at("stream")
        if response.framing == "aws":
            frames = [self._aws_frame(chunk, source) for chunk in response.chunks]
            return lambda: [close() for close in frames]
        events = [self._event(chunk, source, is_sse=response.framing == "sse") for chunk in response.chunks]
        return lambda: [event.data for event in events]

    def _reason(self, reason: str, source: Source) -> Callable[[], str]:
        text = self._text(to_bytes(reason), Syntax.PLAIN, source, ALL_ENVELOPE)
        return lambda: to_text(text.data)

    def _headers(self, headers: Headers, source: Source, rules: Fields | None = ALL_ENVELOPE) -> Callable[[], Headers]:
        if not headers:
            return dict
        self.texts.append(text := Text.of_headers(headers, source, rules))
        return lambda: dict(zip(headers, map(to_text, text.pieces), strict=True))

    def _body(self, headers: Headers, body: bytes, source: Source) -> Callable[[], bytes]:
        if not body:
            return bytes
        rules = source.exchange.fields_of(body, sent=source.sent)
        if (boundary := multipart.boundary_of(headers)) and (parts := multipart.split(body, boundary)):
            return self._multipart(body, parts, boundary, source, rules)
        syntax = _syntax_of(media_type(headers), body)
        has_own_words = source.exchange.is_token_exchange or (source.exchange.failed and not source.sent)
        if syntax is Syntax.PLAIN and (not has_own_words or wrappers.is_packed(body)):
            rules = None
        if syntax is Syntax.JSON and rules and source.sent and (shared := self._parts.get(id(source.exchange.item))):
            opened = [self._shared_part(part, source, rules) for part in shared]
            return lambda: b"".join([close() for close in opened])
        text = self._text(body, syntax, source, rules)
        return lambda: text.data

    def _shared_part(self, part: Part, source: Source, rules: Fields) -> Callable[[], bytes]:
        if (key := (part, source.exchange.item.request.url, rules)) not in self._shared:
            self.texts.append(text := Text(part[1], Syntax.JSON, source, rules, after=part[0]))
            self._shared[key] = cache(lambda: text.data)
        return self._shared[key]

    def _multipart(
        self, body: bytes, parts: list[multipart.Part], boundary: str, source: Source, rules: Fields | None
    ) -> Callable[[], bytes]:
        opened = [self._part(part, source, rules) for part in parts]
        # What stands before the first part and after the last means nothing, and goes if anything changes.
        delimiter = b"\n--" + to_bytes(boundary)
        margins = (b"\n" + body).partition(delimiter)[0] + body.rpartition(delimiter)[2]
        around = self._text(margins, Syntax.PLAIN, source, None)

        def close() -> bytes:
            new = [close_part() for close_part in opened]
            return body if new == parts and around.data == margins else multipart.join(new, boundary)

        return close

    def _part(self, part: multipart.Part, source: Source, rules: Fields | None) -> Callable[[], multipart.Part]:
        headers = self._headers(part.headers, source.at("part header"), None)
        name, syntax = part.disposition("name"), _syntax_of("", part.data)
        if part.disposition("filename") is not None or wrappers.is_packed(part.data):
            text = self._text(part.data, Syntax.PLAIN, source.at("file"), None)
        elif name and syntax is not Syntax.JSON:
            field = self._headers({(key := re.sub(r"\W", "_", name)): to_text(part.data)}, source.at("part"), rules)
            return lambda: multipart.Part(headers(), to_bytes(field()[key]))
        else:
            is_the_requests_own = syntax is Syntax.JSON and name in (None, "json", "request")
            text = self._text(part.data, syntax, source.at("part"), rules if is_the_requests_own else None)
        return lambda: multipart.Part(headers(), text.data)

    def _event(self, data: bytes, source: Source, *, is_sse: bool = False) -> Text:
        if _JSON_EVENT.search(data) if is_sse else _STARTS_AS_JSON.match(data):
            rules = source.exchange.fields_of(data, sent=source.sent)
            return self._text(data, Syntax.JSON, source, rules, stream=source.place)
        return self._text(data, Syntax.LINES if is_sse else Syntax.PLAIN, source, None, stream=source.place)

    def _aws_frame(self, chunk: bytes, source: Source) -> Callable[[], bytes]:
        frame = aws.decode(chunk)
        headers = self._headers(frame[0] if frame else {}, source.at("header"))
        outer, inner = (self._event(data, source) for data in framing.unwrap(frame[1] if frame else chunk))

        def close() -> bytes:
            payload = framing.wrap(outer.data, inner.data)
            return aws.encode(headers(), payload) if frame else payload

        return close


def _parts_by_item(exchanges: list[Exchange]) -> dict[int, list[Part]]:
    """For the model calls that share a URL, by their interaction's `id`. Every rule treats such requests alike."""
    calls = defaultdict(list)
    for item, is_provider, is_token_exchange, protocol in exchanges:
        if is_provider and not is_token_exchange and protocol and protocol.is_model_call:
            calls[item.request.url].append(item)
    return {
        id(item): parts
        for items in calls.values()
        if len(items) > 1
        for item, parts in zip(items, in_parts([item.request.body for item in items]), strict=True)
    }


def _syntax_of(media: str, body: bytes) -> Syntax:
    if _STARTS_AS_JSON.match(body):
        return Syntax.JSON
    if media == "application/x-www-form-urlencoded" or (not media and _STARTS_AS_FORM.match(body)):
        return Syntax.QUERY
    return Syntax.XML if media in ("text/xml", "application/xml") else Syntax.PLAIN
