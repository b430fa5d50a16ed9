"""tephra usage"""

from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log
from tephra_cli.options import option
from tephra_cli.output import write_lines
from tephra_events.text import counted


@click.command(epilog="Example: tephra usage --prometheus http://prometheus:9090")
@option(
    "--prometheus",
    metavar="URL",
    required=True,
    help="Query the Prometheus at this URL, which must scrape node_exporter.",
)
@option("--node-label", metavar="LABEL", default="instance", help="Take the node's name from this Prometheus label.")
@option("--interval", metavar="DURATION", default="30s", help="Query Prometheus this often.")
@option("--insecure", is_flag=True, help="Do not verify the TLS certificate of Prometheus.")
@option("--once", is_flag=True, help="Record one reading and exit.")
@options.redis
def usage(prometheus: str, node_label: str, interval: str, insecure: bool, once: bool, **connection: Any) -> None:
    """Record the real CPU and memory usage of the nodes.

    The readings come from Prometheus and go to the log, where the `usage` and `rescheduling` plugins read them.
    """
    import threading

    from tephra_daemon.scheduler.framework.settings import MetricsSource
    from tephra_daemon.service.process.logs import configure_logging
    from tephra_daemon.service.process.signals import stop_on_signals
    from tephra_daemon.service.usage import Prometheus, poll, publish_usage
    from tephra_events.fields import Fields

    interval_us = Fields({"--interval": interval}).duration("--interval", "30s")
    source, log = Prometheus(MetricsSource(prometheus, interval_us, not insecure), node_label), open_log(**connection)
    if once:
        nodes = counted(len(publish_usage(source, log).cpu), "node")
        write_lines([f"logged the usage of {nodes} (cluster {log.cluster})"])
        return
    configure_logging("text", "info")
    stopping = threading.Event()
    stop_on_signals(stopping.set)
    poll(source, log, interval_us, stopping)
