"""tephra doctor"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log
from tephra_cli.exit_codes import CHECK_FAILED, UNREACHABLE
from tephra_cli.options import PATH, on_command_line, option
from tephra_cli.output import print_json

if TYPE_CHECKING:
    from tephra_events.redis_log.streams import Log


@options.parsed_by
def _namespace_and_name(given: str | None) -> str | None:
    if given is not None and not re.fullmatch(r"[a-z0-9][a-z0-9-]*/[a-z0-9][a-z0-9.-]*", given):
        raise ValueError("write it as NAMESPACE/NAME")
    return given


@click.command(epilog="Example: tephra doctor --service-account tephra/tephra-bridge --redis redis://localhost:6379")
@option(
    "--config", type=PATH, metavar="FILE", help="Check this scheduler configuration instead of the one in --config-map."
)
@option(
    "--config-map",
    metavar="NAMESPACE/NAME",
    callback=_namespace_and_name,
    help="Read the scheduler configuration from this ConfigMap. "
    "The default is volcano-system/volcano-scheduler-configmap.",
)
@options.kubernetes
@option(
    "--service-account",
    metavar="NAMESPACE/NAME",
    callback=_namespace_and_name,
    help="Check the permissions of this service account, which the bridge will use. "
    "The default is the kubeconfig's user.",
)
@option(
    "--act",
    is_flag=True,
    help="Report a missing permission that `tephra bridge --act` needs as an error instead of a warning. "
    "The command still changes nothing.",
)
@options.redis
@options.output
def doctor(redis: str | None, cluster: str, data_dir: Path | None, output: str, **given: Any) -> None:
    """Check whether Tephra could take over a cluster.

    It checks the configuration, permissions, CRDs, queues, waiting pods and Redis, and says what to do about each
    finding. It changes nothing. The exit status is 3 if a check could not be made, or else 1 if a check found an error.
    """
    import asyncio

    from tephra_cli.render.findings import print_findings
    from tephra_daemon.doctor.examine import Request, examine
    from tephra_daemon.doctor.findings import Level

    if on_command_line("config_map"):
        if on_command_line("config"):
            raise click.UsageError("give --config or --config-map, not both")
        given["config"] = None  # it may be set by TEPHRA_CONFIG
    findings = asyncio.run(examine(Request(**given), _log_if_any(redis, cluster, data_dir)))
    if output == "json":
        print_json(findings)
    else:
        print_findings(findings)
    levels = {finding.level for finding in findings}
    if levels & {Level.UNREACHABLE, Level.ERROR}:
        raise SystemExit(UNREACHABLE if Level.UNREACHABLE in levels else CHECK_FAILED)


def _log_if_any(redis: str | None, cluster: str, data_dir: Path | None) -> "Log | None":
    """Before an install there is no Redis yet, so a private one is neither waited for nor started."""
    from tephra_daemon.service.local_redis.locations import remembered_data_dir, socket_path
    from tephra_events.redis_log.streams import check_cluster_name

    check_cluster_name(cluster)
    if redis is None and not socket_path(data_dir or remembered_data_dir(cluster)).exists():
        return None
    return open_log(redis, cluster, data_dir)
