"""JSON paths, as messages show them and as settings name them: `$.a[0].b`, `$.a[*]`, `$..b`, `$["a.b"]`."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache

from replayer.errors import UsageError

JsonPath = tuple[str | int, ...]

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_STEP = re.compile(r"""(?P<deep>\.\.)?(?:\.?(?P<key>[^.\[\]]+)|\[(?P<inside>\*|\d+|"(?:[^"\\]|\\.)*"|'[^']*')\])""")
_ANY_STEP = r"[^\x00]*\x00"


def format_path(path: Iterable[str | int], *, any_index: bool = False) -> str:
    text = "$"
    for step in path:
        if isinstance(step, int):
            text += "[*]" if any_index else f"[{step}]"
        else:
            text += f".{step}" if _PLAIN_KEY.fullmatch(step) else f"[{json.dumps(step)}]"
    return text


def parse_path(text: str) -> JsonPath:
    """The inverse of `format_path`. Raises ValueError for any other spelling."""
    path = tuple(step["key"] or json.loads(step["inside"]) for step in _STEP.finditer(text, 1))
    if format_path(path) != text:
        raise ValueError(text)
    return path


@cache
def path_matcher(patterns: tuple[str, ...]) -> Callable[[JsonPath], bool]:
    """A test for whether a path is one of `patterns`."""
    if not patterns:
        return lambda path: False
    regex = re.compile("|".join(map(_translate, patterns)))
    return lambda path: regex.fullmatch("".join(f"{step}\0" for step in path)) is not None


def _translate(pattern: str) -> str:
    regex, position = "", 1
    while pattern.startswith("$") and (step := _STEP.match(pattern, position)):
        name = step["key"] or step["inside"]
        regex += f"(?:{_ANY_STEP})*" if step["deep"] else ""
        if name == "*":
            regex += _ANY_STEP
        else:
            regex += re.escape(json.loads(name) if name[0] == '"' else name.strip("'")) + r"\x00"
        position = step.end()
    if not pattern.startswith("$") or position < len(pattern):
        raise UsageError(f"{pattern!r} is not a JSON path such as $.metadata.user, $.input[*].id or $..seed")
    return regex
