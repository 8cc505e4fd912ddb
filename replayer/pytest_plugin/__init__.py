"""The pytest plugin. Every pytest run loads this file, so the rest loads only once a run turns out to need it.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from replayer import runs
from replayer.modes import MODE_NAMES, Mode, days
from replayer.pytest_plugin.marks import CHUNK_PARAMETER, is_vcr_test, wants_cassette
from replayer.pytest_plugin.run_config import (
    COLLECTED,
    FIXED_PORTS,
    FOLDER_OF_THE_RUN,
    PROOF_OPTION,
    RUN,
    SUMMARY,
    WHOLE_RUN,
    run_of,
    settings_of,
)

if TYPE_CHECKING:
    from replayer.api import Replay
    from replayer.pytest_plugin.proof.parent import Proof
    from replayer.pytest_plugin.running.runner import Runner

_FILLED = pytest.StashKey[dict[str, tuple[str | None, str]]]()


class _PlainImports:
    """pytest rewrites the asserts in a plugin's whole package, and has no way to opt out that spares the parsing.

    Where it can't write a cache, as in most containers, that would add a quarter of a second to every run.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("replayer.") else None


sys.meta_path.insert(0, _PlainImports)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("replayer")
    group.addoption("--cassettes", choices=MODE_NAMES, default="replay", help="what marked tests do (default: replay)")
    group.addoption("--prune-cassettes", action="store_true", help="delete cassettes whose tests are gone")
    group.addoption("--max-age", type=days, metavar="DAYS", help="with record: also record older cassettes")
    group.addoption("--no-proof", action="store_true", help="keep recordings without replaying them first")
    group.addoption(PROOF_OPTION, help=argparse.SUPPRESS)


@pytest.hookimpl(wrapper=True, specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_with_dummies(early_config: pytest.Config) -> Any:
    """A wrapper runs before the plugins that load the application in this hook, as pytest-django does."""
    from replayer.pytest_plugin.detection import has_settings

    is_live = Mode(early_config.known_args_namespace.cassettes).goes_live
    if not is_live and has_settings(early_config) and (names := settings_of(early_config).dummy_env):
        from replayer.pytest_plugin.running.dummy_env import fill

        early_config.stash[_FILLED] = fill(early_config, names)
    try:
        return (yield)
    except Exception as error:
        # What a conftest.py raised.
        if (cause := error.__cause__) and _gives_dummies(early_config):
            from replayer.pytest_plugin.running.dummy_env import advice_for

            if advice := advice_for(cause, settings_of(early_config)):
                cause.add_note(advice)
        raise


def pytest_exception_interact(node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any], report: Any) -> None:
    if isinstance(node, pytest.Collector) and call.excinfo and _gives_dummies(node.config):
        from replayer.pytest_plugin.running.dummy_env import advise

        advise(report, call.excinfo.value, settings_of(node.config))


def _gives_dummies(config: pytest.Config) -> bool:
    return config.pluginmanager.has_plugin(WHOLE_RUN) and not run_of(config).mode.goes_live


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs before conftest.py is imported, which may already build a client."""
    from replayer.pytest_plugin.detection import has_settings, tests_mention_replayer

    at_start = dict(os.environ)
    for name, (before, dummy) in early_config.stash.get(_FILLED, {}).items():
        if at_start.get(name) == dummy:
            del at_start[name]
            at_start |= {} if before is None else {name: before}
    run, is_configured = _start_run(early_config, early_config.known_args_namespace), has_settings(early_config)
    mode, run.environ_at_start = run.mode, at_start
    if mode.writes:
        from replayer.pytest_plugin.proof.fixed_ports import FixedPorts

        early_config.pluginmanager.register(FixedPorts(), FIXED_PORTS)
    if is_configured and settings_of(early_config).vcr:
        from replayer.pytest_plugin import vcr

        vcr.install(early_config)
    if mode.guards != "nobody" and (is_configured or mode is not Mode.REPLAY or tests_mention_replayer(early_config)):
        from replayer.pytest_plugin.running.whole_run import whole_run_of

        whole_run_of(early_config)


def _start_run(config: pytest.Config, options: argparse.Namespace) -> runs.Run:
    run = config.stash[RUN] = runs.Run(Mode(options.cassettes), config.rootpath)
    run.is_proof = bool(options.replayer_proof)
    runs.under_way.append(run)
    config.add_cleanup(runs.under_way.pop)  # type: ignore[arg-type]
    return run


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Any:
    if config.getoption("replayer_proof"):
        from replayer.pytest_plugin.proof.child import adjust_options

        adjust_options(config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cassette(path=None, **settings): replay this test's traffic from a cassette")
    # Named in a conftest.py's `pytest_plugins`, this plugin is loaded too late for the hook above.
    run = run_of(config) if RUN in config.stash else _start_run(config, config.option)
    # A vcrpy suite's flags may have changed it.
    run.mode = Mode(config.getoption("cassettes"))
    run.proves, run.max_age = not config.getoption("no_proof"), config.getoption("max_age")
    run.is_proof = bool(config.getoption("replayer_proof"))
    if run.max_age is not None and not (run.mode.reuses or run.is_proof):
        raise pytest.UsageError("--max-age needs --cassettes=record")
    if folder := getattr(config, "workerinput", {}).get(FOLDER_OF_THE_RUN):
        run.folder = Path(folder)
    elif not run.is_proof:
        config.add_cleanup(run.remove_folder)
    if config.pluginmanager.has_plugin(WHOLE_RUN) or run.mode.guards == "everyone" or config.option.prune_cassettes:
        _runner_of(config)
    if getattr(config.option, "dist", "no") != "no":
        from replayer.pytest_plugin.output.summary import summary_of

        summary_of(config)
    if folder := config.getoption("replayer_proof"):
        from replayer.pytest_plugin.proof.child import Proving

        config.pluginmanager.register(Proving(config, Path(folder)))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    """The proof is part of the loop, so that what it finds is in every report. Under xdist it is the controller's."""
    config = session.config
    if hasattr(config, "workerinput") or config.getoption("replayer_proof") or config.getoption("collectonly"):
        return (yield)
    is_interrupted = False
    try:
        return (yield)
    except (KeyboardInterrupt, pytest.exit.Exception) as error:
        # `-x` and its like stop a run with subclasses of KeyboardInterrupt.
        is_interrupted = type(error) in (KeyboardInterrupt, pytest.exit.Exception)
        raise
    finally:
        if not is_interrupted and (proof := _proof_due(session)):
            proof.prove()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None, None, None]:
    yield
    if not hasattr(session.config, "workerinput") and (proof := _proof_due(session)):
        proof.give_up()


