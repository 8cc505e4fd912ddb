"""The proof: what a run has recorded or accepted counts only once its tests have passed on it in another process."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from textwrap import indent

import pytest

from replayer.errors import CassetteError
from replayer.match.explain import setting_line
from replayer.pytest_plugin.proof_process import ProofProcess, Result, Task
from replayer.pytest_plugin.run_config import FIXED_PORTS, settings_of
from replayer.pytest_plugin.summary import Summary, Use
from replayer.runs import Unproved
from replayer.session.outcome import Outcome
from replayer.settings import Settings
from replayer.store import drafts
from replayer.store.disk import read_bytes, remove, write_atomically
from replayer.store.location import CassetteFile

_ABOUT_KEYS = re.compile(r"key|token|credential|auth|skip", re.IGNORECASE)
_CACHE_KEY = "replayer/unproved"
_NO_REPLAY = "This test was recorded, but its recording does not replay. Run again, offline and in a new process:"
_NOT_ACCEPTED = "The change was not accepted, because this test does not pass on the changed cassette:"
_STILL_SENT = (
    "This test shares its cassette with one whose request has changed, and still sends the old request. So the change\n"
    "was not accepted. Give one of them a cassette of its own, and record that."
)
_SEVERAL_WORKERS = (
    "Several xdist workers recorded {name}, and only one recording can stay. Record with `--dist loadfile`, or\n"
    "without `-n` if the fixture's tests are in several files."
)


@dataclass
class _Candidate:
    """A file that waits to become a cassette."""

    unproved: Unproved
    tests: dict[str, Use] = field(default_factory=dict)
    # What the summary was told of it. Under xdist, each worker records a fixture itself.
    outcomes: list[Outcome] = field(default_factory=list)
    writers: set[str] = field(default_factory=set)

    @property
    def key(self) -> Path:
        return CassetteFile(self.unproved.target).own_path

    @property
    def name(self) -> str:
        return CassetteFile(self.unproved.target).name

    @property
    def is_a_fixtures(self) -> bool:
        return any(use.is_fixture for use in self.tests.values())


class Proof:
    def __init__(self, session: pytest.Session, summary: Summary) -> None:
        self._session = session
        self._config = session.config
        self._summary = summary
        self._terminal: pytest.TerminalReporter | None = self._config.pluginmanager.get_plugin("terminalreporter")
        self._cache: pytest.Cache | None = getattr(self._config, "cache", None)

    def retry_drafts(self) -> None:
        """Before `record` pays again: a draft that lacked only its proof may have had its remedy since."""
        # xdist's controller collects nothing.
        selected = {item.nodeid for item in getattr(self._session, "items", ())}
        waiting = [item for item in self._remembered() if not selected or item.tests.keys() & selected]
        if not waiting or not settings_of(self._config).prove:
            return
        for candidate in waiting:
            candidate.outcomes.append(Outcome("promoted", candidate.name, unproved=candidate.unproved))
        self._prove(waiting, "trying the drafts of")
        self._summary.add("", [item.outcomes[0] for item in waiting if item.outcomes[0].unproved is None])
        self._remember([], without=waiting)

    def prove(self, *, is_interrupted: bool) -> None:
        candidates = self._candidates()
        self._remember(candidates)
        if is_interrupted or not candidates:
            return
        if ports := self._config.pluginmanager.get_plugin(FIXED_PORTS):
            ports.release()
        failures = self._prove(candidates, "replaying")
        for candidate in candidates:
            for outcome in candidate.outcomes:
                outcome.objection = "it failed its proof. After the remedy, --cassettes=record takes it with no call"
        for result in failures:
            self._report(result, is_new=all(result.test not in item.tests for item in candidates))

    def _candidates(self) -> list[_Candidate]:
        found: dict[Path, _Candidate] = {}
        for test, outcome in self._summary.outcomes_by_test():
            if outcome.unproved:
                candidate = found.setdefault((new := _Candidate(outcome.unproved)).key, new)
                candidate.outcomes.append(outcome)
                candidate.writers.add(test)
        for test, uses in self._summary.uses.items():
            for path in uses.keys() & found.keys():
                found[path].tests[test] = uses[path]
        return list(found.values())

    def _prove(self, candidates: list[_Candidate], doing: str) -> list[Result]:
        """Moves those that hold into place. Returns the tests that stand in the others' way."""
        uses = {test: use for candidate in candidates for test, use in candidate.tests.items()}
        shared = {item.key for item in candidates if item.unproved.is_accepted and _is_shared(item)}
        files = {test: self._config.rootpath / test.partition("::")[0] for test in uses}
        task = Task({item.key: item.unproved for item in candidates}, files, shared)
        with ProofProcess(self._config, task) as process:
            self._say(f"\nreplayer: {doing} {len(uses)} test(s) offline, in a new process ")
            if uses:
                process.run(lambda result: self._say("F" if result.failure else "."))
            self._say("\n")
            results = process.results
            for test in uses.keys() - results.keys():
                results[test] = Result(test, uses[test].location, _absence(process.last_words))
            # A test that failed before may still show that its fixture's or its block's recording replays.
            excused = {test for test, use in uses.items() if not use.has_passed}
            held = {item.key: self._objectors(item, results, excused) for item in candidates}
            # A test's recording quotes its fixture's, and does not fit the fixture's old one.
            blocked = {test for item in candidates if item.is_a_fixtures and held[item.key] for test in item.tests}
            for candidate in candidates:
                if not held[candidate.key] and blocked.isdisjoint(candidate.tests):
                    self._promote(candidate, results)
            objectors = {result.test: result for found in held.values() for result in found}
            objectors |= {test: results[test] for test in uses.keys() - excused if results[test].failure}
            for result in objectors.values():
                result.failure = _explained(result, candidates, process.hidden, settings_of(self._config))
        return [result for test, result in objectors.items() if test not in excused or len(excused) == len(uses)]

    def _objectors(self, candidate: _Candidate, results: dict[str, Result], excused: set[str]) -> list[Result]:
        users = [item for item in results.values() if item.test in candidate.tests or candidate.key in item.used]
        is_strict = candidate.unproved.is_accepted and _is_shared(candidate)
        failed = [item for item in users if item.failure and (is_strict or item.test not in excused)]
        proved = _proved(candidate, results)
        if not users or (candidate.is_a_fixtures and proved and not candidate.unproved.target.exists()):
            # No cassette is lost to a fixture's first recording, and the tests that did replay need it.
            return []
        if failed:
            return failed
        if not proved:
            hidden = (outcome.failure for item in users for outcome in item.outcomes)
            cause = next(filter(None, hidden), f"This time it did not play {candidate.name}.")
        elif len({frozenset(outcome.learned) for outcome in proved}) > 1:
            cause = f"The tests that share {candidate.name} send different values. Give each a cassette of its own."
        else:
            return []
        for item in users:
            item.failure = item.failure or cause
        return users

    def _promote(self, candidate: _Candidate, results: dict[str, Result]) -> None:
        unproved = candidate.unproved
        proved = next(iter(_proved(candidate, results)), Outcome("recorded", "", unproved=unproved))
        assert proved.unproved
        try:
            if proved.action != "unchanged":
                write_atomically(unproved.target, read_bytes(proved.unproved.path))
            drafts.discard(unproved.path)
            for orphan in filter(None, (outcome.moved_from for outcome in candidate.outcomes)):
                remove(orphan)
                with suppress(OSError):
                    orphan.parent.rmdir()
        except CassetteError as error:
            self._summary.notes.append(str(error))
            self._session.testsfailed += 1
            return
        for outcome in candidate.outcomes:
            outcome.unproved, outcome.dropped = None, proved.dropped
            outcome.action = "unchanged" if proved.action == "unchanged" else outcome.action
        if proved.learned:
            kinds = ", ".join(f"{count} {shape}" for shape, count in Counter(proved.learned.values()).items())
            candidate.outcomes[0].notes.append(f"learned which values vary between runs, and bound them: {kinds}.")

    def _report(self, result: Result, *, is_new: bool) -> None:
        """The test has been reported as passed. That is taken back, so that the counts and `--lf` are right."""
        stats = self._terminal.stats if self._terminal else {}
        if any(report.nodeid == result.test for report in stats.get("failed", ())):
            self._summary.notes.append(f"{result.test}: {(result.failure or '').partition(':')[0]}.")
            return
        if "passed" in stats and not is_new:
            stats["passed"] = [report for report in stats["passed"] if report.nodeid != result.test]
            if not stats["passed"]:
                del stats["passed"]
        self._summary.causes.note_unproved(result.test, result.outcomes)
        # Plugins that write reports expect a test's last report to be of its teardown.
        for when, failure in (("call", result.failure), ("teardown", None)):
            report = pytest.TestReport(
                result.test,
                result.location,
                {},
                "failed" if failure else "passed",
                failure,
                when,  # type: ignore[arg-type]
            )
            with suppress(self._session.Failed):
                self._config.hook.pytest_runtest_logreport(report=report)

    def _say(self, text: str) -> None:
        if self._terminal:
            self._terminal.write(text, flush=True)

    def _remembered(self) -> list[_Candidate]:
        """The drafts whose tests passed, and that no later recording has replaced."""
        found = []
        for target, entry in (self._cache.get(_CACHE_KEY, {}) if self._cache else {}).items():
            unproved = drafts.waiting_place(CassetteFile(target), is_accepted=False)
            if _digest(unproved.path) == entry["digest"]:
                uses = {test: Use(tuple(use[0]), *use[1:]) for test, use in entry["tests"].items()}
                found.append(_Candidate(unproved, uses))
        return found

    def _remember(self, candidates: list[_Candidate], without: list[_Candidate] | None = None) -> None:
        if self._cache is None or not (candidates or without):
            return
        dropped = {item.key for item in without or ()}
        entries = {
            str(item.key): {"digest": digest, "tests": item.tests}
            for item in (*self._remembered(), *candidates)
            if item.key not in dropped and not item.unproved.is_accepted and (digest := _digest(item.unproved.path))
        }
        self._cache.set(_CACHE_KEY, entries)


