"""Which cassette and settings a test gets."""

import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from replayer.errors import UsageError
from replayer.pytest_plugin import CHUNK_PARAMETER
from replayer.pytest_plugin.naming import Names
from replayer.session.session import Commands
from replayer.settings import Settings


class Plan(NamedTuple):
    path: Path
    settings: Settings
    # Other tests may have the same cassette.
    is_shared: bool = False
    captures_loopback: bool = True
    # vcrpy appends to its files and never checks that all is played, so they gather leftovers.
    allows_leftovers: bool = False


def plan_for(item: pytest.Item, settings: Settings, names: Names) -> Plan:
    """Markers on the test override those on its class, which override those on its module."""
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("cassette"))):
        if len(marker.args) > 1:
            raise UsageError("@pytest.mark.cassette takes one path, and settings as keywords")
        given = dict(zip(["path"], marker.args, strict=False)) | dict(marker.kwargs)
        options |= given | (
            {"variables": options["variables"] | given["variables"]} if "variables" in options.keys() & given else {}
        )
    path = options.pop("path", None)
    if not isinstance(path, str | os.PathLike | None):
        raise UsageError(f"@pytest.mark.cassette takes a path, not {path!r}")
    chunk = getattr(getattr(item, "callspec", None), "params", {}).get(CHUNK_PARAMETER)
    if chunk is not None:
        options["chunk"] = chunk
    chosen = settings.override(options, "@pytest.mark.cassette")
    if path is None:
        return Plan(names.default_path(item), chosen, is_shared=chunk is not None)
    return Plan(Path(os.path.normpath(item.path.parent / path)), chosen, is_shared=True)


def commands_for(node: pytest.Item | pytest.Collector) -> Commands:
    target = shlex.quote(
        os.path.relpath(node.path, node.config.invocation_params.dir) + "".join(node.nodeid.partition("::")[1:])
    )
    return Commands(*(f"`pytest {target} --cassettes={mode}`" for mode in Commands._fields))
