from tests.pytest_plugin.conftest import project  # noqa: F401
