"""The guard: one for a process. It opens and ends sessions, and answers what the hooks ask."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from replayer.authority import authority
from replayer.cassette import Cassette
from replayer.hosts import grpc_channels
from replayer.hosts.rules import HostRules
from replayer.intercept.audit import watch_audit_events
from replayer.intercept.direct_connections import DirectConnections
from replayer.intercept.gate_connections import GateConnections
from replayer.intercept.overlays import Overlays, Variables
from replayer.intercept.owners import THE_RUN, Owner, current_owner, owner
from replayer.intercept.routing import Routing
from replayer.portable import child, clock, hooks
from replayer.portable.director import Director, Stub, current, director
from replayer.portable.dns import name_of
from replayer.portable.native import native, process_environ
from replayer.portable.patching import patches
from replayer.portable.processes import steering_for_child
from replayer.portable.variables import ALL_CA_NAMES, NAMES, bundle_for, steering_variables
from replayer.server.gate import Gate
from replayer.server.receivers import Refuser
from replayer.session.plan import Plan

if TYPE_CHECKING:
    from replayer.session.session import Session


class Guard(Director):
    def __init__(self) -> None:
        # A guard of another process, if this one is a test's child. It has the last word on what we let through.
        self._outer = current.director
        self._overlays = Overlays()
        self._to_gate = GateConnections()
        self._direct = DirectConnections(self._to_gate.note_closed, self._outer)
        self.routing = routing = Routing()
        self._at_start: Mapping[str, str] | None = None
        # Only then can a client hold a dummy key.
        self.has_replayed = False
        self.gate = Gate(
            routing.admit, self.real_environ, keep_alive=routing.may_keep, may_serve_later=routing.may_serve_later
        )
        self._address = self.gate.address
        current.director = self
        _watch_process()
        patches.add(hooks.IN_THE_TESTS)

    # For the plugin and `replayer.use`.

    def start_run(self, run: HostRules) -> None:
        """From now on, native code and children get proxy and CA variables that stay good."""
        self.routing.runs.append(run)
        owner.set(owner.get() or THE_RUN)
        self._at_start = dict(os.environ)
        native.lay()

    def end_run(self, run: HostRules) -> None:
        if run not in self.routing.runs:
            return
        self.routing.runs.remove(run)
        if not self.routing.is_needed:
            current.director = self._outer
            patches.remove(keep=hooks.IN_CHILDREN if isinstance(self._outer, child.GateClient) else ())
        native.lay()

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
        if (run := plan.run).root:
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
        environ = self.real_environ() if self.routing.running else dict(os.environ)
        if session.live:
            credentials = {name: environ.get(name) for name in self._overlays.names}
        else:
            from replayer.session.variables.replaying import replay_variables

            self.has_replayed = True
            credentials = replay_variables(
                # With nothing recorded yet, a made-up key would take the place of the user's real login.
                [cassette for cassette in resumed.cassettes if cassette.interactions or not session.partial],
                session.settings,
                environ,
                keep_real=session.plan.clients_may_go_live,
                at_start=self._at_start,
            )
            if session.partial:
                session.partial.note_variables(credentials)
        # Python code that has a trust store of its own reads these.
        roots = dict.fromkeys(ALL_CA_NAMES, bundle_for(os.environ if self.routing.running else environ, self._address))
        resumed.native_version = native.version
        self._overlays.lay(resumed, {**credentials, **roots})
        if (outer := current_owner()) is not resumed and not outer.is_shared:
            # The block's requests may come on the connections that the test around it has pooled.
            self._to_gate.retire(outer)
            self.gate.retire(outer.token, with_children=False)
        self.routing.running.append(resumed)
        if session.set_clock:
            resumed.clock = session.set_clock
            resumed.clock.enter()
        if not native.laid:
            native.lay()
        self._sever(session.rules)

    def pause(self, paused: Owner) -> bool:
        """Stop sending others' traffic to the owner's session. Returns whether it was running."""
        if paused not in self.routing.running:
            return False
        self.routing.running.remove(paused)
        if paused.clock:
            paused.clock.leave()
        self._overlays.lift(paused)
        if paused.native_version == native.version and self.routing.runs:
            native.repair(ALL_CA_NAMES)
        else:
            native.lay()
        outer = next(reversed(self.routing.running), None)
        if outer and outer.rules and paused.rules and paused.rules.passes_any:
            # The test around a block may capture what the block let through.
            self._sever(outer.rules)
        return True

    def _sever(self, rules: HostRules) -> None:
        """Close the connections to real servers that `rules` capture."""
        self._direct.sever(rules.is_known_provider)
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
        # An unmarked test has left its own proxy or roots behind.
        if not native.laid and self.routing.runs:
            native.lay()

    def real_environ(self) -> dict[str, str]:
        return self._overlays.beneath()

    def receiver(self) -> Session | Refuser | None:
        """Where the calling code's traffic goes. None is the network."""
        return self.routing.receiver()

    def session(self) -> Session | None:
        receiver = self.receiver()
        return None if isinstance(receiver, Refuser) else receiver

    # For the hooks.

    def is_marked(self) -> bool:
        return self.routing.receiver() is not None or self._outer.is_marked()

    def is_unmarked(self) -> bool:
        """What conftest.py starts may be what the marked tests talk to."""
        return not (self.is_guarded() or (current_owner() is THE_RUN and self.routing.runs))

    def is_guarded(self) -> bool:
        return self.receiver() is not None

    def is_recording(self) -> bool:
        session = self.session()
        return session.may_record if session else self._outer.is_recording()

    def caller_token(self) -> str:
        return current_owner().token

    def hides(self, name: str, port: int) -> bool:
        is_hidden = self.is_guarded() and self.gate.hides(current_owner().token, name, port)
        return is_hidden or self._outer.hides(name, port)

    def steer(self, host: str, port: int) -> int | None:
        gate_port = self.gate.steer(current_owner().token, host, port) if self.receiver() else None
        return gate_port or self._outer.steer(host, port)

    def connected_directly(self, descriptor: int, host: str, port: int) -> None:
        self._to_gate.forget(descriptor)
        self._direct.note(descriptor, host, port)

    def redirected(self, descriptor: int) -> None:
        self._to_gate.note(descriptor, current_owner())

    def may_reuse(self, descriptor: int) -> bool:
        return self._to_gate.may_reuse(descriptor, current_owner())

    def announce(self, method: str, host: str, port: int, path: str) -> bool:
        if (receiver := self.receiver()) is None:
            return False
        is_news = self.gate.announce(current_owner().token, method, host, port, path)
        return (
            self._direct.sever(lambda name, number: number == port and receiver.rules.captures(name, port)) or is_news
        )

    def note_stub(self, stub: Stub) -> None:
        from replayer.grpc import methods

        methods.note(stub)
        self._outer.note_stub(stub)

    def grpc_proxy(self, host: str, own_proxy: str | None) -> str:
        if own_proxy is not None and own_proxy != self.gate.url:
            grpc_channels.proxies[host] = own_proxy
        return self.gate.url

    def grpc_roots(self, own_roots: bytes) -> bytes:
        grpc_channels.roots.add(own_roots)
        return own_roots + b"\n" + authority().certificate_pem

    def steering(self, environ: Mapping[str, str], *, is_hidden: bool) -> Mapping[str, str]:
        if is_hidden and not self.routing.runs:
            return self._outer.steering(environ, is_hidden=True)
        return steering_variables(environ, self._address, current_owner().token, is_hidden=is_hidden)

    def gate_for_stdio(self) -> tuple[int, str] | None:
        if (session := self.session()) is None:
            return self._outer.gate_for_stdio()
        return (self.gate.port, current_owner().token) if session.settings.stdio else None

    def native_variables(self) -> Mapping[str, str]:
        if self.routing.runs or self.routing.running:
            return steering_variables(process_environ, self._address, "", is_hidden=True)
        return self._outer.native_variables()

    def certificate_file(self) -> str:
        return self._address.certificate_file

    def worker_variables(self) -> Variables:
        steering, names = steering_for_child(process_environ), (*self._overlays.names, *NAMES, clock.VARIABLE)
        return {name: steering.get(name, process_environ.get(name)) for name in names}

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


def _after_fork() -> None:
    """The copy of the guard has no gate, so the child asks the original."""
    global _creating
    _creating = threading.Lock()
    if isinstance(found := current.director, Guard):
        child.adopt(found.worker_variables())
        owner.set(THE_RUN)


def _check_connection(address: Any, port: int) -> None:
    if isinstance(found := director(), Guard) and found.is_guarded():
        found.refuse_unsteered(name_of(address, port), port)


@cache
def _watch_process() -> None:
    watch_audit_events(_check_connection)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
