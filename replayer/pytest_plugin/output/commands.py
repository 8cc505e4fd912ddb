"""The pytest commands that messages suggest. Each runs as printed, from where the user ran this one."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import pytest

from replayer.pytest_plugin.run_config import PROOF_OPTION
from replayer.session.plan import command_line

# These decide which settings, plugins and tests pytest finds. Each takes a value.
_SHORT = ("-p", "-c", "-o", "-m")
_LONG = ("--config-file", "--rootdir", "--confcutdir", "--override-ini", "--import-mode")
_SWITCHES = ("--noconftest", "--disable-plugin-autoload", "--doctest-modules")


def relative_name(config: pytest.Config, path: Path) -> str:
    return _name_from(config.invocation_params.dir, path)


@lru_cache(maxsize=64)
def _name_from(here: Path, path: Path) -> str:
    return Path(os.path.relpath(path, here) if path.anchor == here.anchor else path).as_posix()


def selecting(config: pytest.Config, tests: Iterable[str]) -> list[str]:
    """The arguments that select the tests with these ids."""
    parts = (test.partition("::") for test in tests)
    return [relative_name(config, config.rootpath / file) + mark + name for file, mark, name in parts]


def command_for(config: pytest.Config, arguments: list[str], mode: str) -> str:
    return commands_in_modes(config, arguments, [mode])[0]


def commands_in_modes(config: pytest.Config, arguments: list[str], modes: Iterable[str]) -> list[str]:
    start = f"{_program(config.invocation_params.args)} {command_line(arguments)}".rstrip()
    return [f"`{start} --cassettes={mode}`" for mode in modes]


@lru_cache(maxsize=1)
def _program(typed: tuple[str, ...]) -> str:
    return command_line(["pytest", *_setup_options(typed)])


def _setup_options(typed: tuple[str, ...]) -> Iterator[str]:
    """What the proof adds to the command follows its own option."""
    given = map(str, typed)
    words = takewhile(lambda word: word != "--" and not word.startswith(PROOF_OPTION), given)
    for word in words:
        if word in _SHORT or word in _LONG:
            yield from (word, next(words, ""))
        elif word.startswith(_SHORT) or word.partition("=")[0] in (*_LONG, *_SWITCHES):
            yield word
