"""Why a request differs from its recording, and the setting that mends it. None is offered that hides a real change."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from replayer.cassette.jsonpath import JsonPath
from replayer.match import now
from replayer.match.comparer import Comparer, Comparison
from replayer.match.explain import setting_line, variables_line
from replayer.match.values import ABSENT, Difference
from replayer.match.view import describe_place
from replayer.playback.tool_advice import tool_advice
from replayer.proof.drawn_tokens import odd_pairs
from replayer.proof.variations import Variations, is_fixed
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER
from replayer.settings import Settings

# The order of these is the conversation, or is what the reply's indexes refer to.
_SEQUENCES = frozenset({"messages", "contents", "input", "inputs", "documents", "texts", "instances", "requests"})
_PROMPTS = _SEQUENCES | {"system", "instructions", "prompt", "systemInstruction", "tools", "item", "session", "query"}
_TIMES = {
    "timestamp": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?",
    # As JavaScript's toString, toUTCString and toLocaleString write it.
    "date_string": r"[A-Z][a-z]{2} [A-Z][a-z]{2} \d\d \d{4}(?: \d\d:\d\d:\d\d GMT[+-]\d{4} \([^()]+\))?",
    "http_date": r"[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d",
    "local_time": r"\d\d?[/.]\d\d?[/.]\d{4}(?:, \d\d?:\d\d:\d\d(?:\s[AP]M)?)?",
    "unix_time": r"\b[12]\d{9}(?:\d{3}|\.\d+)?\b",
    "today": r"\d{4}-\d\d-\d\d",
    "date": r"[A-Z][a-z]+ \d\d?, \d{4}",
}
_IDS = {"uuid": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "random_hex": r"[0-9a-f]{16,}"}
_VARYING = _TIMES | _IDS | {"time": r"\d\d?:\d\d:\d\d(?:\.\d+)?", "temp_file": r"tmp[a-z0-9_]{8}"}
_NUMBER = r"\d+(?:\.\d+)?"
_WORD = r"[A-Za-z0-9]+"
# Its parts have no words between them that a rule could name.
_ENCODED_TIME = r"\d{4}-\d\d-\d\d(?:T|[+]|%20)\d\d%3A\d\d%3A\d\d(?:\.\d+)?"
_MOST_DIFFERENCES = 200
_SECONDS_OF_A_RUN = 3600
_RECORD_AGAIN = " and record again"


class Diagnosis:
    """`found` are the comparison's differences, with this run's values in place of the placeholders."""

    def __init__(self, comparer: Comparer, comparison: Comparison, found: Sequence[Difference]) -> None:
        self._comparer = comparer
        self._settings: Settings = comparer.bindings.settings
        self._comparison = comparison
        self._found = found

    @property
    def has_lost_a_key(self) -> bool:
        """Its refusal says what to do, and ignoring its place would hide the loss."""
        refused = map(self._comparer.bindings.rule, self._comparison.trial.refusals)
        return any(rule.holders for rule in refused)

    def lines(self, *, is_same_code: bool) -> list[str]:
        narrow = self._narrow_lines(is_same_code=is_same_code)
        return narrow + ([] if self.has_lost_a_key else tool_advice(self._comparer, self._comparison, self._found))

    def _narrow_lines(self, *, is_same_code: bool) -> list[str]:
        if len(self._found) > _MOST_DIFFERENCES or self.has_lost_a_key:
            return []
        if is_same_code:
            # The proof learns the volatile values by itself, once the rest is mended.
            others = [item for item in self._found if not self._is_volatile([item])]
            self._found = others or self._found
            # Ids that the proof would not learn were only picked or ordered differently, and must not be ignored.
            found = self._order(self._is_volatile if others else lambda found: False)
            return found or self._port() or self._provider_ids() or (self._unsteady() if others else [])
        return self._order(lambda found: False) or self._port() or self._varying()

    def _is_volatile(self, found: Sequence[Difference]) -> bool:
        return Variations(self._comparer.bindings, None).explaining(found) is not None

    def _order(self, is_excused: Callable[[Sequence[Difference]], bool]) -> list[str]:
        def mends(places: Sequence[str]) -> bool:
            left = self._comparer.if_unordered(places, self._comparison).differences
            return not left or is_excused(left)

        arrays = {
            describe_place(path[:depth], any_index=True): path[:depth]
            for path, _, _ in self._comparison.differences
            for depth, step in enumerate(path)
            if isinstance(step, int)
        }
        needed = list(arrays)
        if not needed or mends(()) or not mends(needed):
            return self._word_order()
        for place in reversed(arrays):
            if len(needed) > 1 and mends(fewer := [other for other in needed if other != place]):
                needed = fewer
        headline = f"Only the order of {' and '.join(needed)} differs."
        if any(len(arrays[place]) == 2 and arrays[place][1] in _SEQUENCES for place in needed):
            return [f"{headline} The reply depends on that order, so the code has to keep it."]
        line = setting_line(self._settings, "unordered", needed)
        return [f"{headline} Sort it in the code, or if that order doesn't count, {line}"]

    def _word_order(self) -> list[str]:
        def words(value: Any) -> list[str]:
            return sorted(re.findall(r"\w+", value)) if isinstance(value, str) else []

        if all(
            len(words(old)) > 1 and words(old) == words(new) and sorted(old) == sorted(new)
            for _, old, new in self._found
        ):
            return ["The same words came in another order. If they come from a set, sort them in the code."]
        return []

    def _port(self) -> list[str]:
        if all(path == ("host",) and "//localhost:" in old and "//localhost:" in new for path, old, new in self._found):
            return [f"If that port differs on every run, {setting_line(self._settings, 'ignore', ['host'])}"]
        return []

    def _provider_ids(self) -> list[str]:
        def has_one(value: Any) -> bool:
            return PROVIDER_PLACEHOLDER.search(str(value).encode(errors="replace")) is not None

        if self._settings.ids == "scrub" and any(has_one(new) and not has_one(old) for _, old, new in self._found):
            return [
                "The code has made that value from a provider's id, and a replay has a placeholder for the id.\n"
                "To keep ids as they are, add to [tool.replayer] and use --cassettes=rerecord: ids = 'keep'"
            ]
        return []

    def _unsteady(self) -> list[str]:
        """Two runs of one code have shown that these differ by themselves."""
        ignored, patterns = [], dict[str, str]()
        for path, old, new in self._found:
            if is_fixed(path) or ABSENT in (old, new) or isinstance(old, dict | list):
                return []
            if isinstance(old, str) and isinstance(new, str) and (around := _values_that_differ(old, new)):
                patterns |= around
            elif _is_beside_the_prompt(path) and " " not in str(old):
                ignored.append(describe_place(path, any_index=True))
            else:
                return []
        lines = [f"If it doesn't count, {setting_line(self._settings, 'ignore', ignored)}"] if ignored else []
        return lines + self._variables("If that value doesn't count", patterns)

    def _varying(self) -> list[str]:
        ids, patterns = [], dict[str, str]()
        for path, old, new in self._found:
            is_prose = path[0] in ("body", "query", "path") and not is_fixed(path)
            if not (is_prose and isinstance(old, str) and isinstance(new, str) and (names := _varying_in(old, new))):
                return []
            if path[0] == "body" and names[0] in _IDS and re.fullmatch(rf"[\w-]*?{_IDS[names[0]]}", new):
                ids.append(describe_place(path, any_index=True))
            else:
                patterns |= {name: _VARYING[name] for name in names}
        lines = self._variables("If that differs on every run", patterns, _RECORD_AGAIN)
        if ids:
            line = setting_line(self._settings, "client_ids", ids, _RECORD_AGAIN)
            lines.append(f"If that id differs on every run, {line}")
        return lines

    def _variables(self, condition: str, patterns: dict[str, str], then: str = "") -> list[str]:
        return [f"{condition}, {variables_line(self._settings, patterns, then)}"] if patterns else []


def _is_beside_the_prompt(path: JsonPath) -> bool:
    return path[0] in ("query", "header") or (path[0] == "body" and len(path) > 1 and path[1] not in _PROMPTS)


def _varying_in(old: str, new: str) -> list[str]:
    """The names of the patterns that together explain how two texts differ, if any do."""
    names = []
    for name, pattern in _VARYING.items():
        before, after = re.findall(pattern, old), re.findall(pattern, new)
        changed = [sent for recorded, sent in zip(before, after, strict=False) if recorded != sent]
        if name in _TIMES and not all(map(_is_today, changed)):
            return []
        names += [name] if changed else []
        old, new = re.sub(pattern, "\0", old), re.sub(pattern, "\0", new)
    return names if old == new else []


def _is_today(value: str) -> bool:
    """Any other date has been changed by someone."""
    today = datetime.now(UTC)
    if re.fullmatch(_TIMES["unix_time"], value):
        return abs(int(value[:10]) - today.timestamp()) < _SECONDS_OF_A_RUN
    spellings = {own for form in ("date", "long", "longpadded", "short") for own in now.own_values(form, today)}
    for day in (today, today.astimezone()):
        spellings |= {f"{day:%b %d %Y}", f"{day:%d %b %Y}", f"{day:%d/%m/%Y}", f"{day:%d.%m.%Y}"}
        spellings |= {f"{day.month}/{day.day}/{day.year}", f"{day.day}.{day.month}.{day.year}"}
    return any(spelling in value for spelling in spellings)


def _values_that_differ(old: str, new: str) -> dict[str, str]:
    """A name and a pattern for each, which holds the word before it so that no other value is taken."""
    if re.sub(_ENCODED_TIME, "", old) == re.sub(_ENCODED_TIME, "", new):
        return {"encoded_time": _ENCODED_TIME}
    kind = next((kind for kind in (_NUMBER, _WORD) if re.sub(kind, "", old) == re.sub(kind, "", new)), None)
    rules = {}
    for before, after in zip(re.finditer(kind, old), re.finditer(kind, new), strict=False) if kind else ():
        if before[0] != after[0]:
            lead = re.search(r'(?P<word>[A-Za-z][A-Za-z_]*)[ :="(#/_-]{1,4}\Z', old[: before.start()][-40:])
            rule = _NUMBER if kind == _NUMBER else _rule_for_token(before[0], after[0])
            if lead is None or rule is None:
                return {}
            rules[lead["word"]] = f"(?<={lead[0].replace('(', '[(]')}){rule}"
    return rules


def _rule_for_token(old: str, new: str) -> str | None:
    """For what may be drawn, though the proof could not be sure. None for plain words."""
    both = old + new
    if len(old) != len(new) or (both.isalpha() and not odd_pairs(old) + odd_pairs(new)):
        return None
    letters = "a-z" * (both != both.upper()) + "A-Z" * (both != both.lower())
    return f"[{letters}0-9]{{{len(old)}}}(?![A-Za-z0-9])"
