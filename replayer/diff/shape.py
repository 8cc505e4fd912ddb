"""The shape of a reply (its events, fields and types), and how two shapes differ."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from replayer.cassette import jsontext
from replayer.cassette.jsonpath import JsonPath, format_path
from replayer.diff import vocabulary
from replayer.diff.change import Change, Finding
from replayer.diff.turns import ID, Turn
from replayer.match.values import ABSENT, last_key

_TYPE_NAMES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}


class _Node:
    """Every value that was found at one path."""

    __slots__ = ("items", "samples", "types", "variants")

    def __init__(self) -> None:
        # The first value of each type, and the first object of each variant.
        self.types: dict[type, Any] = {}
        self.samples: dict[str, Any] = {}
        # Objects are told apart by their `type`, so that only items of one type are compared. "" is for no type.
        self.variants: dict[str, dict[str, _Node]] = {}
        self.items: _Node | None = None

    def add(self, value: Any) -> None:
        self.types.setdefault(type(value), value)
        if type(value) is list:
            self.items = self.items or _Node()
            for item in value:
                self.items.add(item)
        elif type(value) is dict:
            tag = _tag(value)
            self.samples.setdefault(tag, value)
            fields = self.variants.setdefault(tag, {})
            for key, child in value.items():
                node = fields.get(key) or fields.setdefault(key, _Node())
                kind = type(child)
                if (kind is dict or kind is list) and not _is_opaque(value, tag, key):
                    node.add(child)
                else:
                    node.types.setdefault(kind, child)

    @property
    def type_names(self) -> str:
        return " or ".join(sorted({_TYPE_NAMES[kind] for kind in self.types if kind in _TYPE_NAMES})) or "null"

    def sample_unlike(self, other: "_Node") -> Any:
        """A value that shows how its types differ from the other's."""
        known = {_TYPE_NAMES.get(kind) for kind in other.types}
        ranked = sorted(self.types, key=lambda kind: (kind not in _TYPE_NAMES, _TYPE_NAMES.get(kind) in known))
        return self.types[ranked[0]] if ranked else ABSENT

    def tags(self) -> set[str]:
        children = [
            node for fields in self.variants.values() for node in fields.values() if node.variants or node.items
        ]
        return set(self.variants).union(*(node.tags() for node in [*children, self.items] if node))


def _is_opaque(holder: dict[str, Any], tag: str, key: str) -> bool:
    # Some providers hand structured output over parsed, as a message's content.
    is_answer = key == "content" and "role" in holder and type(holder[key]) is dict
    return is_answer or key in vocabulary.OPAQUE or tag.endswith("_result")


def _tag(value: dict[str, Any]) -> str:
    tag = value.get("type")
    # Only the first piece of a streamed Chat tool call says "function".
    return vocabulary.SAME_EVENT.get(tag, tag) if type(tag) is str and tag != "function" else ""


class _Shape:
    def __init__(self, turn: Turn) -> None:
        self.turn, self.traits = turn, vocabulary.traits_of(turn.reply)
        self.root = _Node()
        events, document = turn.folded.events, turn.folded.document
        for value in events if events is not None else [] if document is jsontext.NOT_JSON else [document]:
            self.root.add(value)
        # A refusal is read as the reply's text, but it comes in the text's place.
        self.refuses = "text" in self.traits and any(slot.endswith(".refusal") for slot, _ in turn.leaves)
        if self.refuses:
            self.traits -= {"text"}


class _Place(NamedTuple):
    path: JsonPath = ()
    # The types of the objects around it, and the type or key of the innermost one.
    inside: tuple[str, ...] = ()
    owner: str = ""


