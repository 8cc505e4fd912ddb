"""Running the proof with the user's own pytest command, and putting what it finds into pytest's reports."""

import sys
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from replayer.errors import CassetteError
from replayer.proof import explaining
from replayer.proof.candidates import Candidate, Proved, Result
from replayer.proof.ladder import Ladder
from replayer.proof.process import run_proof
from replayer.pytest_plugin.output.commands import command_for, selecting
from replayer.pytest_plugin.output.summary import Summary
from replayer.pytest_plugin.run_config import FIXED_PORTS, PROOF_OPTION, run_of, settings_of
from replayer.session.outcome import Outcome, settle_outcomes
from replayer.trials import Trial

_MOST_STALE_NAMED = 20


class Proof:
    def __init__(self, session: pytest.Session, summary: Summary) -> None:
        self._session = session
        self._config = session.config
        self._run = run_of(session.config)
        self._summary = summary
        self._terminal: pytest.TerminalReporter | None = self._config.pluginmanager.get_plugin("terminalreporter")
        self._candidates: dict[Path, Candidate] = {}
        self._trials = count(1)
        # What the summary was told of each candidate.
        self._outcomes = defaultdict[Path, list[Outcome]](list)
        for test, outcome in summary.outcomes_by_test():
            if unproved := outcome.unproved:
                self._candidates.setdefault(unproved.key, Candidate(unproved)).writers.add(test)
                self._outcomes[unproved.key].append(outcome)
        for test, uses in summary.uses.items():
            for key in filter(self._candidates.__contains__, uses):
                self._candidates[key].tests[test] = uses[key]

    def prove(self) -> None:
        if ports := self._config.pluginmanager.get_plugin(FIXED_PORTS):
            ports.release()
        played = {key for uses in self._summary.uses.values() for key in uses}
        try:
            ladder = Ladder(list(self._candidates.values()), self._run, settings_of(self._config), played)
            judgement = ladder.climb(self._results)
        except (OSError, CassetteError) as error:
            self._fail_run(f"The proof could not run: {error}")
            return
        for key, candidate in self._candidates.items():
            self._settle(candidate, judgement.held.get(key), judgement.stale.get(key, []))
        self._summary.notes += judgement.notes
        for result, _ in judgement.failures:
            self._report(result, result.failure or "")

    def give_up(self) -> None:
        """On all that has not been proved."""
        for key, candidate in self._candidates.items():
            if self._outcomes[key][0].unproved:
                self._settle(candidate, None, [], has_run=False)

    def _results(self, trial: Trial) -> dict[str, Result]:
        results: dict[str, Result] = {}

        def take(result: Result) -> None:
            results[result.test] = result
            self._say("." * (result.test in trial.wanted))

        how = f"again, {trial.purpose}" if trial.purpose else "offline, in a new process"
        self._say("\n" * (not trial.purpose) + f"replayer: replaying {len(trial.wanted)} test(s) {how} ")
        folder, cwd = self._run.made_folder() / f"proof-{next(self._trials)}", self._config.invocation_params.dir
        output = run_proof(self._command(folder), trial, take, folder=folder, cwd=cwd)
        self._say("\n")
        if missing := trial.wanted - results.keys():
            from replayer.scrub.scrubber import Scrubber

            last_words = Scrubber(settings_of(self._config), self._run.environ_at_start).scrub_text(output)
            results |= {test: Result(test, explaining.absence(last_words)) for test in missing}
        return results

    def _command(self, folder: Path) -> list[str]:
        config = self._config
        given = list(map(str, config.invocation_params.args))
        end = given.index("--") if "--" in given else len(given)
        plugins = [f"-p{plugin}" for plugin in config.invocation_params.plugins or () if isinstance(plugin, str)]
        own = [f"{PROOF_OPTION}={folder}", "--cassettes=offline", f"--basetemp={folder / 'basetemp'}"]
        own += ["--color=no"] if hasattr(config.option, "color") else []
        own += [f"--override-ini=cache_dir={folder / 'cache'}"] if hasattr(config, "cache") else []
        # pytest-cov starts, and erases its data, before any plugin could change its options.
        own += ["--no-cov", "--cov-reset"] if getattr(config.option, "cov_source", None) else []
        return [sys.executable, "-m", "pytest", *plugins, *given[:end], *own, *given[end:]]

    def _settle(self, candidate: Candidate, proved: Proved | None, stale: list[str], *, has_run: bool = True) -> None:
        try:
            settle_outcomes(candidate.unproved, proved, self._outcomes[candidate.unproved.key], has_run=has_run)
        except CassetteError as error:
            self._fail_run(str(error))
            return
        if stale:
            named = stale[:_MOST_STALE_NAMED]
            command = command_for(self._config, selecting(self._config, stale) if named == stale else [], "record")
            self._summary.notes += [
                f"{len(stale)} test(s) that were not selected no longer replay with the new {candidate.name}:",
                *(f"  {test}" for test in named),
                f"Mend them with {command}",
            ]

    def _fail_run(self, why: str) -> None:
        self._summary.notes.append(why)
        self._session.testsfailed += 1

    def _report(self, result: Result, failure: str) -> None:
        """The test has been reported as passed. That is taken back, so that the counts and `--lf` are right."""
        if result.test in self._summary.causes.failed:
            self._summary.notes.append(f"{result.test}: {failure.partition(':')[0]}.")
            return
        self._summary.take_back(result.test)
        self._summary.causes.note_unproved(result.test, result.causes)
        location = self._summary.locations.get(result.test, (result.test.partition("::")[0], None, result.test))
        # Plugins that write reports expect a test's last report to be of its teardown.
        for report in (
            pytest.TestReport(result.test, location, {}, "failed", failure, "call"),
            pytest.TestReport(result.test, location, {}, "passed", None, "teardown"),
        ):
            with suppress(self._session.Failed):
                self._config.hook.pytest_runtest_logreport(report=report)

    def _say(self, text: str) -> None:
        if self._terminal:
            self._terminal.write(text, flush=True)
