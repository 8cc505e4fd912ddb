"""Keeping secrets out of what pytest writes about a test: its reports, warnings, logs and uncaptured output."""

from __future__ import annotations

import linecache
import logging
import os
import sys
import threading
import warnings
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

import pytest

from replayer.pytest_plugin.output.descriptors import ScrubbedDescriptors
from replayer.pytest_plugin.run_config import run_of
from replayer.runs import Run

if TYPE_CHECKING:
    from replayer.scrub.scrubber import Scrubber
    from replayer.session.session import Session


class _PerThread(threading.local):
    """Each thread learns the running test's secrets for itself, so that no print or log call waits for a lock."""

    sessions: Sequence[Session] = ()
    scrubber: Scrubber
    # How many of each session's requests the scrubber has seen.
    observed: list[int]
    is_paused = False


class _Diversion:
    """A pytest plugin, for a run that does not capture descriptors. It scrubs them during each phase of a test."""

    def __init__(self, run: Run, descriptors: ScrubbedDescriptors) -> None:
        self._run = run
        self.descriptors = descriptors
        self.is_in_phase = False
        run.on_session = self._start

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        self.is_in_phase = True
        self._start()
        try:
            return (yield)
        finally:
            self._stop()

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    def pytest_enter_pdb(self) -> None:
        """The debugger needs the terminal itself."""
        self._stop()

    def _start(self) -> None:
        if self.is_in_phase and self._run.sessions:
            self.descriptors.start()

    def _stop(self) -> None:
        self.is_in_phase = False
        self.descriptors.stop()


class Redaction:
    """A pytest plugin. It changes nothing while no session is open, and nothing that `caplog` or `capsys` gives."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run = run_of(config)
        self._thread = _PerThread()
        self._patches: pytest.MonkeyPatch | None = None
        self._is_in_test = False
        self._diversion: _Diversion | None = None

    def _scrub_at_once(self, text: str) -> str:
        """For output that can't wait for the test's requests to show which values are its keys."""
        return self._scrub(text, on_suspicion=True)

    def _scrub(self, text: str, *, on_suspicion: bool = False) -> str:
        thread, sessions = self._thread, self._run.sessions[:]
        if not sessions or thread.is_paused or not text.strip():
            return text
        # What scrubbing itself logs must not start it again.
        thread.is_paused = True
        try:
            if thread.sessions != sessions:
                thread.scrubber, thread.sessions = sessions[-1].new_scrubber(), sessions
                thread.observed = [0] * len(sessions)
            for position, session in enumerate(sessions):
                for request in session.playback.requests[thread.observed[position] :]:
                    thread.scrubber.observe(request)
                    thread.observed[position] += 1
            return thread.scrubber.scrub_text(text, on_suspicion=on_suspicion)
        finally:
            thread.is_paused = False

    def _patch_outputs(self) -> pytest.MonkeyPatch:
        patches = pytest.MonkeyPatch()
        self._config.add_cleanup(patches.undo)
        capture = self._config.getoption("capture", "no")
        uncaptured = [sys.stdout, sys.stderr] if capture == "no" else []
        # `sys` and `tee-sys` capture only what passes Python's streams.
        if capture != "fd" and ScrubbedDescriptors.is_supported:
            self._diversion = _Diversion(self._run, ScrubbedDescriptors(self._scrub_at_once))
            self._config.add_cleanup(self._diversion.descriptors.close)
            self._config.pluginmanager.register(self._diversion)
        for stream in {*uncaptured, sys.__stdout__, sys.__stderr__}:
            if stream is not None and hasattr(stream, "__dict__"):
                self._patch_stream(patches, stream)
        if logs := self._config.pluginmanager.get_plugin("logging-plugin"):
            for handler in (logs.log_file_handler, logs.log_cli_handler):
                self._patch_handler(patches, handler)
        return patches

    def _patch_stream(self, patches: pytest.MonkeyPatch, stream: TextIO) -> None:
        """The stream itself is patched, since a logging handler that was made at import holds on to it."""
        write = stream.write

        def scrubbing_write(text: str) -> int:
            write(self._scrub_at_once(text) if self._is_in_test and isinstance(text, str) else text)
            if self._diversion and self._diversion.is_in_phase and self._run.sessions and "\n" in text:
                # So that a crash loses no line.
                stream.flush()
                self._diversion.descriptors.forward()
            return len(text)

        patches.setitem(vars(stream), "write", scrubbing_write)

    def _patch_handler(self, patches: pytest.MonkeyPatch, handler: Any) -> None:
        format_record, nowhere = handler.format, os.path.abspath(os.devnull)  # noqa: PTH100 - as logging spells it

        def scrubbing_format(record: logging.LogRecord) -> str:
            line: str = format_record(record)
            # Without `--log-file`, pytest still formats each record, and writes it to the null device.
            return line if getattr(handler.stream, "name", None) == nowhere else self._scrub_at_once(line)

        patches.setitem(vars(handler), "format", scrubbing_format)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, Any]:
        self._patches = self._patches or self._patch_outputs()
        # Not at a test's end, because pytest reports its warnings afterwards.
        self._run.sessions = [session for session in self._run.sessions if not session.has_stopped]
        self._is_in_test = True
        try:
            return (yield)
        finally:
            self._is_in_test = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self) -> Generator[None, None, None]:
        """pytest's progress marks hold no secret, and scrubbing them would slow every test."""
        self._thread.is_paused = True
        try:
            return (yield)
        finally:
            self._thread.is_paused = False

    pytest_runtest_logstart = pytest_runtest_logfinish = pytest_runtest_logreport

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Tracebacks show arguments and locals, and captured logs show URLs."""
        report = yield
        if not self._run.sessions or not (report.longrepr or report.sections or report.user_properties):
            return report
        for session in self._run.sessions:
            session.sync()
        # The test may have set a key in the environment since the scrubber read it.
        self._thread.sessions = ()
        self._scrub_failure(report)
        if hasattr(report, "wasxfail"):
            report.wasxfail = self._scrub(report.wasxfail)
        report.sections = [(title, self._scrub(content)) for title, content in report.sections]
        report.user_properties = [(name, self._scrub_value(value)) for name, value in report.user_properties]
        return report

    def _scrub_failure(self, report: pytest.TestReport) -> None:
        if isinstance(report.longrepr, tuple):  # Where the test was skipped, and why.
            report.longrepr = (*report.longrepr[:2], self._scrub(report.longrepr[2]))
            return
        # The short summary quotes this, even where `--tb` shows no traceback.
        if crash := getattr(report.longrepr, "reprcrash", None):
            crash.message = self._scrub(crash.message)
        if (clean := self._scrub(text := report.longreprtext)) != text:
            # Of a plain string, it quotes the first line.
            report.longrepr = "\n\n".join([*(crash.message.splitlines()[:1] if crash else ()), clean])

    def _scrub_value(self, value: object) -> object:
        return value if (clean := self._scrub(text := str(value))) == text else clean

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if (clean := self._scrub(text := str(warning_message.message))) != text:
            warning_message.message = clean
        # The summary quotes the line of source too.
        line = warning_message.line or linecache.getline(warning_message.filename, warning_message.lineno)
        if (clean := self._scrub(line)) != line:
            warning_message.line = clean
