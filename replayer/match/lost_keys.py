"""Noticing that code no longer sends a variable's secret, but what a mistake leaves in its place.

Any key passes, made-up ones too, since suites get theirs in many ways. What is plainly no key does not. Only where the
cassette's proof saw that a variable is read before the test begins may its key be missing.
"""

import os
import re
from base64 import b64decode
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from replayer import placeholders
from replayer.cassette import Cassette
from replayer.match.explain import setting_line
from replayer.match.values import ABSENT
from replayer.providers import DUMMY_KEY, dummy_key
from replayer.providers.env_files import read_env_files
from replayer.settings import Settings

# The key in a cassette's metadata. It lists the variables whose keys may be missing.
NOTE = "readEarly"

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
    """Each method adds to `missing` the variables whose keys it has let be missing."""

    def __init__(self, cassette: Cassette, settings: Settings) -> None:
        # Only such a cassette's variables get their dummies for certain.
        self._applies = cassette.recorded_format >= 3 and cassette.route_env is not None
        self._settings = settings
        noted = cassette.notes.get(NOTE)
        self.read_early = set(map(str, noted)) if isinstance(noted, list) else set()
        # An earlier version did not note them, so any variable may be one.
        self._is_unknown = noted is None
        self.is_proof = False

    def in_header(self, recorded: re.Match[str], sent: str, missing: set[str]) -> str | None:
        """`recorded` is a placeholder in a header, after any scheme."""
        scheme, rest = recorded.string[: recorded.start()].lower(), recorded.string[recorded.end() :]
        # A signature is made from its key, and a header that came twice has two lines.
        if rest or scheme.startswith(("aws4", "digest")) or "\n" in sent or not f"{sent} ".lower().startswith(scheme):
            return None
        holders = placeholders.read(recorded[0]).holders
        return self.objection(holders, sent[len(scheme) :], missing, is_basic=scheme == "basic ")

    def objection(self, holders: Sequence[str], value: str, missing: set[str], *, is_basic: bool = False) -> str | None:
        """Why a value can't be the secret of these variables. It reads on from the placeholder."""
        value = value.strip()
        if not (self._applies and holders) or value in map(dummy_key, holders):
            return None
        value = _basic_secret(value) if is_basic else value
        if value in _UNSET:
            is_excused = self._excuses(holders, missing, in_doubt=self._is_unknown)
            return None if is_excused else self._reason(holders, value or "an empty value", may_be_early=True)
        mistake = _mistake_in(value, holders, self._settings)
        if mistake is None or self._holds(holders, value):
            return None
        return self._reason(holders, mistake, may_be_early=mistake == _TEMPLATE)

    def left_out(self, recorded: str, sent: object, missing: set[str]) -> dict[str, str] | None:
        """The objections, by placeholder, to having nothing where a secret was. None if more than that differs."""
        secrets = [rule for rule in placeholders.rules_in(recorded) if rule.holders]
        rest = recorded
        for secret in secrets:
            rest = rest.replace(secret.placeholder, "")
        is_only_a_key = len(rest.split()) <= 1 and (sent is None or sent is ABSENT)
        if not (self._applies and secrets and (is_only_a_key or str(sent).strip() == rest.strip())):
            return None
        lost = (item for item in secrets if not self._excuses(item.holders, missing))
        return {item.placeholder: self._reason(item.holders, "nothing", may_be_early=True) for item in lost}

    def _excuses(self, holders: Sequence[str], missing: set[str], *, in_doubt: bool = False) -> bool:
        early = [
            name for name in _unset(holders, self._settings) if self.is_proof or in_doubt or name in self.read_early
        ]
        missing.update(early)
        return bool(early)

    def _reason(self, holders: Sequence[str], mistake: str, *, may_be_early: bool) -> str:
        reason = f"stands for the secret in {' or '.join(holders)}, but the code sent {mistake}"
        advice = early_read_advice(holders, self._settings) if may_be_early else None
        return f"{reason}.\n{advice}\nOtherwise, mend the code" if advice else reason

    def _holds(self, holders: Sequence[str], value: str) -> bool:
        """Whether code may have read the value from these variables on this machine."""
        sources = (os.environ, self._settings.surroundings.environ_at_start, *read_env_files(self._settings.root))
        return any(source.get(name, "").strip() == value for source in sources for name in holders)


def with_early_keys(cassette: Cassette, names: Collection[str]) -> Cassette:
    """An empty list says that no key may be missing, which a cassette that sends none need not say."""
    requests = (item.request for item in cassette.interactions)
    of_a_variable = f"{placeholders.SECRET}-of-"
    sends_one = any(
        of_a_variable in f"{item.url}{item.headers}" or of_a_variable.encode() in item.body for item in requests
    )
    return replace(cassette, notes=cassette.notes | {NOTE: sorted(names)}) if sends_one or names else cassette


def early_read_advice(names: Sequence[str], settings: Settings) -> str | None:
    if not (unset := _unset(names, settings)):
        return None
    # Only pytest has a collection to fill variables for.
    remedy = (
        setting_line(settings, "dummy_env", unset) if settings.surroundings.is_pytest else "set that to a made-up key."
    )
    return f"If the code reads {' or '.join(unset)} before the test starts, {remedy}"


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
    own = (settings.surroundings.environ_at_start.get(name, "").strip() for name in holders)
    dummy = DUMMY_KEY.search(value)
    if (dummy and dummy["variable"] in holders and dummy[0] != value) or any(
        len(key) >= _SHORTEST_KEY and key in value != key for key in own
    ):
        return "it with other text around it"
    return next((mistake for mistake, pattern in _MISTAKES.items() if re.fullmatch(pattern, value)), None)
