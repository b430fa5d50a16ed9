"""Options that several commands share. Every option can also be set by a TEPHRA_* variable."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from tephra_events.redis_log.streams import LiveHistory, Log

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


def option(*names: str, **settings: Any) -> Callable[[_Command], _Command]:
    long_name = next(name for name in names if name.startswith("--"))
    settings.setdefault("envvar", f"TEPHRA_{long_name[2:].upper().replace('-', '_')}")
    return click.option(*names, show_envvar=True, **settings)


def duration_option(name: str, default: str, text: str, *, least: str = "0s") -> Callable[[_Command], _Command]:
    """Its value is in microseconds."""
    callback = _by(lambda given: _microseconds(given, least))
    return option(name, metavar="DURATION", default=default, show_default=True, help=text, callback=callback)


def size_option(name: str, default: str, text: str) -> Callable[[_Command], _Command]:
    """Its value is in bytes."""
    return option(name, metavar="SIZE", default=default, show_default=True, help=text, callback=_by(_bytes))


def output_option(command: _Command) -> _Command:
    choices = click.Choice(["table", "json"])
    return option("-o", "--output", type=choices, default="table", help="Print for people, or for scripts.")(command)


def redis_options(command: _Command) -> _Command:
    """Adds the parameters `redis`, `cluster` and `data_dir`."""
    return with_options(
        command,
        option("--redis", metavar="URL", help="The Redis to use. Without it, the private one of `tephra run`."),
        option("--cluster", metavar="NAME", default="default", show_default=True, help="The cluster's name."),
        option("--data-dir", type=PATH, metavar="DIR", help="The folder of the archive and the private Redis."),
    )


def service_options(command: _Command) -> _Command:
    """Adds the parameters `listen`, `log_format` and `log_level`."""
    formats, levels = click.Choice(["text", "json"]), click.Choice(["debug", "info", "warning", "error"])
    probes = "Serve /healthz, /readyz and /metrics here. With no host, on loopback."
    return with_options(
        command,
        option("--listen", metavar="HOST:PORT", help=probes),
        option("--log-format", type=formats, default="text", help="How the log on standard error is written."),
        option("--log-level", type=levels, default="info", help="The least that is logged."),
    )


def with_options(command: _Command, *options: Callable[[_Command], _Command]) -> _Command:
    """The help lists them in this order."""
    for add in reversed(options):
        command = add(command)
    return command


def open_log(redis: str | None, cluster: str, data_dir: Path | None) -> "Log":
    from tephra_daemon.service.local_redis.locations import find_private_redis
    from tephra_events.redis_log.streams import Log, check_cluster_name

    check_cluster_name(cluster)
    return Log(find_private_redis(cluster, data_dir) if redis is None else redis, cluster)


@contextmanager
def private_redis_running(redis: str | None, cluster: str, data_dir: Path | None) -> Iterator[None]:
    """A stopped daemon's latest sessions are only in its Redis's files, and to start a daemon would add to them."""
    import structlog

    from tephra_daemon.service.local_redis.locations import remembered_data_dir, socket_path
    from tephra_daemon.service.local_redis.server import PrivateRedis
    from tephra_events.redis_log.streams import check_cluster_name

    check_cluster_name(cluster)
    folder = data_dir or remembered_data_dir(cluster)
    if redis is not None or not any(folder.glob("redis/appendonly*")) or socket_path(folder).exists():
        yield
        return
    logging = structlog.get_config()["logger_factory"]
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # or it would write among the results
    try:
        with PrivateRedis(folder):
            yield
    finally:
        structlog.configure(logger_factory=logging)


def open_history(redis: str | None, cluster: str, data_dir: Path | None) -> "LiveHistory":
    """The cluster's archive segments on this machine, and then its streams."""
    from tephra_cli.output import note
    from tephra_daemon.service.local_redis.locations import archive_folder, remembered_data_dir
    from tephra_events.redis_log.streams import LiveHistory
    from tephra_events.text import counted

    log = open_log(redis, cluster, data_dir)
    history = LiveHistory(log, folder := archive_folder(data_dir or remembered_data_dir(cluster), cluster))
    if history.left_out:
        note(f"{folder}: left out {counted(history.left_out, 'segment')} before a gap, or of another log")
    return history


def _by(parse: Callable[[str], int]) -> Callable[[click.Context, click.Parameter, str], int]:
    def callback(_context: click.Context, _parameter: click.Parameter, text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _microseconds(text: str, least: str) -> int:
    from tephra_events.model.times import parse_duration

    if (duration_us := parse_duration(text)) < parse_duration(least):
        raise ValueError(f"it must be at least {least}")
    return duration_us


def _bytes(text: str) -> int:
    from tephra_events.model.quantity import MEMORY, parse_quantity

    size = parse_quantity(MEMORY, text)
    if size < 2**16:  # as when 500m is written for 500M
        raise ValueError(f"{text!r} is less than 64Ki; write it like 500Mi or 2Gi")
    return size
