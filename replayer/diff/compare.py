"""Comparing two cassettes."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, starmap
from typing import Any

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction
from replayer.cassette.jsonpath import JsonPath
from replayer.diff.change import Change, Finding
from replayer.diff.echoes import Echoes
from replayer.diff.options import Options
from replayer.diff.pairing import Thread, history_of, pair_turns, words_of
from replayer.diff.replies import closing, model_findings, provider_findings
from replayer.diff.requests import Paths, RequestComparison
from replayer.diff.tracing import Trace
from replayer.diff.transcript import HEADING, remarks
from replayer.diff.turns import ID, Turn, turns_of, within_frame
from replayer.match.comparer import Comparer
from replayer.match.explain import excerpts, spell
from replayer.match.headers import ANY_CREDENTIAL, HeaderGaps
from replayer.match.tool_outputs import masked
from replayer.match.urls import is_repeatable
from replayer.match.values import ABSENT, Difference
from replayer.match.view import View, describe_place
from replayer.placeholders import contradict
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.loose import obj
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings

__all__ = ["Change", "PairedCassettes", "compare", "only_noise", "reply_changes", "scrubbed_turns"]

_WORDING = ("tool choice", "tool arguments", "reasoning", "text")


def compare(name: str, old: Cassette, new: Cassette, settings: Settings) -> list[Change]:
    return PairedCassettes(old, new, settings).changes(name)


def only_noise(old: Cassette, new: Cassette, settings: Settings) -> bool:
    """Whether nothing differs but ids, timing, padding and where streams were cut into deltas."""
    return not compare("", old, new, settings)


def reply_changes(old: Interaction, new: Interaction) -> list[Change]:
    """How the reply to one request changed shape. Nothing is scrubbed here, and only a `note` quotes the reply."""
    pairs = zip(turns_of([old]), turns_of([new]), strict=False)
    return list(dict.fromkeys(one.change for before, after in pairs for one in provider_findings(before, after)))


def scrubbed_turns(cassette: Cassette, settings: Settings) -> list[Turn]:
    # Kept ids would all show as changes.
    rules = dataclasses.replace(settings, ids="scrub") if settings.ids == "keep" else settings
    interactions = Scrubber(rules).scrub(cassette).interactions
    return turns_of([item for item in interactions if not is_token_exchange(item.request)], settings.match_headers)


class PairedCassettes:
    """Two cassettes with their turns paired."""

    def __init__(self, old: Cassette, new: Cassette, settings: Settings) -> None:
        self._settings = settings
        self._comparer = Comparer(settings, HeaderGaps())
        self._gaps = HeaderGaps.of(old), HeaderGaps.of(new)
        self._echoes = Echoes(scrubbed_turns(old, settings)), Echoes(scrubbed_turns(new, settings))
        self.old, self.new = map(Thread, self._echoes)
        pair_turns(self.old, self.new)
        before, after = (echoes.ids for echoes in self._echoes)
        self._renumbered = any(before[core].label != after[core].label for core in before.keys() & after)

    def changes(self, name: str) -> list[Change]:
        return list(dict.fromkeys(finding.change for _, finding in self.findings(name)))

    def findings(self, name: str) -> Iterator[tuple[Turn, Finding]]:
        """Each with its turn. A change has a finding for each place in the turn where it occurs."""
        paired = ((turn, one) for turn in self.new.turns if turn.partner for one in self._paired(turn.partner, turn))
        for turn, one in chain(paired, self._unpaired(self.old, "removed"), self._unpaired(self.new, "added")):
            yield turn, one._replace(change=replace(one.change, cassette=name, turn=turn.index + 1))

    def views(self, old: Turn, new: Turn) -> tuple[View, View]:
        """The two requests that a finding's paths point into. Unordered arrays have the old order in both."""
        return old.view, self._comparer.arranged(old.view, new.view)

    def _paired(self, old: Turn, new: Turn) -> Iterator[Finding]:
        views = self._comparable(*self.views(old, new))
        traces = Trace(old, self._echoes[0], views[0]), Trace(new, self._echoes[1], views[1])
        requests = RequestComparison(*traces, self._is_ignored, renumbered=self._renumbered)
        yield from starmap(
            self._request_finding, chain(requests.differences(*views, Paths()), requests.in_moved_calls())
        )
        # Of a credential, a view has only the scheme.
        for name, value in old.interaction.request.headers.items():
            other = new.interaction.request.headers.get(name, "")
            if old.view["header"].get(name, "").endswith(ANY_CREDENTIAL) and contradict(value, other):
                change = Change("request", "changed", f"header.{name}", spell(value), spell(other))
                yield Finding(change, value, other, (("header", name), ("header", name)))
        before, after = (closing(turn.interaction.close, "client") for turn in (old, new))
        if old.is_last and new.is_last and before and after and before != after:
            yield Finding.of(Change("request", "changed", "ending", before, after))
        if old.interaction.unanswered != new.interaction.unanswered:
            yield Finding.of(Change("provider", "changed", "status", _outcome(old), _outcome(new)))
        if old.interaction.frames is None and old.interaction.response == new.interaction.response:
            return
        shape = provider_findings(old, new)
        yield from shape
        # A value that moved or changed its type is not also the model's change.
        yield from (one for one in model_findings(old, new) if not shape or one.change.path in _WORDING)

    def _unpaired(self, thread: Thread, op: str) -> Iterator[tuple[Turn, Finding]]:
        for turn in thread.unexplained():
            if not is_repeatable(self._settings.repeat, turn.interaction.request):
                said = next(filter(None, map(words_of, reversed(history_of(turn)))), ())
                note = excerpts("", spell(" ".join(said)))[1] if said else ""
                yield turn, _whole_turn(turn, Change("request", op, f"request {turn.address}", note=note))
        for turn, cause in thread.extra.items():
            # After a failure, the provider change says it all.
            if not cause.partner or cause.reply.error or cause.partner.reply.error:
                continue
            calls = ", ".join(call.name for call in cause.reply.tool_calls)
            note = f"after a call to {calls}" if calls else f"after {cause.reply.stop}"
            change = Change("model", op, f"turn {turn.address}", note=note)
            if places := self._own_options(turn, cause, side=int(op == "added")):
                change = Change(
                    "request", op, f"request {turn.address}", note=f"{note}, with other {', '.join(places)}"
                )
            yield turn, _whole_turn(turn, change)
            if turn.title == cause.partner.title:
                pair = (cause.partner, turn) if op == "added" else (turn, cause.partner)
                yield from ((turn, finding) for finding in provider_findings(*pair))

    def _own_options(self, turn: Turn, cause: Turn, side: int) -> list[str]:
        """The model can call for a turn, but not for options that neither its cause nor the other side had."""
        if not turn.calls_a_model:
            return []
        own, earlier = (Options(one, self._echoes[side], self._is_ignored) for one in (turn, cause))
        return own.unlike([earlier]) and own.unlike([earlier, *self._options[1 - side]])

    @cached_property
    def _options(self) -> list[list[Options]]:
        return [
            [Options(turn, echoes, self._is_ignored) for turn in echoes.turns if turn.calls_a_model]
            for echoes in self._echoes
        ]

    def _comparable(self, old: View, new: View) -> tuple[View, View]:
        """Without ignored outputs, and what either recording does not know: some headers, and a base URL's host."""
        old, new = (masked(view, self._comparer.tools.ignored_in(view)) for view in (old, new))
        before, after = self._gaps[0].comparable(old["header"], new["header"], self._settings.match_headers)
        after, before = self._gaps[1].comparable(after, before, self._settings.match_headers)
        host = {"host": ABSENT} if ABSENT in (old["host"], new["host"]) else {}
        return old | host | {"header": before}, new | host | {"header": after}

    def _is_ignored(self, path: JsonPath) -> bool:
        return self._comparer.ignores and self._comparer.ignored(within_frame(path))

    def _request_finding(self, difference: Difference, paths: Paths) -> Finding:
        path, old, new = difference
        place = describe_place(within_frame(path), any_index=True)
        if path[0] == "frames" and len(path) == 2:
            place = f"frame {obj(old).get('type') or obj(new).get('type') or ''}".strip()
        old, new = _with_origin(old, self._echoes[0]), _with_origin(new, self._echoes[1])
        shown = excerpts(_show(old, self._echoes[0]), _show(new, self._echoes[1]))
        return Finding(Change("request", difference.op, place, *shown), old, new, paths)


def _whole_turn(turn: Turn, change: Change) -> Finding:
    heading = turn.address + remarks(turn)
    old, new = (ABSENT, heading) if change.op == "added" else (heading, ABSENT)
    return Finding(change, old, new, line=HEADING)


def _outcome(turn: Turn) -> str:
    why = turn.interaction.unanswered
    return f"no reply ({why})" if why else str(turn.status or "unknown")


def _with_origin(value: Any, echoes: Echoes) -> Any:
    """An id is shown as the place that produced it."""
    if isinstance(value, str) and " " not in value and (core := ID.search(value)) and core[0] in echoes.ids:
        turn, slot, ordinal, _ = echoes.ids[core[0]]
        return value.replace(core[0], f"<reply {turn.index + 1}, {slot.lstrip('.')} {(0, *ordinal)[-1] + 1}>")
    return value


def _show(value: Any, echoes: Echoes) -> str:
    return "" if value is ABSENT else ID.sub(lambda core: "…" if core[0] in echoes.ids else core[0], spell(value))
