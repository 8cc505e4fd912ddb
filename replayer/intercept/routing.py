"""Whose session a caller's traffic goes to, given who is running."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from replayer.hosts.rules import HostRules, Route
from replayer.intercept.owners import THE_RUN, Owner, current_owner, owner_of_thread
from replayer.server.receivers import Caller, Refuser

if TYPE_CHECKING:
    from replayer.session.session import Session


class Routing:
    def __init__(self) -> None:
        self._owners = {THE_RUN.token: THE_RUN}
        self._run_thread = threading.get_ident()
        # The owners whose test, fixture or block is running now, innermost last.
        self.running: list[Owner] = []
        # The project's own rules, for each pytest run that is under way.
        self.runs: list[HostRules] = []
        # Set from a marked test's start until an unmarked one's: what that test caused may still be under way.
        self.between_tests: HostRules | None = None

    @property
    def is_needed(self) -> bool:
        """A thread that a marked test left behind would go live as soon as the hooks were gone."""
        return bool(self.runs or self.running) or any(map(_is_left_by_marked_test, threading.enumerate()))

    def new_owner(self, name: str, *, is_shared: bool) -> Owner:
        made = Owner(name, is_shared=is_shared)
        self._owners[made.token] = made
        return made

    def receiver(self) -> Session | Refuser | None:
        return self._receiver_of(current_owner(), is_run_thread=threading.get_ident() == self._run_thread)

    def admit(self, token: str) -> Session | Refuser | None:
        return self._receiver_of(self._owners.get(token, THE_RUN), is_run_thread=False)

    def may_keep(self, caller: Caller) -> bool:
        """Not where the next request may go live, nor for a pool's worker, whose next job may be another test's."""
        receiver = self.admit(caller.token)
        replays = not (receiver is None or isinstance(receiver, Refuser) or receiver.may_go_live)
        return replays and not (caller.is_child and self._owners.get(caller.token, THE_RUN).has_sent_jobs)

    def may_serve_later(self, token: str, host: str, port: int) -> bool:
        """A detour changes how a failed connection shows, so a single test's child takes it only to the web."""
        if not self.runs:
            return False
        if self._owners.get(token, THE_RUN).is_shared:
            return self.runs[-1].route(host, port) is not Route.DIRECT
        return self.runs[-1].is_known_provider(host, port)

    def _receiver_of(self, caller: Owner, *, is_run_thread: bool) -> Session | Refuser | None:
        """The table of where traffic goes, in docs/clients.md."""
        session, innermost = caller.session, next(reversed(self.running), None)
        if session and not caller.is_shared:
            return session
        if caller.has_ended and not caller.is_shared and (rules := caller.rules or (innermost and innermost.rules)):
            return Refuser(rules, lambda host: self._refuse(f"Something that {caller.name} left behind", host))
        if innermost and (running := innermost.session):
            return running
        if self.between_tests is None or is_run_thread or not caller.serves_marked_tests:
            return None
        return session or Refuser(self.between_tests, lambda host: self._refuse("Between two tests, something", host))

    def _refuse(self, who: str, host: str) -> str:
        message = f"{who} tried to reach {host}, and was refused."
        advice = "A thread, task or process that several tests use must start in a shared fixture, or at import."
        for running in self.running[-1:]:
            if session := running.session:
                session.refusals.add(f"{message} {advice}")
        return f"replayer: {message} {advice}"


def _is_left_by_marked_test(thread: threading.Thread) -> bool:
    started_by = owner_of_thread(thread)
    return not started_by.is_shared and started_by.rules is not None
