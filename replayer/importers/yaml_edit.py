"""Changing a YAML file so that every line whose values stay the same keeps its text."""

import re
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

import yaml

from replayer.errors import CassetteError
from replayer.importers.safe_yaml import load_yaml

_NO_FOLDING = 1 << 30
_PLAIN_COLLECTIONS = ("tag:yaml.org,2002:map", "tag:yaml.org,2002:seq")
# What stands for a space in a scalar that is folded over lines.
_SPACE = re.compile(r"(\\\n +\\ |\n +| )")


class _Dumper(yaml.CSafeDumper):
    """Also quotes strings such as `1e3`, which cassetter would read as numbers."""


class _LiteralDumper(_Dumper):
    pass


_Dumper.add_implicit_resolver("!number", re.compile(r"[-+]?\.?\d[\w.+-]*$"), list("+-.0123456789"))
_LiteralDumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None),
)


def edit_yaml(data: bytes, old: Any, new: Any) -> bytes:
    """`data`, which `load_yaml` has read as `old`, changed to hold `new`."""
    text = data.decode("utf-8-sig")
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    editor = _Editor(text.replace("\r\n", "\n").removesuffix("\n") + "\n")
    result = editor.edited(old, new)
    if result is None or not _holds(result, new):
        # Flow style, or an anchor in what has changed.
        result = editor.dump(new, 0)
    return result.replace("\n", newline).encode()


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = [0, *accumulate(map(len, text.splitlines(keepends=True)))]
        self._dumper = _LiteralDumper if re.search(r"(?<!!!binary) \|[-+\d]*\n", text) else _Dumper

    def edited(self, old: Any, new: Any) -> str | None:
        return self._block(yaml.compose(self._text, yaml.CSafeLoader), old, new, 0, len(self._text))

    def dump(self, value: Any, column: int) -> str:
        options: dict[str, Any] = {"allow_unicode": not self._text.isascii(), "width": max(80 - column, 40)}
        text: str = yaml.dump(value, Dumper=self._dumper, sort_keys=False, **options)
        # A literal scalar that keeps its last line breaks ends the document.
        return re.sub(r"\n(?=[^\n])", "\n" + " " * column, text.removesuffix("\n...\n").removesuffix("\n") + "\n")

    def _block(self, node: Any, old: Any, new: Any, start: int, end: int) -> str | None:
        """The text from `start` to `end`, which ends with the block mapping or list `node`. None if it is neither."""
        # Under one of vcrpy's Python tags, the nodes are not laid out as the data that they hold.
        if not (node.tag in _PLAIN_COLLECTIONS and not node.flow_style and new and type(old) is type(new)):
            return None
        is_mapping = isinstance(new, dict)
        firsts = [key for key, _ in node.value] if is_mapping else node.value
        column: int = (firsts[0] if is_mapping else node).start_mark.column
        lines = [self._lines[first.start_mark.line] for first in firsts]
        if len(lines) != len(old) or lines != sorted(set(lines)) or not start <= lines[0] + column < end:
            return None
        spans = [(line + column, stop) for line, stop in zip(lines, [*lines[1:], end], strict=True)]
        entries = []
        for position, step in _sources(old, new):
            value = new[step]
            entry = None
            if position is not None:
                child, before = (
                    (node.value[position][1], old[step]) if is_mapping else (node.value[position], old[position])
                )
                entry = self._entry(child, before, value, *spans[position])
            entries.append(entry or self.dump({step: value} if is_mapping else [value], column))
        return self._text[start : spans[0][0]] + (" " * column).join(entries)

    def _entry(self, node: Any, old: Any, new: Any, start: int, end: int) -> str | None:
        if repr(old) == repr(new):  # `==` takes `true` for `1`.
            return self._text[start:end]
        if not (isinstance(node, yaml.ScalarNode) and isinstance(old, str) and isinstance(new, str)):
            return self._block(node, old, new, start, end)
        first, last = (self._lines[mark.line] + mark.column for mark in (node.start_mark, node.end_mark))
        if not start <= first < last <= end or node.style in ("|", ">"):
            return None
        source = self._text[first:last]
        style = '"' if "\n" in new else node.style or None
        options: dict[str, Any] = {"allow_unicode": not self._text.isascii(), "width": _NO_FOLDING}
        line = yaml.dump(new, Dumper=_Dumper, default_style=style, **options).partition("\n")[0]
        scalar = _folded_like(source, line)
        return self._text[start:first] + scalar + self._text[last:end] if _holds(f"k: {scalar}", {"k": new}) else None


def _sources(old: Any, new: Any) -> list[tuple[int | None, Any]]:
    """For each key or index of `new`, the position of the old entry that it succeeds."""
    if isinstance(new, dict):
        positions = {key: position for position, key in enumerate(old)}
        return [(positions.get(key), key) for key in new]
    return [(position, index) for index, position in enumerate(aligned(list(map(repr, old)), list(map(repr, new))))]


def aligned(old: list[str], new: list[str]) -> list[int | None]:
    """For each new item, the position of the old one that it equals or takes the place of."""
    if len(old) == len(new):
        return list(range(len(new)))
    positions: list[int | None] = []
    for _, start, stop, first, last in SequenceMatcher(None, old, new).get_opcodes():
        positions += [start + step if start + step < stop else None for step in range(last - first)]
    return positions


def _folded_like(source: str, line: str) -> str:
    """A scalar that is on one line, broken after the same words as `source`."""
    parts, words = [*_SPACE.split(source), " "], line.split(" ")
    # Backwards, so that the last of several new words gets the space that followed the word that they replace.
    old_spaces = parts[::-2]
    spaces = [" " if position is None else old_spaces[position] for position in aligned(parts[-2::-2], words[::-1])][
        ::-1
    ]
    return "".join(word + space for word, space in zip(words, [*spaces[:-1], ""], strict=True))


def _holds(text: str, value: Any) -> bool:
    try:
        return bool(load_yaml(text.encode()) == value)
    except CassetteError:
        return False
