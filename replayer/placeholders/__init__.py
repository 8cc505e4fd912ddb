"""What stands for a value in a recording. Each kind is one class, which writes it, matches it and fills it.

A placeholder needs no escaping in a host name, URL, header or JSON string, and a closing "x" keeps a following digit
apart. Each says all that replay needs to know, so one that an earlier version wrote keeps its own rule. Those for
provider ids are not here: a client must echo them exactly, so matching treats them as plain text.
"""

from replayer.placeholders.accounts import Account, AnyonesAccount
from replayer.placeholders.drawn import LEARNED, AnyClientId, ClientId, Number, Variable, Varied
from replayer.placeholders.folders import Folder, TemporaryFolder
from replayer.placeholders.machine import Fact, ProgramsWords
from replayer.placeholders.rule import MARK, NUMBER, Place, PlaceholderRule
from replayer.placeholders.secrets import SECRET, IssuedSecret, Secret, Wrapped
from replayer.placeholders.table import (
    PLACEHOLDER,
    PLACEHOLDER_BYTES,
    contradict,
    read,
    rules_in,
    standing_in,
    with_stand_ins,
    without_details,
)
from replayer.placeholders.times import Time

__all__ = [
    "LEARNED",
    "MARK",
    "NUMBER",
    "PLACEHOLDER",
    "PLACEHOLDER_BYTES",
    "SECRET",
    "Account",
    "AnyClientId",
    "AnyonesAccount",
    "ClientId",
    "Fact",
    "Folder",
    "IssuedSecret",
    "Number",
    "Place",
    "PlaceholderRule",
    "ProgramsWords",
    "Secret",
    "TemporaryFolder",
    "Time",
    "Variable",
    "Varied",
    "Wrapped",
    "contradict",
    "read",
    "rules_in",
    "standing_in",
    "with_stand_ins",
    "without_details",
]
