"""tephra bridge"""

from pathlib import Path
from typing import Any

import click

from tephra_cli.options import (
    PATH,
    duration_option,
    open_history,
    open_log,
    option,
    output_option,
    redis_options,
    service_options,
)


@click.group(invoke_without_command=True, epilog="Example: tephra bridge --redis redis://localhost:6379 --act")
@redis_options
@option(
    "--kubeconfig",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Default: $KUBECONFIG, else the pod's account, else ~/.kube/config.",
)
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
@duration_option("--reconcile-every", "10m", "How often drift is looked for.", least="1s")
@service_options
@click.pass_context
def bridge(invocation: click.Context, /, **given: Any) -> None:
    """Connect a Kubernetes cluster to the log of `tephra run`.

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
    reconcile_every: int,
    listen: str | None,
    log_format: str,
    log_level: str,
    **where: Any,
) -> None:
    from contextlib import ExitStack

    import uvloop

    from tephra_daemon.kube import metrics
    from tephra_daemon.kube.bridge import Bridge
    from tephra_daemon.kube.client.credentials import Credentials
    from tephra_daemon.kube.term import Options
    from tephra_daemon.service.process.logs import configure_logging
    from tephra_daemon.service.process.probes import serving_probes
    from tephra_events.model.times import SECOND_US

    configure_logging(log_format, log_level)
    options = Options(act, qps, reconcile_every / SECOND_US)
    credentials = Credentials(kubeconfig, context)
    running = Bridge(open_log(**where), credentials, options)
    with ExitStack() as stack:
        if listen:
            stack.enter_context(
                serving_probes(listen, lambda: running.ready, alive=lambda: running.alive, metrics=metrics.render)
            )
        uvloop.run(running.run())


@bridge.command(epilog="Example: tephra bridge report --redis redis://localhost:6379")
@click.argument("archive", required=False, type=PATH)
@redis_options
@duration_option("--margin", "10s", "Starts this close together count as the same.")
@output_option
def report(archive: Path | None, margin: int, output: str, **where: Any) -> None:
    """Say where Tephra would have differed in a trial. It is compared with the scheduler that it watched."""
    from tephra_cli.render.trial import print_report
    from tephra_events.archives.archive import Archive
    from tephra_replay import trial

    if archive and click.get_current_context().get_parameter_source("redis") is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("give an ARCHIVE or --redis, not both")
    print_report(trial.report(Archive(archive) if archive else open_history(**where), margin), output)
