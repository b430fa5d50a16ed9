"""tephra usage"""

from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log
from tephra_cli.options import option
from tephra_cli.output import write_lines
from tephra_events.text import counted


@click.command(epilog="Example: tephra usage --prometheus http://prometheus:9090")
@option("--prometheus", metavar="URL", required=True, help="The Prometheus that scrapes node_exporter.")
@option("--node-label", metavar="LABEL", default="instance", show_default=True, help="The label that names the node.")
@option("--interval", metavar="DURATION", default="30s", show_default=True, help="How often to ask.")
@option("--insecure", is_flag=True, help="Accept any certificate.")
@option("--once", is_flag=True, help="Log one reading, and end.")
@options.redis
def usage(prometheus: str, node_label: str, interval: str, insecure: bool, once: bool, **connection: Any) -> None:
    """Log what nodes really use. The usage and rescheduling plugins read it."""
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
