"""What stands for a value in a recording. Each kind is one class, which writes it, matches it and fills it.

A placeholder needs no escaping in a host name, URL, header or JSON string, and a closing "x" keeps a following digit
apart. Each says all that replay needs to know, so one that an earlier version wrote keeps its own rule. Those for
provider ids are not here: a client must echo them exactly, so matching treats them as plain text.
"""

from replayer.placeholders.accounts import Account, AnyonesAccount
from replayer.placeholders.drawn import VARIED, AnyClientId, ClientId, Variable, Varied
from replayer.placeholders.folders import Folder, TemporaryFolder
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

__all__ = [
    "MARK",
    "NUMBER",
    "PLACEHOLDER",
    "PLACEHOLDER_BYTES",
    "SECRET",
    "VARIED",
    "Account",
    "AnyClientId",
    "AnyonesAccount",
    "ClientId",
    "Folder",
    "IssuedSecret",
    "Place",
    "PlaceholderRule",
    "Secret",
    "TemporaryFolder",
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
