"""`ignore = ["tool.NAME"]`: a tool's output may be any, as long as later turns repeat it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any, NamedTuple

from replayer.cassette import Interaction
from replayer.cassette.jsonpath import JsonPath
from replayer.match.values import Difference
from replayer.match.view import View
from replayer.protocols.detect import protocols
from replayer.protocols.prompts import plain
from replayer.protocols.tools import ToolItems, text_at, values_at
from replayer.providers.programs import PROGRAMS

TOOL = "tool."
_ERRORS = [program.tool_error for program in PROGRAMS if program.tool_error]


class Output(NamedTuple):
    # From the top of the body.
    path: JsonPath
    value: Any
    tool: str
    # Its call's id, and how many earlier results have that id or none.
    call: tuple[str, int]
    outcome: Any
    # Whether only results follow it, as they do when it is sent for the first time.
    is_latest: bool


class ToolOutputs:
    def __init__(self, ignore: Iterable[str], interactions: Sequence[Interaction] = ()) -> None:
        self.patterns = [place.removeprefix(TOOL) for place in ignore if place.startswith(TOOL)]
        self._interactions = interactions
        self.fixtures: list[ToolOutputs] = []
        # For each recorded output: what this run has sent in its place. Two conversations may share one.
        self._first_sent: dict[tuple[tuple[str, int], str], dict[str, Any]] = {}

    def is_ignored(self, output: Output) -> bool:
        return any(fnmatchcase(output.tool, pattern) for pattern in self.patterns)

    def found_in(self, body: Any) -> list[Output]:
        """Every protocol's places count, since a gateway or a call that counts tokens may have any path."""
        items = [(kind, path, item) for kind in _kinds() for path, item in kind.found_in(body)]
        calls = [(text_at(kind.id, item), text_at(kind.name, item)) for kind, _, item in items if not kind.output]
        results = [found for found in items if found[0].output]
        names, holders, seen = dict(calls), {path[:2] for _, path, _ in results}, Counter[str]()
        outputs = []
        for position, (kind, path, item) in enumerate(results):
            call = text_at(kind.id, item)
            tool = kind.tool or (call and names.get(call)) or text_at(kind.name, item) or self._called(call)
            if not (tool or call) and len(calls) == len(results):
                tool = calls[position][1]
            later = range(path[1] + 1, len(body[path[0]])) if path[1:] and isinstance(path[1], int) else ()
            is_latest = all((path[0], index) in holders for index in later)
            for inner, value in values_at(kind.output, item):
                seen[call] += 1
                # An empty one may be a result that the code has lost.
                if tool and plain(value) not in (None, "", [], {}):
                    outcome = kind.outcome(value) or next(filter(str(value).__contains__, _ERRORS), None)
                    outputs.append(Output(path + inner, value, tool, (call, seen[call]), outcome, is_latest))
        return outputs

    def ignored_in(self, view: View) -> list[Output]:
        return list(filter(self.is_ignored, self.found_in(view.get("body")))) if self.patterns else []

    def changed(self, recorded: list[Output], sent: list[Output]) -> Iterator[Difference]:
        """Those that differ from what was first sent, although the recording repeated them."""
        for old, new in _paired(recorded, sent):
            first = self._first_sent.get(_key(old))
            if first and not new.is_latest and _spelling(new) not in first:
                yield Difference(("body", *new.path), next(reversed(first.values())), new.value)

    def note(self, recorded: list[Output], sent: list[Output]) -> None:
        for old, new in _paired(recorded, sent):
            self._first_sent.setdefault(_key(old), {})[_spelling(new)] = new.value

    def _called(self, call: str) -> str:
        """Where the provider keeps the history, only a reply names the tool."""
        return next(filter(None, (source._names.get(call) for source in (self, *self.fixtures))), "") if call else ""

    @cached_property
    def _names(self) -> dict[str, str]:
        from replayer.protocols.fold import fold

        return {call.id: call.name for item in self._interactions for reply in fold(item) for call in reply.tool_calls}


def masked(view: View, outputs: Iterable[Output]) -> View:
    """With only what is compared of each output."""
    for output in outputs:
        outcome = f": {json.dumps(output.outcome, sort_keys=True)}" if output.outcome else ""
        view = _with(view, ("body", *output.path), f"(any output of {output.tool}{outcome})")
    return view


def _with(holder: Any, path: JsonPath, value: Any) -> Any:
    changed = copy(holder)
    changed[path[0]] = _with(holder[path[0]], path[1:], value) if path[1:] else value
    return changed


@cache
def _kinds() -> tuple[ToolItems, ...]:
    return tuple(dict.fromkeys(kind for protocol in protocols() for kind in protocol.tools))


def _paired(recorded: list[Output], sent: list[Output]) -> Iterable[tuple[Output, Output]]:
    """By their calls, since they may be unordered. Ids that the client draws leave only their positions."""
    by_call = {output.call: output for output in sent}
    if all(output.call in by_call for output in recorded):
        return [(output, by_call[output.call]) for output in recorded]
    return zip(recorded, sent, strict=True) if len(recorded) == len(sent) else ()


def _key(output: Output) -> tuple[tuple[str, int], str]:
    return output.call, _spelling(output)


def _spelling(output: Output) -> str:
    return json.dumps(plain(output.value))
