"""Keeping a key that is a test's parameter out of the test's id, and so out of every report and file name.

Such a parameter is named as pytest names an object: by its argument and its position, as in `test_chat[key0]`.
"""

import dataclasses
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from replayer.providers import is_secret
from replayer.pytest_plugin.marks import CHUNK_PARAMETER
from replayer.pytest_plugin.run_config import settings_of
from replayer.scrub.looks import has_random_part

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber

_STASHED = pytest.StashKey["SecretParameters"]()
_LONGEST_IN_AN_ID = 100
# An AWS login has three.
_MOST_SECRETS = 3


class _Call(NamedTuple):
    # pytest's own object, which must stay alive for its `id()` to stay its own.
    spec: Any
    # Positions in the lists of values. pytest numbers them anew after they have been generated.
    positions: dict[str, int]
    pytest_id: str

    def id_hiding(self, hidden: Container[str]) -> str:
        return "-".join(self._part(name, value, name in hidden) for name, value in self.spec.params.items())

    def _part(self, name: str, value: object, is_hidden: bool) -> str:
        if name == CHUNK_PARAMETER:
            return f"chunk={value}"
        if is_hidden or not isinstance(value, str | int | float | None) or len(str(value)) > _LONGEST_IN_AN_ID:
            return f"{name}{self.positions[name]}"
        return str(value).encode("unicode_escape").decode()


class SecretParameters:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._calls: dict[int, _Call] = {}

    @cached_property
    def _scrubber(self) -> "Scrubber":
        from replayer.scrub.scrubber import Scrubber

        return Scrubber(settings_of(self._config))

    def holds_secret(self, name: str, value: object) -> bool:
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        if not isinstance(text, str) or len(text) < 8:
            return False
        is_a_key = is_secret(name.upper()) and " " not in text and has_random_part(text.encode(errors="replace"))
        return is_a_key or self._scrubber.scrub_text(text) != text

    def hidden_in(self, spec: Any) -> Any:
        """`spec`, one of a test's sets of parameters, with no secret in its id."""
        call = _Call(spec, dict(spec.indices), spec.id)
        hidden = [name for name, value in spec.params.items() if self.holds_secret(name, value)]
        # An id that the user chose is kept, unless it quotes a secret.
        if any(_start_of(spec.params[name]) in spec.id for name in hidden) or self.holds_secret("", spec.id):
            call = call._replace(spec=dataclasses.replace(spec, _idlist=[call.id_hiding(hidden)]))
        self._calls[id(call.spec)] = call
        return call.spec

    def other_ids(self, item: pytest.Item) -> Iterator[str]:
        """The ids under which a test may have been recorded.

        Its recorder had keys where this run may have None or a dummy. And an earlier Replayer kept pytest's id.
        """
        if call := self._calls.get(id(getattr(item, "callspec", None))):
            names = [name for name, value in call.spec.params.items() if isinstance(value, str | bytes | None)]
            for count in (*range(1, _MOST_SECRETS + 1), 0):
                yield from map(call.id_hiding, combinations(names, count))
            yield call.pytest_id


def secret_parameters(config: pytest.Config) -> SecretParameters:
    return config.stash.setdefault(_STASHED, SecretParameters(config))


def _start_of(value: str | bytes) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else value)[:8]
