"""Notes on the objects of some manifests."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from tephra_cli.commands.notes.lists import short_list, such_as
from tephra_cli.output import note
from tephra_daemon.cache.settings import Settings
from tephra_events.folding.objects import is_ours
from tephra_events.model.objects import AnyObject, Node, Pod, PodGroup, Queue
from tephra_events.model.quantity import MEMORY, PODS


def note_likely_mistakes(objects: Sequence[AnyObject]) -> None:
    counts = Counter((found.kind, found.key) for found in objects)
    if repeated := [" ".join(key) for key, count in counts.items() if count > 1]:
        note(f"these objects are given more than once, and the last definition is used: {short_list(repeated)}")
    if tiny := [pod.key for pod in objects if isinstance(pod, Pod) and 0 < pod.requests.get(MEMORY, 0) < 1024]:
        note(f"these pods request less than 1Ki of memory (is 512m written for 512Mi?): {short_list(tiny)}")


def note_incomplete(objects: Sequence[AnyObject]) -> None:
    """Such objects are often meant as patches."""
    whole = "apply replaces whole objects, so start from `tephra get {} NAME -o yaml`"
    if pods := [pod.key for pod in objects if isinstance(pod, Pod) and not pod.images]:
        note(f"pods with no containers: {short_list(pods)}; {whole.format('pod')}")
    if nodes := [node.key for node in objects if isinstance(node, Node) and set(node.allocatable) == {PODS}]:
        note(f"nodes with no status.allocatable: {short_list(nodes)}; {whole.format('node')}")


def note_foreign(objects: Sequence[AnyObject], schedulers: Collection[str] | None) -> None:
    """`schedulers` is None if the cluster's were not read."""
    names = Settings().scheduler_names if schedulers is None else schedulers
    foreign = (pod for pod in objects if isinstance(pod, Pod) and not is_ours(pod, names))
    note_unmanaged(foreign, names, sure=schedulers is not None)


def note_unmanaged(foreign: Iterable[Pod], schedulers: Collection[str], *, sure: bool = True) -> None:
    """Name the pending pods that belong to another scheduler."""
    if waiting := [pod.key for pod in foreign if not pod.node and pod.phase == "Pending"]:
        which = such_as(waiting)
        cause = f"schedulerName is not {' or '.join(schedulers)}"
        note(f"{'Tephra' if sure else 'by default, Tephra'} does not schedule {which}: {cause}")


def note_missing(objects: Sequence[AnyObject], present: Sequence[AnyObject]) -> None:
    """Name the nodes and queues that jobs would wait for, since neither the files nor the cluster have them."""
    from tephra_daemon.cache.cluster import BUILT_IN_QUEUES  # it loads numpy, as reading `present` has done already

    if not any(isinstance(found, Node) for found in (*objects, *present)):
        note("the cluster has no nodes yet")
    queues = {"", *BUILT_IN_QUEUES, *(found.name for found in (*objects, *present) if isinstance(found, Queue))}
    if missing := sorted({found.queue for found in objects if isinstance(found, PodGroup)} - queues):
        note(f"jobs name queues that do not exist yet: {short_list(missing)}")
