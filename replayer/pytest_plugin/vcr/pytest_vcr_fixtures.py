"""The fixtures in which pytest-vcr differs from pytest-recording, for suites that rely on that.

PYTEST_DONT_REWRITE
"""

from typing import Any

import pytest

from replayer.pytest_plugin.names.paths import FOLDER
from replayer.pytest_plugin.vcr.blocks import vcr_with_our_blocks
from replayer.pytest_plugin.vcr.cassette import cassette_of
from replayer.pytest_plugin.vcr.opening import marked_options, open_session


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(request.path.parent / FOLDER)


@pytest.fixture(scope="module")
def vcr(request: pytest.FixtureRequest, vcr_config: dict[str, Any], vcr_cassette_dir: str) -> Any:
    return vcr_with_our_blocks(request.config, vcr_cassette_dir, vcr_config | marked_options(request))


@pytest.fixture
def vcr_cassette(request: pytest.FixtureRequest, vcr: Any) -> Any:
    return cassette_of(*open_session(request, vcr))


@pytest.fixture
def _replayer_vcr_session(vcr_cassette: Any) -> None:
    """By way of `vcr_cassette`, which a suite may wrap."""
