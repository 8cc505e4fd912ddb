"""The placeholders of what differs from run to run: ids that a client draws, what a proof learns, and variables."""

import re
from collections.abc import Iterator
from typing import ClassVar

from replayer.placeholders import format3, shapes
from replayer.placeholders.rule import COUNT, MARK, Machine, Place, PlaceholderRule, Shaped, signed, unsigned

# Each starts some of those that a proof learns.
LEARNED = tuple(f"{MARK}{kind}-" for kind in ("varied", "integer", "decimal", "time"))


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

    SPELLING = rf"varied-(?P<shape>{shapes.SPELLING}){format3.NOTES}{COUNT}"

    def allows(self, place: Place) -> bool:
        # All zeros is what code sends when it has no id.
        return bool(place.value.strip("0-")) and super().allows(place)


class Number(PlaceholderRule):
    """Any number, or any in a range. A whole one may be a row's id, and is bound. A decimal one is a measurement."""

    SPELLING = rf"(?P<kind>integer|decimal)(?:-from-(?P<least>[pm]\d{{1,20}})-to-(?P<most>[pm]\d{{1,20}}))?{COUNT}"
    ANY_DECIMAL = f"{MARK}decimal-0x"
    is_one_to_one = False
    PATTERNS: ClassVar = {
        "integer": re.compile(r"-?\d{1,100}", re.ASCII),
        # In a column, it takes its padding with it.
        "decimal": re.compile(f" *(?:{shapes.NUMBER})", re.ASCII),
    }

    @staticmethod
    def kind(*values: str, within: tuple[int, int] | None = None) -> str:
        """Its spelling, less the mark and the number."""
        kind = "integer" if all(map(Number.PATTERNS["integer"].fullmatch, values)) else "decimal"
        return f"{kind}-from-{signed(within[0])}-to-{signed(within[1])}" if within else kind

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.pattern = self._pattern = self.PATTERNS[found["kind"]]
        self._range = (unsigned(found["least"]), unsigned(found["most"])) if found["least"] else None
        self.group = "number" if found["kind"] == "integer" and not self._range else None
        self.meaning = "a number from {} to {}".format(*self._range) if self._range else f"one {found['kind']} number"

    @property
    def usual(self) -> str:
        return str(sum(self._range) // 2 if self._range else 1)

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := self._pattern.match(sent, start):
            yield found.end()

    def allows(self, place: Place) -> bool:
        if not self._pattern.fullmatch(place.value):
            return place.value == self.placeholder
        return self._range is None or self._range[0] <= float(place.value) <= self._range[1]

    def echo_of(self, value: str) -> str:
        return value

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        return True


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
