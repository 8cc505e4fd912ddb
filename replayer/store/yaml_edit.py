"""Changing parts of a block-style YAML file while every other line keeps its text."""

import re
from typing import Any

import yaml

from replayer.errors import CassetteError
from replayer.store.safe_yaml import load_yaml

KeyPath = tuple[str | int, ...]


class _Dumper(yaml.CSafeDumper):
    """Also quotes strings such as `1e3`, which cassetter would read as numbers."""


_Dumper.add_implicit_resolver("!number", re.compile(r"[-+]?\.?\d[\w.+-]*$"), list("+-.0123456789"))


def dump_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False)


def edit_yaml(data: bytes, document: Any, key_paths: list[KeyPath]) -> bytes:
    """`data`, which `load_yaml` has read, changed to hold `document`. They differ only in the keys at `key_paths`."""
    lines = data.decode("utf-8-sig").splitlines(keepends=True)
    newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
    root = yaml.compose(data, yaml.CSafeLoader)
    edits = [_edit(root, document, key_path, lines) for key_path in key_paths]
    for start, end, text in sorted(edits, reverse=True):
        lines[start:end] = [text.replace("\n", newline)]
    result = "".join(lines).encode()
    try:
        if load_yaml(result) == document:
            return result
    except CassetteError:
        pass
    # Flow style, or an anchor in what was replaced.
    return dump_yaml(document).replace("\n", newline).encode()


def _edit(node: Any, value: Any, key_path: KeyPath, lines: list[str]) -> tuple[int, int, str]:
    """The range of lines to replace, and their new text. A new key goes first in its mapping."""
    *steps, name = key_path
    for step in steps:
        node = node.value[step] if isinstance(step, int) else next(v for k, v in node.value if k.value == step)
        value = value[step]
    keys = [key for key, _ in node.value]
    old = next(((key, child) for key, child in node.value if key.value == name), None)
    mark = (old[0] if old else keys[0]).start_mark
    lead, indent = lines[mark.line][: mark.column], " " * mark.column
    text = lead + indent.join(dump_yaml({name: value[name]}).splitlines(keepends=True))
    if old is None:
        return mark.line, mark.line + 1, text + indent + lines[mark.line][mark.column :].rstrip("\r\n") + "\n"
    end = old[1].end_mark
    # A block ends where the next token starts, and anything else where its own text does.
    ends_inside_line = end.line < len(lines) and bool(lines[end.line][: end.column].strip())
    return mark.line, end.line + ends_inside_line, text
