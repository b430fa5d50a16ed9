"""tephra run"""

import gc
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from tephra_cli import options
from tephra_cli.options import PATH, option


@click.command(epilog="Example: tephra run --redis redis://localhost:6379 --config scheduler.yaml")
@options.redis
@option(
    "--config",
    type=PATH,
    metavar="FILE",
    help="Use this scheduler configuration, and reload it when it changes. "
    "The default is the one in the log, or for a new log that of Volcano's Helm chart.",
)
@options.count(
    "--wait-replicas",
    0,
    1000,
    "Treat a session as committed only when N Redis replicas have it. "
    "By default, the daemon does not wait for replicas.",
    default=0,
)
@options.duration("--retention", "1h", "Keep sessions in Redis for this long.", least="1s")
@options.size("--retention-size", "1Gi", "Trim sessions sooner if the log uses more Redis memory than this.")
@options.duration("--archive-retention", "30d", "Keep archive segments on disk for this long.")
@options.size("--archive-size", "20Gi", "Delete archive segments sooner if they use more disk space than this.")
@option(
    "--no-archive", is_flag=True, help="Write no archive segments. Sessions that are trimmed from Redis are then lost."
)
@options.duration(
    "--sync-timeout",
    "5m",
    "Pause scheduling for at most this long to wait for an unfinished sync or batch, or for a source that has gone "
    "silent.",
    least="1s",
)
@options.service
def run(
    redis: str | None, cluster: str, data_dir: Path | None, config: Path | None, listen: str | None, **given: Any
) -> None:
    """Run the scheduler as a daemon.

    The daemon reads changes from Redis and writes its decisions there. Without --redis, it starts a private
    redis-server, which the other commands find by themselves. Several daemons can serve one cluster: one is the leader,
    and the others stand by.
    """
    from tephra_daemon.release import this_release
    from tephra_daemon.service.leader.config_watch import ConfigWatch
    from tephra_daemon.service.leader.context import Options
    from tephra_daemon.service.leader.daemon import Daemon
    from tephra_daemon.service.leader.retention import Retention
    from tephra_daemon.service.local_redis import locations
    from tephra_daemon.service.local_redis.server import PrivateRedis
    from tephra_daemon.service.process.logs import configure_logging
    from tephra_daemon.service.process.probes import serving_probes
    from tephra_daemon.service.process.runtime import Runtime
    from tephra_daemon.service.process.signals import stop_in_time_on_signals
    from tephra_daemon.service.usage import poll_as_configured
    from tephra_events.redis_log.streams import Log

    configure_logging(given["log_format"], given["log_level"])
    if given["wait_replicas"] and redis is None:
        raise click.UsageError("--wait-replicas needs --redis: the private Redis has no replicas")
    data_dir = data_dir or locations.default_data_dir()
    log = Log(locations.socket_url(data_dir) if redis is None else redis, cluster)
    retention = Retention(
        age_us=given["retention"],
        most_bytes=given["retention_size"],
        folder=None if given["no_archive"] else locations.archive_folder(data_dir, cluster),
        archive_age_us=given["archive_retention"],
        archive_bytes=given["archive_size"],
        release=this_release(),
    )
    settings = Options(retention, given["sync_timeout"], given["wait_replicas"], serves_metrics=bool(listen))
    watch = ConfigWatch(config)
    daemon = Daemon(log, settings, watch)
    if config:
        Runtime().spawn("usage", lambda: poll_as_configured(lambda: watch.usage_source if daemon.leads else None, log))
    stop_in_time_on_signals(daemon.stop, daemon.interrupt)
    # Both keep pauses short: for the threads that checkpoint and archive, and for collecting young garbage.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(20_000, 10, 100)
    ready, alive = (lambda: daemon.ready), (lambda: daemon.alive)
    with serving_probes(listen, ready, alive=alive, metrics=daemon.metrics.render) if listen else nullcontext():
        if redis is not None:
            daemon.run()
            return
        with PrivateRedis(data_dir) as private:
            locations.remember_data_dir(cluster, data_dir)
            daemon.run(private.revive)
