"""Options that several commands share. Every option can also be set by a TEPHRA_* variable."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from tephra_events.streams import Log

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


def option(*names: str, **settings: Any) -> Callable[[_Command], _Command]:
    long_name = next(name for name in names if name.startswith("--"))
    settings.setdefault("envvar", f"TEPHRA_{long_name[2:].upper().replace('-', '_')}")
    return click.option(*names, show_envvar=True, **settings)


def output_option(command: _Command) -> _Command:
    choices = click.Choice(["table", "json"])
    return option("-o", "--output", type=choices, default="table", help="Print for people, or for scripts.")(command)


def redis_options(command: _Command) -> _Command:
    """Adds the parameters `redis`, `cluster` and `data_dir`."""
    command = option("--data-dir", type=PATH, metavar="DIR", help="Where the private Redis keeps its files.")(command)
    command = option("--cluster", metavar="NAME", default="default", show_default=True, help="The cluster's name.")(
        command
    )
    return option("--redis", metavar="URL", help="The Redis to use. Without it, the private one of `tephra run`.")(
        command
    )


def open_log(redis: str | None, cluster: str, data_dir: Path | None) -> "Log":
    from tephra_daemon.service.locations import find_private_redis
    from tephra_events.streams import Log, check_cluster_name

    check_cluster_name(cluster)
    return Log(find_private_redis(cluster, data_dir) if redis is None else redis, cluster)
