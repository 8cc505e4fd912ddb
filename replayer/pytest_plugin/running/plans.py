"""Which cassette and settings a test gets."""

import os
from pathlib import Path

import pytest

from replayer.errors import UsageError
from replayer.pytest_plugin.marks import is_vcr_test
from replayer.pytest_plugin.names.paths import Names, chunk_of, imported_path
from replayer.pytest_plugin.output.commands import commands_in_modes, relative_name
from replayer.pytest_plugin.run_config import run_of
from replayer.session.plan import COMMAND_MODES, Commands, FindOrphans, Plan
from replayer.settings import Settings
from replayer.store.location import CassetteFile

_MARKER = "@pytest.mark.cassette"


def plan_for(item: pytest.Item, settings: Settings, names: Names, orphans: FindOrphans) -> Plan:
    path = None
    for marker in reversed(list(item.iter_markers("cassette"))):
        path = marker.args[0] if marker.args else marker.kwargs.get("path", path)
        if len(marker.args) > 1 or not isinstance(path, str | os.PathLike | None):
            raise UsageError(f"{_MARKER} takes one path, and settings as keywords")
    chosen = with_markers(item, settings)
    if (chunk := chunk_of(item)) is not None:
        chosen = chosen.override({"chunk": chunk}, _MARKER)
    run = run_of(item.config)
    return Plan(
        name=item.nodeid,
        settings=chosen,
        commands=commands_for(item),
        mode=run.mode,
        run=run,
        can_repeat=run.can_repeat,
        file=_default_file(item, names) if path is None else CassetteFile(os.path.normpath(item.path.parent / path)),
        is_shared=path is not None or chunk is not None,
        mends=item.get_closest_marker("xfail") is None,
        orphans=orphans,
    )


def _default_file(item: pytest.Item, names: Names) -> CassetteFile:
    if os.path.exists(usual := names.path_by_name(item)):  # noqa: PTH110
        return CassetteFile(usual)
    own = names.default_path(item)
    imported = None if is_vcr_test(item) or own.exists() else imported_path(item)
    return CassetteFile(imported, successor=own) if imported else CassetteFile(own)


def read_path(plan: Plan) -> Path:
    assert plan.file
    return Path(plan.file.path)


def own_path(plan: Plan) -> Path:
    assert plan.file
    return plan.file.own_path


def with_markers(node: pytest.Item | pytest.Collector, settings: Settings) -> Settings:
    """Markers on a test override those on its class, which override those on its module."""
    for marker in reversed(list(node.iter_markers("cassette"))):
        given = {key: value for key, value in marker.kwargs.items() if key != "path"}
        # A list of chunkings has become a parameter of the test.
        if isinstance(given.get("chunk"), list | tuple) and given["chunk"]:
            del given["chunk"]
        settings = settings.override(given, _MARKER)
    return settings


def commands_for(node: pytest.Item | pytest.Collector) -> Commands:
    target = relative_name(node.config, node.path) + "".join(node.nodeid.partition("::")[1:])
    return Commands(*commands_in_modes(node.config, [target], COMMAND_MODES))
