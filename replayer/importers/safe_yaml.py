"""YAML as plain data, with nothing executed.

Values are built straight from libyaml's events. PyYAML's own composer recurses in C, so deep nesting would crash it.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

from replayer.cassette.limits import MAX_ALIASED, MAX_NESTING, check_size
from replayer.errors import CassetteError, LimitError

_CORE = "tag:yaml.org,2002:"
# What a value weighs against MAX_ALIASED, apart from its text.
_VALUE_WEIGHT = 16
_MERGE = object()

# Only what YAML 1.1 (vcrpy) and 1.2 (cassetter) agree on is typed. `no`, `1:30`, `007` and dates stay text.
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **{word: float(word.replace(".", "")) for word in (".inf", "-.inf", ".nan")},
}
_NUMBER = re.compile(r"(?P<integer>[-+]?(?:0|[1-9]\d*))|(?:[-+]?\d+\.\d*|\.\d+)(?:[eE][-+]\d+)?", re.ASCII)


def _plain(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if number := _NUMBER.fullmatch(text):
        return int(text) if number["integer"] else float(text)
    return text


def _argument(call: Any) -> Any:
    return (call["args"] if isinstance(call, dict) else call)[0]


def _buffer(call: Any) -> bytes:
    content = _argument(call)
    return content if isinstance(content, bytes) else content.encode("latin-1")


# The Python objects that vcrpy lets into cassettes are read as the data that they held.
_TAGS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("!", "str", "timestamp", "seq", "map", "python/str", "python/unicode"), lambda value: value),
    **dict.fromkeys(("null", "bool", "int", "python/long"), _plain),
    **dict.fromkeys(("binary", "python/bytes"), b64decode),
    **dict.fromkeys(("iter", "istr", "HTTPStatus", "HTTPMethod"), _argument),
    "float": float,
    "python/tuple": list,
    "bytearray": _buffer,
    "BytesIO": lambda call: call["state"][0],
    "OrderedDict": lambda call: dict(_argument(call)),
}


@dataclass(slots=True)
class _Collection:
    """A list or mapping whose end is still to come. A mapping's items are its keys and values in turn."""

    start: Any
    weight_before: int
    items: list[Any]
    height: int = 0


def load_yaml(data: bytes) -> Any:
    """The one document in `data`. Keys are strings. Raises CassetteError, which names the line but quotes no text."""
    parser = yaml.CSafeLoader(data)
    try:
        return _build(parser.get_event)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            _check_depth(MAX_NESTING + 1)  # libyaml looks ahead, and may meet its own limit first.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = ". The file may be truncated" if "end of stream" in str(error.problem) else ""
        raise CassetteError(f"{line}it is not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise CassetteError(f"it is not UTF-8 text: {error.reason} at byte {error.position}") from None
    finally:
        parser.dispose()


def _build(next_event: Callable[[], Any]) -> Any:
    current = _Collection(None, 0, [])
    parents: list[_Collection] = []
    anchors: dict[str, tuple[Any, int, int]] = {}
    weight = aliased = 0
    try:
        while (kind := type(event := next_event())) is not yaml.StreamEndEvent:
            weight_before, height = weight, 0
            if kind is yaml.ScalarEvent:
                value = event.value
                weight += len(value) + _VALUE_WEIGHT
                is_key = type(current.start) is yaml.MappingStartEvent and not len(current.items) % 2
                if event.tag is None and event.implicit[0]:
                    value = (_MERGE if value == "<<" else value) if is_key else _plain(value)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                parents.append(current)
                current = _Collection(event, weight, [])
                weight += _VALUE_WEIGHT
                _check_depth(len(parents))
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                event, weight_before, height = current.start, current.weight_before, current.height + 1
                value = _mapping(current.items) if kind is yaml.MappingEndEvent else current.items
                current = parents.pop()
                current.height = max(current.height, height)
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    raise _invalid(event, "an alias refers to nothing that ends before it")
                value, size, height = anchors[event.anchor]
                weight, aliased = weight + size, aliased + size
                check_size(aliased, MAX_ALIASED, "what the YAML aliases repeat")
                _check_depth(len(parents) + height)
                current.height = max(current.height, height)
                current.items.append(value)
                continue
            else:
                if kind is yaml.DocumentStartEvent and current.items:
                    raise _invalid(event, "a second YAML document starts")
                continue
            if event.tag is not None:
                value = _tagged(event, value)
            if event.anchor is not None:
                anchors[event.anchor] = value, weight - weight_before, height
            current.items.append(value)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise _invalid(event, "a YAML value is malformed") from None
    return current.items[0] if current.items else None


def _mapping(items: list[Any]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if key is _MERGE:
            for merged in value if isinstance(value, list) else [value]:
                mapping = merged | mapping
        else:
            mapping[key if isinstance(key, str) else key.decode()] = value
    return mapping


def _tagged(event: Any, value: Any) -> Any:
    tag = event.tag.removeprefix(_CORE)
    name = tag.rpartition(".")[2] if tag.startswith("python/object") else tag
    if name not in _TAGS:
        raise _invalid(event, f"the YAML tag {event.tag.replace(_CORE, '!!')} is not plain data, so it is not loaded")
    return _TAGS[name](value)


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"YAML is nested deeper than the limit of {MAX_NESTING} levels")


def _invalid(event: Any, problem: str) -> CassetteError:
    return CassetteError(f"line {event.start_mark.line + 1}: {problem}")
