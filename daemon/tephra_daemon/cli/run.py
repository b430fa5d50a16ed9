"""tephra run"""

from pathlib import Path

import click

from tephra_daemon.cli.options import PATH, option, redis_options


@click.command(epilog="Example: tephra run --redis redis://localhost:6379 --config examples/scheduler.yaml")
@redis_options
@option("--config", type=PATH, metavar="FILE", help="The scheduler configuration. Default: the log's, else Helm's.")
@option("--listen", metavar="HOST:PORT", help="Serve /healthz and /readyz here. With no host, on loopback.")
@option(
    "--sync-timeout",
    metavar="DURATION",
    default="5m",
    show_default=True,
    help="How long a silent source holds up sessions.",
)
@option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", help="How the daemon's own log is written."
)
@option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    help="The least that is logged.",
)
def run(
    redis: str | None,
    cluster: str,
    data_dir: Path | None,
    config: Path | None,
    listen: str | None,
    sync_timeout: str,
    log_format: str,
    log_level: str,
) -> None:
    """Run the scheduler: read changes from Redis, and write decisions to it.

    Without --redis it starts a private redis-server, which the other commands find by themselves.
    """
    import signal
    from contextlib import ExitStack

    from tephra_daemon.service.config_file import read_config
    from tephra_daemon.service.daemon import Daemon
    from tephra_daemon.service.locations import default_data_dir, remember_data_dir
    from tephra_daemon.service.logs import configure_logging
    from tephra_daemon.service.private_redis import PrivateRedis
    from tephra_daemon.service.probes import serving_probes
    from tephra_events.errors import InputError
    from tephra_events.streams import Log, check_cluster_name
    from tephra_events.times import parse_duration

    configure_logging(log_format, log_level)
    check_cluster_name(cluster)
    try:
        daemon = Daemon(read_config(config).document if config else None, parse_duration(sync_timeout))
    except ValueError as error:
        raise InputError(f"--sync-timeout: {error}") from None
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(number, lambda *_: daemon.stop())
    with ExitStack() as stack:
        if listen:
            stack.enter_context(serving_probes(listen, lambda: daemon.ready))
        if redis is not None:
            daemon.run(Log(redis, cluster))
            return
        data_dir = data_dir or default_data_dir()
        private = stack.enter_context(PrivateRedis(data_dir))
        remember_data_dir(cluster, data_dir)
        daemon.run(Log(private.url, cluster), private.revive)
