"""tephra bridge"""

from pathlib import Path
from typing import Any

import click

from tephra_daemon.cli.options import PATH, open_log, option, output_option, redis_options


@click.group(invoke_without_command=True, epilog="Example: tephra bridge --redis redis://localhost:6379 --act")
@redis_options
@option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, else the pod's account, else ~/.kube/config.")
@option("--context", metavar="NAME", help="The kubeconfig's context. Default: its current one.")
@option("--act", is_flag=True, help="Bind and evict pods, and write statuses. Without it, only observe.")
@option(
    "--qps",
    type=click.IntRange(1, 100_000),
    metavar="N",
    default=2000,
    show_default=True,
    help="The most requests a second to the API server.",
)
@option("--reconcile-every", metavar="DURATION", default="10m", show_default=True, help="How often drift is mended.")
@option(
    "--volume-timeout", metavar="DURATION", default="10m", show_default=True, help="How long a bind waits for claims."
)
@option("--listen", metavar="HOST:PORT", help="Serve /healthz and /readyz here. With no host, on loopback.")
@option("--log-format", type=click.Choice(["text", "json"]), default="text", help="How the bridge's log is written.")
@option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    help="The least that is logged.",
)
@click.pass_context
def bridge(invocation: click.Context, /, **given: Any) -> None:
    """Connect a Kubernetes cluster to the log that `tephra run` serves.

    Without --act this is a trial: nothing is written to Kubernetes, and no decision is ever carried out.
    """
    if invocation.invoked_subcommand is None:
        _run(**given)
    elif any(invocation.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE for name in given):
        raise click.UsageError(f"put the options after `{invocation.invoked_subcommand}`")


def _run(
    kubeconfig: str | None,
    context: str | None,
    act: bool,
    qps: int,
    reconcile_every: str,
    volume_timeout: str,
    listen: str | None,
    log_format: str,
    log_level: str,
    **where: Any,
) -> None:
    import asyncio
    from contextlib import nullcontext

    from tephra_daemon.kube.bridge import Bridge
    from tephra_daemon.kube.credentials import Credentials
    from tephra_daemon.kube.term import Options
    from tephra_daemon.service.logs import configure_logging
    from tephra_daemon.service.probes import serving_probes
    from tephra_events.times import SECOND_US

    configure_logging(log_format, log_level)
    options = Options(
        act=act,
        requests_per_second=qps,
        reconcile_every_s=_duration_us("--reconcile-every", reconcile_every, SECOND_US) / SECOND_US,
        volume_timeout_s=_duration_us("--volume-timeout", volume_timeout, SECOND_US) / SECOND_US,
    )
    credentials = Credentials(kubeconfig, context)
    running = Bridge(open_log(**where), credentials, options)
    with serving_probes(listen, lambda: running.ready) if listen else nullcontext():
        asyncio.run(running.run())


@bridge.command(epilog="Example: tephra bridge report --redis redis://localhost:6379")
@click.argument("archive", required=False, type=PATH)
@redis_options
@option(
    "--margin",
    metavar="DURATION",
    default="10s",
    show_default=True,
    help="Starts this close together count as the same.",
)
@output_option
def report(archive: Path | None, margin: str, output: str, **where: Any) -> None:
    """Say where Tephra would have differed from the scheduler that it watched in a trial."""
    from tephra_daemon.cli.options import open_history
    from tephra_daemon.cli.trial_report import print_report
    from tephra_daemon.kube import trial

    margin_us = _duration_us("--margin", margin, 0)
    print_report(trial.report(open_history(archive, where), margin_us), output)


def _duration_us(name: str, text: str, least_us: int) -> int:
    from tephra_events.errors import InputError
    from tephra_events.times import SECOND_US, parse_duration

    try:
        duration_us = parse_duration(text)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    if duration_us < least_us:
        raise InputError(f"{name}: must be at least {least_us // SECOND_US}s")
    return duration_us
