"""What the parts of a running daemon share."""

from dataclasses import dataclass, field

from tephra_daemon.engine import Engine
from tephra_daemon.service.leader.config_watch import ConfigWatch
from tephra_daemon.service.leader.plugin_log import PluginLog
from tephra_daemon.service.leader.retention import Retention, RetentionWorker
from tephra_daemon.service.log.backlog import last_applied_change
from tephra_daemon.service.metrics import Metrics
from tephra_daemon.service.process.interruption import Interruption
from tephra_daemon.service.process.runtime import Runtime
from tephra_events.model.checkpoint import Position
from tephra_events.redis_log.streams import Log, time_of_id

_METRICS_EVERY_S = 1.0


@dataclass(frozen=True)
class Options:
    """The settings of `tephra run`."""

    retention: Retention
    sync_timeout_us: int
    wait_replicas: int = 0
    serves_metrics: bool = False


@dataclass
class Context:
    """The state that a daemon keeps whether it leads or stands by."""

    options: Options
    runtime: Runtime
    config: ConfigWatch
    metrics: Metrics
    retention_worker: RetentionWorker
    stopping: bool = False
    interruption: Interruption = field(default_factory=Interruption)
    plugin_log: PluginLog = field(default_factory=PluginLog)
    heartbeat_s: float = 0.0
    """When the main loop last ran, for the liveness probe."""
    _metrics_at: Position | None = None
    _metrics_due_s: float = 0.0

    def date_config(self, log: Log) -> None:
        """Note when --config was read: not before any applied change, even one whose id is in the future."""
        last_applied_us = time_of_id(last_applied_change(log.closing()))
        self.config.since_us = max(log.now_us(), last_applied_us)

    def step(self, log: Log, engine: Engine) -> None:
        """The work of every pass through the main loop, as leader or standby."""
        self.heartbeat_s = now_s = self.runtime.monotonic()
        self.config.poll(now_s)
        if self.config.since_us is None:
            self.date_config(log)
        self.plugin_log.note_missing(engine)
        self.metrics.plugins_missing.set(len(engine.missing_plugins))
        outdated = engine.position is not self._metrics_at and not engine.change_count
        if self.options.serves_metrics and outdated and now_s >= self._metrics_due_s:
            self.metrics.observe_cluster(engine)
            # However large the cluster, its metrics take at most a fiftieth of the time.
            took_s = self.runtime.monotonic() - now_s
            self._metrics_at, self._metrics_due_s = engine.position, now_s + max(_METRICS_EVERY_S, 50 * took_s)
