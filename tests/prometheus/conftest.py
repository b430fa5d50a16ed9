from tests.integration.conftest import server, start_daemon  # noqa: F401
