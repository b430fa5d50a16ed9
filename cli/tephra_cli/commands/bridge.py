"""tephra bridge"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_history, open_log
from tephra_cli.options import on_command_line, option
from tephra_cli.output import print_answer


@click.group(invoke_without_command=True, epilog="Example: tephra bridge --redis redis://localhost:6379 --act")
@options.redis
@options.kubernetes
@option(
    "--act",
    is_flag=True,
    help="Bind and evict pods, and write statuses. Without this option, the bridge only observes.",
)
@options.count("--qps", 1, 100_000, "Send at most N requests a second to the API server.", default=2000)
@options.duration(
    "--reconcile-every", "10m", "Compare the cluster with the log this often, and correct any differences.", least="1s"
)
@options.duration(
    "--handshake-timeout",
    "1m",
    "Wait at most this long for a node's GPU device plugin to serve one pod, before binding the next pod to that node.",
    least="1s",
)
@option(
    "--volcano-namespace",
    metavar="NAME",
    default="volcano-system",
    help="Look in this namespace for a Volcano scheduler that is still running.",
)
@option(
    "--allow-other-scheduler", is_flag=True, help="Act even if another scheduler seems to be scheduling the same pods."
)
@options.service
@click.pass_context
def bridge(invocation: click.Context, /, **given: Any) -> None:
    """Connect a Kubernetes cluster to the scheduler.

    The bridge writes the cluster's objects to the log that `tephra run` reads. With --act, it also carries out the
    scheduler's decisions. Without --act it runs a trial, and writes nothing to Kubernetes.
    """
    if invocation.invoked_subcommand is None:
        _run(**given)
    elif any(map(on_command_line, given)):
        raise click.UsageError(f"put the options after `{invocation.invoked_subcommand}`")


def _run(redis: str | None, cluster: str, data_dir: Path | None, listen: str | None, **given: Any) -> None:
    import uvloop

    from tephra_daemon.kube import metrics
    from tephra_daemon.kube.bridge import Bridge
    from tephra_daemon.kube.client.credentials import Credentials
    from tephra_daemon.kube.leadership import Options
    from tephra_daemon.service.process.logs import configure_logging
    from tephra_daemon.service.process.probes import serving_probes
    from tephra_events.model.times import SECOND_US

    configure_logging(given["log_format"], given["log_level"])
    settings = Options(
        act=given["act"],
        requests_per_second=given["qps"],
        reconcile_every_s=given["reconcile_every"] / SECOND_US,
        handshake_timeout_s=given["handshake_timeout"] / SECOND_US,
        volcano_namespace=given["volcano_namespace"],
        allow_other_scheduler=given["allow_other_scheduler"],
    )
    credentials = Credentials(given["kubeconfig"], given["context"])
    running = Bridge(open_log(redis, cluster, data_dir), credentials, settings)
    ready, alive = (lambda: running.ready), (lambda: running.alive)
    with serving_probes(listen, ready, alive=alive, metrics=metrics.render) if listen else nullcontext():
        uvloop.run(running.run())


@bridge.command(epilog="Example: tephra bridge report --redis redis://localhost:6379")
@options.source
@options.duration("--margin", "10s", "Treat two start times as equal if they differ by at most this much.")
@options.output
def report(margin: int, output: str, **source: Any) -> None:
    """Compare Tephra with the scheduler that it watched in a trial.

    It reads ARCHIVE, which is an archive file or a folder of archive segments. Without ARCHIVE, it reads the log in
    Redis.
    """
    from tephra_cli.render.trial import trial_parts
    from tephra_replay import trial

    found = trial.report(open_history(**source), margin)
    print_answer(output, found, trial_parts(found))
