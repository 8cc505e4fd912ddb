"""What placeholders' rules ask of this machine. The search for secrets takes long to load, and few replays need it."""

import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, quote_plus

from replayer.cassette.spelling import to_bytes, to_text
from replayer.match.view import Binary
from replayer.placeholders import Wrapped
from replayer.placeholders.rule import Machine, Present
from replayer.placeholders.secrets import BASE64
from replayer.portable.clock import machine_clock, real_time, steady_time
from replayer.scrub.identifiers.folders import folders_of
from replayer.settings import Settings


class ThisMachine(Machine):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._started = steady_time()
        # Before the cassette's zone is set, or the test's own.
        self._clock = settings.surroundings.machine_clock or machine_clock()

    @property
    def seconds_replayed(self) -> float:
        return steady_time() - self._started

    @property
    def present(self) -> Present:
        return Present(self._settings.surroundings.started, real_time(), *self._clock)

    @property
    def variables(self) -> Mapping[str, str | re.Pattern[str]]:
        return self._settings.variables

    @property
    def folders(self) -> Mapping[str, str]:
        return folders_of(self._settings)

    @property
    def facts(self) -> Mapping[str, str]:
        from replayer.scrub.identifiers.machine import facts

        return facts()

    def secrets_in(self, variables: Sequence[str]) -> list[str]:
        from replayer.scrub.secrets.environment import Environment
        from replayer.scrub.secrets.removal import spellings_of

        at_start = {name: self._settings.surroundings.environ_at_start.get(name, "") for name in variables}
        environments = (Environment(os.environ, self._settings.root), Environment(at_start, None))
        values = {value for environment in environments for value in environment.values_of(variables)}
        spellings = {to_text(spelling) for value in values for spelling in spellings_of(value)}
        spellings |= {encode(value) for value in values for encode in (quote, quote_plus)}
        return sorted(spellings, key=len, reverse=True)

    def holds_a_key(self, text: str) -> bool:
        from replayer.scrub.secrets.search import secrets_in

        return any(secrets_in(to_bytes(text)))


def opened(value: str, recorded: Wrapped) -> str:
    """The content of encoded data that was sent."""
    from replayer.scrub.text import wrappers

    data = value.data if isinstance(value, Binary) else to_bytes(value)
    if BASE64.fullmatch(value):
        return to_text(wrappers.as_base64(data).inner)
    if not (packed := wrappers.open_packed(data)):
        return ""
    # Earlier cassettes lack the names of a zip file's members.
    has_names = wrappers.without_names(content := to_bytes(recorded.content)) != content
    return to_text(packed.inner if has_names else wrappers.without_names(packed.inner))
