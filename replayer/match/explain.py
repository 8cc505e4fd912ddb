"""Differences in words: each path with both values, and a rule to suggest where one would help."""

import json
import re
from collections.abc import Callable, Sequence
from os.path import commonprefix
from typing import Any

from replayer.cassette.printable import printable
from replayer.match.values import ABSENT, Difference
from replayer.match.view import describe_place

_MOST_DIFFERENCES = 12
_WIDTH = 120
_CONTEXT = 30
_VARYING = {
    "uuid": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "timestamp": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?",
    "today": r"\d{4}-\d\d-\d\d",
    "date": r"[A-Z][a-z]+ \d\d?, \d{4}",
    "time": r"\d\d:\d\d:\d\d",
    "temp_file": r"tmp[a-z0-9_]{8}",
    "random_hex": r"[0-9a-f]{16,}",
}


def explain(
    found: Sequence[Difference], labels: tuple[str, str], scrub: Callable[[str], str] = lambda text: text
) -> list[str]:
    """`scrub` sees each value whole, since a secret that was cut short would no longer be recognised."""
    width = max(map(len, labels)) + 1
    lines = []
    for difference in found[:_MOST_DIFFERENCES]:
        shown = excerpts(*_scrubbed_apart(spell(difference.old), spell(difference.new), scrub))
        lines.append(printable(scrub(describe_place(difference.path))))
        lines += [f"  {label + ':':{width}} {printable(text)}" for label, text in zip(labels, shown, strict=True)]
    if len(found) > _MOST_DIFFERENCES:
        lines.append(f"... and {len(found) - _MOST_DIFFERENCES} more")
    return lines


def _scrubbed_apart(old: str, new: str, scrub: Callable[[str], str]) -> tuple[str, str]:
    """Scrubbed as one text, two secrets get two placeholders."""
    shown_old, _, shown_new = scrub(f"{old} \0 {new}").partition(" \0 ")
    if shown_old == shown_new and old != new:
        return shown_old, f"(differs in a part that is hidden) {shown_new}"
    return shown_old, shown_new


def cause_of(difference: Difference) -> str:
    """The same for the same change in any request, so that many failures can be counted as one."""
    return printable(f"{difference.op} {describe_place(difference.path, any_index=True)}")


def suggest_rule(found: Sequence[Difference]) -> str | None:
    for path, old, new in found[:_MOST_DIFFERENCES]:
        if path == ("host",) and "//localhost:" in old and "//localhost:" in new:
            return "ignore = ['host']"
        # Model names and API versions hold dates too, and a change in one is real.
        is_prose = path[0] in ("body", "query") and not re.search("model|version", str(path[-1]), re.IGNORECASE)
        if not (is_prose and isinstance(old, str) and isinstance(new, str)):
            continue
        for name, pattern in _VARYING.items():
            if re.sub(pattern, "", old) != re.sub(pattern, "", new):
                continue
            if name in ("uuid", "random_hex") and path[0] == "body" and re.fullmatch(rf"[\w-]*?{pattern}", new):
                return f"client_ids = ['{describe_place(path, any_index=True)}']"
            return f"variables.{name} = {{pattern = '{pattern}'}}"
    return None


def spell(value: Any) -> str:
    if value is ABSENT:
        return "(absent)"
    is_json = value is None or type(value) in (dict, list, str, int, float, bool)
    return json.dumps(value, ensure_ascii=False, default=repr) if is_json else repr(value)


def excerpts(old: str, new: str) -> tuple[str, str]:
    """Of long values, only the part that differs, with a little around it."""
    if max(len(old), len(new)) <= _WIDTH:
        return old, new
    head = len(commonprefix([old, new]))  # noqa: RUF071 - these are not paths
    tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))  # noqa: RUF071
    start = max(0, head - _CONTEXT)

    def excerpt(text: str) -> str:
        end = min(len(text) - tail + _CONTEXT, start + _WIDTH)
        return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"

    return excerpt(old), excerpt(new)
