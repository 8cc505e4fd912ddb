"""Differences in words: each path with both values."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from replayer.cassette.printable import printable
from replayer.cassette.search import shared_start
from replayer.match.values import ABSENT, Difference
from replayer.match.view import describe_place
from replayer.settings import Settings

_MOST_DIFFERENCES = 12
_WIDTH = 120
_CONTEXT = 30
# A suggested setting hides nothing in other tests, unless it is about the whole project anyway.
_CALLS = {"marker": "mark the test{}: @pytest.mark.cassette({})", "block": "pass to the block{}: replayer.use(..., {})"}
_OF_THE_PROJECT = ("block", "dummy_env")
LINE_ENDS = r"only the line ends differ, \r\n and \n. Git's core.autocrlf may have changed a file"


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
        lines += [f"  {LINE_ENDS}"] * differ_in_line_ends(difference.old, difference.new)
    if len(found) > _MOST_DIFFERENCES:
        lines.append(f"... and {len(found) - _MOST_DIFFERENCES} more")
    return lines


def differ_in_line_ends(old: Any, new: Any) -> bool:
    are_texts = isinstance(old, str) and isinstance(new, str) and old != new
    return are_texts and old.replace("\r\n", "\n") == new.replace("\r\n", "\n")


def _scrubbed_apart(old: str, new: str, scrub: Callable[[str], str]) -> tuple[str, str]:
    """Scrubbed as one text, two secrets get two placeholders."""
    shown_old, _, shown_new = scrub(f"{old} \0 {new}").partition(" \0 ")
    if shown_old == shown_new and old != new:
        return shown_old, f"(differs in a part that is hidden) {shown_new}"
    return shown_old, shown_new


def cause_of(difference: Difference, scrub: Callable[[str], str]) -> str:
    """The same for the same change in any request, so that many failures can be counted as one."""
    # Two strings lose their quotes, of which some of their words would keep only one.
    inside = slice(1, -1) if all(isinstance(value, str) for value in difference[1:]) else slice(None)
    old, new = (re.split(r"(?<=\s)|(?<=\\n)", scrub(spell(value))[inside]) for value in difference[1:])
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    shown = excerpts(*("".join(words[head : len(words) - tail]).strip() for words in (old, new)))
    lines = [f"  {label:9} {text or '(nothing)'}" for label, text in zip(("recorded:", "sent:"), shown, strict=True)]
    return printable("\n".join([f"{difference.op} {describe_place(difference.path, any_index=True)}", *lines]))


def setting_line(settings: Settings, name: str, new: Iterable[str], then: str = "") -> str:
    """Follows "If ..., ". A new value replaces the old one, so the line keeps what the setting holds now."""
    kept, syntax = getattr(settings, name), settings.surroundings.syntax
    items = list(dict.fromkeys([*kept, *new]))
    if syntax == "javascript":
        return f"set in cassette()'s options{then}: {name}: {json.dumps(items)}"
    if syntax in _CALLS and name not in _OF_THE_PROJECT:
        return _CALLS[syntax].format(then, f"{name}={json.dumps(items)}")
    spelled = (json.dumps(item) if "'" in item else f"'{item}'" for item in items)
    return f"{'change in' if kept else 'add to'} [tool.replayer]{then}: {name} = [{', '.join(spelled)}]"


def variables_line(settings: Settings, patterns: Mapping[str, str], then: str = "") -> str:
    """Like `setting_line`, for new `variables` by their names."""
    new = {name + "2" * (name in settings.variables): {"pattern": pattern} for name, pattern in patterns.items()}
    if (syntax := settings.surroundings.syntax) == "javascript":
        old = settings.variables.items()
        kept = {name: rule if isinstance(rule, str) else {"pattern": rule.pattern} for name, rule in old}
        return f"set in cassette()'s options{then}: variables: {json.dumps(kept | new)}"
    if syntax in _CALLS:
        return _CALLS[syntax].format(then, f"variables={json.dumps(new)}")
    lines = [f"variables.{name} = {{pattern = '{rule['pattern']}'}}" for name, rule in new.items()]
    return ("\n" if len(lines) > 1 else " ").join([f"add to [tool.replayer]{then}:", *lines])


def spell(value: Any) -> str:
    if value is ABSENT:
        return "(absent)"
    is_json = value is None or type(value) in (dict, list, str, int, float, bool)
    return json.dumps(value, ensure_ascii=False, default=repr) if is_json else repr(value)


def excerpts(old: str, new: str) -> tuple[str, str]:
    """Of long values, only the part that differs, with a little around it."""
    if max(len(old), len(new)) <= _WIDTH:
        return old, new
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    start = max(0, head - _CONTEXT)

    def excerpt(text: str) -> str:
        end = min(len(text) - tail + _CONTEXT, start + _WIDTH)
        return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"

    return excerpt(old), excerpt(new)
