"""pytest-recording's fixtures, and those of pytest-vcr that can stand beside them.

PYTEST_DONT_REWRITE
"""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import pytest

from replayer.pytest_plugin.marks import is_vcr_test
from replayer.pytest_plugin.names.paths import module_folder, vcr_name
from replayer.pytest_plugin.vcr import names, nested, network
from replayer.pytest_plugin.vcr.advice import OPENED
from replayer.pytest_plugin.vcr.blocks import vcr_with_our_blocks
from replayer.pytest_plugin.vcr.cassette import cassette_of
from replayer.pytest_plugin.vcr.opening import open_session, own_options


@pytest.fixture(scope="session")
def record_mode(pytestconfig: pytest.Config) -> str:
    return pytestconfig.getoption("record_mode") or "none"


@pytest.fixture(scope="session")
def disable_recording(pytestconfig: pytest.Config) -> bool:
    return bool(pytestconfig.getoption("disable_recording"))


@pytest.fixture(scope="session")
def vcr_config() -> dict[str, Any]:
    return {}


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(module_folder(request.path))


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    return names.default_name(request.node)


@pytest.fixture
def vcr_cassette_name(request: pytest.FixtureRequest) -> str:
    return vcr_name(request.node)


@pytest.fixture
def vcr_markers(request: pytest.FixtureRequest) -> list[pytest.Mark]:
    return list(request.node.iter_markers("vcr"))


@pytest.fixture
def allowed_hosts(request: pytest.FixtureRequest) -> list[str] | None:
    hosts = network.chosen(request, "allowed_hosts")
    return hosts.split(",") if isinstance(hosts, str) else hosts


@pytest.fixture
def allow_private_ips(request: pytest.FixtureRequest) -> bool:
    return bool(network.chosen(request, "allow_private_ips"))


@pytest.fixture(autouse=True)
def _replayer_vcr(request: pytest.FixtureRequest) -> Iterator[None]:
    """Starts the session before the suite's own fixtures run."""
    if is_vcr_test(request.node):
        request.getfixturevalue("_replayer_vcr_session")
    opened = request.node.stash.get(OPENED, None)
    with nested.set_aside() if opened else nullcontext(), network.blocking(request, opened and opened[1].plan.mode):
        yield


@pytest.fixture
def _replayer_vcr_session(request: pytest.FixtureRequest, disable_recording: bool) -> Any:
    return None if disable_recording else open_session(request)


@pytest.fixture
def block_network(_replayer_vcr: None) -> None:
    """Takes the place of pytest-recording's, where that is installed."""


@pytest.fixture
def vcr_cassette(_replayer_vcr_session: Any) -> Any:
    return cassette_of(*_replayer_vcr_session) if _replayer_vcr_session else None


@pytest.fixture
def vcr(request: pytest.FixtureRequest, _replayer_vcr: None) -> Any:
    """The test's cassette, or None if it has none. A test that calls pytest-vcr's `use_cassette` gets that too."""
    opened = request.getfixturevalue("_replayer_vcr_session") if is_vcr_test(request.node) else None
    cassette = cassette_of(*opened) if opened else None
    if "use_cassette" not in getattr(getattr(request.function, "__code__", None), "co_names", ()):
        return cassette
    folder = request.getfixturevalue("vcr_cassette_dir")
    is_default = folder == str(module_folder(request.path))
    maker = vcr_with_our_blocks(
        request.config, str(request.path.parent / "cassettes") if is_default else folder, own_options(request)
    )
    if cassette is None:
        return maker if "vcr" in request.function.__code__.co_varnames else None
    cassette.use_cassette = maker.use_cassette
    return cassette
