"""The placeholders of accounts: organisations, projects, regions and the like."""

import re

from replayer.placeholders import shapes
from replayer.placeholders.rule import COUNT, MARK, Machine, Place, PlaceholderRule, Shaped
from replayer.providers import DUMMY

_ONE_NAME = re.compile(r"[^\s/]+")


class Account(Shaped):
    """A replay's variables hold its stand-in, while the test's code may name the account itself. Both are it."""

    SPELLING = rf"account-(?P<kind>[a-z]+)-(?P<shape>{shapes.SPELLING}){COUNT}"
    # The kind of an id that a program keeps on its machine, which is never compared.
    INSTALLATION = "installation"

    @staticmethod
    def write(kind: str, shape: str, number: int) -> str:
        """`kind` is one lower-case word, such as "project"."""
        return f"{MARK}account-{kind}-{shape}-{number}x"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.group = self.account = found["kind"]
        self.shape = None

    @property
    def usual(self) -> str:
        """What code gets to read for an account that this run has not named: a made-up one of the same shape."""
        return shapes.example(self._shape, self.found["kind"], self.found["number"])

    @property
    def plain(self) -> str:
        return f"{MARK}account-{self.account}-{self.found['number']}x"

    @property
    def details(self) -> set[str]:
        return {shapes.pattern_of(self._shape).pattern}

    def allows(self, place: Place) -> bool:
        is_any_name = place.is_whole and self._shape == "name"
        is_a_dummy = DUMMY in place.value and _ONE_NAME.fullmatch(place.value) is not None
        return is_any_name or is_a_dummy or super().allows(place)

    def binds(self, value: str) -> bool:
        return value not in (self.placeholder, self.usual) and DUMMY not in value


class AnyonesAccount(PlaceholderRule):
    """As format 2 wrote it. It did not restore the recorder's variables, so one dummy may stand for two accounts."""

    SPELLING = rf"account-(?P<kind>[a-z]+){COUNT}"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.account = found["kind"]

    def allows(self, place: Place) -> bool:
        return place.is_whole or _ONE_NAME.fullmatch(place.value) is not None

    def echo_of(self, value: str) -> str | None:
        return value
