"""The guard: one for a process. It opens and ends sessions, and answers what the hooks ask."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from replayer import runs
from replayer.cassette import Cassette, methods
from replayer.hosts.rules import HostRules
from replayer.intercept import environment
from replayer.intercept.audit import watch_audit_events
from replayer.intercept.backoff import backoff_hooks
from replayer.intercept.blockbuster import BLOCKBUSTER_HOOKS
from replayer.intercept.grpc_hooks import grpc_hooks
from replayer.intercept.kept import Kept
from replayer.intercept.overlays import Overlays, Variables
from replayer.intercept.owners import THE_RUN, Owner, current_owner, owner, owner_hooks
from replayer.intercept.pooled import Pooled
from replayer.intercept.routing import Routing
from replayer.intercept.shortcuts import shortcut_hooks
from replayer.portable import child
from replayer.portable.director import Director, Stub, current, director
from replayer.portable.lookups import name_of
from replayer.portable.patching import patches
from replayer.portable.processes import process_environ
from replayer.portable.variables import GUARD, guard_note, steering_variables, without_steering
from replayer.server.gate import Gate
from replayer.server.receivers import Refuser
from replayer.session.credentials import replay_variables
from replayer.session.plan import Plan

if TYPE_CHECKING:
    from replayer.session.session import Session


class Guard(Director):
    def __init__(self) -> None:
        # A guard of another process, if this one is a test's child. It has the last word on what we let through.
        self._outer = current.director
        self._overlays = Overlays()
        self._kept = Kept()
        self._pooled = Pooled(self._kept.note_closed, self._outer)
        self.routing = routing = Routing()
        self._at_start: Mapping[str, str] | None = None
        self.gate = Gate(
            routing.admit, self.real_environ, keep_alive=routing.may_keep, may_serve_later=routing.may_serve_later
        )
        self._address = self.gate.address
        current.director = self
        _watch_process()
        patches.add([*child.HOOKS, *owner_hooks(_worker_variables), *shortcut_hooks(_own_guard)])
        patches.add([*backoff_hooks(_own_session), *grpc_hooks(self.gate.url), *BLOCKBUSTER_HOOKS])

    # For the plugin and `replayer.use`.

    def start_run(self, run: HostRules) -> None:
        """From now on, whatever reads the proxy and CA variables gets values that stay good."""
        self.routing.runs.append(run)
        owner.set(owner.get() or THE_RUN)
        self._at_start = dict(os.environ)
        self._overlays.lay(run, steering_variables(os.environ, self._address, "", overriding=False))

    def end_run(self, run: HostRules) -> None:
        if run not in self.routing.runs:
            return
        self.routing.runs.remove(run)
        self._overlays.lift(run)
        if not self.routing.is_needed:
            current.director = self._outer
            patches.remove(keep=child.HOOKS if isinstance(self._outer, child.GateClient) else ())

    def new_owner(self, name: str, *, is_shared: bool = False) -> Owner:
        return self.routing.new_owner(name, is_shared=is_shared)

    def open(
        self,
        opener: Owner,
        plan: Plan,
        fixtures: Sequence[Session] = (),
        *,
        also: Sequence[Cassette] | None = (),
    ) -> Session:
        """Give an owner its session, and start sending traffic there.

        `also` are further cassettes whose credentials it needs, and None says that it needs none at all.
        """
        # Most of the package, which a run that opens no cassette is spared.
        from replayer.session.session import Session

        session = opener.session = Session(plan, self.real_environ, fixtures)
        session.join(self.gate)
        if (run := runs.under_way[-1]).root:
            run.sessions.append(session)
            run.on_session()
        opener.rules = session.rules
        opener.cassettes = [] if also is None else [session.cassette or Cassette(), *also]
        self.resume(opener)
        return session

    def resume(self, resumed: Owner) -> None:
        if (session := resumed.session) is None:
            return
        self.renew_hooks()
        as_set = self.environ()
        environ = self.real_environ() if self.routing.running else as_set
        if session.live:
            credentials = {name: environ.get(name) for name in self._overlays.names}
        else:
            credentials = replay_variables(
                # With nothing recorded yet, a made-up key would take the place of the user's real login.
                [cassette for cassette in resumed.cassettes if cassette.interactions or not session.mending],
                session.settings,
                environ,
                keep_real=session.plan.clients_may_go_live,
                at_start=self._at_start,
            )
            if session.mending:
                session.mending.note_variables(credentials)
        self._overlays.lay(resumed, {**credentials, **steering_variables(as_set, self._address, "")})
        if (outer := current_owner()) is not resumed and not outer.is_shared:
            # The block's requests may come on the connections that the test around it has pooled.
            self._kept.retire(outer)
            self.gate.retire(outer.token, with_children=False)
        self.routing.running.append(resumed)
        self._sever(session.rules)

    def pause(self, paused: Owner) -> bool:
        """Stop sending others' traffic to the owner's session. Returns whether it was running."""
        if paused not in self.routing.running:
            return False
        self.routing.running.remove(paused)
        self._overlays.lift(paused)
        outer = next(reversed(self.routing.running), None)
        if outer and outer.rules and paused.rules and paused.rules.passes_any:
            # The test around a block may capture what the block let through.
            self._sever(outer.rules)
        return True

    def _sever(self, rules: HostRules) -> None:
        """Close the connections to real servers that `rules` capture."""
        self._pooled.sever(rules.is_known_provider)
        self.gate.sever(rules)

    def end(self, ending: Owner) -> None:
        try:
            if ending.session:
                ending.session.stop()
        finally:
            self.pause(ending)
            ending.has_ended, ending.session, ending.cassettes = True, None, []
            if not ending.is_shared:
                self.gate.forget(ending.token)

    def renew_hooks(self) -> None:
        """Plugins such as pytest-socket put back the functions that they first saw, and gevent brings its own."""
        patches.apply("socket")
        patches.apply("ssl")

    def real_environ(self) -> dict[str, str]:
        return without_steering(self._overlays.beneath(), self.gate.port)

    def receiver(self) -> Session | Refuser | None:
        """Where the calling code's traffic goes. None is the network."""
        return self.routing.receiver()

    def session(self) -> Session | None:
        receiver = self.receiver()
        return None if isinstance(receiver, Refuser) else receiver

    # For the hooks.

    def environ(self) -> Mapping[str, str]:
        return environment.readable(os.environ)

    def is_guarded(self) -> bool:
        return self.receiver() is not None

    def is_recording(self) -> bool:
        session = self.session()
        return session.may_record if session else self._outer.is_recording()

    def hides(self, name: str, port: int) -> bool:
        is_hidden = self.is_guarded() and self.gate.hides(current_owner().token, name, port)
        return is_hidden or self._outer.hides(name, port)

    def steer(self, host: str, port: int) -> int | None:
        gate_port = self.gate.steer(current_owner().token, host, port) if self.receiver() else None
        return gate_port or self._outer.steer(host, port)

    def connected_directly(self, descriptor: int, host: str, port: int) -> None:
        self._kept.forget(descriptor)
        self._pooled.note(descriptor, host, port)

    def redirected(self, descriptor: int) -> None:
        self._kept.note(descriptor, current_owner())

    def may_reuse(self, descriptor: int) -> bool:
        return self._kept.may_reuse(descriptor, current_owner())

    def announce(self, method: str, host: str, port: int, path: str) -> bool:
        if (receiver := self.receiver()) is None:
            return False
        is_news = self.gate.announce(current_owner().token, method, host, port, path)
        return (
            self._pooled.sever(lambda name, number: number == port and receiver.rules.captures(name, port)) or is_news
        )

    def note_stub(self, stub: Stub) -> None:
        methods.note(stub)
        self._outer.note_stub(stub)

    def environment_for_child(self, environ: dict[str, str]) -> dict[str, str]:
        parent = current_owner()
        # What conftest.py starts may be what the marked tests talk to.
        is_guarded = self.is_guarded() or (parent is THE_RUN and bool(self.routing.runs))
        return child.with_steering(environ, self._address, parent.token, is_guarded=is_guarded)

    def certificate_file(self) -> str:
        return self._address.certificate_file

    def worker_variables(self) -> Variables:
        """What another process must take on to do a job as the caller would."""
        environ = self.environment_for_child(dict(process_environ))
        note = guard_note(environ)
        return {name: environ.get(name) for name in (*self._overlays.names, *(note["changed"] if note else ()), GUARD)}

    def refuse_unsteered(self, host: str, port: int) -> None:
        """A connection is being made past the redirect."""
        receiver = self.receiver()
        if receiver is None or not receiver.rules.captures(host, port):
            return
        if isinstance(receiver, Refuser):
            raise ConnectionRefusedError(errno.ECONNREFUSED, receiver.refuse(host))
        problem = (
            f"A connection to {host}:{port} was stopped, because it could not be captured: it uses UDP, or a socket "
            "function that something has put in place of Replayer's. To allow it, list the host in `passthrough`."
        )
        raise ConnectionRefusedError(errno.ECONNREFUSED, receiver.playback.report(problem))


_creating = threading.Lock()


def guard() -> Guard:
    """This process's guard, put up now if it is not."""
    with _creating:
        return current.director if isinstance(current.director, Guard) else Guard()


def _own_guard() -> Guard | None:
    found = director()
    return found if isinstance(found, Guard) else None


def _own_session() -> Session | None:
    found = _own_guard()
    return found.session() if found else None


def _worker_variables() -> Variables | None:
    found = _own_guard()
    return found.worker_variables() if found else None


def _after_fork() -> None:
    """The copy of the guard has no gate, so the child asks the original."""
    global _creating
    _creating = threading.Lock()
    if isinstance(found := current.director, Guard):
        child.adopt(found.worker_variables())
        owner.set(THE_RUN)


def _check_connection(address: Any, port: int) -> None:
    if found := _own_guard():
        found.refuse_unsteered(name_of(address, port), port)


@cache
def _watch_process() -> None:
    watch_audit_events(_check_connection)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
