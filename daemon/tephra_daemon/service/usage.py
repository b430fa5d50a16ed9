"""Reading what nodes really use from Prometheus, and logging it as a change."""

import base64
import http.client
import json
import math
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable

import structlog

from tephra_daemon.scheduler.framework.settings import MetricsSource
from tephra_events.errors import InputError, TephraError, UnreachableError
from tephra_events.model.changes import Put
from tephra_events.model.objects import NodeUsage
from tephra_events.model.times import SECOND_US
from tephra_events.redis_log.streams import Log

SOURCE = "usage"
DEFAULT_NODE_LABEL = "instance"

_TIMEOUT_S = 20
_POLL_EVERY_S = 0.5
_MOST_REPLY_BYTES = 64 * 2**20
# Idle time is divided by all counted time, and not by ten minutes, or a node that has just started would look busy.
_CPU = (
    '100 - 100 * sum by ({label}) (rate(node_cpu_seconds_total{{mode="idle"}}[10m])) '
    "/ sum by ({label}) (rate(node_cpu_seconds_total[10m]))"
)
_MEMORY = (
    "100 - 100 * avg by ({label}) "
    "(avg_over_time(node_memory_MemAvailable_bytes[10m]) / avg_over_time(node_memory_MemTotal_bytes[10m]))"
)

logger = structlog.get_logger()


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the password with it."""

    def redirect_request(self, *_: object) -> None:
        return None


class Prometheus:
    """A client that queries a Prometheus server for the nodes' CPU and memory usage."""

    def __init__(self, source: MetricsSource, node_label: str = DEFAULT_NODE_LABEL) -> None:
        """Raises InputError. The address is never quoted, since it may hold a password."""
        if not (node_label.isascii() and node_label.isidentifier()):
            raise InputError(f"{node_label[:60]!r} is not the name of a Prometheus label")
        try:
            url = urllib.parse.urlsplit(source.address)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("the address of Prometheus must be a URL such as http://prometheus:9090")
        self._label, self.host = node_label, url.netloc.rpartition("@")[2]
        self._url = f"{url.scheme}://{self.host}{url.path.rstrip('/')}/api/v1/query"
        self._headers = {}
        if url.username is not None:
            login = urllib.parse.unquote_to_bytes(f"{url.username}:{url.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        context = ssl.create_default_context()
        if not source.verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=context))

    def usage(self, now_us: int) -> NodeUsage:
        """Ten-minute averages of node_exporter's figures. Raises UnreachableError."""
        cpu, memory = (self._percents(query.format(label=self._label)) for query in (_CPU, _MEMORY))
        return NodeUsage(name="prometheus", measured_us=now_us, cpu=cpu, memory=memory)

    def _percents(self, query: str) -> dict[str, float]:
        request = urllib.request.Request(
            f"{self._url}?{urllib.parse.urlencode({'query': query})}", headers=self._headers
        )
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as reply:
                series = json.loads(reply.read(_MOST_REPLY_BYTES))["data"]["result"]
            values = {_node_name(found["metric"].get(self._label, "")): float(found["value"][1]) for found in series}
        except urllib.error.HTTPError as error:
            raise UnreachableError(f"Prometheus at {self.host} answers with status {error.code}") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", type(error).__name__)
            raise UnreachableError(f"cannot reach Prometheus at {self.host}: {cause}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise UnreachableError(f"{self.host} does not answer as Prometheus does") from None
        return {node: round(min(max(v, 0.0), 100.0), 1) for node, v in values.items() if node and math.isfinite(v)}


def _node_name(instance: str) -> str:
    """`instance` often ends in the exporter's port, and a node's name has no colon."""
    return instance.partition(":")[0]


def publish_usage(prometheus: Prometheus, log: Log) -> NodeUsage:
    usage = prometheus.usage(log.now_us())
    log.publish([Put(source=SOURCE, object=usage)])
    return usage


def poll(prometheus: Prometheus, log: Log, interval_us: int, stopping: threading.Event) -> None:
    """Log usage until stopped. After a failure, the last figures grow stale and stop counting."""
    last: object = None
    while not stopping.is_set():
        try:
            state: object = len(publish_usage(prometheus, log).cpu)
            if state != last:
                (logger.info if state else logger.warning)(
                    "usage is being logged", prometheus=prometheus.host, nodes=state
                )
        except TephraError as error:
            state = str(error)
            if state != last:
                logger.warning("usage could not be logged", cause=state)
        last = state
        stopping.wait(interval_us / SECOND_US)


def poll_as_configured(configured: Callable[[], MetricsSource | None], log: Log) -> None:
    """Poll whichever source is configured at the time, for ever. Each source gets a thread."""
    while True:
        source, stopping = configured(), threading.Event()
        if source:
            arguments = Prometheus(source), log, source.interval_us, stopping
            threading.Thread(target=poll, args=arguments, name=SOURCE, daemon=True).start()
        while configured() == source:
            time.sleep(_POLL_EVERY_S)
        stopping.set()
