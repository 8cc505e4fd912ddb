"""Noticing that code no longer sends a variable's secret, but what a mistake leaves in its place.

Any key passes, made-up ones too, since suites get theirs in many ways. What is plainly no key does not.
"""

import os
import re
from base64 import b64decode
from collections.abc import Sequence
from functools import cached_property

from replayer import placeholders
from replayer.cassette import Cassette
from replayer.match.explain import setting_line
from replayer.match.values import ABSENT
from replayer.providers import DUMMY_KEY, dummy_key
from replayer.providers.env_files import read_env_files
from replayer.settings import Settings

# How Python, JavaScript and Go print a variable that is not set.
_UNSET = ("", "None", "undefined", "null", "<nil>")
_TEMPLATE = "a template that was not filled in"
_MISTAKES = {
    "a mask, as a secret's wrapper prints": r"(?:\w+\(b?')?\*{3,}(?:'\))?",
    _TEMPLATE: r"[$#]?\{.*\}|\$(?:[A-Z][A-Z_]*|\(.*\))|%(?:\(\w+\))?s|%[A-Z][A-Z_]*%",
    "an object's printed form": r"<.* at 0x\w+>+|<(?:bound method|class) .*>|\[object \w+\]|\w*[(\[].*['\"].*[)\]]",
    "a value in quotes": r"b?(?:'.*'|\".*\")",
}
# A shorter value may be part of another key by chance.
_SHORTEST_KEY = 20


class LostKeys:
    def __init__(self, cassette: Cassette, settings: Settings) -> None:
        # Only such a cassette's variables get their dummies for certain.
        self._applies = cassette.recorded_format >= 3 and cassette.route_env is not None
        self._settings = settings

    def in_header(self, recorded: re.Match[str], sent: str) -> str | None:
        """`recorded` is a placeholder in a header, after any scheme."""
        scheme, rest = recorded.string[: recorded.start()].lower(), recorded.string[recorded.end() :]
        # A signature is made from its key, and a header that came twice has two lines.
        if rest or scheme.startswith(("aws4", "digest")) or "\n" in sent or not f"{sent} ".lower().startswith(scheme):
            return None
        return self.objection(placeholders.read(recorded[0]).holders, sent[len(scheme) :], is_basic=scheme == "basic ")

    def objection(self, holders: Sequence[str], value: str, *, is_basic: bool = False) -> str | None:
        """Why a value can't be the secret of these variables. It reads on from the placeholder."""
        value = value.strip()
        if not (self._applies and holders) or value in map(dummy_key, holders):
            return None
        value = _basic_secret(value) if is_basic else value
        mistake = _mistake_in(value, holders, self._settings)
        if mistake is None or value in self._values_of(holders):
            return None
        unset = _unset(holders, self._settings)
        if unset and value in _UNSET:
            # Few replays get here.
            from replayer.match.source_code import may_miss_its_dummy

            if any(may_miss_its_dummy(name, self._settings) for name in unset):
                return None
        return self._reason(holders, mistake, may_be_early=value in _UNSET or mistake == _TEMPLATE)

    def left_out(self, recorded: str, sent: object) -> dict[str, str]:
        """By placeholder, the objections to a value that differs because it has nothing where a secret was."""
        secrets = [rule for rule in placeholders.rules_in(recorded) if rule.holders]
        rest = recorded
        for secret in secrets:
            rest = rest.replace(secret.placeholder, "")
        if not (self._applies and (sent is None or sent is ABSENT or str(sent).strip() == rest.strip())):
            return {}
        return {item.placeholder: self._reason(item.holders, "nothing", may_be_early=True) for item in secrets}

    def _reason(self, holders: Sequence[str], mistake: str, *, may_be_early: bool) -> str:
        reason = f"stands for the secret in {' or '.join(holders)}, but the code sent {mistake}"
        advice = early_read_advice(holders, self._settings) if may_be_early else None
        return f"{reason}.\n{advice}\nOtherwise, mend the code" if advice else reason

    def _values_of(self, holders: Sequence[str]) -> set[str]:
        """What code may have read from these variables on this machine."""
        sources = (os.environ, self._settings.surroundings.environ_at_start, *self._env_files)
        return {source[name].strip() for source in sources for name in holders if name in source}

    @cached_property
    def _env_files(self) -> list[dict[str, str]]:
        return read_env_files(self._settings.root)


def early_read_advice(names: Sequence[str], settings: Settings) -> str | None:
    if not (unset := _unset(names, settings)):
        return None
    # Only pytest has a collection to fill variables for.
    remedy = (
        setting_line(settings, "dummy_env", unset) if settings.surroundings.is_pytest else "set that to a made-up key."
    )
    return f"If the code reads {' or '.join(unset)} before the test starts, {remedy}"


def variables_sent_in(cassette: Cassette) -> list[str]:
    requests = (item.request for item in cassette.interactions)
    texts = (text for request in requests for text in (request.url, *request.headers.values()))
    return sorted({name for text in texts for rule in placeholders.rules_in(text) for name in rule.holders})


def _unset(names: Sequence[str], settings: Settings) -> list[str]:
    at_start = settings.surroundings.environ_at_start
    return [name for name in names if not at_start.get(name) and name not in settings.dummy_env]


def _basic_secret(encoded: str) -> str:
    """The password, or the name where that is the key."""
    try:
        user, _, password = b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        return encoded
    return password or user


def _mistake_in(value: str, holders: Sequence[str], settings: Settings) -> str | None:
    if value in _UNSET:
        return value or "an empty value"
    own = (settings.surroundings.environ_at_start.get(name, "").strip() for name in holders)
    dummy = DUMMY_KEY.search(value)
    if (dummy and dummy["variable"] in holders and dummy[0] != value) or any(
        len(key) >= _SHORTEST_KEY and key in value != key for key in own
    ):
        return "it with other text around it"
    return next((mistake for mistake, pattern in _MISTAKES.items() if re.fullmatch(pattern, value)), None)
