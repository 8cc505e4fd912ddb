"""Which playback a JavaScript process's traffic is for. portable/js/lanes.cjs writes the tokens.

`PROCESS.N` is a lane, which one test at a time has to itself. `PROCESS` alone is what no test started.
"""

from collections.abc import Callable

from replayer.server.receivers import Refuser
from replayer.session.session import Session

# Ends the token of a connection that only its lane's test can use, and that may therefore stay open.
POOLED = ".pooled"
_MOST_IDLE = 64


class Lanes:
    def __init__(self, forget: Callable[[str], None]) -> None:
        """`forget` closes what a token has open."""
        self._forget = forget
        self._sessions: dict[str, Session] = {}
        # Oldest first. Nothing tells that a process has ended.
        self._idle: dict[str, None] = {}

    def enter(self, lane: str, session: Session) -> None:
        self._idle.pop(lane, None)
        self._sessions[lane] = session

    def leave(self, lane: str, session: Session) -> None:
        if self._sessions.get(lane) is session:
            del self._sessions[lane]
            self._idle |= dict.fromkeys([lane.partition(".")[0], lane])
        for token in tuple(self._idle)[:-_MOST_IDLE]:
            self._idle.pop(token, None)
            if not self._running_in(token):
                self._forget(token)
                self._forget(token + POOLED)

    def admit(self, token: str) -> Session | Refuser | None:
        """The test in the token's lane, or else the one that is running in its process."""
        own = self._sessions.get(token.removesuffix(POOLED))
        if own and not own.has_stopped:
            return own
        running = [] if token.endswith(POOLED) else self._running_in(token.partition(".")[0])
        if len(running) > 1:
            return Refuser(running[0].rules, lambda host: _refuse(host, running))
        return running[0] if running else None

    def _running_in(self, process: str) -> list[Session]:
        lanes = tuple(self._sessions.items())
        return [session for lane, session in lanes if lane.startswith(f"{process}.") and not session.has_stopped]


def _refuse(host: str, running: list[Session]) -> str:
    problem = (
        f"A request to {host} was refused. It came from something that the tests share, such as a gateway, "
        f"while {len(running)} of them were running. Run them one at a time, or start it inside each."
    )
    for session in running:
        session.playback.report(problem)
    return f"replayer: {problem}"
