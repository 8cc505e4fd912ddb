"""The placeholders of what differs from run to run: ids that a client draws, what a proof learns, and variables."""

import re
from collections.abc import Iterator

from replayer.placeholders import shapes, time_notes
from replayer.placeholders.rule import COUNT, MARK, Machine, Place, PlaceholderRule, Shaped

# Starts those that the proof has learned.
VARIED = f"{MARK}varied-"


class ClientId(Shaped):
    """Bound one to one to the value that the client first sends in its place."""

    SPELLING = rf"client-(?P<shape>{shapes.SPELLING}){COUNT}"

    @staticmethod
    def write(number: int, shape: str) -> str:
        return f"{MARK}client-{shape}-{number}x"

    @property
    def details(self) -> set[str]:
        return {shapes.pattern_of(self._shape).pattern}


class AnyClientId(PlaceholderRule):
    """The same, for a value of any shape."""

    SPELLING = rf"client{COUNT}"
    group = "client"

    @staticmethod
    def write(number: int) -> str:
        return f"{MARK}client-{number}x"


class Varied(Shaped):
    """Bound to one value of the shape. Two runs of the same code sent different ones."""

    SPELLING = rf"varied-(?P<shape>{shapes.SPELLING}){time_notes.SPELLING}{COUNT}"

    @staticmethod
    def write(shape: str, number: int, notes: str = "") -> str:
        return f"{VARIED}{shape}{notes}-{number}x"

    @property
    def number(self) -> int:
        return int(self.found["number"])

    def allows(self, place: Place) -> bool:
        # All zeros is what code sends when it has no id.
        return bool(place.value.strip("0-")) and super().allows(place)


class Variable(PlaceholderRule):
    """Bound like a client's id, to a value that the user's rule allows."""

    SPELLING = rf"var-(?P<name>\w+){COUNT}"

    @staticmethod
    def write(name: str, number: int) -> str:
        return f"{MARK}var-{name}-{number}x"

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        name = found["name"]
        self.group = f"variable {name}"
        # Format 2 wrote folders as variables, and let `root` and `home` be anyone's.
        self._rule = machine.variables.get(name) or machine.folders.get(name)
        self._is_anyones = name in ("root", "home") and name not in machine.variables
        self.is_folder = self._rule is not None and name not in machine.variables

    @property
    def usual(self) -> str | None:
        return self._rule if isinstance(self._rule, str) else None

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if isinstance(self._rule, str) and sent.startswith(self._rule, start):
            yield start + len(self._rule)
        elif isinstance(self._rule, re.Pattern) and (found := self._rule.match(sent, start)):
            yield found.end()

    def allows(self, place: Place) -> bool:
        if self._rule is None:
            return super().allows(place)
        # A pattern may look at the text around its match.
        return self._is_anyones or place.value == self.placeholder or place.end in self.ends(place.text, place.start)
