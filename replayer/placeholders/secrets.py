"""The placeholders of secrets."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from functools import cached_property

from replayer.cassette.spelling import to_text
from replayer.placeholders.rule import COUNT, MARK, Machine, Place, PlaceholderRule, is_one_word
from replayer.providers import DUMMY, DUMMY_KEY

# Matches any value.
SECRET = f"{MARK}secret"
BASE64 = re.compile(r"[\w+/-]+(?:\r?\n[\w+/-]+)*={0,2}", re.ASCII)

_FROM_A_REPLY = re.compile(rf"{SECRET}(?:{COUNT}|(?!-of-\w+(?:-or-\w+)*-x))")
_MOST_SHOWN = 120


class Secret(PlaceholderRule):
    """It matches any value but the dummy of a variable that did not hold it."""

    SPELLING = r"secret(?:-of-(?P<holders>\w+(?:-or-\w+)*)-x)?"
    is_secret = True

    @staticmethod
    def write(variables: Iterable[str]) -> str:
        names = "-or-".join(sorted(name for name in variables if re.fullmatch(r"\w+", name, re.ASCII)))
        return f"{SECRET}-of-{names}-x" if names else SECRET

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.holders = found["holders"].split("-or-") if found["holders"] else []
        self.meaning = f"the secret in {' or '.join(self.holders)}" if self.holders else "a secret, which is one word"

    @property
    def plain(self) -> str:
        return SECRET

    def ends(self, sent: str, start: int) -> Iterator[int]:
        """The text that follows a secret may be in the secret too, such as a space or a hyphen."""
        if dummy := DUMMY_KEY.match(sent, start):
            yield dummy.end()
        else:
            yield from (start + len(value) for value in self._held if sent.startswith(value, start))

    def allows(self, place: Place) -> bool:
        value = place.value
        # A variable may hold a passphrase. But words beside a key are no part of it.
        may_have_words = place.is_whole and not (self.holders and (DUMMY in value or self._machine.holds_a_key(value)))
        return self.other_origin(value) is None and (may_have_words or is_one_word(value) or value in self._held)

    def other_origin(self, value: str) -> str | None:
        dummy = DUMMY_KEY.search(value)
        is_anothers = self.holders and dummy and dummy["variable"] not in self.holders
        return _origin(value) if is_anothers else None

    @cached_property
    def _held(self) -> list[str]:
        return self._machine.secrets_in(self.holders) if self.holders else []


class IssuedSecret(PlaceholderRule):
    """A token or cookie that a reply of this cassette gave. It matches only what replay gives in that place."""

    SPELLING = rf"secret{COUNT}"
    is_secret = True

    @staticmethod
    def write_in_reply(number: int) -> str:
        """Or in a message, where two secrets must not look like one."""
        return SECRET if number == 1 else f"{SECRET}-{number}x"

    @staticmethod
    def write(in_reply: str) -> str:
        return f"{SECRET}-1x" if in_reply == SECRET else in_reply

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.meaning = _origin(found[0]) or ""

    @property
    def plain(self) -> str:
        return SECRET

    def allows(self, place: Place) -> bool:
        return self.other_origin(place.value) is None and is_one_word(place.value)

    def other_origin(self, value: str) -> str | None:
        origin = _origin(value) or "a value that no reply gave as a secret"
        return None if origin == self.meaning else origin


def _origin(secret: str) -> str | None:
    """Where a replay's client got a secret, if its value shows that."""
    if dummy := DUMMY_KEY.search(secret):
        return f"the secret in {dummy['variable']}"
    found = _FROM_A_REPLY.search(secret)
    return f"secret {found['number'] or 1} from the replies" if found else None


class Wrapped(PlaceholderRule):
    """Base64 or compressed data that holds a secret among other bytes.

    A comparison opens what was sent, and compares it with `content`, which has placeholders of its own.
    """

    SPELLING = r"wrapped\.(?P<content>(?:[\w-]{4})++(?:[\w-]{2,3})?)\.x"

    @staticmethod
    def write(content: bytes) -> bytes:
        return b"%bwrapped.%b.x" % (MARK.encode(), urlsafe_b64encode(content).rstrip(b"="))

    def __init__(self, found: re.Match[str], machine: Machine) -> None:
        super().__init__(found, machine)
        self.content = to_text(urlsafe_b64decode(found["content"] + "=="))
        self.meaning = f"encoded data that holds {self.content[:_MOST_SHOWN]!r}"

    def ends(self, sent: str, start: int) -> Iterator[int]:
        if found := BASE64.match(sent, start):
            yield found.end()

    def allows(self, place: Place) -> bool:
        return place.value == self.placeholder
