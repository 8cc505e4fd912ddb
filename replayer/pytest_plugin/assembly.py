"""Putting together the parts that run marked tests, when a run first needs them."""

import pytest

from replayer.pytest_plugin.output.redaction import Redaction
from replayer.pytest_plugin.run_config import RUNNER, run_of
from replayer.pytest_plugin.running.protocol import Protocol
from replayer.pytest_plugin.running.runner import Runner
from replayer.pytest_plugin.running.whole_run import whole_run_of


def runner_of(config: pytest.Config) -> Runner:
    runner: Runner | None = config.pluginmanager.get_plugin(RUNNER)
    if runner is None:
        runner = Runner(config, whole_run_of(config))
        config.pluginmanager.register(runner, RUNNER)
        config.pluginmanager.register(Protocol(run_of(config), runner))
        config.pluginmanager.register(Redaction(config))
    return runner
