"""Carrying a change from a scrubbed request over to the one in another tool's file, where nothing else may change."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from replayer.cassette.jsonpath import JsonPath
from replayer.importers.yaml_edit import aligned
from replayer.placeholders import MARK, PLACEHOLDER, read

# Takes a place such as ("query", "key") or ("body", "messages", 0).
Ignored = Callable[[JsonPath], bool]


def changed_value(stored: Any, old: Any, new: Any, ignored: Ignored, path: JsonPath = ("body",)) -> Any:
    """`stored`, of which `old` is the scrubbed form, changed as `old` was to become `new`."""
    if repr(old) == repr(new) or ignored(path):
        return stored
    if isinstance(stored, dict) and isinstance(old, dict) and isinstance(new, dict):
        return {
            key: changed_value(stored[key], old[key], new[key], ignored, (*path, key))
            if key in stored and key in old and key in new
            else stored.get(key, new.get(key))
            for key in _keys(stored, old, new, lambda key: ignored((*path, key)))
        }
    if isinstance(stored, list) and isinstance(old, list) and isinstance(new, list) and len(stored) == len(old):
        positions = aligned(list(map(repr, old)), list(map(repr, new)))
        return [
            value
            if position is None
            else changed_value(stored[position], old[position], value, ignored, (*path, index))
            for index, (position, value) in enumerate(zip(positions, new, strict=True))
        ]
    if isinstance(stored, str) and isinstance(old, str) and isinstance(new, str):
        return _with_own_values(stored, old, new)
    return stored if old == new and type(old) is type(new) else new


def kept_values(changed: Any, new: Any) -> Iterator[tuple[str, str]]:
    """Each client's id that is a placeholder in `new`, with the file's own value, which `changed_value` has kept."""
    if isinstance(changed, dict) and isinstance(new, dict):
        for key in changed.keys() & new.keys():
            yield from kept_values(changed[key], new[key])
    elif isinstance(changed, list) and isinstance(new, list):
        for pair in zip(changed, new, strict=False):
            yield from kept_values(*pair)
    elif isinstance(changed, str) and isinstance(new, str) and changed != new and f"{MARK}client-" in new:
        yield new, changed


def changed_url(stored: str, old: str, new: str, ignored: Ignored) -> str:
    if old == new:
        return stored
    own, before, after = map(urlsplit, (stored, old, new))
    if after.netloc and after[:2] != before[:2] and not PLACEHOLDER.search(before.netloc):
        own = own._replace(scheme=after.scheme, netloc=after.netloc)
    steps = [part.path.split("/") for part in (own, before, after)]
    if len(set(map(len, steps))) == 1:
        path = "/".join(
            a if b == c or PLACEHOLDER.fullmatch(b) else _with_own_values(a, b, c)
            for a, b, c in zip(*steps, strict=True)
        )
    else:
        path = _with_own_values(own.path, before.path, after.path)
    stored_query, old_query, new_query = (_by_name(part.query) for part in (own, before, after))
    query = changed_value(stored_query, old_query, new_query, ignored, ("query",))
    return own._replace(path=path, query="&".join(pair for pairs in query.values() for pair in pairs)).geturl()


def _by_name(query: str) -> dict[str, list[str]]:
    pairs: dict[str, list[str]] = {}
    for pair in filter(None, query.split("&")):
        pairs.setdefault(unquote_plus(pair.partition("=")[0]), []).append(pair)
    return pairs


def _keys(
    stored: dict[str, Any], old: dict[str, Any], new: dict[str, Any], ignored: Callable[[str], bool]
) -> list[str]:
    """In the file's order. A new key follows the one that it followed when sent, unless the file's are sorted."""
    keys = [key for key in stored if key in new or key not in old or ignored(key)]
    is_sorted = list(stored) == sorted(stored) and [key for key in new if key in stored] != keys
    position = 0
    for key in new:
        if key not in keys and not ignored(key):
            keys.insert(position, key)
        position = keys.index(key) + 1 if key in keys else position
    return sorted(keys) if is_sorted else keys


def _with_own_values(stored: str, old: str, new: str) -> str:
    """`new`, with what the file has had in each placeholder's place. Those values are on disk already."""
    places = list(PLACEHOLDER.finditer(old))
    ends = [0, *(edge for place in places for edge in place.span()), len(old)]
    literals = (re.escape(old[start:end]) for start, end in zip(ends[::2], ends[1::2], strict=True))
    if not places or not (fit := re.fullmatch("(.+?)".join(literals), stored, re.DOTALL)):
        return new
    values = list(zip(map(_kind, places), fit.groups(), strict=True))

    def own_value(place: re.Match[str]) -> str:
        found = next((item for item in values if item[0] == _kind(place)), None)
        if found:
            values.remove(found)
        return found[1] if found else place[0]

    return PLACEHOLDER.sub(own_value, new)


def _kind(place: re.Match[str]) -> str:
    """Numbers and the names of variables depend on what else was scrubbed, and by whom."""
    rule = read(place[0])
    return "secret" if rule.is_secret else rule.account or place[0].rpartition("-")[0]
