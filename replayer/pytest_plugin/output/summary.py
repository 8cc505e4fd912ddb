"""The closing summary. Outcomes travel on the test reports, so it is the same under xdist."""

import pickle
from base64 import b64decode, b64encode
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytest

from replayer.proof.candidates import Use
from replayer.pytest_plugin.output.shared_causes import SharedCauses
from replayer.pytest_plugin.run_config import FOLDER_OF_THE_RUN, SUMMARY, run_of
from replayer.session.outcome import Outcome
from replayer.session.summary import changes_text, delete_orphans, note_lines, orphan_lines, outcome_lines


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
        if item.action != "idle" or item.notes or item.causes or item.unverified or item.servers or item.survey
    ]:
        report.replayer_outcomes = list(map(_packed, worth_telling))  # type: ignore[attr-defined]


def attached(report: pytest.TestReport) -> list[Outcome]:
    return [
        Outcome("replayed", packed[1]) if packed[0] == "replayed" else pickle.loads(b64decode(packed[1]))
        for packed in getattr(report, "replayer_outcomes", ())
    ]


def _packed(outcome: Outcome) -> tuple[str, str]:
    """As plain data. Nearly every test has only its cassette's name to tell."""
    if outcome == Outcome("replayed", outcome.cassette):
        return "replayed", outcome.cassette
    return "pickled", b64encode(pickle.dumps(outcome)).decode()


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
        self.locations: dict[str, tuple[str, int | None, str]] = {}
        self.causes = SharedCauses(config)
        self._orphans: list[Path] = []
        self._has_workers = False
        self._spent = run_of(config).spent
        self._taken_back: set[str] = set()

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
        self._orphans = [path for path in orphans if path.exists()]
        if self._config.getoption("prune_cassettes"):
            delete_orphans(self._orphans)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcomes = attached(report)
        self.add(report.nodeid, outcomes)
        self.causes.note(report, outcomes)
        if uses := used_by(report):
            self.uses[report.nodeid], self.locations[report.nodeid] = uses, report.location

    def take_back(self, test: str) -> None:
        """It no longer counts as passed."""
        self._taken_back.add(test)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[FOLDER_OF_THE_RUN] = str(run_of(self._config).folder)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._has_workers = True
        if output := getattr(node, "workeroutput", {}).get("replayer"):
            self.notes += output["notes"]
            self._spent.update(output["spent"])
            self._orphans = list(map(Path, output["orphans"]))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Another plugin may have held back the report that said so.
        if not session.exitstatus and (failures := [item.failure for item in self.outcomes if item.failure]):
            self.notes += failures
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self.causes.shorten_repeats()
        if self._has_workers:
            self.take_orphans(self._orphans)
        stats = getattr(self._config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
        if self._taken_back and (passed := [r for r in stats.pop("passed", ()) if r.nodeid not in self._taken_back]):
            stats["passed"] = passed

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        lines = [
            *outcome_lines(self.outcomes, self._spent),
            *self.causes.lines(),
            *note_lines(self.outcomes),
            *dict.fromkeys(self.notes),
            *orphan_lines(self._orphans, self._config.rootpath, were_deleted=self._config.getoption("prune_cassettes")),
        ]
        if not lines:
            return
        from replayer.cassette.printable import printable

        terminalreporter.section("replayer")
        for line in lines:
            terminalreporter.write_line(printable(line))
        if text := changes_text(self.outcomes, colour=terminalreporter.hasmarkup):
            terminalreporter.write_line(f"\n{text}")
