"""What pytest's collection shows of cassettes that have no test. store/orphans.py has the rules."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from replayer.errors import ReplayerError
from replayer.pytest_plugin.marks import is_vcr_test
from replayer.pytest_plugin.names.paths import FOLDER
from replayer.pytest_plugin.run_config import collected_items
from replayer.store.orphans import Unclaimed, doubting_named, mentions, orphans_among, source_of, words_of

_DEFAULT_NAME = re.compile(
    r"(?P<names>(?:fixture\.[\w.]+|(?:\w+\.)*test\w*))(?:\[(?P<parameters>.*?)\]?)?(?:~\w{8})?\.json"
)
_CLASSES = re.compile(r"(?<=^fixture\.)(?:\w+\.)+(?=\w+(?:\[|~|\.json))")


def find_orphans(config: pytest.Config, path_of: Callable[[pytest.Item], Path]) -> list[Path]:
    # These collect only a part of each module.
    if getattr(config.option, "lf", False) or any("::" in argument for argument in config.args):
        return []
    return orphans_among(find_unclaimed(config, path_of))


def find_unclaimed(config: pytest.Config, path_of: Callable[[pytest.Item], Path]) -> Unclaimed:
    # `--lf` hides a test's other parameters from us.
    sees_parameters = not getattr(config.option, "lf", False)
    modules: dict[Path, list[pytest.Item]] = defaultdict(list)
    for item in collected_items(config):
        modules[item.path].append(item)
    places = {module.parent for module in modules} | {
        Path(config.invocation_params.dir, argument) for argument in config.args
    }
    folders = [folder for place in places if (place / FOLDER).is_dir() for folder in (place / FOLDER).iterdir()]
    in_use = {}
    for item in collected_items(config) if folders else ():
        with suppress(ReplayerError):
            in_use[item] = path_of(item)

    unclaimed, claimed = dict[Path, bool](), set(in_use.values())
    for folder in filter(Path.is_dir, folders):
        file = folder.parent.parent / f"{folder.name}.py"
        names = {path: name for path in set(folder.iterdir()) - claimed if (name := _DEFAULT_NAME.fullmatch(path.name))}
        if not file.exists() and re.fullmatch(r"test_\w+|\w+_test", folder.name):
            unclaimed |= dict.fromkeys(names, True)
        # A vcrpy suite's fixtures choose its names, and they can't be asked now.
        elif names and file in modules and not any(map(is_vcr_test, modules[file])):
            module = _Module(modules[file], in_use)
            for path, name in names.items():
                unclaimed[path] = (sees_parameters or not name["parameters"]) and module.has_lost(name)
    return doubting_named(
        dict(sorted(unclaimed.items())), FOLDER, (file for place in places for file in place.glob("*.py"))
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


class _Module:
    def __init__(self, items: list[pytest.Item], paths: Mapping[pytest.Item, Path]) -> None:
        self._source = source_of(items[0].path)
        self._fixtures = {name for item in items for name in getattr(item, "fixturenames", ())}
        # By its classes and name, each test's ids. One with no parameters has "".
        self._ids = defaultdict[tuple[str, ...], set[str]](set)
        # The tests that have no cassette yet, each with its id's words in no order.
        self._unrecorded = set()
        for item in items:
            test, _, own_id = item.nodeid.partition("::")[2].partition("[")
            self._ids[names := tuple(test.split("::"))].add(own_id[:-1])
            if item in paths and not paths[item].exists():
                self._unrecorded.add((names, *sorted(words_of(own_id))))
        self._classes = {names[:-1] for names in self._ids}

    def has_lost(self, name: re.Match[str]) -> bool:
        *classes, function = names = tuple(name["names"].removeprefix("fixture.").split("."))
        has_classes = all(mentions(self._source, word) for word in classes)
        if name["names"].startswith("fixture."):
            has_classes = has_classes or tuple(classes) in self._classes
            return not (has_classes and (function in self._fixtures or mentions(self._source, function)))
        if names not in self._ids:
            # A class that is there, and was not collected, may inherit the test from another file.
            may_inherit = bool(classes) and tuple(classes) not in self._classes
            return not (has_classes and (may_inherit or mentions(self._source, function)))
        if name["parameters"] is None:
            return "" not in self._ids[names]
        words = words_of(name["parameters"])
        if (names, *sorted(words)) in self._unrecorded:  # Its parameters have only changed places.
            return True
        source = self._source.replace("_", " ")
        return "NOTSET" not in self._ids[names] and not all(mentions(source, word) for word in words)
