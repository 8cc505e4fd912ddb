"""The closing summary. Outcomes travel on the test reports, so it is the same under xdist."""

import pickle
import shutil
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from replayer import runs
from replayer.pytest_plugin import SUMMARY
from replayer.pytest_plugin.shared_causes import SharedCauses
from replayer.session.outcome import Outcome, server_lines

_MOST_LISTED = 20
_COUNTED = {
    "replayed": "replayed",
    "scripted": "scripted",
    "recorded": "recorded",
    "unchanged": "recorded with no change",
    "promoted": "promoted from a draft",
    "drafted": "kept as a draft",
    "accepted": "accepted",
    "compared": "compared with live replies",
    "failed": "failed",
}


class Use(NamedTuple):
    """A test's part in one cassette."""

    location: tuple[str, int | None, str]
    has_passed: bool
    is_fixture: bool
    is_shared: bool


def note_uses(report: pytest.TestReport, uses: dict[Path, Use]) -> None:
    if uses:
        report.replayer_uses = b64encode(pickle.dumps(uses)).decode()  # type: ignore[attr-defined]


def used_by(report: pytest.TestReport) -> dict[Path, Use]:
    packed = getattr(report, "replayer_uses", None)
    return pickle.loads(b64decode(packed)) if packed else {}


def attach(report: pytest.TestReport, outcomes: list[Outcome]) -> None:
    if worth_telling := [
        item
        for item in outcomes
        if item.action != "idle" or item.notes or item.causes or item.unverified or item.servers
    ]:
        report.replayer_outcomes = b64encode(pickle.dumps(worth_telling)).decode()  # type: ignore[attr-defined]


def attached(report: pytest.TestReport) -> list[Outcome]:
    packed = getattr(report, "replayer_outcomes", None)
    return pickle.loads(b64decode(packed)) if packed else []


def summary_of(config: pytest.Config) -> "Summary":
    summary: Summary | None = config.pluginmanager.get_plugin(SUMMARY)
    if summary is None:
        summary = Summary(config)
        config.pluginmanager.register(summary, SUMMARY)
    return summary


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # By test and cassette, so that a test which is run again counts once.
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        self.notes: list[str] = []
        self.uses: dict[str, dict[Path, Use]] = {}
        self.causes = SharedCauses(config)
        self._orphans: list[Path] = []
        self._runs: set[str] = set()
        self._spent = runs.under_way[-1].spent

    @property
    def outcomes(self) -> Collection[Outcome]:
        return self._outcomes.values()

    def outcomes_by_test(self) -> list[tuple[str, Outcome]]:
        return [(test, outcome) for (test, _), outcome in self._outcomes.items()]

    def add(self, test: str, outcomes: list[Outcome]) -> None:
        self._outcomes |= {(test, outcome.cassette): outcome for outcome in outcomes}

    def take_orphans(self, orphans: list[Path]) -> None:
        """Every xdist worker has collected the same tests, and only the controller may delete."""
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["replayer"] = {"orphans": list(map(str, orphans)), "notes": self.notes, "spent": dict(self._spent)}
            return
        self._orphans = orphans = [path for path in orphans if path.exists()]
        for path in orphans if self._config.getoption("prune_cassettes") else ():
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcomes = attached(report)
        self.add(report.nodeid, outcomes)
        self.causes.note(report, outcomes)
        if uses := used_by(report):
            self.uses[report.nodeid] = uses

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._runs.add(node.workerinput["testrunuid"])
        if output := getattr(node, "workeroutput", {}).get("replayer"):
            self.notes += output["notes"]
            self._spent.update(output["spent"])
            self._orphans = list(map(Path, output["orphans"]))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from replayer.pytest_plugin.writers import shared_folder

        # Another plugin may have held back the report that said so.
        if not session.exitstatus and (failures := [item.failure for item in self.outcomes if item.failure]):
            self.notes += failures
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self.causes.shorten_repeats()
        for run in self._runs:
            self.take_orphans(self._orphans)
            shutil.rmtree(shared_folder(run), ignore_errors=True)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if not runs.under_way[-1].proof_folder:
            self._give_up_on_unproved()
        lines = [
            *self._counts(),
            *self._written(),
            *self._money(),
            *self._servers(),
            *self.causes.lines(),
            *self._notes(),
            *self._orphan_lines(),
        ]
        if not lines:
            return
        from replayer.cassette.printable import printable

        terminalreporter.section("replayer")
        for line in lines:
            terminalreporter.write_line(printable(line))
        if changes := [change for outcome in self.outcomes for change in outcome.changes]:
            from replayer.diff.causes import group
            from replayer.diff.text import render_text

            # No later command could list the rest.
            text = render_text(group(changes), colour=terminalreporter.hasmarkup, full=True)
            terminalreporter.write_line(f"\n{text.rstrip()}")

    def _give_up_on_unproved(self) -> None:
        for outcome in self.outcomes:
            if unproved := outcome.unproved:
                from replayer.store import drafts

                outcome.notes, outcome.changes, outcome.unverified = [], [], 0
                if unproved.is_accepted:
                    drafts.discard(unproved.path)
                    outcome.action, outcome.notes = "failed", ["left as it was, because the change was not proved."]
                else:
                    outcome.action, outcome.draft = "drafted", drafts.name_of(unproved.path)

    def _counts(self) -> list[str]:
        counts = Counter[str](outcome.action for outcome in self.outcomes)
        lines = [", ".join(f"{counts[action]} {words}" for action, words in _COUNTED.items() if action in counts)]
        if unverified := {outcome.cassette: outcome.unverified for outcome in self.outcomes if outcome.unverified}:
            lines.append(
                f"{sum(unverified.values())} unverified interaction(s) in {len(unverified)} cassette(s): "
                "no provider has seen their requests. --cassettes=record clears them."
            )
        return list(filter(None, lines))

    def _written(self) -> list[str]:
        written = [item for item in self.outcomes if item.action in ("recorded", "promoted")]
        return _listed(list(dict.fromkeys(f"{item.action} {item.cassette}" for item in written)))

    def _money(self) -> list[str]:
        if not self._spent:
            return []
        from replayer.session.spending import spending_lines

        return spending_lines(self._spent)

    def _servers(self) -> list[str]:
        servers = [pair for outcome in self.outcomes for pair in outcome.servers.items()]
        # A port that one test's traffic showed to be an LLM's is no news where another test only looked at it.
        return server_lines(dict(sorted(servers, key=lambda pair: pair[1] == "captured")))

    def _notes(self) -> list[str]:
        about_cassettes = [
            ": ".join(filter(None, [item.cassette, note])) for item in self.outcomes for note in item.all_notes()
        ]
        return [*_listed(about_cassettes), *dict.fromkeys(self.notes)]

    def _orphan_lines(self) -> list[str]:
        if not self._orphans:
            return []
        fate = "were deleted" if self._config.getoption("prune_cassettes") else "can be deleted with --prune-cassettes"
        names = [
            f"  {path.relative_to(self._config.rootpath) if path.is_relative_to(self._config.rootpath) else path}"
            for path in self._orphans
        ]
        return [f"{len(names)} orphaned cassette(s), whose tests are gone, {fate}:", *_listed(names)]


def _listed(lines: list[str]) -> list[str]:
    return [*lines[:_MOST_LISTED], f"... and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else lines
