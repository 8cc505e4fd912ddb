"""How a listener learns whose request it has."""

from collections.abc import Callable

from replayer.cassette import Response
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest

# The host and port that a client wants. None for a base-URL request.
Destination = tuple[str, int] | None
# The playback for one request of a connection. None lets the client through to its real destination.
Router = Callable[[Destination], Playback | None]
# Asked once for each connection, with the client's port and the user name in its proxy URL. A number is the port of
# a recorder, which gets the whole connection.
Admitter = Callable[[int, str | None], Router | int]
# Answers the control API's requests, and returns None for any other.
Control = Callable[[SentRequest], Response | None]


class Refused(Exception):
    """A router's word that the client has no playback, and may not reach the network either."""


def always(router: Router) -> Admitter:
    return lambda client_port, token: router
