"""The configuration file, read again whenever it changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import structlog

from tephra_daemon.service.config_file import read_config
from tephra_events.errors import InputError

LOOK_EVERY_S = 1.0

logger = structlog.get_logger()


class ConfigWatch:
    def __init__(self, path: Path | None) -> None:
        """Raises InputError: a daemon does not start with a bad file."""
        self._path = path
        self._read = self._seen = self._signature()
        self._looked_s = 0.0
        self.document: Mapping[str, Any] | None = read_config(path).document if path else None
        """The last good one."""
        self.since_us: int | None = None
        """When it was read, by Redis's clock. None until that clock has been asked."""
        self.valid = True

    def look(self, now_s: float) -> None:
        """A change counts once it has stood for one look, since half of a file can be a valid configuration."""
        if self._path is None or now_s - self._looked_s < LOOK_EVERY_S:
            return
        earlier, self._seen, self._looked_s = self._seen, self._signature(), now_s
        if self._seen != earlier or self._seen == self._read:
            return
        self._read = self._seen
        try:
            document = read_config(self._path).document
        except InputError as error:
            self.valid = False
            logger.error("configuration refused; the old one stays", cause=str(error))
            return
        self.valid = True
        if document != self.document:
            self.document, self.since_us = document, None
            logger.info("configuration reloaded", file=str(self._path))

    def _signature(self) -> tuple[int, ...] | None:
        """A mounted ConfigMap changes by a swap of links. A pipe, which can be read only once, never changes."""
        try:
            status = self._path.stat() if self._path and self._path.is_file() else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
