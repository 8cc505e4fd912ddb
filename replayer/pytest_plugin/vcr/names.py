"""Where each of the old plugins keeps a test's cassette."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from replayer.pytest_plugin.naming import FOLDER, module_folder, pytest_recording_name, shortened, vcr_name
from replayer.store.location import successor_of


def cassette_path(request: pytest.FixtureRequest, options: Mapping[str, Any], *, is_pytest_vcr: bool) -> str:
    """The first place that holds a cassette. If none does, where a new one belongs."""
    folder = library_of(request, options)
    default, other = request.getfixturevalue("default_cassette_name"), request.getfixturevalue("vcr_cassette_name")
    plain = vcr_name(request.node)
    ours = [path_in(folder, shortened(default, options.get("serializer", ".yaml")), options), str(folder / default)]
    # pytest-vcr has no folder for each module, and leaves a name's odd characters as they are.
    flat = request.path.parent / FOLDER if folder == module_folder(request.path) else folder
    theirs = [path_in(place, other, options) for place in (folder, flat)]
    candidates = [*theirs, *ours] if is_pytest_vcr or other != plain else [*ours, *theirs]
    candidates.append(path_in(folder, other, {**options, "serializer": "yaml"}))
    found = next(filter(holds_cassette, candidates), None)
    if found or other == plain:
        return found or ours[0]
    return theirs[0]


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
