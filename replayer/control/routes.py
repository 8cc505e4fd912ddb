"""The control API's HTTP side. docs/server.md lists the calls."""

import asyncio
import re
import threading
from concurrent.futures import Future
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import msgspec

from replayer.cassette import Response
from replayer.cassette.wire import json_response
from replayer.control.playbacks import Opened, Opening, Playbacks
from replayer.control.variables import for_a_test
from replayer.errors import MissingCassetteError, ReplayerError, VerificationError
from replayer.match.urls import address_of
from replayer.playback.sent import SentRequest
from replayer.portable.loopback import is_loopback

Body = TypeVar("Body")

_PREFIX = "/__replayer/"
_ROUTE = re.compile(r"/__replayer/playbacks(?:/(?P<id>\w+)(?:/(?P<part>[\w-]+)(?:/(?P<number>\d+))?)?)?")
_USAGE = (
    f"the routes below {_PREFIX} are POST playbacks and DELETE playbacks/ID, "
    "and below playbacks/ID: GET requests, POST script, POST holds/N, POST next-request, POST hangup and POST stall"
)


class _Closing(msgspec.Struct, forbid_unknown_fields=True):
    passed: bool = True
    expected: bool = False
    provisional: bool = False


class _Ending(msgspec.Struct):
    error: str = ""


class _Wait(msgspec.Struct, forbid_unknown_fields=True):
    timeout: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 10.0


class _WaitForHangup(_Wait):
    request: int = -1


class _Step(msgspec.Struct, forbid_unknown_fields=True):
    events: Annotated[int, msgspec.Meta(ge=1)] | None = None


class ControlApi:
    def __init__(self, playbacks: Playbacks) -> None:
        self._playbacks = playbacks

    def __call__(self, request: SentRequest) -> Future[Response] | None:
        """Most calls get a thread, since they may wait for the gate's loop, for the recorder or for another call."""
        if _PREFIX not in request.url or not request.path.startswith(_PREFIX):
            return None
        reply = Future[Response]()
        reply.set_running_or_notify_cancel()
        # To hand a test's two usual calls to a thread would take longer than to answer them.
        route = _ROUTE.fullmatch(request.path)
        if route and not route["id"] and self._playbacks.only_replays and b'"mode"' not in request.body:
            reply.set_result(self._answer(request))
        elif route and not route["part"] and (opened := self._playbacks.find(route["id"])) and opened.is_light:
            settling = asyncio.ensure_future(self._playbacks.gate.settled())
            settling.add_done_callback(lambda _: reply.set_result(self._answer(request)))
        else:
            threading.Thread(target=lambda: reply.set_result(self._answer(request)), daemon=True).start()
        return reply

    def _answer(self, request: SentRequest) -> Response:
        try:
            # A web page can reach loopback, but can't hide its Origin, nor the name it used for DNS rebinding.
            host = address_of(f"http://{request.headers.get('host', '?')}")[0]
            if "origin" in request.headers or not is_loopback(host) or not request.url.startswith("/"):
                return _error(403, "the control API takes no calls from web pages, nor for other hosts")
            return self._dispatch(request)
        except MissingCassetteError as error:
            return _error(404, error)
        except VerificationError as error:
            return _error(408, error)
        except (ReplayerError, ValueError, OSError) as error:
            return _error(400, error)
        except Exception as error:
            return _error(500, repr(error))

    def _dispatch(self, request: SentRequest) -> Response:
        route = _ROUTE.fullmatch(request.path)
        if route is None or (route["id"] is None and request.method != "POST"):
            return _error(404, _USAGE)
        if route["id"] is None:
            new = self._playbacks.open(_body(request, Opening))
            if new is None:
                return json_response(200, {"skip": True})
            clock = {"clock": new.clock.describe()} if new.clock else {}
            return json_response(201, {**clock, "id": new.id, "url": self._playbacks.url_of(new), **_dummies(new)})
        if (opened := self._playbacks.find(route["id"])) is None:
            return _error(404, f"there is no open playback {route['id']}")
        reply = self._act_on(opened, request, route["part"], route["number"])
        return _error(404, _USAGE) if reply is None else json_response(200, reply)

    def _act_on(self, opened: Opened, request: SentRequest, part: str | None, number: str | None) -> Any:
        match request.method, part, number:
            case "DELETE", None, None:
                opened.is_over.set()
                query = dict(parse_qsl(urlsplit(request.url).query, keep_blank_values=True))
                closing = msgspec.convert(query, _Closing, strict=False)
                if closing.provisional and closing.passed and opened.awaits_the_runner():
                    return {"ok": True, "problems": [], "pending": True}
                error = _body(request, _Ending).error
                return self._playbacks.close(
                    opened, passed=closing.passed, expects_problems=closing.expected, error=error
                )
            case "GET", "requests", None:
                return {"requests": _described(opened, opened.replay.requests)}
            case "POST", "script", None:
                return {"holds": opened.add_script(_body(request, dict[str, Any])), **_dummies(opened)}
            case "POST", "holds", str():
                opened.let_through(int(number), _body(request, _Step).events)
                return {}
            case "POST", "next-request", None:
                return _described(opened, [opened.replay.next_request(_body(request, _Wait).timeout)])[0]
            case "POST", "stall", None:
                return {"stalled": opened.stalls()}
            case "POST", "hangup", None:
                wait = _body(request, _WaitForHangup)
                opened.replay.wait_for_hangup(wait.request, wait.timeout)
                return {}
        return None


def _described(opened: Opened, requests: list[SentRequest]) -> list[dict[str, Any]]:
    # It loads the scrubber, which the server's start is spared.
    from replayer.control.requests import describe

    return describe(opened.session, requests)


def _dummies(opened: Opened) -> dict[str, Any]:
    """Only the package can set variables for one test."""
    return {"variables": for_a_test(opened.session)} if opened.opening.lane else {}


def _body(request: SentRequest, kind: type[Body]) -> Body:
    return msgspec.json.decode(request.body or b"{}", type=kind)


def _error(status: int, reason: object) -> Response:
    return json_response(status, {"error": str(reason)})
