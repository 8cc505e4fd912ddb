"""Where each of the old plugins keeps a test's cassette."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from replayer.pytest_plugin.names.paths import FOLDER, module_folder, pytest_recording_name, shortened, vcr_name
from replayer.store.location import successor_of


def cassette_path(request: pytest.FixtureRequest, options: Mapping[str, Any], *, is_pytest_vcr: bool) -> str:
    """The first place that holds a cassette. If none does, where a new one belongs."""
    folder, plain = library_of(request, options), vcr_name(request.node)
    default = _overridden(request, "default_cassette_name") or default_name(request.node)
    other = _overridden(request, "vcr_cassette_name") or plain
    ours = path_in(folder, shortened(default, options.get("serializer", ".yaml")), options)
    prefers_theirs = is_pytest_vcr or other != plain
    if not prefers_theirs and holds_cassette(ours):
        return ours
    # pytest-vcr has no folder for each module, and leaves a name's odd characters as they are.
    flat = request.path.parent / FOLDER if folder == module_folder(request.path) else folder
    theirs = [path_in(place, other, options) for place in (folder, flat)]
    bare = str(folder / default)
    candidates = [*theirs, ours, bare] if prefers_theirs else [bare, *theirs]
    candidates.append(path_in(folder, other, {**options, "serializer": "yaml"}))
    return next(filter(holds_cassette, candidates), ours if other == plain else theirs[0])


def _overridden(request: pytest.FixtureRequest, fixture: str) -> Any:
    """The fixture's value, or None where it is still ours. pytest takes longer to set one up than a replay takes."""
    definitions = request.session._fixturemanager.getfixturedefs(fixture, request.node) or ()
    is_ours = fixture not in request.fixturenames and definitions[-1].func.__module__.startswith(__package__)
    return None if is_ours else request.getfixturevalue(fixture)


def default_name(item: pytest.Item) -> str:
    if marker := item.get_closest_marker("default_cassette"):
        if not marker.args:
            raise pytest.UsageError("@pytest.mark.default_cassette takes the cassette's name")
        return str(marker.args[0])
    return pytest_recording_name(item)


def library_of(request: pytest.FixtureRequest, options: Mapping[str, Any]) -> Path:
    return Path(options.get("cassette_library_dir") or request.getfixturevalue("vcr_cassette_dir"))


def path_in(folder: Path, name: str, options: Mapping[str, Any]) -> str:
    if transform := options.get("path_transformer"):
        name = os.fspath(transform(name))
    elif not name.endswith(suffix := f".{options.get('serializer', 'yaml')}"):
        name += suffix
    return name if name.startswith(str(folder)) else str(folder / name)


def holds_cassette(path: str) -> bool:
    # Unlike Path's, this takes a name that is too long.
    return os.path.isfile(path) or os.path.isfile(successor_of(Path(path)))  # noqa: PTH113
