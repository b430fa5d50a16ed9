"""Each node's candidates. They follow from the watch alone, so a new bridge knows as much as the last one."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tephra_daemon.kube.client.resources import POD
from tephra_daemon.kube.watch.candidates import Candidate
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.model.kinds import Kind


@dataclass
class UnservedPod:
    """A candidate, and since when this bridge has seen it as it is. No other machine's clock is trusted."""

    key: str
    uid: str
    candidate: Candidate
    since_s: float
    given_up: bool = False


class UnservedPods:
    """An index of the cache. It calls `on_change` with each node whose candidates have changed."""

    def __init__(self, cache: InformerCache, on_change: Callable[[str], None]) -> None:
        self._cache, self._on_change = cache, on_change
        self._by_key: dict[str, UnservedPod] = {}
        self._by_node: dict[str, dict[str, UnservedPod]] = {}
        cache.listeners.append(self._note_update)
        for key in cache.objects[POD]:
            self._note_update(POD, key)

    def on(self, node: str) -> list[UnservedPod]:
        return list(self._by_node.get(node, {}).values())

    def _note_update(self, kind: Kind, key: str) -> None:
        if kind is not POD:
            return
        cached, known = self._cache.get(POD, key), self._by_key.get(key)
        if known and cached and (known.uid, known.candidate) == (cached.object.uid, cached.candidate):
            return
        if known:
            self._remove(known)
        if cached and cached.candidate:
            self._add(UnservedPod(key, cached.object.uid, cached.candidate, time.monotonic()))

    def _add(self, pod: UnservedPod) -> None:
        self._by_key[pod.key] = self._by_node.setdefault(pod.candidate.node, {})[pod.key] = pod
        self._on_change(pod.candidate.node)

    def _remove(self, pod: UnservedPod) -> None:
        node = pod.candidate.node
        del self._by_key[pod.key], self._by_node[node][pod.key]
        if not self._by_node[node]:
            del self._by_node[node]
        self._on_change(node)
