"""The summary's lines on a vcrpy suite. They name options, but never show a value: one may be a key."""

import os
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from replayer.pytest_plugin.names.paths import module_folder, pytest_recording_name

if TYPE_CHECKING:
    from replayer.pytest_plugin.vcr.usage import Usage
    from replayer.session.session import Session

OPENED = pytest.StashKey["tuple[Usage, Session]"]()
# In the config's stash: the running test's cassette, and those that it opens with `vcr.use_cassette`.
USED = pytest.StashKey["list[tuple[Usage, Session]]"]()
_HAS_FAILED = pytest.StashKey[bool]()
_MANY = 3
_HOOK = "usually nothing, as secrets are scrubbed by default; otherwise `scrub_hook`"
# What takes an option's place once a test is marked `cassette`.
_INSTEAD = {
    **dict.fromkeys(("match_on", "additional_matchers"), "`ignore`, for what must not be compared"),
    **dict.fromkeys(("filter_query_parameters", "filter_post_data_parameters"), "`ignore` and `secret_fields`"),
    **dict.fromkeys(("before_record", "before_record_request", "before_record_response"), _HOOK),
    **dict.fromkeys(("before_save_interaction", "after_load_interaction"), _HOOK),
    "filter_headers": "nothing for credentials; `secret_fields` for other headers",
    "filter_sensitive_data": "`secret_patterns` or `variables`, and a new recording",
    "ignore_hosts": "`passthrough`",
    "allow_playback_repeats": '`repeat = ["*"]`',
}
_ON_BODIES = """vcr: {count} tests failed only on request bodies, which vcrpy did not compare. There are two ways on:
  take the new bodies into the cassettes with `pytest --cassettes=accept`, and review the diff; or
  set ignore = ["body"] in [tool.replayer], and tighten module by module (docs/migration.md)."""


class Advice:
    """What each test has to say travels on its report, so the lines are the same under xdist."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._facts: dict[str, dict[str, Any]] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        item.stash[_HAS_FAILED] = not report.passed or (report.when != "setup" and item.stash.get(_HAS_FAILED, False))
        used = self._config.stash.setdefault(USED, [])
        if lines := [line for pair in used for line in _departures(*pair)]:
            report.replayer_departures = lines  # type: ignore[attr-defined]
        if report.when == "teardown":
            used.clear()
        if report.when == "teardown" and OPENED in item.stash:
            report.replayer_vcr = self._facts_of(item, *item.stash[OPENED])  # type: ignore[attr-defined]
            del item.stash[OPENED]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Only now is it certain whether the test has failed, and with what text.
        if (lines := vars(report).pop("replayer_departures", None)) and report.failed:
            _append(report, "\n".join(lines))
        if facts := getattr(report, "replayer_vcr", None):
            self._facts[report.nodeid] = facts

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for line in self._lines():
            terminalreporter.write_line(line)

    def _facts_of(self, item: pytest.Item, usage: "Usage", session: "Session") -> dict[str, Any]:
        missed, has_played = usage.matching.missed_on_body, not (item.stash[_HAS_FAILED] or session.live)
        is_on_body = bool(missed) and missed[0] and bool(session.playback.verdict.problems)
        return {
            "leftovers": len(list(session.playback.recordings.unplayed())) if has_played else 0,
            "on_body": is_on_body and "body" not in usage.matching.parts,
            "notes": list(_notes(usage)),
            "todo": list(_todo(item, usage, session)) if self._config.getoption("vcr_todo") else [],
        }

    def _lines(self) -> Iterator[str]:
        facts = list(self._facts.values())
        if leftovers := [fact["leftovers"] for fact in facts if fact["leftovers"]]:
            yield f"vcr: {sum(leftovers)} interaction(s) stayed unplayed, in {len(leftovers)} test(s)."
        if (count := sum(fact["on_body"] for fact in facts)) >= _MANY:
            yield _ON_BODIES.format(count=count)
        yield from sorted({f"vcr: {note}" for fact in facts for note in fact["notes"]})
        if self._config.getoption("vcr_todo"):
            steps = Counter(step for fact in facts for step in fact["todo"])
            yield "vcr: left to do, to leave vcrpy behind:"
            yield from (f"  - {step} ({steps[step]} test(s))" for step in sorted(steps, key=_import_first))
            for test, fact in self._facts.items():
                if fact["leftovers"]:
                    yield f"  - delete the {fact['leftovers']} unplayed interaction(s) of {test}, or record it again"
            yield f"  - then change `mark.vcr` to `mark.cassette` ({len(facts)} test(s)), and remove `vcr = true`"


def _departures(usage: "Usage", session: "Session") -> Iterator[str]:
    """A test may assert on the reply that vcrpy gave it, though that was recorded for another request."""
    file, given = usage.file, Path(usage.file.given_path)
    if given.name != Path(file.path).name and given.is_file() and not session.live:
        yield f"Replayer played {file.name}. vcrpy would have played {given.name}, beside it."
    departures = [pair for pair in usage.matching.departures.items() if pair[0].played]
    for ours, theirs in departures:
        played, due = file.place_of(ours.number), file.place_of(theirs.number)
        yield f"Replayer played {played}, which matches the request. vcrpy would have played {due}."
    if departures:
        yield "If the test expects vcrpy's reply, correct the test, or delete the recording that is out of date."


def _append(report: pytest.TestReport, text: str) -> None:
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("replayer", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}"


def _import_first(step: str) -> tuple[bool, str]:
    return not step.startswith("run"), step


def _notes(usage: "Usage") -> Iterator[str]:
    if usage.lacks_vcrpy:
        yield "the suite's hooks and matchers were not run, because they need vcrpy. Install it."
    for host in usage.matching.left_out:
        yield f"requests to {host} were refused, as before_record_request leaves them out. `ignore_hosts` lets them by."
    if usage.options.get("drop_unused_requests"):
        yield "drop_unused_requests has no effect: a replay never writes."


def _todo(item: pytest.Item, usage: "Usage", session: "Session") -> Iterator[str]:
    file, given = usage.file, Path(usage.file.given_path).absolute()
    folder = os.path.relpath(given.parent)
    if file.foreign_paths:
        top = os.path.relpath(given.parent.parent) if given.parent.name == item.path.stem else folder
        yield f"run `replayer import {top} --out {top}`"
    elif given.is_file() and given != file.own_path:
        yield f"delete the {given.suffix} files in {folder}: their imported copies are read now"
    if session.cassette and given.parent not in (module_folder(item.path), module_folder(item.path).parent):
        yield f"move the cassettes in {folder} to {os.path.relpath(module_folder(item.path))}"
    if session.cassette and not pytest_recording_name(item).startswith(given.stem.partition("[")[0]):
        yield f"give the marker its cassette's path, in {item.nodeid.partition('[')[0]}"
    if len({path for path, _ in file.origins}) > 1:
        yield f"record {item.nodeid} again, since it plays several cassettes"
    yield from (f"in place of `{name}`: {_INSTEAD[name]}" for name in _INSTEAD if usage.options.get(name))
    if {"vcr", "vcr_cassette"} & set(getattr(getattr(item, "_fixtureinfo", None), "argnames", ())):
        yield "in place of the `vcr` fixture: `replay.requests`"
