"""Writing a value into one cell of the page, with a mark at each finding and nowhere else."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Literal, NamedTuple

from replayer.cassette import jsontext
from replayer.cassette.jsonpath import JsonPath
from replayer.diff.change import Change, Finding
from replayer.diff.transcript import Part, abridged, text_in
from replayer.diff.turns import CLIENT_ID, ID
from replayer.match.explain import spell
from replayer.match.values import ABSENT
from replayer.match.view import View
from replayer.placeholders import without_details
from replayer.review.images import IMAGE, data_url
from replayer.review.words import Stretch, stretches

OLD, NEW = 0, 1

# In characters: what stays in sight at each end of a fold, and the least that is worth folding.
_KEPT, _KEPT_IF_MARKED, _LEAST_FOLDED = 100, 400, 160
# Of values of two types, shorter ones are marked whole.
_WORTH_NARROWING = 60
_AROUND_IMAGES = re.compile(f"({IMAGE.pattern})", re.ASCII)


class Piece(NamedTuple):
    # For an image, its data URL.
    text: str
    change: Change | None = None
    form: Literal["text", "folded", "image"] = "text"

    @property
    def blanks(self) -> str:
        """The white space at the start of a mark, which only a symbol can show."""
        return self.text[: len(self.text) - len(self.text.lstrip(" \t\r\n"))] if self.change else ""


class Writer:
    """Writes one side of one turn. `findings` are those in its request, by their paths on this side."""

    def __init__(self, side: int, findings: Mapping[JsonPath, Finding], images: Mapping[str, str]) -> None:
        self._side, self._findings, self._images = side, findings, images

    def address(self, view: View, method: str) -> Iterator[Piece]:
        yield from self._bare(view["method"] if ("method",) in self._findings else method, ("method",))
        yield Piece(" ")
        yield from self._bare(view["host"], ("host",))
        yield from self._bare(view["path"], ("path",))
        for position, (name, value) in enumerate(view["query"].items()):
            yield Piece("&" if position else "?")
            yield Piece(f"{name}=", self._if_alone(("query", name)))
            yield from self._bare(value, ("query", name))

    def part(self, part: Part, changed: list[JsonPath]) -> Iterator[Piece]:
        """`changed` has the paths of the findings in it. A message's wrapping is shown only if it is among them."""
        inner = [path[len(part.path) :] for path in changed]
        if not part.is_message or () in inner or ("role",) in inner:
            yield from self.value(part.value, part.path)
            return
        rest = {key: value for key, value in part.value.items() if key != "role"}
        found = text_in(part.value)
        if found and all(path == found[0] or path[0] != found[0][0] for path in inner):
            path, text = found
            del rest[path[0]]
            yield from self.value(text, (*part.path, *path))
            if not rest:
                return
            yield Piece("\n")
        yield from self._json(rest, part.path)

    def value(self, value: Any, path: JsonPath) -> Iterator[Piece]:
        if path in self._findings:
            return self.finding(self._findings[path])
        return self._bare(value, path) if _reads_as_text(value) else self._json(value, path)

    def finding(self, finding: Finding, *, quoted: bool | None = None) -> Iterator[Piece]:
        """This side's value, with marks on what the other side's lacks."""
        values = finding.old, finding.new
        if values[self._side] is ABSENT:
            return
        present = [value for value in values if value is not ABSENT]
        are_strings = all(isinstance(value, str) for value in present)
        if quoted is None:
            quoted = not all(map(_reads_as_text, present))
        texts = [self._with_urls(value if are_strings else spell(value)) for value in present]
        # Ids are noise, unless they are all that differs.
        if len({*map(_without_ids, texts)}) == len(texts):
            texts = [_without_ids(text) for text in texts]
        if len(texts) == 1 or texts[0] == texts[1] or not _is_worth_narrowing(values, texts):
            text = texts[-1] if self._side == NEW else texts[0]
            yield Piece(spell(text) if quoted and are_strings else text, finding.change)
        else:
            yield from self._narrowed(stretches(*texts), finding.change, quoted=quoted and are_strings)

    def cell(self, pieces: Iterable[Piece]) -> list[Piece]:
        """`pieces` as they are shown: with images, and with the middle of each long text folded."""
        # An empty mark is where the other side has words. It keeps that place out of a fold.
        runs = groupby((piece for piece in pieces if piece.text or piece.change), key=lambda piece: piece.change)
        texts = ((change, "".join(piece.text for piece in run)) for change, run in runs)
        return [piece for change, text in texts for piece in _with_images(self._with_urls(text), change)]

    def _with_urls(self, text: str) -> str:
        for words, url in self._images.items():
            text = text.replace(words, url)
        return text

    def _narrowed(self, found: list[Stretch], change: Change, *, quoted: bool) -> Iterator[Piece]:
        yield Piece('"' * quoted)
        for stretch in found:
            text = stretch[self._side]
            yield Piece(spell(text)[1:-1] if quoted else text, change if stretch.is_changed else None)
        yield Piece('"' * quoted)

    def _bare(self, value: Any, path: JsonPath) -> Iterator[Piece]:
        if path in self._findings:
            yield from self.finding(self._findings[path], quoted=False)
        elif isinstance(value, str):
            yield Piece(_without_ids(value))
        elif value is not ABSENT:
            yield from self._json(value, path)

    def _json(self, value: Any, path: JsonPath) -> Iterator[Piece]:
        if path in self._findings:
            yield from self.finding(self._findings[path], quoted=True)
        elif isinstance(value, dict):
            yield Piece("{")
            for position, (key, child) in enumerate(value.items()):
                yield Piece(", " * bool(position))
                yield Piece(f"{spell(key)}: ", self._if_alone((*path, key)))
                yield from self._json(child, (*path, key))
            yield Piece("}")
        elif isinstance(value, list):
            yield Piece("[")
            for position, child in enumerate(value):
                yield Piece(", " * bool(position))
                yield from self._json(child, (*path, position))
            yield Piece("]")
        else:
            yield Piece(spell(_without_ids(value) if isinstance(value, str) else value))

    def _if_alone(self, path: JsonPath) -> Change | None:
        """A name is part of the change if only this side has it."""
        finding = self._findings.get(path)
        return finding.change if finding and finding.change.op != "changed" else None


