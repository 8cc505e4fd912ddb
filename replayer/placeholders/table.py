"""The table of kinds, and finding placeholders in a text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from replayer.cassette.search import matches
from replayer.cassette.spelling import to_bytes
from replayer.placeholders import format3
from replayer.placeholders.accounts import Account, AnyonesAccount
from replayer.placeholders.drawn import AnyClientId, ClientId, Number, Variable, Varied
from replayer.placeholders.folders import Folder, TemporaryFolder
from replayer.placeholders.machine import Fact, ProgramsWords
from replayer.placeholders.rule import MARK, Machine, PlaceholderRule
from replayer.placeholders.secrets import IssuedSecret, Secret, Wrapped
from replayer.placeholders.times import Time

# One whose spelling begins with another's stands before it.
_KINDS: tuple[type[PlaceholderRule], ...] = (
    *(IssuedSecret, Secret, Wrapped, Account, AnyonesAccount, ClientId, AnyClientId, Variable),
    *(Folder, TemporaryFolder, Fact, ProgramsWords, Varied, Number, Time),
)
_ANY_KIND = "|".join(re.sub(r"\?P<\w+>", "?:", kind.SPELLING) for kind in _KINDS)
_NO_MACHINE = Machine()

PLACEHOLDER = re.compile(f"{MARK}(?:{format3.SPELLING}|{_ANY_KIND})", re.ASCII)
PLACEHOLDER_BYTES = re.compile(PLACEHOLDER.pattern.encode())


def read(placeholder: str | bytes, machine: Machine = _NO_MACHINE) -> PlaceholderRule:
    """The rule of a match of PLACEHOLDER."""
    spelling = placeholder if isinstance(placeholder, str) else placeholder.decode()
    kind, found = _parsed(spelling)
    rule = kind(found, machine)
    # It goes by the name that its cassette has for it.
    rule.placeholder = spelling
    return rule


@lru_cache(maxsize=4096)
def _parsed(placeholder: str) -> tuple[type[PlaceholderRule], re.Match[str]]:
    placeholder = format3.migrated(placeholder)
    spelled = ((kind, re.fullmatch(MARK + kind.SPELLING, placeholder, re.ASCII)) for kind in _KINDS)
    return next((kind, found) for kind, found in spelled if found)


def rules_in(text: str) -> Iterator[PlaceholderRule]:
    return (read(found[0]) for found in PLACEHOLDER.finditer(text))


def standing_in(text: bytes) -> set[bytes]:
    return {found[0] for found in matches(MARK.encode(), PLACEHOLDER_BYTES, text)}


def with_stand_ins(text: str) -> str:
    """The text with a made-up account for each account's placeholder."""

    def stand_in(found: re.Match[str]) -> str:
        return rule.usual if isinstance(rule := read(found[0]), Account) else found[0]

    return PLACEHOLDER.sub(stand_in, text)


def without_details(text: str) -> str:
    """The text with placeholders that don't depend on who recorded it, nor with which version."""

    def plain(found: re.Match[str]) -> str:
        rule = read(found[0])
        return (
            Wrapped.write(to_bytes(without_details(rule.content))).decode() if isinstance(rule, Wrapped) else rule.plain
        )

    return PLACEHOLDER.sub(plain, text) if MARK in text else text


def contradict(old: str, new: str) -> bool:
    """Whether two texts have placeholders in the same place of which one would not match what the other stood for."""
    pairs = zip(*((rule.details for rule in rules_in(text)) for text in (old, new)), strict=False)
    return any(first and second and first.isdisjoint(second) for first, second in pairs)
