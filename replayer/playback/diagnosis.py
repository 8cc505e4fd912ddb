"""Why a request differs from its recording, and the setting that mends it. None is offered that hides a real change."""

import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from replayer.cassette.jsonpath import JsonPath
from replayer.match.comparer import Comparer, Comparison
from replayer.match.explain import setting_line, variables_line
from replayer.match.values import ABSENT, Difference, last_key, leaves
from replayer.match.view import describe_place
from replayer.placeholders.time_forms import DAY, HOUR, Reading
from replayer.playback.tool_advice import tool_advice
from replayer.portable.clock import local_offset
from replayer.proof.moments import Source
from replayer.proof.variations import Variation, Variations
from replayer.protocols.fields import Role
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER
from replayer.scrub.text.roles import role_of
from replayer.settings import Settings

# The order of these is the conversation, or is what the reply's indexes refer to.
_SEQUENCES = frozenset({"messages", "contents", "input", "inputs", "documents", "texts", "instances", "requests"})
_PROMPTS = _SEQUENCES | {"system", "instructions", "prompt", "systemInstruction", "tools", "item", "session", "query"}
_LEAD = re.compile(r"""[A-Za-z_ :=#/,"-]{0,24}\Z""")
_MOST_DIFFERENCES = 200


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
        return all(
            piece.source and not (piece.is_a_number and _is_an_option(piece))
            for piece in Variations(self._comparer.bindings).among(found)
        )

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
        ignored = [("body", *output.path) for output in self._comparer.tools.ignored_in(self._comparison.sent)]
        if any(path[: len(arrays[place])] == arrays[place] for path in ignored for place in needed):
            # With outputs ignored, `unordered` would let swapped ids pass.
            return ["The tools' results have each other's ids, or came in another order. The code has to keep both."]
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
        ignored, pieces = [], list[Variation]()
        for item in self._found:
            if _is_the_call_itself(item.path) or ABSENT in item[1:] or isinstance(item.old, dict | list):
                return []
            if _is_beside_the_prompt(item.path) and " " not in str(item.old):
                ignored.append(describe_place(item.path, any_index=True))
            else:
                pieces += (piece for piece in Variations(self._comparer.bindings).among([item]) if not piece.source)
        # Two words of one length may be a choice that counts, but are as likely to be letters drawn at random.
        if not all(len(piece.old) == len(piece.new) > 3 for piece in pieces):
            return []
        lines = [f"If it doesn't count, {setting_line(self._settings, 'ignore', ignored)}"] if ignored else []
        return lines + self._variables("If that value doesn't count", pieces)

    def _varying(self) -> list[str]:
        pieces = list(Variations(self._comparer.bindings, _if_present).among(self._found))
        if not all(piece.source and piece.source.is_known and not _is_the_call_itself(piece.path) for piece in pieces):
            return []
        surroundings = self._settings.surroundings
        if not (self._settings.prove and (surroundings.is_pytest or surroundings.syntax == "javascript")):
            return self._variables("If that differs on every run", pieces, " and record again")
        # Recording again learns all of these but a date from the real clock, on which both of its runs agree.
        if all(piece.source and piece.source.kind == "date" for piece in pieces):
            return self._variables("If that date comes from a database or a file", pieces, " and record again")
        return []

    def _variables(self, condition: str, pieces: list[Variation], then: str = "") -> list[str]:
        """Each pattern holds the text before its value, and is offered only if it takes no other value."""
        texts, patterns = {item.path: item.old for item in self._found}, dict[str, str]()
        for piece in pieces:
            if piece.is_in_a_key or not isinstance(text := texts.get(piece.path), str):
                return []
            lead = found[0] if (found := _LEAD.search(text, max(0, piece.start - 24), piece.start)) else ""
            pattern = (f"(?<={lead})" if lead else "^" * (piece.start == 0)) + _pattern_of(piece.old, piece.new)
            name = "_".join(re.findall("[A-Za-z]+", lead)[-1:]).lower() or "value"
            patterns[name + "_" * (patterns.get(name, pattern) != pattern)] = pattern
        varying = {piece.old for piece in pieces}
        strings = [value for _, value, _ in leaves(self._comparison.recorded) if isinstance(value, str)]
        taken = {found[0] for pattern in patterns.values() for text in strings for found in re.finditer(pattern, text)}
        return [f"{condition}, {variables_line(self._settings, patterns, then)}"] if pieces and taken <= varying else []


def _is_the_call_itself(path: JsonPath) -> bool:
    """Ignoring it would hide too much."""
    return path[0] in ("method", "host") or role_of(last_key(path).encode(errors="replace"))[0] is Role.MODEL


def _is_an_option(piece: Variation) -> bool:
    return _is_beside_the_prompt(piece.path) and (piece.path[0] != "body" or not piece.is_in_a_string)


def _is_beside_the_prompt(path: JsonPath) -> bool:
    return path[0] in ("query", "header") or (path[0] == "body" and len(path) > 1 and path[1] not in _PROMPTS)


def _if_present(form: str, old: str, new: str) -> Source | None:
    """Any other time has been changed by someone."""
    now = time.time()
    is_present = any(Reading(form, new).fits(moment - HOUR, moment) for moment in (now, now + local_offset(now)))
    return Source("date" if Reading(form, new).resolution == DAY else "time", is_known=is_present, may_be_settable=True)


def _pattern_of(old: str, new: str) -> str:
    if re.fullmatch(r"[\w+/-]+", old) and re.search("[A-Za-z]", old + new) and len(old) == len(new):
        return rf"[\w{'+/' * bool(re.search('[+/]', old + new))}-]{{{len(old)}}}(?!\w)"
    parts = re.findall(r"(\d+)|([A-Za-z]{2,})|(.)", old)
    return "".join(
        r"\d+" if digits else "[A-Za-z]+" if word else re.sub(r"[.+()]", r"[\g<0>]", other)
        for digits, word, other in parts
    )
