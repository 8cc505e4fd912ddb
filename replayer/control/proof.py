"""Proving a suite's recordings, by running its command again under another server."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

from replayer.control.playbacks import Played
from replayer.errors import CassetteError
from replayer.proof import explaining
from replayer.proof.candidates import Candidate, Result, Use
from replayer.proof.ladder import Ladder
from replayer.proof.process import run_proof
from replayer.runs import Run
from replayer.scrub.scrubber import Scrubber
from replayer.session.outcome import Outcome, settle_outcomes
from replayer.settings import Settings
from replayer.trials import Trial


class Proof:
    def __init__(self, played: Iterable[Played], run: Run, settings: Settings, say: Callable[[str], None]) -> None:
        self._played = list(played)
        self._run = run
        self._settings = settings
        self._say = say
        self._runs = count(1)
        self._candidates: dict[Path, Candidate] = {}
        self._outcomes = defaultdict[Path, list[Outcome]](list)
        for item in self._played:
            if unproved := item.outcome.unproved:
                self._candidates[unproved.key] = Candidate(unproved, writers={item.test.id})
                self._outcomes[unproved.key].append(item.outcome)
        for item in self._played:
            if item.key in self._candidates:
                self._candidates[item.key].tests[item.test.id] = Use(item.has_passed, "", item.is_shared)

    def prove(self, command_for: Callable[[Path], list[str]]) -> list[str]:
        """Returns why the run fails. `command_for` gives a trial's command, given its folder."""
        try:
            ladder = Ladder(list(self._candidates.values()), self._run, self._settings, {i.key for i in self._played})
            judgement = ladder.climb(lambda trial: self._results(trial, command_for))
            for key, candidate in self._candidates.items():
                settle_outcomes(candidate.unproved, judgement.held.get(key), self._outcomes[key])
        except (OSError, CassetteError) as error:
            return [f"The proof could not run: {error}"]
        stale = [f"{test} no longer replays." for tests in judgement.stale.values() for test in tests]
        for note in (*judgement.notes, *stale):
            self._say(note)
        return [f"{result.test}: {result.failure}" for result, _ in judgement.failures]

    def give_up(self) -> None:
        """On all that has not been proved."""
        for key, candidate in self._candidates.items():
            if self._outcomes[key][0].unproved:
                settle_outcomes(candidate.unproved, None, self._outcomes[key], has_run=False)

    def _results(self, trial: Trial, command_for: Callable[[Path], list[str]]) -> dict[str, Result]:
        how = f"again, {trial.purpose}" if trial.purpose else "offline, in a new process"
        self._say(f"replaying {len(trial.wanted)} test(s) {how}")
        results: dict[str, Result] = {}
        for part in self._parts_of(trial):
            folder, found = self._run.made_folder() / f"proof-{next(self._runs)}", list[Result]()
            output = run_proof(command_for(folder), part, found.append, folder=folder, cwd=Path.cwd())
            results |= {result.test: result for result in found}
            if missing := part.wanted - results.keys():
                last_words = Scrubber(self._settings, self._run.environ_at_start).scrub_text(output)
                results |= {test: Result(test, explaining.absence(last_words)) for test in missing}
        return results

    def _parts_of(self, trial: Trial) -> list[Trial]:
        """Runners take no order from outside. So every second test of a file runs apart, without the one before it."""
        if trial.keeps_order:
            return [trial]
        places, halves = defaultdict[str, Iterator[int]](count), (list[str](), list[str]())
        for test, file in {item.test.id: item.test.file for item in self._played}.items():
            if test in trial.tests:
                halves[next(places[file]) % 2 if file else 0].append(test)
        parts = [trial._replace(tests=half, wanted=trial.wanted.intersection(half)) for half in halves]
        # A test that only shares a cassette is wanted too, once it has failed.
        parts[0] = parts[0]._replace(wanted=trial.wanted.difference(halves[1]))
        return [part for part in parts if part.wanted]
