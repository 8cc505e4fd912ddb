"""What token exchanges ask for. Any of them may come or not, but one scope must not take another's place."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl

from replayer.cassette import Request, jsontext
from replayer.match.urls import address_of, split_origin
from replayer.match.values import Difference
from replayer.placeholders import MARK
from replayer.protocols.auth import is_token_exchange

_FIELDS = ("scope", "audience", "resource")


class _Asked(NamedTuple):
    # Another way to log in spells the same wish otherwise, so only exchanges of one kind are compared.
    kind: tuple[str, str, str]
    field: str
    words: str


def replaced_scopes(recorded: Iterable[Request], sent: Iterable[Request]) -> Iterator[Difference]:
    """A scope that is only missing, or only new, may be in a client's cache now, or have been when recording."""
    before, now = _asked_in(filter(is_token_exchange, recorded)), _asked_in(sent)
    for old in sorted(before - now):
        for new in sorted(now - before):
            if (old.kind, old.field) == (new.kind, new.field) and MARK not in old.words:
                yield Difference(("body", old.field), old.words, new.words)
                break


def _asked_in(requests: Iterable[Request]) -> set[_Asked]:
    asked = set()
    for request in requests:
        body = jsontext.parse(request.body)
        fields = request.query | (body if isinstance(body, dict) else dict(parse_qsl(request.text)))
        host, endpoint = address_of(split_origin(request.url)[0])[0], request.path.rpartition("/")[2]
        kind = host, endpoint, str(fields.get("grant_type"))
        for field in _FIELDS if "grant_type" in fields else ():
            asked.add(_Asked(kind, field, " ".join(sorted(str(fields.get(field, "")).split()))))
    return asked
