"""pytest-vcr's `vcr.use_cassette`, on a session of ours."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from replayer.blocks import use
from replayer.pytest_plugin.vcr.advice import USED
from replayer.pytest_plugin.vcr.cassette import cassette_of
from replayer.pytest_plugin.vcr.names import path_in
from replayer.pytest_plugin.vcr.usage import Usage, new_vcr, options_of
from replayer.session.plan import Plan


class _Block(use):
    def __init__(self, config: pytest.Config, vcr: Any, name: str, options: Mapping[str, Any]) -> None:
        super().__init__(name)
        self._config, self._vcr, self._name, self._options = config, vcr, name, options

    def __enter__(self) -> Any:
        super().__enter__()
        if self._session:
            self._config.stash.setdefault(USED, []).append((self._usage, self._session))
        return cassette_of(self._usage, self._session)

    def _adapted(self, plan: Plan) -> Plan:
        options = options_of(self._vcr) | dict(self._options)
        path = path_in(Path(options["cassette_library_dir"]), self._name, options)
        self._usage = Usage(self._config, plan, path, (), options, self._vcr)
        return self._usage.plan


def vcr_with_our_blocks(config: pytest.Config, folder: str, options: Mapping[str, Any]) -> Any:
    """A `VCR` that patches nothing."""
    vcr = new_vcr(cassette_library_dir=folder)
    known = {name: value for name, value in options.items() if hasattr(vcr, name) and name != "record_mode"}
    vars(vcr).update(known)
    others = {name: value for name, value in options.items() if name not in known}

    def use_cassette(path: Any, **more: Any) -> Any:
        if callable(path):
            return use_cassette(path.__name__, **more)(path)
        return _Block(config, vcr, os.fspath(path), others | more)

    vcr.use_cassette = use_cassette
    return vcr
