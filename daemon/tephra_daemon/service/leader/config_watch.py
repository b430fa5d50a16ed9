"""The configuration file, read again whenever it changes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import structlog

from tephra_daemon.scheduler.framework.settings import MetricsSource
from tephra_daemon.service.config_file.read import read_config
from tephra_daemon.service.usage import Prometheus
from tephra_events.errors import InputError
from tephra_events.plugins.versions import logged_versions, with_versions

POLL_EVERY_S = 1.0

logger = structlog.get_logger()


class ConfigWatch:
    """A poller of the --config file, which keeps the last valid configuration."""

    def __init__(self, path: Path | None) -> None:
        """Raises InputError: a daemon does not start with a bad file."""
        self._path = path
        self._read = self._seen = self._signature()
        self._polled_s = 0.0
        self.document: Mapping[str, Any] | None = None
        """The last valid configuration."""
        self.usage_source: MetricsSource | None = None
        self.since_us: int | None = None
        """When the file was read, by Redis's clock. None until that clock has been asked."""
        self.loads = 0
        """How many times a valid configuration has been read."""
        self.valid = True
        self.edited = False
        """Whether the file has changed since the daemon started."""
        if path:
            self._load(path)

    @property
    def digest(self) -> str:
        """A hash of the file without plugin versions: an upgraded package is no edit, and must not undo a pause."""
        document = self.document and with_versions(self.document, dict.fromkeys(logged_versions(self.document), ""))
        return hashlib.sha256(msgspec.json.encode(document, order="sorted")).hexdigest()[:16]

    def poll(self, now_s: float) -> None:
        """Reload the file once a change has lasted for one poll, since half of a file can be a valid configuration."""
        if self._path is None or now_s - self._polled_s < POLL_EVERY_S:
            return
        earlier, self._seen, self._polled_s = self._seen, self._signature(), now_s
        if self._seen != earlier or self._seen == self._read:
            return
        self._read = self._seen
        try:
            self._load(self._path)
        except InputError as error:
            self.valid = False
            logger.error("configuration refused; the old one stays", cause=str(error))
        else:
            self.edited = True
            logger.info("configuration reloaded", file=str(self._path))

    def _load(self, path: Path) -> None:
        config = read_config(path)
        if config.metrics:
            Prometheus(config.metrics)  # refuses a bad address
        self.document, self.usage_source, self.since_us, self.valid = config.document, config.metrics, None, True
        self.loads += 1

    def _signature(self) -> tuple[int, ...] | None:
        """What tells that the file has changed, also when a mounted ConfigMap swaps its links. A pipe never changes."""
        try:
            status = self._path.stat() if self._path and self._path.is_file() else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
