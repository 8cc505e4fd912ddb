"""Cassettes whose tests are gone. One whose test merely did not run must never be lost, so doubt keeps a file."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from replayer.errors import ReplayerError
from replayer.pytest_plugin.marks import is_vcr_test
from replayer.pytest_plugin.names.paths import FOLDER
from replayer.pytest_plugin.run_config import collected_items

_DEFAULT_NAME = re.compile(
    r"(?P<names>(?:fixture\.[\w.]+|(?:\w+\.)*test\w*))(?:\[(?P<parameters>.*?)\]?)?(?:~\w{8})?\.json"
)
_CLASSES = re.compile(r"(?<=^fixture\.)(?:\w+\.)+(?=\w+(?:\[|~|\.json))")


def find_orphans(config: pytest.Config, path_of: Callable[[pytest.Item], Path]) -> list[Path]:
    # These collect only a part of each module.
    if getattr(config.option, "lf", False) or any("::" in argument for argument in config.args):
        return []
    return sorted(path for path, is_certain in find_unclaimed(config, path_of).items() if is_certain)


def find_unclaimed(config: pytest.Config, path_of: Callable[[pytest.Item], Path]) -> dict[Path, bool]:
    """The cassettes with default names that no collected test has, each with whether it is certainly an orphan."""
    # `--lf` hides a test's other parameters from us.
    sees_parameters = not getattr(config.option, "lf", False)
    modules: dict[Path, list[pytest.Item]] = defaultdict(list)
    for item in collected_items(config):
        modules[item.path].append(item)
    places = {module.parent for module in modules} | {
        Path(config.invocation_params.dir, argument) for argument in config.args
    }
    folders = [folder for place in places if (place / FOLDER).is_dir() for folder in (place / FOLDER).iterdir()]
    in_use = set()
    for item in collected_items(config) if folders else ():
        with suppress(ReplayerError):
            in_use.add(path_of(item))

    unclaimed: list[Path] = []
    suspects = []
    for folder in filter(Path.is_dir, folders):
        module = folder.parent.parent / f"{folder.name}.py"
        is_gone = not module.exists() and re.fullmatch(r"test_\w+|\w+_test", folder.name)
        # A vcrpy suite's fixtures choose its names, and they can't be asked now.
        if is_gone or (module in modules and not any(map(is_vcr_test, modules[module]))):
            names = {path: name for path in folder.iterdir() if (name := _DEFAULT_NAME.fullmatch(path.name))}
            names = {path: name for path, name in names.items() if path not in in_use}
            unclaimed += names
            suspects += [
                path
                for path, name in names.items()
                if is_gone or (_has_no_test(name, modules[module]) and (sees_parameters or not name["parameters"]))
            ]
    return dict.fromkeys(unclaimed, False) | dict.fromkeys(
        _not_named_in_source(suspects, places) if suspects else (), True
    )


class Orphans:
    """The cassettes that a test or fixture with none of its own may take. They are looked for once, if at all."""

    def __init__(self, config: pytest.Config, path_of: Callable[[pytest.Item], Path]) -> None:
        self._find = cache(lambda: find_unclaimed(config, path_of))
        self.of_tests = cache(self._of_tests)

    def _of_tests(self) -> dict[Path, bool]:
        return {path: is_certain for path, is_certain in self._find().items() if not path.name.startswith("fixture.")}

    def named(self, name: str) -> dict[Path, bool]:
        """A fixture's placeholders are numbered after its name, so only its file and its classes may have changed."""
        wanted = _CLASSES.sub("", name)
        return {path: is_certain for path, is_certain in self._find().items() if _CLASSES.sub("", path.name) == wanted}


def _has_no_test(name: re.Match[str], items: list[pytest.Item]) -> bool:
    """A test or a parameter that the source still mentions may exist on another platform."""
    *classes, function = name["names"].removeprefix("fixture.").split(".")
    source = items[0].path.read_text(errors="replace")
    if name["names"].startswith("fixture."):
        collected = {part for item in items for part in item.nodeid.split("::")[1:-1]}
        if not all(word in collected or _mentions(source, word) for word in classes):
            return True
        return not any(function in getattr(item, "fixturenames", ()) for item in items) and not _mentions(
            source, function
        )
    siblings = [item for item in items if item.nodeid.partition("[")[0].split("::")[1:] == [*classes, function]]
    if not siblings:
        # A class that is still there may inherit the test from another file.
        return not all(_mentions(source, word) for word in (*classes, function)) and not _is_uncollected_class(
            classes, items, source
        )
    if name["parameters"] is None:
        return all("[" in item.name for item in siblings)
    is_skipped_whole = any(item.name.endswith("[NOTSET]") for item in siblings)
    return not is_skipped_whole and not all(
        _mentions(source, word) for word in re.findall(r"[^\W_]+", name["parameters"])
    )


def _is_uncollected_class(classes: list[str], items: list[pytest.Item], source: str) -> bool:
    is_collected = any(item.nodeid.split("::")[1:-1] == classes for item in items)
    return bool(classes) and not is_collected and all(_mentions(source, name) for name in classes)


def _mentions(source: str, word: str) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(word)}(?!\w)", source) is not None


def _not_named_in_source(suspects: list[Path], places: set[Path]) -> list[Path]:
    """A marker or `replayer.use` can name any file, from a module that this run did not collect."""
    sources = "\n".join(
        file.read_text(errors="replace") for place in places if place.is_dir() for file in place.glob("*.py")
    )

    def is_named(path: Path) -> bool:
        # The folder with anything but a plain file name after it may be the start of a computed path.
        computed = rf"{FOLDER}/{re.escape(path.parent.name)}(?!\w|/[^{{}}%\"'\s]+\.json)"
        return path.name in sources or re.search(computed, sources) is not None

    return [path for path in suspects if not is_named(path)]
