"""The proof: which runs it takes, and whether a test has held. It knows no runner.

A test climbs only as far as it must. If a request's time or number varied, the next run has the recording's clock. If
only that clock fails it, it goes back to the moved one. If it fails otherwise, the next run has its recorded order, and
the last the real clock too. Those two prove it only if no request was to blame. Otherwise they show the cause.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from replayer.cassette import Clock
from replayer.proof import explaining
from replayer.proof.candidates import Candidate, Proved, Result
from replayer.proof.elsewhere import Elsewhere
from replayer.proof.judging import Judgement, judge
from replayer.runs import Run
from replayer.settings import Settings
from replayer.trials import Brief, Survey, Trial

_SKEW = 61


class Step(IntEnum):
    HARSH = 0
    IN_ORDER = 1
    ON_THE_REAL_CLOCK = 2


@dataclass
class _Progress:
    candidate: Candidate
    copy: Path
    survey: Survey | None = None
    quotes: bool = False
    # What the latest run on the moved clock learned, for one on the real clock.
    with_doubts: Path | None = None
    # Its first run passed, and only times varied.
    may_do_without_clock: bool = False
    proved: list[Proved] = field(default_factory=list)

    @property
    def brief(self) -> Brief:
        unproved = self.candidate.unproved
        return Brief(unproved.recording, self.survey, self.quotes, _skew(unproved.clock) if self.survey else None)


class Ladder:
    def __init__(self, candidates: list[Candidate], run: Run, settings: Settings, neighbours: Iterable[Path]) -> None:
        """`neighbours` are all the cassettes that the run has played."""
        self._run = run
        self._settings = settings
        self._progress = {item.unproved.key: _Progress(item, item.unproved.copy) for item in candidates}
        self._neighbours = tuple({*neighbours, *self._progress})
        clocks = (item.unproved.clock.start for item in candidates if item.unproved.clock)
        self._elsewhere = Elsewhere(run.environ_at_start, run.root or settings.root or Path.cwd(), clocks)
        self._keys_of: dict[str, list[Path]] = {}
        for item in candidates:
            for test in item.tests:
                self._keys_of.setdefault(test, []).append(item.unproved.key)
        self._excused = {test for item in candidates for test, use in item.tests.items() if not use.has_passed}
        self._due = dict.fromkeys(self._keys_of, Step.HARSH)
        self._results: dict[str, Result] = {}
        # The failure of each test that can't be proved any more.
        self._doomed: dict[str, Result] = {}
        self._gentle: dict[str, Step] = {}
        self._last: tuple[Step, list[str]] | None = None

    def climb(self, run_trial: Callable[[Trial], Mapping[str, Result]]) -> Judgement:
        """`run_trial` gives a result for each test that was wanted, and for those that share a cassette."""
        while self._due:
            step = min(self._due.values())
            trial = self._trial(step, [test for test, own in self._due.items() if own is step])
            self._take(step, trial, run_trial(trial))
        candidates = [item.candidate for item in self._progress.values()]
        judgement = judge(candidates, self._results, {key: item.proved for key, item in self._progress.items()})
        for result, played in judgement.failures:
            result.failure = explaining.explained(result, played, self._elsewhere, self._settings)
        in_order, real = ([test for test, own in self._gentle.items() if own is step] for step in list(Step)[1:])
        given_back = self._elsewhere.may_give_back(self._settings.dummy_env)
        return judgement._replace(notes=explaining.notes_on_gentleness(in_order, real, given_back))

    def _trial(self, step: Step, wanted: list[str]) -> Trial:
        moves_clock = step is not Step.ON_THE_REAL_CLOCK
        open_ones = {key: item for key, item in self._progress.items() if not item.proved}
        surveys = [item.survey for item in open_ones.values() if item.survey]
        tests = wanted if step is Step.HARSH else list(dict.fromkeys([*self._keys_of, *wanted]))
        # A row's id must be what it was in the last run, or the clock would seem to have given it back.
        if self._last and self._last[0] is step and any(map(_may_depend_on_order, surveys)):
            tests = self._last[1]
        is_first, self._last = self._last is None, (step, tests)
        copies = {key: item.proved[0].path if item.proved else item.copy for key, item in self._progress.items()}
        return Trial(
            tests,
            frozenset(wanted),
            keeps_order=step is not Step.HARSH,
            purpose="" if is_first else explaining.PURPOSES[step if step or not surveys else None],
            environ=self._elsewhere.environ(
                moves_clock=moves_clock, given_back=() if moves_clock else self._settings.dummy_env
            ),
            machine_clock=self._elsewhere.machine_clock if moves_clock else None,
            copies=copies,
            briefs={key: item.brief for key, item in open_ones.items()},
            shared={key: item.candidate.fixture for key, item in open_ones.items() if item.candidate.may_break_others},
            neighbours=tuple(copies.get(key, key) for key in sorted(self._neighbours)),
        )

    def _take(self, step: Step, trial: Trial, results: Mapping[str, Result]) -> None:
        for test, result in results.items():
            if test not in self._keys_of and not result.used.isdisjoint(trial.shared):
                self._take_bystander(step, test, result)
        tests = [test for test in self._due if test in trial.wanted and test in self._keys_of]
        failed = {test for test in tests if results[test].failure and test not in self._excused}
        keys = {key for test in tests for key in self._keys_of[test] if key in trial.briefs}
        surveys = {item.key: item for result in results.values() for item in result.surveys if item.key in keys}
        again = {key for key, survey in surveys.items() if self._needs_another_run(step, survey, failed)}
        for test in tests:
            self._results[test] = results[test]
            if again.isdisjoint(self._keys_of[test]):
                self._advance(step, test, results[test], surveys, has_failed=test in failed)
        for proved in (item for result in results.values() for item in result.proved if item.key in keys - again):
            if not self._doomed.keys() >= self._progress[proved.key].candidate.tests.keys():
                self._progress[proved.key].proved.append(proved)

    def _take_bystander(self, step: Step, test: str, result: Result) -> None:
        """A test that was not recorded, and plays a cassette that was."""
        self._results[test] = result
        self._due.pop(test, None)
        if result.failure and not result.causes and step is not Step.ON_THE_REAL_CLOCK:
            self._due[test] = Step(step + 1)

    def _needs_another_run(self, step: Step, survey: Survey, failed: set[str]) -> bool:
        progress = self._progress[survey.key]
        has_failed = not failed.isdisjoint(progress.candidate.tests)
        if has_failed and any(doubt.is_a_time for doubt in survey.doubts.values()):
            # A reply may have been worked out from that time, and then fits no other day.
            survey = survey._replace(is_whole=False)
        quotes = has_failed and survey.may_quote_more and not progress.quotes
        progress.quotes |= quotes
        if has_failed and progress.may_do_without_clock and not (quotes or survey.is_blamed):
            progress.survey, progress.may_do_without_clock = None, False
            progress.copy = progress.with_doubts or progress.copy
            return True
        # A run that broke off for want of a quote has not seen all that varies.
        if progress.survey or step is Step.ON_THE_REAL_CLOCK or (quotes and (survey.is_blamed or not survey.is_whole)):
            return quotes
        is_first, progress.with_doubts = progress.with_doubts is None, survey.copies[1]
        if survey.may_set_clock and (survey.is_blamed or survey.doubts):
            progress.survey, progress.copy = survey, survey.copies[0]
            progress.may_do_without_clock = is_first and not has_failed and not _may_depend_on_order(survey)
        return quotes or progress.survey is not None

    def _advance(
        self, step: Step, test: str, result: Result, surveys: Mapping[Path, Survey], *, has_failed: bool
    ) -> None:
        if not has_failed or step is Step.ON_THE_REAL_CLOCK:
            del self._due[test]
            if not has_failed and (doomed := self._doomed.get(test)):
                doomed.failure = f"{doomed.failure}\n\n{explaining.CAUSES[step]}"
                self._results[test] = doomed
            elif not has_failed and step:
                self._gentle[test] = step
            return
        self._due[test] = Step(step + 1)
        own = [self._progress[key] for key in self._keys_of[test]]
        # What only the recording's clock gave back would not come on the real one.
        earlier = [item.survey for item in own if item.survey and step is Step.IN_ORDER]
        if any(survey.is_blamed for survey in (*earlier, *filter(None, map(surveys.get, self._keys_of[test])))):
            self._doomed[test] = result
        for item in own:
            if step is Step.IN_ORDER:
                item.survey, item.copy = None, item.with_doubts or item.copy
            elif item.survey and not item.survey.is_blamed:
                # In its order the test may get further, and show more.
                item.survey = None


def _may_depend_on_order(survey: Survey) -> bool:
    return survey.is_blamed or not all(doubt.is_a_time for doubt in survey.doubts.values())


def _skew(clock: Clock | None) -> float:
    """Back, where no other clock goes, unless that would be into another hour."""
    if clock is None:
        return 0
    seconds = min(clock.start.timestamp() % 3600, 60 * clock.start.minute + clock.start.second)
    return -_SKEW if seconds > _SKEW else _SKEW
