import os

import pytest

from tests.support import CORPUS

# These keep SDKs from dialling metadata services and price lists.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", LITELLM_LOCAL_MODEL_COST_MAP="True")


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real recordings is not beside the checkout")
    return CORPUS


@pytest.fixture(scope="session")
def _provider(tmp_path_factory):
    from tests.provider import Provider

    provider = Provider(tmp_path_factory.mktemp("provider"))
    yield provider
    provider.close()


@pytest.fixture
def provider(_provider):
    _provider.reset()
    return _provider


@pytest.fixture
def project(pytester, monkeypatch, provider):
    """A user's project, whose pytest runs in a child process and reaches only `provider`."""
    for name, value in provider.environ.items():
        monkeypatch.setenv(name, value)
    # The other installed plugins take a second to import.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "200")
    pytester.run_tests = lambda *args: pytester.runpytest_subprocess("-p", "replayer.pytest_plugin", *args, timeout=150)
    return pytester