class ShapeComparison:
    def __init__(self, old: Turn, new: Turn) -> None:
        self._old, self._new = _Shape(old), _Shape(new)
        self._repeated = old.repeated_settings | new.repeated_settings
        self._stops_differ = old.reply.stop != new.reply.stop
        # A stream repeats an object in several events. Its change is kept once, at its shortest path.
        self._found: dict[tuple[str, ...], Finding] = {}

    def findings(self) -> list[Finding]:
        self._compare(self._old.root, self._new.root, _Place())
        return [*self._found.values(), *map(Finding.of, self._order_changes())]

    def _compare(self, old: _Node, new: _Node, place: _Place) -> None:
        if not old.types or not new.types:
            if old.variants or new.variants:
                self._compare_variants(old, new, place)
            return
        if old.type_names != new.type_names and not self._may_change_type(old, new, place):
            self._note("changed", place, old.type_names, new.type_names, _samples(old, new))
        if old.variants and new.variants:
            self._compare_variants(old, new, place)
        if old.items and new.items:
            self._compare(old.items, new.items, place._replace(path=(*place.path, 0)))

    def _compare_variants(self, old: _Node, new: _Node, place: _Place) -> None:
        pairs = [(tag, tag) for tag in old.variants if tag in new.variants]
        removed, added = ([tag for tag in a.variants if tag not in b.variants] for a, b in ((old, new), (new, old)))
        if len(removed) == len(added) == 1 and "" in (*removed, *added):
            # The same object, which gained or lost its `type`.
            pairs.append((removed.pop(), added.pop()))
        # An empty array says nothing about the fields of its items.
        removed = [tag for tag in removed if (tag or new.variants) and not self._may_lack(self._new, f"[{tag}]")]
        added = [tag for tag in added if (tag or old.variants) and not self._may_lack(self._old, f"[{tag}]")]
        is_event = not place.path and self._new.turn.folded.events is not None
        what = "event" if is_event else f"{format_path(place.path, any_index=True)} of type"
        if len(removed) == len(added) == 1:
            change = Change("provider", "renamed", f"{what} {removed[0]}", removed[0], added[0])
            self._found["renamed", *removed] = Finding.of(change)
        else:
            for op, tag in [*(("removed", tag) for tag in removed), *(("added", tag) for tag in added)]:
                change = Change("provider", op, f"{what} {tag or '(none)'}")
                samples = old.samples.get(tag, ABSENT), new.samples.get(tag, ABSENT)
                self._found.setdefault((op, tag), Finding(change, *samples))
        for before, after in pairs:
            owner = after if place.path and after else last_key(place.path)
            inside = _Place(place.path, (*place.inside, after) if after else place.inside, owner)
            self._compare_fields(old.variants[before], new.variants[after], inside)

    def _compare_fields(self, old: dict[str, _Node], new: dict[str, _Node], place: _Place) -> None:
        def at(key: str) -> _Place:
            return place._replace(path=(*place.path, key))

        skipped = vocabulary.PADDING | (self._repeated if place.path in ((), ("response",)) else frozenset())
        keys = [key for key in old | new if key not in skipped and not ID.search(key)]
        removed = [key for key in keys if key not in new and not self._may_lack(self._new, key)]
        added = [key for key in keys if key not in old and not self._may_lack(self._old, key)]
        if [old[key].type_names for key in removed] == [new[key].type_names for key in added]:
            for before, after in zip(removed, added, strict=True):
                self._note("renamed", at(before), before, after, (before, after))
        else:
            for key in removed:
                self._note("removed", at(key), old[key].type_names, "", _samples(old[key], _Node()))
            for key in added:
                self._note("added", at(key), "", new[key].type_names, _samples(_Node(), new[key]))
        for key in keys:
            first, second = old.get(key), new.get(key)
            if first and second and (first.types.keys() != second.types.keys() or first.variants or first.items):
                self._compare(first, second, at(key))

    def _note(self, op: str, place: _Place, old: str, new: str, values: tuple[Any, Any]) -> None:
        path = format_path(place.path, any_index=True)
        key = (op, place.owner, last_key(place.path), old, new)
        if key not in self._found or len(path) < len(self._found[key].change.path):
            note = f"in {', '.join(place.inside)}" if place.inside else ""
            self._found[key] = Finding(Change("provider", op, path, old, new, note), *values)

    def _may_lack(self, shape: _Shape, name: str) -> bool:
        """Whether the model's choices explain why one side lacks a field, a type or a value that the other has."""
        if shape.turn.is_partial or vocabulary.is_optional(name):
            return True
        if self._stops_differ and vocabulary.goes_with_stop(name):
            return True
        if name == "refusal" and self._old.refuses != self._new.refuses:
            return True
        if vocabulary.traits_behind(name) <= shape.traits:
            return False
        return self._old.traits != self._new.traits or any(
            vocabulary.is_optional(f"[{tag}]") for tag in self._old.root.tags() ^ self._new.root.tags()
        )

    def _may_change_type(self, old: _Node, new: _Node, place: _Place) -> bool:
        key = last_key(place.path)
        if "null" in (old.type_names, new.type_names):
            return self._may_lack(self._old if old.type_names == "null" else self._new, key)
        # Mistral's content is a list when it holds reasoning.
        return key == "content" and "reasoning" in self._old.traits ^ self._new.traits

    def _order_changes(self) -> Iterator[Change]:
        """Two types of event changed order if all of one came before all of the other, and now the reverse holds."""
        old, new = _spans(self._old.turn), _spans(self._new.turn)
        common = [name for name in old if name in new]
        if common == [name for name in new if name in old]:
            return
        for first, second in combinations(common, 2):
            if old[first][1] < old[second][0] and new[second][1] < new[first][0]:
                traits = [vocabulary.traits_behind(f"[{name}]") - {"anything"} for name in (first, second)]
                # Whether it speaks before it calls a tool is the model's choice.
                if not (all(traits) and traits[0].isdisjoint(traits[1])):
                    yield Change("provider", "changed", "event order", f"{first}, {second}", f"{second}, {first}")
                    return


def _samples(old: _Node, new: _Node) -> tuple[Any, Any]:
    return old.sample_unlike(new), new.sample_unlike(old)


def _spans(turn: Turn) -> dict[str, tuple[int, int]]:
    """The first and last position of each type of event whose place is fixed."""
    spans: dict[str, tuple[int, int]] = {}
    for position, event in enumerate(turn.folded.events or []):
        name = _tag(event)
        spans[name] = (spans[name][0] if name in spans else position, position)
    return {
        name or "data": span
        for name, span in spans.items()
        if not vocabulary.is_optional(f"[{name}]")
        and not (turn.protocol and turn.protocol.vocabulary.is_unordered(name))
    }
