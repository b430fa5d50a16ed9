"""What the daemon's log says of Python plugins that are missing or fail."""

import traceback
from collections import Counter
from collections.abc import Hashable, Mapping

import structlog

from tephra_daemon.engine import Engine
from tephra_events.plugins.versions import logged_versions, what_to_install

REPEAT_AFTER_S = 600

logger = structlog.get_logger()


class PluginLog:
    """A writer that says each thing once, so that a plugin which fails on every job does not flood the log."""

    def __init__(self) -> None:
        self._missing: Mapping[str, str] = {}
        self._quiet_until_s: dict[Hashable, float] = {}
        self._left_out = Counter[Hashable]()

    def note_missing(self, engine: Engine) -> None:
        for name, cause in engine.missing_plugins.items():
            if name not in self._missing:
                advice = what_to_install(name, logged_versions(engine.config).get(name, ""))
                logger.error(
                    "a plugin cannot be loaded, so this daemon schedules nothing",
                    plugin=name,
                    cause=cause,
                    advice=f"{advice} and restart, or remove the plugin from the configuration",
                )
        self._missing = engine.missing_plugins

    def note_failure(self, error: Exception, session: int, now_s: float) -> None:
        kind = _kind_of(error)
        if now_s < self._quiet_until_s.get(kind, now_s):
            self._left_out[kind] += 1
            return
        self._quiet_until_s[kind] = now_s + REPEAT_AFTER_S
        left_out = self._left_out.pop(kind, 0)
        logger.error("a plugin failed", cause=str(error), session=session, left_out=left_out, exc_info=error.__cause__)


def _kind_of(error: Exception) -> Hashable:
    """What makes two failures the same: the plugin, the type and the place. The text may differ with every job."""
    cause = error.__cause__ or error
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(cause.__traceback__)]
    return str(error).partition(" raised ")[0], type(cause), *places[-1:]
