"""Starting the proof's process: the same pytest command, offline, with no keys and another hash seed."""

import pickle
import random
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import pytest

from replayer.intercept.guard import guard
from replayer.portable.director import exempted
from replayer.providers import holds_credential
from replayer.pytest_plugin.run_config import ENVIRON_AT_START, PROOF_OPTION, settings_of
from replayer.runs import Unproved
from replayer.session.outcome import Outcome

TASK_FILE, RESULT_SUFFIX = "task", ".result"
_POLL_SECONDS = 0.1
_LAST_LINES = 25


class Task(NamedTuple):
    unproved: dict[Path, Unproved]
    # The ids of the tests to run, with their files.
    tests: dict[str, Path]
    # Accepted cassettes that further tests may share, by their paths. Those tests run too.
    shared: set[Path]


@dataclass
class Result:
    """What became of one test in the proof."""

    test: str
    location: tuple[str, int | None, str]
    failure: str | None = None
    # Whether it got as far as its own body.
    has_run: bool = False
    outcomes: list[Outcome] = field(default_factory=list)
    used: set[Path] = field(default_factory=set)


class ProofProcess:
    """A context manager. The files that the results name last until it is left."""

    def __init__(self, config: pytest.Config, task: Task) -> None:
        self._config = config
        self._task = task
        self._environ = config.stash.get(ENVIRON_AT_START, {}) or guard().real_environ()
        self.hidden = sorted(name for name, value in self._environ.items() if holds_credential(name, value))
        self.results: dict[str, Result] = {}
        # The end of what it printed, for when a test has no result.
        self.last_words = ""

    def __enter__(self) -> "ProofProcess":
        self._temporary = TemporaryDirectory(prefix="replayer-proof-", ignore_cleanup_errors=True)
        self._folder = Path(self._temporary.name)
        return self

    def __exit__(self, *error: object) -> None:
        self._temporary.cleanup()

    def run(self, on_result: Callable[[Result], None]) -> None:
        (self._folder / TASK_FILE).write_bytes(pickle.dumps(self._task))
        with TemporaryFile() as output:
            with exempted():
                child = subprocess.Popen(
                    self._command(),
                    cwd=self._config.invocation_params.dir,
                    env=self._environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
            try:
                while not _has_ended(child):
                    self._take_results(on_result)
            finally:
                child.kill()
                child.wait()
            self._take_results(on_result)
            output.seek(0)
            self.last_words = self._without_secrets(output.read().decode(errors="replace"))

    def _take_results(self, on_result: Callable[[Result], None]) -> None:
        for path in sorted(self._folder.glob(f"*{RESULT_SUFFIX}")):
            result: Result = pickle.loads(path.read_bytes())
            path.unlink()
            self.results[result.test] = result
            on_result(result)

    def _command(self) -> list[str]:
        config = self._config
        given = list(config.invocation_params.args)
        end = given.index("--") if "--" in given else len(given)
        plugins = [f"-p{plugin}" for plugin in config.invocation_params.plugins or () if isinstance(plugin, str)]
        own = [f"{PROOF_OPTION}={self._folder}", "--cassettes=offline", f"--basetemp={self._folder / 'basetemp'}"]
        own += ["--color=no"] if hasattr(config.option, "color") else []
        own += [f"--override-ini=cache_dir={self._folder / 'cache'}"] if hasattr(config, "cache") else []
        # pytest-cov starts, and erases its data, before any plugin could change its options.
        own += ["--no-cov", "--cov-reset"] if getattr(config.option, "cov_source", None) else []
        return [sys.executable, "-m", "pytest", *plugins, *given[:end], *own, *given[end:]]

    def _environment(self) -> Mapping[str, str]:
        """As it was before the project's code ran, which may have drawn a value and kept it there."""
        environ = {
            name: value
            for name, value in self._environ.items()
            if name not in self.hidden and not name.startswith(("COVERAGE_PROCESS_", "COV_CORE_"))
        }
        environ["PYTHONBREAKPOINT"] = "0"
        # Not the global generator, which the tests may have seeded.
        return environ | {"PYTHONHASHSEED": str(random.SystemRandom().randrange(1, 2**32))}

    def _without_secrets(self, output: str) -> str:
        from replayer.scrub.scrubber import Scrubber

        last_lines = "\n".join(output.strip().splitlines()[-_LAST_LINES:])
        return Scrubber(settings_of(self._config), self._environ).scrub_text(last_lines)


def _has_ended(child: "subprocess.Popen[bytes]") -> bool:
    try:
        child.wait(_POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return True
