"""Inside the proof's process: running only the tests that were recorded, and handing back what became of them."""

import os
import pdb
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import pytest

from replayer.authority import authority
from replayer.errors import ReplayerError
from replayer.proof.candidates import Result
from replayer.proof.order import reordered
from replayer.proof.process import hand_back, take_trial, task_age
from replayer.pytest_plugin.assembly import runner_of
from replayer.pytest_plugin.marks import wants_cassette
from replayer.pytest_plugin.names.secret_parameters import secret_parameters
from replayer.pytest_plugin.output.shared_causes import causes_in
from replayer.pytest_plugin.output.summary import attached, used_by
from replayer.pytest_plugin.run_config import collected_items, run_of
from replayer.pytest_plugin.running.plans import own_path

# The options, of pytest and of common plugins, that write the user's reports, choose tests anew or wait for a person.
_SWITCHED_OFF = """
    xmlpath htmlpath json_report report_log allure_report_dir md_report ctrf excelpath csv_path tap_stream tap_files
    pastebin debug benchmark_json benchmark_save benchmark_autosave store_durations update_snapshots inline_snapshot
    lf stepwise stepwise_skip stepwise_reset testmon looponfail usepdb trace maxfail prune_cassettes max_age
    """


def adjust_options(config: pytest.Config) -> None:
    for name in _SWITCHED_OFF.split():
        if value := getattr(config.option, name, None):
            setattr(config.option, name, False if value is True else 0 if isinstance(value, int) else None)
    config.option.log_file = os.devnull
    config.option.continue_on_collection_errors = True


class Proving:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config = config
        self._folder = folder
        self._trial = take_trial(folder, authority().folder)
        # By a test's id here: its id in the run that recorded.
        self._recorded_as: dict[str, str] = {}
        self._results: dict[str, Result] = {}
        run = run_of(config)
        run.begin_trial(self._trial)
        run.folder = folder
        self._tests = frozenset(self._trial.tests)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        config = self._config
        # Nobody is there to answer a debugger. pytest has put its own `set_trace` in place by now.
        for module in (pdb, pytest):
            module.set_trace = lambda *args, **kwargs: None  # type: ignore[attr-defined]
        if self._trial.shared:
            everything = [path for pattern in config.getini("testpaths") for path in config.rootpath.glob(pattern)]
            folders = everything or [config.rootpath]
            own = {config.rootpath / test.partition("::")[0] for test in self._tests}
            files = {file for file in own if not any(map(file.is_relative_to, folders))}
            config.args = list(map(str, [*folders, *sorted(files)]))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        yield
        everything = list(dict.fromkeys([*items, *collected_items(self._config)]))
        missing = set(self._tests) - {item.nodeid for item in everything}
        for item in everything:
            if item.nodeid in self._tests or self._shares_a_cassette(item):
                self._recorded_as[item.nodeid] = item.nodeid
            elif missing and "[" in item.name and (earlier := self._id_with_keys(item, missing)):
                self._recorded_as[item.nodeid] = earlier
                missing.remove(earlier)
        items[:] = self._in_order(items, [item for item in everything if item.nodeid in self._recorded_as])
        # A clock that counts seconds must read differently in the two runs.
        time.sleep(min(1, max(0, 1 - task_age(self._folder))))

    def _in_order(self, selected: list[pytest.Item], chosen: list[pytest.Item]) -> list[pytest.Item]:
        trial = self._trial

        def is_needed(item: pytest.Item) -> bool:
            test = self._recorded_as.get(item.nodeid)
            return test in trial.wanted or (test is not None and test not in self._tests)

        if trial.keeps_order:
            # What a test needs may be the work of one beside it that had nothing to record.
            files, own = {item.path for item in chosen if is_needed(item)}, set(chosen)
            order = [item for item in dict.fromkeys([*selected, *chosen]) if item in own or item.path in files]
        else:
            order = reordered(chosen, _groups_of, {item: place for place, item in enumerate(selected)})
        return order[: max((place + 1 for place, item in enumerate(order) if is_needed(item)), default=0)]

    def _id_with_keys(self, item: pytest.Item, among: set[str]) -> str | None:
        start = item.nodeid.removesuffix(item.name) + item.name.partition("[")[0]
        ids = (f"{start}[{other}]" for other in secret_parameters(self._config).other_ids(item))
        return next((other for other in ids if other in among), None)

    def _shares_a_cassette(self, item: pytest.Item) -> bool:
        with suppress(ReplayerError):
            if self._trial.shared and wants_cassette(item):
                path, names = own_path(runner_of(self._config).plan(item)), getattr(item, "fixturenames", ())
                return path in self._trial.shared or not set(self._trial.shared.values()).isdisjoint(names)
        return False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Under xdist this is each worker's part, since the controller has chosen no tests."""
        if (test := self._recorded_as.get(report.nodeid)) is None:
            return
        # A subtest's report comes before its test's others.
        result = self._results.setdefault(test, Result(test))
        result.has_run |= report.when == "call" and not _is_skipped(report)
        if report.failed:
            result.failure = result.failure or report.longreprtext
        elif _is_skipped(report) and test in self._tests and not hasattr(report, "context"):
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            result.failure = f"The test did not run. {reason}"
        if report.when == "teardown":
            outcomes = attached(report)
            result.proved = [outcome.proved for outcome in outcomes if outcome.proved]
            result.surveys = [outcome.survey for outcome in outcomes if outcome.survey]
            result.hidden_failure = next((outcome.failure for outcome in outcomes if outcome.failure), None)
            result.causes, result.used = causes_in(outcomes), set(used_by(report))
            hand_back(self._results.pop(test), self._folder)


def _groups_of(item: pytest.Item) -> list[object]:
    return [*item.listchain()[:-1], getattr(item, "originalname", item.name)]


def _is_skipped(report: pytest.TestReport) -> bool:
    return report.skipped and not hasattr(report, "wasxfail")
