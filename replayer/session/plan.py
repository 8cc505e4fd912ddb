"""All that a session is built from."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, NamedTuple

from replayer.cassette import Cassette, Interaction, Request, Response
from replayer.hosts.rules import LoopbackCalls
from replayer.modes import Mode
from replayer.playback.verdict import Remedies
from replayer.runs import Run, current_run
from replayer.settings import Settings
from replayer.store.location import CassetteFile

if TYPE_CHECKING:
    from replayer.trials import Brief

# Finds the cassettes that no test claims, each with whether its test is certainly gone.
FindOrphans = Callable[[], Mapping[Path, bool]]

# In the order of the fields of Commands.
COMMAND_MODES = (Mode.RECORD, Mode.RERECORD, Mode.ACCEPT)


class Commands(NamedTuple):
    """How the user asks for each mode, for messages."""

    record: str
    rerecord: str
    accept: str | None = None
    # Another way to have unplayed recordings pass.
    leniency: str = ""

    def remedies(self, *, would_mend: bool) -> Remedies:
        """`would_mend` is false where `record` is known to leave the cassette as it is."""
        again = f"record again with {self.record if would_mend else self.rerecord}"
        return Remedies(
            f"If the change is meant, take it offline with {self.accept}\nor {again}"
            if self.accept
            else f"If the change is meant, {again}",
            f"If the request is meant, {again}",
            f"If they are no longer needed, {again}{self.leniency}",
        )


def command_line(words: list[str]) -> str:
    # cmd.exe knows no single quotes.
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


RECORD_COMMAND = Commands("`replayer record`", "`replayer record`")


@dataclass(frozen=True, kw_only=True)
class Capturing:
    """What `replayer record` asks of a recording. The functions run on the recorder's thread."""

    # The session has its program to itself, so connections may be pooled.
    keep_alive: bool = False
    keep_unanswered: bool = False
    requests_only: bool = False
    # Stands in for the provider.
    answer: Callable[[Request, bool], Response | str] | None = None
    trim: int | None = None
    on_exchange: Callable[[Interaction], None] | None = None
    on_problem: Callable[[str], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    # The test, fixture or block, for messages.
    name: str
    settings: Settings
    commands: Commands
    mode: Mode = Mode.REPLAY
    run: Run = field(default_factory=current_run)
    file: CassetteFile | None = None
    # Played where there is no `file`.
    cassette: Cassette | None = None
    # What to say of any request, where there is neither.
    absence: str | None = None
    # Whether the runner would run it again.
    can_repeat: bool = False
    # Its cassette holds its lookups too, so that the file is all that a replay needs.
    stands_alone: bool = False
    # Other tests may have the same file.
    is_shared: bool = False
    # A shared fixture's name keeps its placeholders apart from a test's.
    namespace: str = ""
    loopback_calls: LoopbackCalls = "llm"
    # Given its path, whether a call to a closed loopback port is for the cassette, which does not name that port.
    answers_closed_port: Callable[[str], bool] | None = None
    # vcrpy appends to its files and never checks that all is played, so they gather leftovers.
    allows_leftovers: bool = False
    # False for a server that may run for days.
    keeps_requests: bool = True
    # A fixture that unmarked tests use too.
    serves_unmarked_tests: bool = False
    orphans: FindOrphans | None = None
    # False where a new recording could not replace the cassette, so that `record` only replays it.
    mends: bool = True
    capturing: Capturing = Capturing()
    # Where the test is in another process: the name of its zone, if known, and the offset.
    zone: tuple[str, int] | None = None

    @property
    def awaits_proof(self) -> bool:
        """Whether what it writes counts only once it is proved. No other process would look in a temporary folder."""
        root = self.run.root or self.settings.root
        if not (root and self.run.proves and self.file and self.settings.prove and not self.mode.compares):
            return False
        path, basetemp = self.file.own_path.resolve(), self.run.temporary_folders.get("basetemp")
        if basetemp and path.is_relative_to(basetemp) and not root.is_relative_to(basetemp):
            return False
        return path.is_relative_to(root.resolve()) or not path.is_relative_to(Path(gettempdir()).resolve())

    @property
    def brief(self) -> "Brief | None":
        """In a proof, for a cassette that waits for it."""
        return self.run.trial.briefs.get(self.file.own_path) if self.run.trial and self.file else None

    @property
    def remedies(self) -> Remedies:
        remedies = self.commands.remedies(would_mend=self.mends and not self.mode.reuses)
        # A command that only serves or records a file has no test whose calls could have gone.
        return remedies._replace(none=self.advice_on_silence) if self.file and self.commands.accept else remedies

    @property
    def advice_on_silence(self) -> str:
        """No mode empties a cassette: code that swallows an error sends nothing too."""
        assert self.file
        # A block or a server may be in another folder than the user.
        delete = command_line(["del" if os.name == "nt" else "rm", self.file.path])
        condition = "no test that shares it is" if self.is_shared else "it is not"
        return (
            "The code made no call at all, so look for an error that it swallows, or a cache that answers it.\n"
            f"If {condition} meant to make any, delete the cassette with `{delete}`"
        )

    @property
    def advice_on_conflict(self) -> str:
        commands = self.commands
        if not (self.file and self.file.path.endswith(".json") and commands.accept):
            return f"Resolve it by hand, or record it anew with {commands.rerecord}"
        return f"Mend it offline with {commands.accept}\nor record what has changed with {commands.record}"

    @property
    def saves_progress(self) -> bool:
        """Whether its draft grows while it records. A vcrpy suite's filters may not expect another thread."""
        has_draft = self.file is not None and self.mode.writes
        return has_draft and not self.allows_leftovers and self.capturing.on_exchange is None

    @property
    def clients_may_go_live(self) -> bool:
        """Whether a client that is built during its replay may make a live call later, and needs real keys."""
        return self.serves_unmarked_tests or self.mode.goes_live or self.run.mode.goes_live
