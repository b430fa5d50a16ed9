from tests.integration.conftest import cluster, server, start_daemon  # noqa: F401
