"""The control API, through which a test suite in any language opens playbacks and gets their verdicts."""

import os
import re
from base64 import b64encode
from pathlib import Path
from secrets import token_hex
from typing import Any

import msgspec

from replayer.cassette import Request, Response, jsontext
from replayer.cassette.wire import json_response
from replayer.errors import MissingCassetteError, ReplayerError, UsageError
from replayer.match.urls import address_of, is_loopback
from replayer.playback.playback import Playback
from replayer.playback.script_file import add_scripts
from replayer.playback.sent import SentRequest
from replayer.session.plan import Commands, Plan
from replayer.session.session import Session
from replayer.settings import Settings
from replayer.store.playable import load_playable

_PREFIX = "/__replayer/"
COMMANDS = Commands("`replayer record`", "`replayer record`")
_ROUTE = re.compile(r"(?P<method>\w+) /__replayer/playbacks(?:/(?P<id>\w+)(?P<requests>/requests)?)?")


class _Opening(msgspec.Struct, forbid_unknown_fields=True):
    cassette: str | None = None
    script: dict[str, Any] | None = None
    settings: dict[str, Any] = {}


# The others could run code, or let traffic out.
_SETTINGS = {"ignore", "repeat", "lookups", "match_headers", "variables", "chunk", "pace"}


class ControlApi:
    def __init__(self, folder: Path, settings: Settings) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder")
        self._folder = folder.resolve()
        self._settings = settings
        self.open: dict[str, Session] = {}

    def __call__(self, request: SentRequest) -> Response | None:
        if _PREFIX not in request.url or not request.path.startswith(_PREFIX):
            return None
        # A web page can reach loopback, but can't hide its Origin, nor the name it used for DNS rebinding.
        host = address_of(f"http://{request.headers.get('host', '?')}")[0]
        if "origin" in request.headers or not is_loopback(host) or not request.url.startswith("/"):
            return json_response(403, {"error": "the control API takes no calls from web pages, nor for other hosts"})
        try:
            return self._dispatch(request)
        except MissingCassetteError as error:
            return json_response(404, {"error": str(error)})
        except (ReplayerError, ValueError) as error:
            return json_response(400, {"error": str(error)})

    def _dispatch(self, request: SentRequest) -> Response:
        route = _ROUTE.fullmatch(f"{request.method} {request.path}")
        if route and route["id"] and route["id"] not in self.open:
            return json_response(404, {"error": f"there is no open playback {route['id']}"})
        match route and (route["method"], route["id"], route["requests"]):
            case ("POST", None, None):
                return json_response(201, self._open(msgspec.json.decode(request.body or b"{}", type=_Opening)))
            case ("GET", str(name), str()):
                playback = self.open[name].playback
                return json_response(200, {"requests": [_describe(playback, sent) for sent in playback.requests]})
            case ("DELETE", str(name), None):
                session = self.open.pop(name)
                session.conclude(passed=True)
                problems = [problem.text for problem in session.playback.verdict.problems]
                return json_response(200, {"ok": not problems, "problems": problems})
        usage = "POST playbacks, GET playbacks/ID/requests and DELETE playbacks/ID"
        return json_response(404, {"error": f"the routes below {_PREFIX} are {usage}"})

    def _open(self, opening: _Opening) -> dict[str, Any]:
        if refused := opening.settings.keys() - _SETTINGS:
            raise UsageError(f"{refused.pop()!r} can't be set here. These can: {', '.join(sorted(_SETTINGS))}")
        settings = self._settings.override(opening.settings, "settings")
        cassette = None
        if opening.cassette is not None:
            path = (self._folder / opening.cassette).resolve()
            if not path.is_relative_to(self._folder):
                raise UsageError(f"{opening.cassette!r} is not below the cassette folder")
            cassette = load_playable(path, settings)
        plan = Plan(name=opening.cassette or "the playback", settings=settings, commands=COMMANDS, cassette=cassette)
        session = Session(plan, os.environ.copy)
        if opening.script is not None:
            add_scripts(session.playback, opening.script, "script")
        name = token_hex(8)
        self.open[name] = session
        return {"id": name, "url": session.url}


def _describe(playback: Playback, sent: SentRequest) -> dict[str, Any]:
    scrub = playback.verdict.scrubber.scrub_request
    request = scrub(sent)
    fields = {"method": request.method, "url": request.url, "headers": request.headers, "hungUp": sent.hung_up}
    if sent.frames is not None:
        fields["frames"] = [_content(scrub(Request("POST", sent.url, {}, frame.data)).body) for frame in sent.frames]
    return fields | _content(request.body)


def _content(data: bytes) -> dict[str, Any]:
    if (value := jsontext.parse(data)) is not jsontext.NOT_JSON:
        return {"json": value}
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": b64encode(data).decode()}
