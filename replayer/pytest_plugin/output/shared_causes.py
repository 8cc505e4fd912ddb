"""Many tests that fail for one cause: the cause once, and one command for them all."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pytest

from replayer.modes import Mode
from replayer.pytest_plugin.output.commands import command_for, relative_name, selecting
from replayer.pytest_plugin.run_config import run_of
from replayer.session.outcome import Outcome

_MOST_CAUSES = 10
_MOST_FILES = 5
# From this many alike on, only the first failure is shown in full.
_MANY = 5


def is_a_difference(cause: str) -> bool:
    return cause.startswith(("changed ", "added ", "removed "))


def causes_in(outcomes: Iterable[Outcome]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(cause for item in outcomes if item.failure for cause in item.causes))


class SharedCauses:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._causes: dict[str, tuple[str, ...]] = {}
        self.failed: dict[str, pytest.TestReport] = {}
        # These failed in the proof, where no command mends anything.
        self._unproved: set[str] = set()

    def note(self, report: pytest.TestReport, outcomes: Iterable[Outcome]) -> None:
        if report.failed:
            self.failed.setdefault(report.nodeid, report)
        if causes := causes_in(outcomes):
            self._causes[report.nodeid] = causes

    def note_unproved(self, test: str, causes: tuple[str, ...]) -> None:
        self._unproved.add(test)
        self._causes |= {test: causes} if causes else {}

    def shorten_repeats(self) -> None:
        """For the terminal. Reports in files have been given each failure whole by now."""
        alike: dict[tuple[str, ...], list[pytest.TestReport]] = defaultdict(list)
        for test, report in self.failed.items():
            if (causes := self._causes.get(test)) and all(map(is_a_difference, causes)):
                alike[causes].append(report)
        for causes, (first, *others) in alike.items():
            same = f"  {', '.join(cause.splitlines()[0] for cause in causes)}, as in {first.nodeid}"
            for report in others if len(others) + 1 >= _MANY else ():
                report.longrepr, report.sections = f"{report.longreprtext.splitlines()[0]}\n{same}", []

    def lines(self) -> list[str]:
        tests: dict[str, list[str]] = defaultdict(list)
        for test, causes in self._causes.items():
            for cause in causes if test in self.failed else ():
                tests[cause].append(test)
        shared = sorted((cause for cause in tests if len(tests[cause]) > 1), key=lambda cause: -len(tests[cause]))
        lines = [f"{len(tests[cause])} tests failed for one cause: {cause}" for cause in shared[:_MOST_CAUSES]]
        sharing = {test for cause in shared for test in tests[cause]} - self._unproved
        to_mend = [test for test in self._causes if test in sharing]
        if not to_mend:
            return lines
        record, accept = (command_for(self._config, self._selecting(to_mend), mode) for mode in ("record", "accept"))
        if run_of(self._config).mode is Mode.REPLAY and all(map(is_a_difference, shared)):
            return [*lines, f"If that is meant, mend them all offline with {accept}", f"or live with {record}"]
        return [*lines, f"If that is meant, mend them all with {record}"]

    def _selecting(self, tests: list[str]) -> list[str]:
        root, named = self._config.rootpath, partial(relative_name, self._config)
        parts = [test.partition("::") for test in tests]
        if not (hasattr(self._config, "cache") and len(tests) == len(self.failed)):
            return selecting(self._config, tests)
        files = list(dict.fromkeys(root / file for file, _, _ in parts))
        return ["--lf", *map(named, files if len(files) <= _MOST_FILES else [Path(os.path.commonpath(files))])]
