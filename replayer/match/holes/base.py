"""What every kind of placeholder can do, and the kind that takes any value of a shape."""

import re
from collections.abc import Iterator, Sequence

from replayer.scrub import shapes
from replayer.settings import Settings

_ONE_WORD = re.compile(r"\S+|[\w+/=\r\n-]+|-----BEGIN .+", re.DOTALL)


class Hole:
    """The place of one placeholder."""

    # The placeholders of one group are bound one to one with their values. None if this one is not bound.
    group: str | None = None
    # Whether a path goes on after it, in which "/" and "\" are the same.
    is_folder = False
    # What a reply gets in its place while no request has given it a value.
    usual: str | None = None
    # What it stands for, for a failure's message.
    meaning = ""
    # The shape of the values that a client draws in its place, if it does.
    shape: str | None = None
    # For a secret: the variables that held it.
    holders: Sequence[str] = ()

    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        self.placeholder = found[0]
        self._found = found
        self._settings = settings

    def ends(self, sent: str, start: int) -> Iterator[int]:
        """Where a value that begins at `start` may end, as far as that is known without the text after it."""
        return iter(())

    def allows(self, value: str, *, is_whole: bool) -> bool:
        """`is_whole` says that the placeholder is all of a recorded string, so no text beside it could be swallowed."""
        return is_whole or _ONE_WORD.fullmatch(value) is not None

    def other_origin(self, value: str) -> str | None:
        """For a secret: where the value is from, if that is known and is not where the recorded one was from."""
        return None

    def binds(self, value: str) -> bool:
        return self.group is not None

    def may_have_tied(self, first: str, second: str) -> bool:
        """Whether two values in one request may be two readings of the clock that were equal only by chance."""
        return False

    def agrees(self, bound: str, value: str) -> bool:
        return value == bound

    def replaces_echo(self, earlier: str | None, value: str) -> bool:
        return earlier in (None, self.usual)

    def echo_of(self, value: str) -> str | None:
        """What replies are to say, once a request has sent a value that is not bound."""
        return None


class Shaped(Hole):
    def __init__(self, found: re.Match[str], settings: Settings) -> None:
        super().__init__(found, settings)
        self._shape = found["account_shape"] or found["client_shape"] or found["varied"]
        self.shape = None if found["account"] else self._shape
        self.group = found["account"] or "client"
        self.meaning = f"one value of the shape {self._shape}"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := shapes.pattern_of(self._shape).match(sent, start):
            yield found.end()

    def allows(self, value: str, *, is_whole: bool) -> bool:
        return value == self.placeholder or shapes.fits(self._shape, value)
