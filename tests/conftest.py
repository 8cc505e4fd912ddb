import gc
import os
from pathlib import Path

import pytest
from _pytest.pytester import SysModulesSnapshot

from tests.support import CORPUS

# These keep SDKs from dialling metadata services and price lists.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", LITELLM_LOCAL_MODEL_COST_MAP="True")
# Tests change HOME, and uv must still find what it has fetched.
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))


@pytest.fixture(autouse=True)
def _leaks_fail_their_own_test():
    """Otherwise an unclosed socket warns whenever the collector next runs, and fails some later test."""
    yield
    gc.collect()
    # So that the next collection walks only what the next test has made.
    gc.freeze()


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real recordings is not beside the checkout")
    return CORPUS


@pytest.fixture(scope="session")
def _provider(tmp_path_factory):
    from replayer.capture.recorder import Recorder
    from tests.provider import Provider

    # Python 3.11 fetches the recorder at its first start, which can't happen through the stand-in's proxy.
    Recorder(os.environ).close()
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
    # pytester unloads what a test has imported, which would leave two copies of some of our modules.
    pytester._sys_modules_snapshot = SysModulesSnapshot(preserve=lambda name: name.startswith("replayer"))
    # The other installed plugins take a second to import.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "200")
    # pytester reads the output as UTF-8, which is not what a pipe gets on Windows.
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    pytester.run_tests = lambda *args: pytester.runpytest_subprocess("-p", "replayer.pytest_plugin", *args, timeout=150)
    return pytester