def unmarked(value: Any) -> Iterator[Piece]:
    yield Piece(_without_ids(value if isinstance(value, str) else spell(value)))


def _reads_as_text(value: Any) -> bool:
    """Whether it needs no quotes. "100" does, or it would pass for a number."""
    if not isinstance(value, str) or not value.strip():
        return False
    return len(value) > _WORTH_NARROWING or jsontext.parse(value.encode(errors="replace")) is jsontext.NOT_JSON


def _is_worth_narrowing(values: tuple[Any, Any], texts: list[str]) -> bool:
    is_same_type = type(values[0]) is type(values[1]) and isinstance(values[0], str | list | dict)
    return is_same_type or min(map(len, texts)) > _WORTH_NARROWING


def _without_ids(text: str) -> str:
    parts = _AROUND_IMAGES.split(text)
    parts[::2] = (CLIENT_ID.sub("…", without_details(ID.sub("…", part))) for part in parts[::2])
    return "".join(parts)


def _with_images(text: str, change: Change | None) -> Iterator[Piece]:
    for position, part in enumerate(_AROUND_IMAGES.split(text)):
        if position % 2 and (url := data_url(part)):
            yield Piece(url, change, "image")
        elif part:
            yield from _folded(abridged(part), change)


def _folded(text: str, change: Change | None) -> list[Piece]:
    kept = _KEPT_IF_MARKED if change else _KEPT
    if len(text) < 2 * kept + _LEAST_FOLDED:
        return [Piece(text, change)]
    # At a space, if one is near.
    start = text.rfind(" ", kept // 2, kept) + 1 or kept
    end = max(text.find(" ", -kept, -kept // 2), len(text) - kept)
    return [Piece(text[:start], change), Piece(text[start:end], change, "folded"), Piece(text[end:], change)]
