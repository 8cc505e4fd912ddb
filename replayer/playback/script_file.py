"""Scripts and faults written as data: in YAML for `replayer serve`, or in JSON for the control API."""

import re
from inspect import signature
from typing import Any

import msgspec

from replayer.errors import UsageError
from replayer.match.values import ABSENT
from replayer.playback.faults import Hold
from replayer.playback.playback import Playback
from replayer.playback.scripts import Script
from replayer.protocols.reply import Reply

_FAULTS = {"status", "delay", "cut", "reset", "stall", "hold", "error_event", "close"}


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    method: str = "POST"
    body: Any = ABSENT
    reply: Any = None
    json: Any = ABSENT
    events: list[Any] | None = None
    frames: list[dict[str, Any]] | None = None
    status: int | None = None
    headers: dict[str, str] = {}
    times: int | None = 1
    request_headers: dict[str, str | dict[str, str]] = {}


class _Fault(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    kind: str
    after: int | None = None
    request: int | None = None
    code: int | None = None
    times: int | None = None
    seconds: float | None = None
    retry_after: float | None = None
    message: str | None = None
    reason: str | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    expect: list[_Entry] = []
    answer_any: Any = None
    faults: list[_Fault] = []


class _Matching:
    """Equal to any text in which the pattern is found."""

    def __init__(self, pattern: Any) -> None:
        try:
            self._pattern = re.compile(pattern)
        except (re.error, TypeError) as error:
            raise UsageError(f"the pattern {pattern!r} can't be used: {error}") from None

    def __eq__(self, sent: object) -> bool:
        return isinstance(sent, str) and self._pattern.search(sent) is not None

    def __repr__(self) -> str:
        return f"text that matches /{self._pattern.pattern}/"


class _NotNull:
    def __eq__(self, sent: object) -> bool:
        return sent is not None

    def __repr__(self) -> str:
        return "anything but null"


def is_script(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint(_File.__struct_fields__)


def has_replies(document: dict[str, Any]) -> bool:
    """As opposed to faults alone, which a recording's replies can have too."""
    return bool(document.get("expect")) or document.get("answer_any") is not None


def add_scripts(playback: Playback, document: Any, source: str) -> list[Hold]:
    holds = []
    try:
        file = msgspec.convert(document, _File)
        for entry in file.expect:
            fields = msgspec.structs.asdict(entry) | {"body": _expectation(entry.body), "reply": _reply(entry.reply)}
            fields["request_headers"] = _expectation(entry.request_headers)
            if entry.frames is not None:
                fields["frames"] = list(map(_frame, entry.frames))
            playback.expectations.scripts.append(Script(**fields))
        if file.answer_any is not None:
            playback.expectations.default_reply = _reply(file.answer_any)
        for fault in file.faults:
            options = msgspec.to_builtins(fault)
            if options.pop("kind") not in _FAULTS:
                raise UsageError(f"{fault.kind!r} is not a fault. They are {', '.join(sorted(_FAULTS))}")
            plan = getattr(playback.faults, fault.kind)
            try:
                signature(plan).bind(**options)
            except TypeError as error:
                raise UsageError(f"the fault {fault.kind}: {error}") from None
            if hold := plan(**options):
                holds.append(hold)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{source} is not a valid script: {error}") from None
    return holds


def _reply(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else msgspec.convert(value, Reply)


def _frame(entry: dict[str, Any]) -> dict[str, Any]:
    if list(entry) == ["reply"]:
        reply = _reply(entry["reply"])
        return {"server": Reply(reply) if isinstance(reply, str) else reply}
    return entry | ({"client": _expectation(entry["client"])} if "client" in entry else {})


def _expectation(value: Any) -> Any:
    from unittest.mock import ANY

    if isinstance(value, dict) and list(value) == ["<matches>"]:
        return _Matching(value["<matches>"])
    if isinstance(value, dict):
        return {key: _expectation(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expectation, value))
    return {"<absent>": ABSENT, "<any>": ANY, "<not null>": _NotNull()}.get(value, value)
