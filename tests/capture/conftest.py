import os
import socket

import pytest

from replayer.capture.recorder import Recorder
from tests.capture.servers import PROVIDER_CA, Servers


@pytest.fixture(scope="session")
def environ(tmp_path_factory):
    """The real environment, without its proxies, and with our providers' CA."""
    ca_file = tmp_path_factory.mktemp("ca") / "provider.pem"
    PROVIDER_CA.cert_pem.write_to_path(ca_file)
    real = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return real | {"REQUESTS_CA_BUNDLE": str(ca_file)}


@pytest.fixture(scope="module")
def recorder(environ):
    with Recorder(environ) as started:
        yield started


@pytest.fixture
def servers():
    started = Servers()
    yield started
    started.close()


@pytest.fixture
def dead_port():
    """Ours for the whole test, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]
