"""What the plugin's parts keep in pytest's config, or read from it. Every pytest run loads this file."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from replayer.runs import Run

if TYPE_CHECKING:
    from replayer.settings import Settings

# The names under which the parts are registered as plugins.
RUNNER, WHOLE_RUN, SUMMARY, FIXED_PORTS = "replayer-runner", "replayer-guard", "replayer-summary", "replayer-ports"
PROOF_OPTION = "--replayer-proof"
RUN = pytest.StashKey[Run]()
# The key of the run's folder in what xdist's controller tells a worker.
FOLDER_OF_THE_RUN = "replayer_folder"
COLLECTED = pytest.StashKey[list[pytest.Item]]()


def run_of(config: pytest.Config) -> Run:
    return config.stash[RUN]


def collected_items(config: pytest.Config) -> list[pytest.Item]:
    return config.stash.get(COLLECTED, [])


def settings_of(config: pytest.Config) -> Settings:
    from replayer.errors import UsageError
    from replayer.settings import load_settings

    try:
        settings = load_settings(config.rootpath)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    return run_of(config).around(settings) if RUN in config.stash else settings