def _proof_due(session: pytest.Session) -> Proof | None:
    summary = session.config.pluginmanager.get_plugin(SUMMARY)
    if not (summary and any(outcome.unproved for outcome in summary.outcomes)):
        return None
    from replayer.pytest_plugin.proof.parent import Proof

    return Proof(session, summary)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for marker in metafunc.definition.iter_markers("cassette"):
        if "chunk" in marker.kwargs:
            if isinstance(chunks := marker.kwargs["chunk"], list | tuple) and chunks:
                metafunc.fixturenames.append(CHUNK_PARAMETER)
                metafunc.parametrize(CHUNK_PARAMETER, chunks, ids=[f"chunk={chunk}" for chunk in chunks])
            return


@pytest.hookimpl(wrapper=True, specname="pytest_generate_tests")
def pytest_generate_tests_without_secrets(metafunc: pytest.Metafunc) -> Any:
    """pytest has no public way to change an id that the user's own `ids` function made."""
    result = yield
    test = metafunc.definition
    for position, call in enumerate(metafunc._calls):
        # A vcrpy suite's files are named after pytest's own ids.
        if (wants_cassette(test) or any(mark.name == "cassette" for mark in call.marks)) and not is_vcr_test(test):
            from replayer.pytest_plugin.names.secret_parameters import secret_parameters

            metafunc._calls[position] = secret_parameters(metafunc.config).hidden_in(call)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Any:
    """Names and orphans depend on a module's other tests, also those that this run leaves out."""
    report = yield
    found = collector.config.stash.setdefault(COLLECTED, [])
    found += (node for node in report.result if isinstance(node, pytest.Item))
    return report


def pytest_collection_finish(session: pytest.Session) -> None:
    if run_of(session.config).mode.guards != "nobody" and any(map(wants_cassette, session.items)):
        _runner_of(session.config)
        # Replay needs loopback sockets, and for these tests the guard does what pytest-socket is there for.
        if getattr(session.config.option, "disable_socket", False):
            for item in filter(wants_cassette, session.items):
                if not item.get_closest_marker("disable_socket"):
                    item.add_marker("enable_socket")


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    run = run_of(item.config)
    run.failures += call.excinfo is not None
    if run.outcomes:
        _runner_of(item.config)


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    if (module := sys.modules.get("replayer.match.subset")) is None or op != "==":
        return None
    expected, actual = (left, right) if isinstance(left, module.subset) else (right, left)
    if not isinstance(expected, module.subset):
        return None
    from replayer.match.explain import explain

    return ["the value does not hold the subset", *explain(list(expected.differences(actual)), ("expected", "actual"))]


@pytest.fixture
def replay(request: pytest.FixtureRequest) -> Replay:
    """What this test sent, and its scripts and faults. Asking for it implies the `cassette` marker."""
    from replayer.api import Replay

    return Replay(_runner_of(request.config).owner_with_session(request.node))


def _runner_of(config: pytest.Config) -> Runner:
    from replayer.pytest_plugin.assembly import runner_of

    return runner_of(config)
