"""The join of coscheduling's and Kubernetes' PodGroups with their pods, which come by separate watches."""

from collections.abc import Collection, Mapping

from tephra_daemon.kube.client.resources import POD
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events.folding.objects import SCHEDULER_NAMES, is_ours, job_key
from tephra_events.manifests.group_names import split_name
from tephra_events.manifests.other_groups import MemberTerms, with_member_terms
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import Pod, PodGroup


class OtherGroups:
    """An index of Tephra's pods by the group of another API that they name.

    Other schedulers use these APIs too. So a group is logged only while it has such a pod, or it would use quota.
    """

    def __init__(self, objects: Mapping[Kind, Mapping[str, CachedObject]]) -> None:
        """`objects` is the cache's own map, which it keeps up to date."""
        self._objects = objects
        self._members: dict[str, dict[str, MemberTerms]] = {}
        self.scheduler_names: Collection[str] = SCHEDULER_NAMES

    def all(self) -> list[str]:
        return list(self._members)

    def serve(self, scheduler_names: Collection[str]) -> list[str]:
        """Index the pods of these schedulers from now on. Returns the keys of the groups that may have changed."""
        earlier, self._members, self.scheduler_names = self.all(), {}, scheduler_names
        for key, cached in self._objects[POD].items():
            self.update(key, None, cached)
        return list(dict.fromkeys((*earlier, *self._members)))

    def update(self, pod_key: str, earlier: CachedObject | None, cached: CachedObject | None) -> list[str]:
        """Returns the keys of the groups that may have changed."""
        old, new = self._membership(earlier), self._membership(cached)
        if old == new:
            return []
        if old:
            del self._members[old[0]][pod_key]
            if not self._members[old[0]]:
                del self._members[old[0]]
        if new:
            self._members.setdefault(new[0], {})[pod_key] = new[1]
        return [membership[0] for membership in (old, new) if membership]

    def joined(self, key: str, forbidden: Collection[Kind]) -> CachedObject | None:
        """The group with this logged key, as the log should have it."""
        (own_key, kind), members = split_name(key), self._members.get(key)
        if not (kind and members):
            return None
        if (cached := self._objects[kind].get(own_key)) and isinstance(cached.object, PodGroup):
            group = cached.object
        elif kind in forbidden:
            group = _placeholder(key, kind, min(members.values()))
        else:
            return None
        return CachedObject(with_member_terms(group, members.values()), "", {})

    def _membership(self, cached: CachedObject | None) -> tuple[str, MemberTerms] | None:
        pod = cached and cached.object
        if isinstance(pod, Pod) and split_name(pod.group)[1] and is_ours(pod, self.scheduler_names):
            return job_key(pod), MemberTerms.of(pod)
        return None


def _placeholder(key: str, kind: Kind, oldest: MemberTerms) -> PodGroup:
    """A stand-in for a group that the bridge may not read. Without it the pods would be told that it does not exist."""
    namespace, _, name = key.partition("/")
    cause = f"the minimum (the bridge may not list and watch {kind.plural}.{kind.group})"
    return PodGroup(namespace=namespace, name=name, uid="forbidden", created_us=oldest.created_us, unsupported=(cause,))
