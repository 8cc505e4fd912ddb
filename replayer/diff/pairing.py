"""Finding each turn's partner on the other side, and telling which unpaired turns are the model's doing.

A turn that only carries on from a reply, such as one that sends tool results, is paired through that reply. So an
extra tool turn shifts nothing after it. Other turns are paired by what they say, in any order.
"""

from collections import deque
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from replayer.diff.echoes import Echoes, sorted_json
from replayer.diff.turns import ID, Turn, strings_in
from replayer.diff.vocabulary import HISTORY
from replayer.match.values import align
from replayer.protocols.loose import obj

_WORDS = (*HISTORY, "content", "text", "")


def words_of(item: Any) -> tuple[str, ...]:
    """What a message says, however it is wrapped."""
    return tuple(text for key, text in strings_in(item) if key in _WORDS)


def history_of(turn: Turn) -> list[Any]:
    """The messages in a request."""
    values = (obj(body)[key] for body in turn.bodies for key in HISTORY if key in obj(body))
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


class Thread:
    """How the turns on one side follow from each other."""

    def __init__(self, echoes: Echoes) -> None:
        self.turns = echoes.turns
        self.prompts: dict[Turn, tuple[Hashable, ...]] = {}
        # The latest reply that a turn echoes.
        self.parents: dict[Turn, Turn] = {}
        # The turn that carries on from a reply, and adds nothing of our own.
        self.sequels: dict[Turn, Turn] = {}
        # Unpaired turns that a reply called for, each with the last paired turn that led to it.
        self.extra: dict[Turn, Turn] = {}
        for turn in self.turns:
            history = history_of(turn)
            evidence = [echoes.evidence(item, turn) for item in history]
            own = (words_of(item) for item, found in zip(history, evidence, strict=True) if not found)
            self.prompts[turn] = tuple(words for words in own if any(words))
            if not any(evidence):
                evidence = [
                    echoes.evidence(part, turn) for part in (turn.bodies, turn.view["path"], turn.view["query"])
                ]
            # The last echo is the newest, and the one with the fewest origins is the surest.
            if newest := next(filter(None, reversed(evidence)), None):
                parent = self.parents[turn] = min(newest, key=len)[-1].turn
                if history and parent.reply.tool_calls and set(self.prompts[turn]) <= set(self.prompts[parent]):
                    self.sequels.setdefault(parent, turn)
        self.continuations = set(self.sequels.values())

    def _cause_of(self, turn: Turn) -> Turn | None:
        """The earlier reply that called for this turn, if its partner called for something else or for nothing."""
        earlier = self.parents.get(turn)
        if earlier is None and turn.index:
            before = self.turns[turn.index - 1]
            # A retry, or a tool that makes a request of its own.
            earlier = before if before.reply.error or (not turn.protocol and before.protocol) else None
        if earlier is None or not (task := _left_to_do(earlier)):
            return None
        # Only a tool goes elsewhere. A failed or unfinished reply calls for the same API again.
        if not earlier.reply.tool_calls and turn.title != earlier.title:
            return None
        if earlier.protocol == turn.protocol and self.sequels.get(earlier, turn) is not turn:
            # Another turn answered that reply. This one echoes it only because later replies were empty.
            return None
        if earlier.partner is None:
            return earlier if earlier in self.extra else None
        return earlier if task != _left_to_do(earlier.partner) else None

    def unexplained(self) -> list[Turn]:
        """The unpaired turns that no reply called for. Brings `extra` up to date."""
        self.extra = {}
        for turn in self.turns:
            if not turn.partner and (cause := self._cause_of(turn)):
                self.extra[turn] = self.extra.get(cause, cause)
        return [turn for turn in self.turns if not turn.partner and turn not in self.extra]


def _left_to_do(turn: Turn) -> Hashable:
    """What a reply leaves for the client to do. Nothing, if it ended normally."""
    reply = turn.reply
    if reply.error:
        return reply.error.status
    return frozenset(call.name for call in reply.tool_calls) or (
        reply.stop not in ("stop", "stop_sequence") and reply.stop
    )


def pair_turns(old: Thread, new: Thread) -> None:
    def pair(before: Turn | None, after: Turn | None) -> None:
        while before and after and not before.partner and not after.partner:
            before.partner, after.partner = after, before
            before, after = old.sequels.get(before), new.sequels.get(after)

    def pair_equal(key: Callable[[Thread, Turn], Hashable]) -> None:
        waiting: dict[Hashable, deque[Turn]] = {}
        for turn in old.turns:
            if not turn.partner and turn not in old.continuations:
                waiting.setdefault(key(old, turn), deque()).append(turn)
        for turn in new.turns:
            if not turn.partner and turn not in new.continuations and (queue := waiting.get(key(new, turn))):
                pair(queue.popleft(), turn)

    for unmoved in zip(old.turns, new.turns, strict=False):
        if unmoved[0].view == unmoved[1].view:
            pair(*unmoved)
    pair_equal(lambda _, turn: sorted_json(turn.view))
    pair_equal(lambda thread, turn: (ID.sub("", turn.title), thread.prompts[turn] or _without_ids(turn)))
    # Openings go first, since pairing one may explain the turns that carry on from it.
    for only_openings, within_api in ((True, True), (False, True), (False, False)):
        groups: dict[Hashable, tuple[list[Turn], list[Turn]]] = {}
        for side, thread in enumerate((old, new)):
            for turn in thread.unexplained():
                if not (only_openings and turn in thread.continuations):
                    api = within_api and (turn.protocol or ID.sub("", turn.title))
                    groups.setdefault(api, ([], []))[side].append(turn)
        for before, after in groups.values():
            for first, second in _most_alike(before, after, least=0 if within_api else 1 / 3):
                pair(first, second)


def _without_ids(turn: Turn) -> str:
    """The start of the request is enough to tell it from others."""
    return ID.sub("", sorted_json(turn.bodies)[:100_000].decode(errors="replace"))


def _most_alike(old: list[Turn], new: list[Turn], least: float) -> list[tuple[Turn, Turn]]:
    @cache
    def words(turn: Turn) -> set[str]:
        return {turn.title, *_without_ids(turn).split('"')}

    def likeness(a: Turn, b: Turn) -> float:
        return len(words(a) & words(b)) / len(words(a) | words(b))

    indexes = align(old, new, lambda i, j: likeness(old[i], new[j]))
    pairs = ((old[i], new[j]) for i, j in indexes if i is not None and j is not None)
    return [(a, b) for a, b in pairs if not least or likeness(a, b) > least]
