"""Connections to the gate that stay open. Each speaks for its opener, so a pool may not lend it to another."""

from replayer.intercept.owners import Owner


class GateConnections:
    def __init__(self) -> None:
        # By descriptor. None for one that has been closed behind its client's back.
        self._openers: dict[int, Owner | None] = {}

    def note(self, descriptor: int, opener: Owner) -> None:
        self._openers[descriptor] = opener

    def note_closed(self, descriptor: int) -> None:
        self._openers[descriptor] = None

    def forget(self, descriptor: int) -> None:
        self._openers.pop(descriptor, None)

    def retire(self, opener: Owner) -> None:
        self._openers |= {descriptor: None for descriptor, known in tuple(self._openers.items()) if known is opener}

    def may_reuse(self, descriptor: int, caller: Owner) -> bool:
        if self._openers.get(descriptor, caller) is caller:
            return True
        # The system may have given its number to a socket that we know nothing of.
        self.forget(descriptor)
        return False
