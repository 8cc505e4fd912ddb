"""One run of a test suite against `replayer serve --control`: its gate, its environment and its summary."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from replayer.cassette import Cassette
from replayer.control.folder import Folder
from replayer.control.lanes import POOLED
from replayer.control.playbacks import Playbacks
from replayer.control.routes import ControlApi
from replayer.control.variables import for_the_process
from replayer.errors import CassetteError
from replayer.hosts.rules import is_local
from replayer.match.urls import addresses_in
from replayer.providers import DUMMY, is_route
from replayer.runs import Run
from replayer.server.gate import Gate
from replayer.server.receivers import Caller, Refuser
from replayer.session import summary
from replayer.session.plan import Commands
from replayer.session.session import Session
from replayer.session.variables.replaying import Variables
from replayer.store.files import find_recordings, load
from replayer.store.lookup_files import mend_conflicts


class Suite:
    def __init__(self, path: Path, run: Run, rest: Session, port: int, commands: Commands, proof: Path | None) -> None:
        """`rest` gets the traffic that belongs to no playback. It only ever replays.

        `proof` is the folder of a trial, where this is another run's proof.
        """
        self._proving = None
        if proof:
            from replayer.control.trial import Proving

            self._proving = Proving(run, proof)
        self._path, self._folder, self._rest = path, Folder(path), rest
        self._run = run
        self._playbacks = Playbacks(self._folder, rest.settings, commands, run, self._proving)
        if run.mode.mends:
            mend_conflicts(rest.settings.root)
        self._cassettes = list(self._recordings())
        self._playbacks.recorded_ports = {
            port for cassette in self._cassettes for host, port in addresses_in(cassette) if is_local(host)
        }
        self.gate = self._playbacks.gate = Gate(
            self._admit,
            os.environ.copy,
            port=port,
            keep_alive=self._may_keep,
            control=ControlApi(self._playbacks),
        )
        rest.join(self.gate)

    def variables(self, served: list[Cassette], inherited: Mapping[str, str], *, reach_the_suite: bool) -> Variables:
        may_go_live = self._run.mode.goes_live
        changes = for_the_process([*served, *self._cassettes], self._rest.settings, self._run.mode, inherited)
        changes |= self._proving.variables(name for name in changes if changes[name]) if self._proving else {}
        # A real key must not go where only a cassette says.
        borrowed = {
            name: value
            for name, value in changes.items()
            if value and is_route(name) and DUMMY not in value and value != os.environ.get(name)
        }
        if may_go_live and not (self._run.mode.reuses and reach_the_suite):
            return {name: value for name, value in changes.items() if name not in borrowed}
        self._playbacks.borrowed_routes = borrowed if reach_the_suite else {}
        return changes

    def conclude(
        self, say: Callable[[str], None], trial_command: Callable[[Path], list[str]] | None, *, prune: bool
    ) -> int:
        """Returns how many playbacks fail the run. With no `trial_command`, what waits for a proof stays a draft."""
        self._playbacks.close_all()
        if self._proving:
            return 0
        failures, outcomes = list(self._playbacks.failures.values()), list(self._playbacks.outcomes.values())
        failures += self._prove(say, trial_command) if self._run.unproved else []
        orphans = self._folder.orphans()
        if prune:
            summary.delete_orphans(orphans)
        lines = [
            *failures,
            *summary.outcome_lines(outcomes, self._run.spent),
            *summary.note_lines(outcomes),
            *summary.orphan_lines(orphans, Path.cwd(), were_deleted=prune),
            summary.changes_text(outcomes, colour=False),
        ]
        for line in filter(None, lines):
            say(line)
        return len(failures)

    def _prove(self, say: Callable[[str], None], trial_command: Callable[[Path], list[str]] | None) -> list[str]:
        from replayer.control.proof import Proof

        # The trial's server may need this one's port.
        self.gate.close()
        proof = Proof(self._playbacks.played.values(), self._run, self._rest.settings, say)
        try:
            return proof.prove(trial_command) if trial_command else []
        finally:
            proof.give_up()
            self._run.remove_folder()

    def _admit(self, token: str) -> Session | Refuser:
        opened = self._playbacks.find(token)
        if opened and not opened.session.has_stopped:
            return opened.session
        return self._playbacks.lanes.admit(token) or self._rest

    def _may_keep(self, caller: Caller) -> bool:
        """Any other client that pooled a connection could carry one test's requests to another's playback."""
        if not caller.token.endswith(POOLED):
            return not caller.token
        receiver = self._admit(caller.token)
        return isinstance(receiver, Session) and not receiver.may_go_live

    def _recordings(self) -> Iterator[Cassette]:
        copies = self._run.unproved
        for path in sorted({*(find_recordings([self._path.resolve()]) if self._path.is_dir() else ()), *copies}):
            # The playback that asks for an unreadable one will say what is wrong with it.
            with suppress(CassetteError):
                yield load(copies.get(path, path))
