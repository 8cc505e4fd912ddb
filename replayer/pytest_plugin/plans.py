"""Which cassette and settings a test gets."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from replayer.errors import UsageError
from replayer.pytest_plugin.naming import Names, chunk_of
from replayer.session.session import Commands
from replayer.settings import Settings

_MARKER = "@pytest.mark.cassette"


class Plan(NamedTuple):
    path: Path
    settings: Settings
    # Other tests may have the same cassette.
    is_shared: bool = False
    captures_loopback: bool = True
    # vcrpy appends to its files and never checks that all is played, so they gather leftovers.
    allows_leftovers: bool = False


def plan_for(item: pytest.Item, settings: Settings, names: Names) -> Plan:
    path = None
    for marker in reversed(list(item.iter_markers("cassette"))):
        path = marker.args[0] if marker.args else marker.kwargs.get("path", path)
        if len(marker.args) > 1 or not isinstance(path, str | os.PathLike | None):
            raise UsageError(f"{_MARKER} takes one path, and settings as keywords")
    chosen = with_markers(item, settings)
    if (chunk := chunk_of(item)) is not None:
        chosen = chosen.override({"chunk": chunk}, _MARKER)
    if path is None:
        return Plan(names.default_path(item), chosen, is_shared=chunk is not None)
    return Plan(Path(os.path.normpath(item.path.parent / path)), chosen, is_shared=True)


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
    target = shlex.quote(
        os.path.relpath(node.path, node.config.invocation_params.dir) + "".join(node.nodeid.partition("::")[1:])
    )
    return Commands(*(f"`pytest {target} --cassettes={mode}`" for mode in Commands._fields))
