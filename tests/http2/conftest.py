import pytest

import replayer
from tests.http2 import peers
from tests.http2.service import Server


@pytest.fixture(scope="module")
def _server():
    server = Server()
    yield server
    server.close()


@pytest.fixture
def server(_server):
    _server.calls.clear()
    return _server


@pytest.fixture
def use(tmp_path, server):
    """`replayer.use` on one cassette, with the server's port captured although it is the tests' own."""

    def use(mode="replay", **settings):
        return replayer.use(use.path, mode=mode, local=[f"localhost:{server.port}"], **settings)

    use.path = tmp_path / "cassette.json"
    return use


@pytest.fixture
def bare():
    """A server that is no gRPC server."""
    server = peers.Server()
    yield server
    server.close()


@pytest.fixture
def use_bare(tmp_path, bare):
    def use(mode="replay"):
        return replayer.use(use.path, mode=mode, local=[f"localhost:{bare.port}"])

    use.path = tmp_path / "cassette.json"
    return use
