"""A suite's dummy credentials and routes. A process has one environment, so all its cassettes have a say."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from replayer.cassette import Cassette
from replayer.modes import Mode
from replayer.providers import OWNERS, is_route
from replayer.providers.env_files import read_env_files
from replayer.session.session import Session
from replayer.session.variables.replaying import Variables, dummy_for, replay_variables
from replayer.settings import Settings


def for_the_process(
    cassettes: list[Cassette], settings: Settings, mode: Mode, at_start: Mapping[str, str]
) -> Variables:
    """A dummy stands only for a variable that a cassette or `dummy_env` names, and for no key that may be needed."""
    cassettes = cassettes if mode.replays else []
    named = replay_variables(cassettes, settings, {}, keep_real=False)
    changes = replay_variables(cassettes, settings, os.environ, keep_real=mode.goes_live, at_start=at_start)
    # A variable that the recordings were made without is unset if it could change their requests.
    in_use = [OWNERS[name] for name in named if name in OWNERS]
    changes = _dummies(name for name in settings.dummy_env if not os.environ.get(name)) | {
        name: value
        for name, value in changes.items()
        if name in named or (value is None and (is_route(name) or OWNERS.get(name) in in_use))
    }
    if not mode.goes_live:
        return changes
    # No loader of .env files replaces a variable that is set.
    files = [file for folder in {settings.root, Path.cwd()} for file in read_env_files(folder)]
    return {name: value for name, value in changes.items() if not any(name in file for file in files)}


def for_a_test(session: Session) -> Variables:
    """To fill where they are unset, while a test runs that can't go live."""
    if session.may_go_live:
        return {}
    usual = [] if session.cassette else [Cassette()]
    return replay_variables(usual, session.settings, {}, keep_real=False) | _dummies(session.settings.dummy_env)


def _dummies(names: Iterable[str]) -> Variables:
    return {name: dummy_for(name) for name in names}
