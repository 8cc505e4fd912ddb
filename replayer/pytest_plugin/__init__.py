"""The pytest plugin. Every pytest run loads this file, so the rest loads only once a run turns out to need it.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

import pytest

from replayer import runs

if TYPE_CHECKING:
    from replayer.api import Replay
    from replayer.pytest_plugin.runner import Runner
    from replayer.settings import Settings

CHUNK_PARAMETER = "_replayer_chunk"
_RUNNER = "replayer-runner"
_COLLECTED = pytest.StashKey[list[pytest.Item]]()


class _PlainImports:
    """pytest rewrites the asserts in a plugin's whole package, on every run if it can't write a cache."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("replayer.") else None


sys.meta_path.insert(0, _PlainImports)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("replayer")
    group.addoption("--cassettes", choices=runs.MODES, default="replay", help="what marked tests do (default: replay)")
    group.addoption("--prune-cassettes", action="store_true", help="delete cassettes whose tests are gone")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs before conftest.py is imported, which may already build a client."""
    candidates = (folder / "pyproject.toml" for folder in (early_config.rootpath, *early_config.rootpath.parents))
    nearest = next((file for file in candidates if file.is_file()), None)
    if nearest is None or b"tool.replayer" not in nearest.read_bytes():
        return
    settings = settings_of(early_config)
    if settings.vcr:
        early_config.pluginmanager.import_plugin("replayer.pytest_plugin.vcr")
    if settings.dummy_env and early_config.known_args_namespace.cassettes not in runs.LIVE_MODES:
        from replayer.session.credentials import dummy_for

        patch = pytest.MonkeyPatch()
        early_config.add_cleanup(patch.undo)
        for name in settings.dummy_env:
            if not os.environ.get(name):
                patch.setenv(name, dummy_for(name))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cassette(path=None, **settings): replay this test's traffic from a cassette")
    mode = config.getoption("cassettes")
    runs.under_way.append(runs.Run(mode))
    config.add_cleanup(runs.under_way.pop)  # type: ignore[arg-type]
    if mode == "offline" or config.getoption("prune_cassettes"):
        runner_of(config)
    if getattr(config.option, "dist", "no") != "no":
        from replayer.pytest_plugin.summary import summary_of

        summary_of(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for marker in metafunc.definition.iter_markers("cassette"):
        if "chunk" in marker.kwargs:
            if isinstance(chunks := marker.kwargs["chunk"], list | tuple) and chunks:
                metafunc.fixturenames.append(CHUNK_PARAMETER)
                metafunc.parametrize(CHUNK_PARAMETER, chunks, ids=[f"chunk={chunk}" for chunk in chunks])
            return


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Any:
    """Names and orphans depend on a module's other tests, also those that this run leaves out."""
    report = yield
    found = collector.config.stash.setdefault(_COLLECTED, [])
    found += (node for node in report.result if isinstance(node, pytest.Item))
    return report


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.getoption("cassettes") != "off" and any(map(wants_cassette, session.items)):
        runner_of(session.config)


def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> None:
    runs.under_way[-1].setbacks += call.excinfo is not None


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

    return Replay(runner_of(request.config).session_for(request.node))


def wants_cassette(item: pytest.Item) -> bool:
    names = getattr(item, "fixturenames", ())
    return "replay" in names or item.get_closest_marker("cassette") is not None or is_vcr_test(item)


def is_vcr_test(item: pytest.Item) -> bool:
    return "_replayer_vcr" in getattr(item, "fixturenames", ()) and item.get_closest_marker("vcr") is not None


def collected_items(config: pytest.Config) -> list[pytest.Item]:
    return config.stash.get(_COLLECTED, [])


def settings_of(config: pytest.Config) -> Settings:
    from replayer.errors import UsageError
    from replayer.settings import load_settings

    try:
        return load_settings(config.rootpath)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def runner_of(config: pytest.Config) -> Runner:
    from replayer.pytest_plugin.protocol import Protocol
    from replayer.pytest_plugin.runner import Runner

    runner: Runner | None = config.pluginmanager.get_plugin(_RUNNER)
    if runner is None:
        runner = Runner(config)
        config.pluginmanager.register(runner, _RUNNER)
        config.pluginmanager.register(Protocol(config, runner))
    return runner
