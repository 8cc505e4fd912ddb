"""With `vcr = true`: runs a suite that was written for pytest-recording or pytest-vcr, on its own files in place.

Those plugins may stay installed. Our fixtures have the names of theirs and are registered later, so ours are used.

PYTEST_DONT_REWRITE
"""

import pytest

from replayer.portable.hooks import FOR_VCR_SUITES
from replayer.portable.patching import patches
from replayer.pytest_plugin.running.shared_fixtures import PLAN_FOR_VCR_TESTS
from replayer.pytest_plugin.vcr import advice, flags, flavour, shared

_MARKERS = (
    "vcr(*paths, **options): replay this test's vcrpy cassette",
    "block_network(allowed_hosts, allow_private_ips): refuse the connections that no cassette takes",
    "default_cassette(name): the name of this test's vcrpy cassette",
)


class _OldHooks:
    @staticmethod
    def pytest_recording_configure(config: pytest.Config, vcr: object) -> None:
        """Lets a suite register its matchers, serializers and persister on vcrpy's `VCR`, for each test."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    if not hasattr(pluginmanager.hook, "pytest_recording_configure"):
        pluginmanager.add_hookspecs(_OldHooks)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    if pluginmanager.has_plugin("cassetter"):
        raise pytest.UsageError(
            "vcr = true in [tool.replayer] needs the plugin 'cassetter' gone: uninstall it, or pass -p no:cassetter"
        )
    if not flavour.is_loaded(pluginmanager, flavour.PYTEST_RECORDING):
        flags.add_pytest_recordings(parser)
    if not flavour.is_loaded(pluginmanager, flavour.PYTEST_VCR):
        flags.add_pytest_vcrs(parser)
    parser.getgroup("replayer").addoption(
        "--vcr-todo", action="store_true", help="list what is left to do to leave vcrpy's files behind"
    )


def install(config: pytest.Config) -> None:
    """Before conftest.py is imported, so that the plugins which it names can override our fixtures."""
    config.pluginmanager.import_plugin(__name__)
    config.pluginmanager.import_plugin(f"{__name__}.fixtures")
    if flavour.needs_pytest_vcrs_fixtures(config):
        config.pluginmanager.import_plugin(f"{__name__}.pytest_vcr_fixtures")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    flags.reconcile(config.option, config.invocation_params.args)
    config.pluginmanager.register(advice.Advice(config))
    config.stash[PLAN_FOR_VCR_TESTS] = shared.with_suites_filters
    if config.getoption("cassettes") != "off":
        patches.add(FOR_VCR_SUITES)
