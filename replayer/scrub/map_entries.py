"""Secrets in a gRPC message by number, where the only names are the keys of its maps."""

import re
from collections.abc import Iterator

from replayer.cassette.grpc import is_grpc
from replayer.protocols.fields import Role
from replayer.scrub.looks import is_key_like
from replayer.scrub.roles import role_of
from replayer.scrub.texts import Text

# An entry has its key in field 1 and its value in field 2. A Struct's string is one level further down.
_ENTRY = re.compile(rb'\{"1":"([\w-]+)","2":(?:\{"3":)?"([^"\\]+)"')


def secrets_in_entries(text: Text) -> Iterator[bytes]:
    if is_grpc(text.exchange.item.request.headers):
        for name, value in _ENTRY.findall(b"".join(text.pieces)):
            if role_of(name)[0] is Role.SECRET and is_key_like(secret := value.rpartition(b" ")[2]):
                yield secret
