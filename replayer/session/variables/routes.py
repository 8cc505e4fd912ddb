"""Noting in a new cassette which variables its replay will need."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlencode, urlsplit

from msgspec.structs import replace

from replayer.cassette import Cassette, Request
from replayer.match.urls import address_of, split_origin
from replayer.protocols.auth import is_token_exchange
from replayer.providers import DUMMY, OWNERS, PROVIDERS, holds_credential, is_address, is_route, provider_of
from replayer.providers.env_files import read_env_files

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber

# A request as it was sent, and as the cassette has it.
_Pair = tuple[Request, Request]


def with_route(
    scrubbed: Cassette, recording: Cassette, environ: Mapping[str, str], scrubber: "Scrubber", root: Path | None = None
) -> Cassette:
    """`scrubbed`, with the variables that chose its routes, and the names of the providers' others that were set.

    `environ` is from before the test ran: what a test sets, it must set again. `root` may hold .env files.
    """
    blank = [name for name, value in environ.items() if not value.strip() and holds_credential(name, "")]
    environ = {name: value.strip() for name, value in environ.items() if value.strip()}
    items = zip(recording.interactions, scrubbed.interactions, strict=True)
    pairs = [(sent.request, stored.request) for sent, stored in items]
    hosts = hosts_in(recording)

    routes = _routes_among(environ, pairs, scrubbed, scrubber)
    names = {name for name in scrubbed.credential_env if name in environ or not is_route(name)}
    for variables in read_env_files(root):
        found = _routes_among(variables, pairs, scrubbed, scrubber)
        # The file may never have been loaded, so a switch counts only beside a route that shows.
        shown = [OWNERS.get(name) for name in found if not _is_switch(name)]
        routes = {name: found[name] for name in found if name not in environ and OWNERS.get(name) in shown} | routes
        # A file that gave one key has been read, and a class of settings may insist on its others.
        keys = {name for name, value in variables.items() if holds_credential(name, value)}
        names |= keys if keys.intersection(scrubbed.credential_env) - environ.keys() else set()

    for name, value in environ.items():
        if name in OWNERS or (holds_credential(name, value) and is_named_after(name, hosts)):
            names.add(name)
    # Where the recorder's login came from is no concern of a replay.
    names.difference_update(*(provider.sources for provider in PROVIDERS))

    for sent, stored in pairs:
        if not is_token_exchange(sent):
            stand_ins, saved_routes = _from_a_login(sent, stored, environ)
            names.update(stand_ins)
            routes = saved_routes | routes
    # A blank key often switches a feature off, which a dummy would switch on.
    routes |= {name: "" for name in blank if name not in names}
    return replace(scrubbed, credential_env=sorted(names - routes.keys()), route_env=dict(sorted(routes.items())))


def hosts_in(cassette: Cassette) -> set[str]:
    return {_host(item.request) for item in cassette.interactions}


def is_named_after(name: str, hosts: Iterable[str]) -> bool:
    """Whether a variable is named as ACME_API_KEY is after api.acme.com."""
    word = name.partition("_")[0].lower()
    labels = (label for host in hosts for label in re.split("[.-]", host.rpartition(".")[0] or host))
    return word != "api" and any(label == word or (len(word) > 3 and word in label) for label in labels)


def _host(request: Request) -> str:
    return address_of(split_origin(request.url)[0])[0]


def _is_switch(name: str) -> bool:
    return name in OWNERS and name in OWNERS[name].switches


def _routes_among(
    variables: Mapping[str, str], pairs: list[_Pair], scrubbed: Cassette, scrubber: "Scrubber"
) -> dict[str, str]:
    routes = {}
    for name, value in variables.items():
        if is_route(name) and not holds_credential(name, value):
            stored = _stored_route(name, value, pairs)
            if not stored and name in scrubbed.credential_env:
                stored = _stored_in_a_body(value, scrubbed, scrubber)
            if stored:
                routes[name] = stored
    return routes


def _stored_route(name: str, value: str, pairs: list[_Pair]) -> str | None:
    """A variable's value as the cassette spells it. Reading it from there keeps out whatever scrubbing took out."""
    if _is_switch(name):
        return value if re.fullmatch(r"\w{1,32}", value) else None
    for sent, stored in pairs:
        if name.endswith("_CUSTOM_HEADERS"):
            found = _stored_headers(value, stored)
        elif not is_address(name):
            places = _places(stored)
            found = next((places.get(place) for place, part in _places(sent).items() if part == value), None)
        else:
            # A bare host, such as DB_HOST=localhost, proves nothing unless an SDK is known to read it.
            found = _stored_base_url(value, sent, stored) if "://" in value or name in OWNERS else None
        if found:
            return found
    return None


