"""With `vcr = true`: runs a suite that was written for pytest-recording or pytest-vcr, on its YAML files in place."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from replayer.pytest_plugin import runner_of
from replayer.pytest_plugin.summary import summary_of
from replayer.settings import Settings
from replayer.store.location import CassetteFile

# Each of vcrpy's matchers, and the parts of a request that it compares.
_MATCHERS: dict[str, set[str]] = {
    "method": {"method"},
    # Scheme and port are compared with the host, or not at all.
    "scheme": set(),
    "host": {"host"},
    "port": set(),
    "path": {"path"},
    "query": {"query"},
    "uri": {"host", "path", "query"},
    "url": {"host", "path", "query"},
    "body": {"body"},
    "raw_body": {"body"},
    "headers": {"header"},
}
_PARTS = frozenset({"method", "host", "path", "query", "header", "body"})
# What these ask for always happens.
_BUILT_IN = ("decode_compressed_response", "serializer")
_OLD_PLUGINS = ("recording", "vcr", "pytest_recording.plugin", "pytest_vcr", "cassetter")


class _OldHooks:
    """Declared so that a conftest.py which has the hook still loads."""

    @staticmethod
    def pytest_recording_configure(config: pytest.Config, vcr: object) -> None:
        """Never called."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    if not hasattr(pluginmanager.hook, "pytest_recording_configure"):
        pluginmanager.add_hookspecs(_OldHooks)


def pytest_configure(config: pytest.Config) -> None:
    for name in filter(config.pluginmanager.has_plugin, _OLD_PLUGINS):
        raise pytest.UsageError(
            f"vcr = true in [tool.replayer] needs the plugin {name!r} gone: uninstall it, or pass -p no:{name}"
        )
    config.addinivalue_line("markers", "vcr(*paths, **options): replay this test's vcrpy cassette")
    config.addinivalue_line("markers", "block_network: has no effect; use --cassettes=offline")
    config.addinivalue_line("markers", "default_cassette(name): the name of this test's vcrpy cassette")


@pytest.fixture(scope="session")
def vcr_config() -> dict[str, Any]:
    return {}


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(request.path.parent / "cassettes" / request.path.stem)


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    if marker := request.node.get_closest_marker("default_cassette"):
        return str(marker.args[0])
    name = f"{request.cls.__name__}.{request.node.name}" if request.cls else request.node.name
    return re.sub(r"""[<>?%*:|"'/\\]""", "-", name)


@pytest.fixture
def vcr_cassette_name(default_cassette_name: str) -> str:
    return default_cassette_name


@pytest.fixture(autouse=True)
def _replayer_vcr(request: pytest.FixtureRequest) -> None:
    if request.node.get_closest_marker("block_network"):
        _name_untranslated(request.config, "@pytest.mark.block_network")
    markers = list(request.node.iter_markers("vcr"))
    if not markers or request.config.getoption("cassettes") == "off":
        return
    options = dict(request.getfixturevalue("vcr_config"))
    for marker in reversed(markers):
        options |= marker.kwargs
    runner = runner_of(request.config)
    plan = runner.plan(request.node)
    path = _cassette_path(request, options, [path for marker in markers for path in marker.args])
    captures_loopback = not options.pop("ignore_localhost", False)
    settings = _translate(plan.settings, options)
    for name, value in options.items():
        _name_untranslated(request.config, f"{name}={getattr(value, '__name__', None) or repr(value)}")
    if request.config.hook.pytest_recording_configure.get_hookimpls():
        _name_untranslated(request.config, "pytest_recording_configure")
    runner.owner_with_session(
        request.node,
        replace(
            plan,
            file=CassetteFile(path),
            settings=settings,
            is_shared=True,
            loopback_calls="llm" if captures_loopback else "none",
            allows_leftovers=True,
        ),
    )


def _name_untranslated(config: pytest.Config, what: str) -> None:
    note, notes = f"vcr: {what} is not translated, and has no effect. See docs/migration.md.", summary_of(config).notes
    if note not in notes:
        notes.append(note)


def _cassette_path(request: pytest.FixtureRequest, options: dict[str, Any], extra: list[str]) -> Path:
    folder = Path(options.pop("cassette_library_dir", None) or request.getfixturevalue("vcr_cassette_dir")).absolute()
    name = request.getfixturevalue("vcr_cassette_name")
    suffix = ".json" if options.get("serializer") == "json" else ".yaml"
    name = name if name.endswith((".yaml", ".yml", ".json")) else name + suffix
    # pytest-vcr has no folder for each module.
    candidates = [folder / name, *(folder / path for path in extra), request.path.parent / "cassettes" / name]
    found = [path for path in candidates if path.exists()]
    if len(set(found) - {candidates[-1]}) > 1:
        options["more than one cassette for a test"] = [path.name for path in found[1:]]
    return found[0] if found else candidates[0]


def _translate(settings: Settings, options: dict[str, Any]) -> Settings:
    """Takes out of `options` those that it translates."""
    for name in _BUILT_IN:
        if isinstance(options.get(name), str | bool):
            del options[name]
    if options.get("record_mode") == "none":
        del options["record_mode"]
    queries, fields = (
        _names(options.pop("filter_query_parameters", ())),
        _names(options.pop("filter_post_data_parameters", ())),
    )
    headers = _names(options.pop("filter_headers", ()))
    ignore = [
        *(f"query.{name}" for name in queries),
        *(f"$['{name}']" for name in fields),
        *(f"header.{name}" for name in headers),
    ]
    # Suites also filter these for being noise, and replies can't do without them.
    private_headers = [name for name in headers if not name.lower().startswith(("content-", "accept"))]
    unmatched: frozenset[Any] = frozenset()
    if (matchers := options.pop("match_on", None)) is not None:
        unmatched = _PARTS.difference(*(_MATCHERS.get(name, ()) for name in matchers))
        if custom := [name for name in matchers if name not in _MATCHERS]:
            # What a custom matcher compares is unknown, so everything is.
            options["match_on"], unmatched = custom, frozenset()
    return replace(
        settings,
        ids="keep",
        unmatched=unmatched,
        ignore=(*settings.ignore, *ignore),
        secret_fields=(*settings.secret_fields, *(name.lower() for name in (*queries, *fields, *private_headers))),
        passthrough=(*settings.passthrough, *options.pop("ignore_hosts", ())),
        repeat=("*",) if options.pop("allow_playback_repeats", False) else settings.repeat,
    )


def _names(filters: Iterable[Any]) -> list[str]:
    return [item if isinstance(item, str) else item[0] for item in filters]
