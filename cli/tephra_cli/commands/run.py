"""tephra run"""

from pathlib import Path
from typing import Any

import click

from tephra_cli.options import PATH, duration_option, option, redis_options, service_options, size_option


@click.command(epilog="Example: tephra run --redis redis://localhost:6379 --config scheduler.yaml")
@redis_options
@option("--config", type=PATH, metavar="FILE", help="The scheduler configuration. Default: the log's, else Helm's.")
@option(
    "--wait-replicas",
    type=click.IntRange(0, 1000),
    metavar="N",
    default=0,
    help="Commit a session only once N of Redis's replicas have it.",
)
@duration_option("--retention", "1h", "How long sessions stay in Redis.", least="1s")
@size_option("--retention-size", "1Gi", "Redis memory above which younger sessions are trimmed too.")
@duration_option("--archive-retention", "30d", "How long archive segments are kept.")
@size_option("--archive-size", "20Gi", "Disk space above which younger segments are deleted too.")
@option("--no-archive", is_flag=True, help="Trim sessions without writing them to archive segments.")
@duration_option("--sync-timeout", "5m", "How long a silent source holds up sessions.", least="1s")
@service_options
def run(
    redis: str | None, cluster: str, data_dir: Path | None, config: Path | None, listen: str | None, **given: Any
) -> None:
    """Run the scheduler as a daemon.

    It reads changes from Redis, and writes decisions to it. Without --redis it starts a private redis-server, which the
    other commands find by themselves. Any number of daemons may share a cluster: one leads, and the others stand by.
    """
    import gc
    import sys
    from contextlib import ExitStack

    from tephra_daemon.service.leader.config_watch import ConfigWatch
    from tephra_daemon.service.leader.context import Options
    from tephra_daemon.service.leader.daemon import Daemon
    from tephra_daemon.service.leader.retention import Retention
    from tephra_daemon.service.local_redis.locations import (
        archive_folder,
        default_data_dir,
        remember_data_dir,
        socket_url,
    )
    from tephra_daemon.service.local_redis.server import PrivateRedis
    from tephra_daemon.service.process.logs import configure_logging
    from tephra_daemon.service.process.probes import serving_probes
    from tephra_daemon.service.process.runtime import Runtime
    from tephra_daemon.service.process.signals import stop_on_signals
    from tephra_daemon.service.usage import poll_as_configured
    from tephra_events.redis_log.streams import Log

    configure_logging(given["log_format"], given["log_level"])
    if given["wait_replicas"] and redis is None:
        raise click.UsageError("--wait-replicas needs --redis: the private Redis has no replicas")
    data_dir = data_dir or default_data_dir()
    log = Log(socket_url(data_dir) if redis is None else redis, cluster)
    retention = Retention(
        age_us=given["retention"],
        most_bytes=given["retention_size"],
        folder=None if given["no_archive"] else archive_folder(data_dir, cluster),
        archive_age_us=given["archive_retention"],
        archive_bytes=given["archive_size"],
    )
    options = Options(retention, given["sync_timeout"], given["wait_replicas"], serves_metrics=bool(listen))
    watch = ConfigWatch(config)
    daemon = Daemon(log, options, watch)
    if config:
        Runtime().spawn("usage", lambda: poll_as_configured(lambda: watch.usage_source if daemon.leads else None, log))
    stop_on_signals(daemon.stop)
    # Both keep pauses short: for the threads that checkpoint and archive, and for collecting young garbage.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(20_000, 10, 100)
    with ExitStack() as stack:
        if listen:
            stack.enter_context(
                serving_probes(listen, lambda: daemon.ready, alive=lambda: daemon.alive, metrics=daemon.metrics.render)
            )
        if redis is not None:
            daemon.run()
            return
        private = stack.enter_context(PrivateRedis(data_dir))
        remember_data_dir(cluster, data_dir)
        daemon.run(private.revive)
