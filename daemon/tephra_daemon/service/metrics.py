"""The daemon's Prometheus metrics. Their names are public. None has a series for each job, pod or GPU."""

import collections
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric

from tephra_daemon.engine import Engine, Outcome
from tephra_daemon.scheduler.plugins.python_plugin import PluginError
from tephra_daemon.scheduler.session.queue_shares import QueueShare, queue_shares
from tephra_daemon.service.card_states import CardState, CardTotals, card_totals
from tephra_daemon.service.log.health import Health
from tephra_daemon.service.queue_uses import QueueUse, queue_uses
from tephra_events.model.decisions import Decision
from tephra_events.model.quantity import CPU

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

Series = Iterable[tuple[Sequence[str], float]]


class Metrics:
    """The daemon's metrics registry. The main loop writes, and the HTTP thread reads."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.health: Health | None = None
        self._queue_shares: Sequence[QueueShare] = ()
        self._queue_uses: Sequence[QueueUse] = ()
        self._waiting: Mapping[str, int] = {}
        self._cards: CardTotals | None = None
        self.unsafe_settings: Sequence[str] = ()
        gauge = partial(Gauge, namespace="tephra", registry=registry)
        counter = partial(Counter, namespace="tephra", registry=registry)
        histogram = partial(Histogram, namespace="tephra", unit="seconds", buckets=_SECONDS, registry=registry)
        self.leader = gauge("leader", "This is 1 while this daemon is the leader.")
        self.redis_up = gauge("redis_up", "This is 1 while this daemon can reach Redis.")
        self.redis_full = gauge("redis_full", "This is 1 while Redis is too full to commit a session.")
        self.replicas_short = gauge(
            "replicas_short",
            "This is 1 while a commit waits for Redis replicas.",
        )
        self.held = gauge(
            "held_sources",
            "The number of sources that are pausing scheduling with an unfinished sync or batch, or with a lost watch.",
        )
        self.config_valid = gauge("config_valid", "This is 0 while the --config file is invalid, and 1 otherwise.")
        self.retention_failing = gauge("retention_failing", "This is 1 while the log cannot be archived or trimmed.")
        self.archive_bytes = gauge("archive_bytes", "The size of this daemon's archive segments on disk.")
        self.terms = counter("terms", "The number of times that this daemon has become the leader.")
        self.losses = counter("log_losses", "The number of times that Redis was found to have lost log entries.")
        self.keys_lost = counter("keys_lost", "The number of lost Redis keys that this daemon has restored.")
        self.newer_format = gauge(
            "newer_format", "This is 1 while this daemon is stopped at a log entry whose format is too new for it."
        )
        self.redated = counter(
            "changes_redated",
            "The number of changes that this daemon gave a new stream id, because their id was in the future.",
        )
        self.abandoned = counter(
            "sources_abandoned",
            "The number of times that this daemon gave up waiting for a source after --sync-timeout.",
        )
        self._changes = counter("changes", "The number of changes in the sessions that this daemon committed.")
        self._skipped = counter("changes_skipped", "The number of changes that this daemon skipped as malformed.")
        self._decisions = counter("decisions", "The number of decisions that this daemon committed.", ["type"])
        self._faults = counter("faults", "The number of attempts that were rolled back after a bug in Tephra.")
        self._plugin_failures = counter(
            "plugin_failures",
            "The number of failures of Python plugins. A session counts each combination of plugin, hook and error "
            "type once.",
        )
        self.plugins_missing = gauge(
            "plugins_missing", "The number of configured Python plugins that this daemon cannot load."
        )
        self._deferred = gauge("searches_deferred", "The number of searches that the last session left to the next.")
        self._behind_since_s: float | None = None
        behind = gauge("searches_behind_seconds", "The time for which every session has had to defer searches.")
        behind.set_function(lambda: 0 if (since_s := self._behind_since_s) is None else time.monotonic() - since_s)
        self._backoffs = counter("search_backoffs", "The number of expensive searches that failed and backed off.")
        self._session_s = histogram("session", "The time that a session takes to make its decisions.")
        self._latency_s = histogram(
            "change_to_decision",
            "The time from a session's oldest change reaching Redis until the session is committed.",
        )
        for kind in get_args(Decision):
            self._decisions.labels(kind.__name__)
        ProcessCollector(registry=registry)
        registry.register(self)

    def render(self) -> bytes:
        return generate_latest(self.registry)

    def observe_session(
        self, outcome: Outcome, counts: Mapping[str, int], took_s: float, waited_s: float | None
    ) -> None:
        self._changes.inc(outcome.closed.change_count)
        self._skipped.inc(outcome.closed.skipped_count)
        for fault in outcome.faults:
            (self._plugin_failures if isinstance(fault.error, PluginError) else self._faults).inc()
        for kind, count in counts.items():
            self._decisions.labels(kind).inc(count)
        self._backoffs.inc(len(outcome.closed.search_backoffs))
        self.observe_deferred(outcome.closed.searches_deferred)
        self._session_s.observe(took_s)
        if waited_s is not None:
            self._latency_s.observe(waited_s)

    def observe_deferred(self, searches: int) -> None:
        self._deferred.set(searches)
        self._behind_since_s = (self._behind_since_s or time.monotonic()) if searches else None

    def observe_cluster(self, engine: Engine) -> None:
        session = engine.survey()
        self._queue_shares, self._queue_uses = queue_shares(session), queue_uses(session, session.now_us)
        self._waiting = collections.Counter(job.reason for job in engine.cluster.waiting if job.reason)
        self._cards = card_totals(engine.cluster)

    def collect(self) -> Iterator[Metric]:
        waiting = (([reason], count) for reason, count in self._waiting.items())
        yield _family("waiting_jobs", "The number of waiting jobs, by reason code.", ["reason"], waiting)
        unsafe_settings = (([setting], 1) for setting in self.unsafe_settings)
        yield _family(
            "redis_unsafe",
            "This is 1 for each Redis setting that can lose log entries.",
            ["setting"],
            unsafe_settings,
        )
        yield from _queue_families(self._queue_shares)
        yield from _use_families(self._queue_uses)
        yield from _card_families(self._cards)
        if health := self.health:
            yield from _log_families(health)


def _family(name: str, text: str, labels: Sequence[str], series: Series) -> Metric:
    family = GaugeMetricFamily(f"tephra_{name}", text, labels=labels)
    for values, value in series:
        family.add_metric(values, value)
    return family


def _queue_families(queues: Sequence[QueueShare]) -> Iterator[Metric]:
    shares = (([s.queue], s.share) for s in queues if s.share is not None)
    yield _family(
        "queue_share",
        "A queue's allocated amount divided by its deserved amount, for the resource where this ratio is highest.",
        ["queue"],
        shares,
    )
    for figure, verb in (("allocated", "has allocated"), ("deserved", "deserves"), ("requested", "requests")):
        series = (
            ([share.queue, resource], getattr(share, figure).get(resource, 0) / (1000 if resource == CPU else 1))
            for share in queues
            for resource in {**share.requested, **share.deserved}
        )
        yield _family(
            f"queue_{figure}",
            f"The amount that a queue {verb}, in cores, bytes or units.",
            ["queue", "resource"],
            series,
        )


def _use_families(uses: Sequence[QueueUse]) -> Iterator[Metric]:
    """They have no series without fairshare."""
    hours = (([use.queue, use.resource], use.hours) for use in uses)
    text = "A queue's decayed past usage under fairshare, in core-hours, byte-hours or unit-hours."
    yield _family("queue_past_use", text, ["queue", "resource"], hours)
    factors = (([use.queue], use.factor) for use in uses if use.factor is not None)
    yield _family(
        "queue_shift_factor",
        "The factor by which past usage shifts a queue's share. A factor of 1 is no shift.",
        ["queue"],
        factors,
    )


def _card_families(totals: CardTotals | None) -> Iterator[Metric]:
    """They have no series unless GPUs are shared."""
    cards, free_memory, invalid_nodes = totals or (collections.Counter(), collections.Counter(), 0)
    states = get_args(CardState) if totals else ()
    for name, text, by_state in (
        ("gpu_cards", "The number of shared GPUs in each state.", cards),
        (
            "gpu_card_memory_free",
            "The free memory of shared GPUs, in the units of the nodes' inventories.",
            free_memory,
        ),
    ):
        yield _family(name, text, ["state"], (([state], by_state[state]) for state in states))
    yield _family(
        "gpu_invalid_nodes",
        "The number of nodes whose GPU inventory or MIG geometries cannot be read.",
        [],
        [([], invalid_nodes)] if totals else [],
    )


def _log_families(health: Health) -> Iterator[Metric]:
    for name, text, value in (
        ("lag_seconds", "The age of the oldest change that no session has processed yet.", health.lag_s),
        (
            "ids_ahead_seconds",
            "The time by which the newest change's stream id is ahead of Redis's clock.",
            health.ids_ahead_s,
        ),
        ("last_session", "The number of the last session in the log.", health.session),
        ("log_bytes", "The Redis memory that the streams and checkpoints use.", health.memory_bytes),
    ):
        yield _family(name, text, [], [([], value)])
    for name, text, field in (
        ("lag_sessions", "The number of sessions that a consumer has not read yet.", "lag_sessions"),
        ("pending", "The number of decisions that a consumer group has read but not acknowledged.", "pending"),
        ("dead_letters", "The number of entries in a consumer group's dead-letter stream.", "dead"),
    ):
        series = (([reader.name, reader.kind], getattr(reader, field)) for reader in health.readers)
        yield _family(f"consumer_{name}", text, ["consumer", "kind"], series)
