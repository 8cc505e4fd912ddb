from tests.server.conftest import serve  # noqa: F401
