"""Options that several commands share. Every option can also be set by a TEPHRA_* variable."""

import os
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tephra_replay.points import HistoryPoint
    from tephra_replay.subjects import Subject

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

PATH = click.Path(path_type=Path, readable=False)


class _Option(click.Option):
    def get_error_hint(self, ctx: click.Context | None) -> str:
        """An error names the option's variable only if that is set."""
        if os.environ.get(str(self.envvar)):
            return super().get_error_hint(ctx)
        return click.Parameter.get_error_hint(self, ctx)


def option(*names: str, scope: str = "", **settings: Any) -> Decorator:
    """An option with a TEPHRA_* variable. If its meaning differs between commands, `scope` goes into that name."""
    long_name = next(name[2:] for name in names if name.startswith("--"))
    variable = "_".join(filter(None, ("tephra", scope, long_name))).upper().replace("-", "_")
    return click.option(
        *names, cls=_Option, envvar=variable, show_envvar=True, show_default=bool(settings.get("default")), **settings
    )


def parsed_by(parse: Callable[[Any], object]) -> Callable[[click.Context, click.Parameter, Any], object]:
    """A click callback that reports a ValueError as a bad value of its option."""

    def callback(_context: click.Context, _parameter: click.Parameter, given: object) -> object:
        try:
            return parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def without_equals(given: str | None) -> str | None:
    """kubectl takes `-o=wide` and `-n=research`, in which click would keep the `=`."""
    return given and given.removeprefix("=")


def on_command_line(parameter: str) -> bool:
    """Whether the user typed it, as opposed to a default or a TEPHRA_* variable."""
    return click.get_current_context().get_parameter_source(parameter) is click.core.ParameterSource.COMMANDLINE


def count(name: str, least: int, most: int | None, text: str, **settings: Any) -> Decorator:
    return option(name, type=click.IntRange(least, most), metavar="N", help=text, **settings)


def duration(name: str, default: str, text: str, *, least: str = "0s") -> Decorator:
    """An option that takes a duration, and gives microseconds."""
    callback = parsed_by(lambda given: _microseconds(given, least))
    return option(name, metavar="DURATION", default=default, help=text, callback=callback)


def size(name: str, default: str, text: str) -> Decorator:
    """An option that takes a Kubernetes quantity, and gives bytes."""
    return option(name, metavar="SIZE", default=default, help=text, callback=parsed_by(_bytes))


def point(name: str, text: str, scope: str = "") -> Decorator:
    """An option that takes a session number or a time, and gives a HistoryPoint."""

    def parse(given: str | None) -> "HistoryPoint":
        from tephra_replay.points import HistoryPoint

        return HistoryPoint.parse(given, name)

    return option(name, scope=scope, metavar="SESSION|TIME", help=text, callback=parsed_by(parse))


def subjects(*kinds: str) -> Decorator:
    """Some of --pod, --job, --node and --queue. `one_subject` reads them."""
    return _group(*(option(f"--{kind}", metavar=_SUBJECTS[kind][0], help=_SUBJECTS[kind][1]) for kind in kinds))


def one_subject(given: Mapping[str, str | None]) -> "Subject":
    from tephra_replay.subjects import Subject

    named = [Subject.parse(kind, name) for kind, name in given.items() if name]
    if len(named) != 1:
        *others, last = (f"--{kind}" for kind in given)
        raise click.UsageError(f"give {'either' if len(others) == 1 else 'one of'} {', '.join(others)} or {last}")
    return named[0]


def _group(*decorators: Decorator) -> Decorator:
    """Several options as one decorator. The help lists them in this order."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _microseconds(text: str, least: str) -> int:
    from tephra_events.model.times import parse_duration

    if (duration_us := parse_duration(text)) < parse_duration(least):
        raise ValueError(f"it must be at least {least}")
    return duration_us


def _bytes(text: str) -> int:
    from tephra_events.model.quantity import MEMORY, parse_quantity

    if (amount := parse_quantity(MEMORY, text)) < 2**16:  # as when 500m is written for 500M
        raise ValueError(f"{text!r} is less than 64Ki; write it like 500Mi or 2Gi")
    return amount


_SUBJECTS = {
    "pod": ("NAMESPACE/NAME", "Select this pod. A name without a namespace is in `default`."),
    "job": ("NAMESPACE/NAME", "Select this job, by the name of its PodGroup or of the workload that owns its pods."),
    "node": ("NAME", "Select this node."),
    "queue": ("NAME", "Select this queue."),
}
_FORMS, _LOG_FORMATS = click.Choice(["table", "json"]), click.Choice(["text", "json"])
_LOG_LEVELS = click.Choice(["debug", "info", "warning", "error"])
_LISTEN = "Serve /healthz, /readyz and /metrics at this address. Without a host, it listens on loopback."

output = option("-o", "--output", type=_FORMS, default="table", help="Print a table for people, or JSON for scripts.")
show_all = option("--all", "show_all", is_flag=True, help="Print long lists in full.")
at = point(
    "--at",
    "Use the state at this point: a session number, an RFC 3339 time, a time of day in UTC such as 03:12, or a time "
    "ago such as -2h. The default is the end of the log.",
)
span = _group(
    point(
        "--since",
        "Start at this point: a session number, an RFC 3339 time, a time of day in UTC such as 03:12, or a time ago "
        "such as -2h. The default is the start of the log.",
    ),
    point("--until", "Stop after this session or time. The default is the end of the log."),
)
redis = _group(
    option(
        "--redis",
        metavar="URL",
        help="Use the Redis at this URL. The default is the private Redis that `tephra run` starts.",
    ),
    option(
        "--cluster",
        metavar="NAME",
        default="default",
        help="Use the log of this cluster. Several clusters can share one Redis.",
    ),
    option(
        "--data-dir",
        type=PATH,
        metavar="DIR",
        help="Use this folder for the archive segments and the private Redis. For `tephra run`, the default is "
        "$XDG_STATE_HOME/tephra or ~/.local/state/tephra. For other commands, it is the folder of the private Redis "
        "that was last started for the cluster.",
    ),
)
kubernetes = _group(
    option(
        "--kubeconfig",
        type=click.Path(readable=False),
        metavar="FILE",
        help="Use this kubeconfig. By default, Tephra tries $KUBECONFIG, then the pod's service account, then "
        "~/.kube/config.",
    ),
    option("--context", metavar="NAME", help="Use this context of the kubeconfig instead of its current one."),
)
engines = option(
    "--engine",
    "engines",
    type=PATH,
    metavar="PATH",
    multiple=True,
    help="Use the `tephra` command of another release to replay the sessions that were recorded by that release. "
    "You can repeat this option.",
)
source = _group(click.argument("archive", required=False, type=PATH), redis)
source_and_engines = _group(source, engines)
logging = _group(
    option("--log-format", type=_LOG_FORMATS, default="text", help="Write log messages in this format."),
    option("--log-level", type=_LOG_LEVELS, default="info", help="Log messages of this level and above."),
)
service = _group(option("--listen", metavar="HOST:PORT", help=_LISTEN), logging)