def _digest(path: Path) -> str | None:
    return sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _is_shared(candidate: _Candidate) -> bool:
    return any(use.is_shared for use in candidate.tests.values())


def _proved(candidate: _Candidate, results: dict[str, Result]) -> list[Outcome]:
    outcomes = (outcome for result in results.values() for outcome in result.outcomes)
    return [item for item in outcomes if item.unproved and item.unproved.target == candidate.unproved.target]


def _absence(last_words: str) -> str:
    return (
        "The test did not run to its end. Either it was not collected, or its id is another in each run.\n"
        f"That process's output ended with:\n\n{indent(last_words, '    ')}"
    )


def _explained(result: Result, candidates: list[_Candidate], hidden: list[str], settings: Settings) -> str:
    used = [item for item in candidates if result.test in item.tests or item.key in result.used]
    headline = _NO_REPLAY
    if accepted := [item for item in used if item.unproved.is_accepted]:
        is_bystander = all(_is_shared(item) and result.test not in item.writers for item in accepted)
        headline = _STILL_SENT if is_bystander else _NOT_ACCEPTED
    parts = [headline, result.failure or ""]
    parts += [_SEVERAL_WORKERS.format(name=item.name) for item in used if item.is_a_fixtures and len(item.writers) > 1]
    is_advised = "dummy_env = " in (result.failure or "")
    if hidden and not (result.has_run or is_advised) and _ABOUT_KEYS.search(result.failure or ""):
        names = [name for name in hidden if name in (result.failure or "")] or hidden
        parts.append(
            "A replay has no keys. If the code needs one as it is imported, or skips the test without one,\n"
            f"{setting_line(settings, 'dummy_env', names)}"
        )
    return "\n\n".join(parts)
