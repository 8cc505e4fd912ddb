"""Inside a proof's server: which tests are to run, and handing back what became of them."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from replayer.authority import authority
from replayer.control.folder import Test
from replayer.proof.candidates import Result
from replayer.proof.process import hand_back, take_trial, task_age
from replayer.providers.env_files import read_env_files
from replayer.runs import Run
from replayer.session.outcome import Outcome
from replayer.session.session import Session
from replayer.store.location import CassetteFile


class Proving:
    def __init__(self, run: Run, folder: Path) -> None:
        self._folder = run.folder = folder
        self._trial = take_trial(folder, authority().folder)
        self._results: dict[str, Result] = {}
        run.begin_trial(self._trial)
        # A clock that counts seconds must read differently in the two runs.
        time.sleep(min(1, max(0, 1 - task_age(folder))))

    def variables(self, restored: Iterable[str]) -> dict[str, str]:
        """portable/js/hidden_files.cjs unsets what a runtime has loaded from a hidden file, but for these."""
        return {"REPLAYER_KEPT": " ".join({*os.environ, *restored}.union(*read_env_files(Path.cwd())))}

    def skips(self, test: Test, file: CassetteFile | None) -> bool:
        """Nothing tells that a test with no file is a whole test, so it always runs."""
        trial = self._trial
        # What a test needs may be the work of one beside it, or around it.
        start = Test(test.file).id if trial.keeps_order else test.id
        is_needed = test.id in trial.tests or any(other.startswith(f"{start} > ") for other in trial.wanted)
        return bool(test.file) and not is_needed and not (file and file.own_path in trial.shared)

    def note(self, test: Test, session: Session, outcome: Outcome, error: str | None) -> None:
        """`error` is None if the test has passed."""
        result = self._results.setdefault(test.id, Result(test.id, has_run=True))
        said = None if error is None else session.playback.verdict.scrubber.scrub_text(error or "The test failed.")
        failure = "\n\n".join(filter(None, [outcome.failure or said, session.note_on_clock]))
        result.failure = result.failure or (failure if outcome.failure or said else None)
        result.causes += outcome.causes
        result.proved += filter(None, [outcome.proved])
        result.surveys += filter(None, [outcome.survey])
        result.used |= {session.plan.file.own_path} if session.plan.file else set()
        hand_back(result, self._folder)