def _places(request: Request) -> dict[tuple[object, ...], str]:
    """The parts of a request that a project, a region or the like may fill, by where they stand."""
    steps = enumerate(map(unquote, request.path.split("/")))
    return {
        **{("host", index): label for index, label in enumerate(_host(request).split("."))},
        # An ARN is one step, with an account and a region in it.
        **{("path", index, inner): part for index, step in steps for inner, part in enumerate(step.split(":"))},
        **{("query", name): value for name, value in request.query.items()},
        **{("header", name): value for name, value in request.headers.items()},
    }


def _stored_headers(lines: str, stored: Request) -> str | None:
    names = (line.partition(":")[0].strip().lower() for line in lines.splitlines())
    return "\n".join(f"{name}: {stored.headers[name]}" for name in names if name in stored.headers)


def _stored_base_url(value: str, sent: Request, stored: Request) -> str | None:
    has_scheme = "://" in value
    try:
        base = urlsplit(value if has_scheme else f"//{value}")
        port = base.port
    except ValueError:
        return None
    host, sent_port = address_of(split_origin(sent.url)[0])
    steps = base.path.rstrip("/").split("/")
    is_same_port = sent_port == port if port else sent_port in (80, 443) or not has_scheme
    if base.hostname != host or not is_same_port or sent.path.split("/")[: len(steps)] != steps:
        return None
    stored_host = _host(stored)
    query = {name: part for name, part in stored.query.items() if f"&{name}=" in f"&{base.query}"}
    pieces = (
        f"{base.scheme}://" if has_scheme else "",
        f"{DUMMY}:{DUMMY}@" if base.username else "",
        f"[{stored_host}]" if ":" in stored_host else stored_host,
        f":{port}" if port else "",
        "/".join(stored.path.split("/")[: len(steps)]),
        "/" if base.path.endswith("/") else "",
        f"?{urlencode(query)}" if query else "",
    )
    return "".join(pieces)


def _stored_in_a_body(value: str, scrubbed: Cassette, scrubber: "Scrubber") -> str | None:
    stored = scrubber.scrub_text(value)
    return stored if stored != value and any(stored in item.request.text for item in scrubbed.interactions) else None


def _from_a_login(sent: Request, stored: Request, environ: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The variables that stand in for a saved login that a request shows, and the routes that came with it."""
    stand_ins: list[str] = []
    routes = {}
    head, stored_head = _head(sent), _head(stored)
    came_from_a_variable = sent.headers.get("authorization", "").partition(" ")[2] in environ.values()
    for provider in PROVIDERS:
        if provider.login and not came_from_a_variable and re.search(provider.login.sign, head):
            stand_ins += provider.login.stand_ins
        elif provider is not provider_of(_host(sent)):
            continue
        for name, pattern in provider.saved_routes.items():
            if name not in environ and (found := re.search(pattern, stored_head)):
                routes[name] = found[1]
    return stand_ins, routes


def _head(request: Request) -> str:
    return "\n".join([request.url, *(f"{name}: {value}" for name, value in request.headers.items())])
