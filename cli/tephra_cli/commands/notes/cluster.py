"""Notes on the cluster as `tephra schedule` leaves it."""

from tephra_cli.commands.notes.dra_and_numa import note_dra_and_numa
from tephra_cli.commands.notes.lists import short_list
from tephra_cli.commands.notes.objects import note_unmanaged
from tephra_cli.commands.notes.shared_gpus import note_unshared, note_untracked_pods, note_unusable_inventories
from tephra_cli.output import note
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.framework.settings import Config
from tephra_events.model.decisions import Evict
from tephra_events.model.objects import ConfigMap
from tephra_events.model.times import SECOND_US, format_time
from tephra_replay.coming_moves import coming_moves


def note_surprises(cluster: Cluster, config: Config) -> None:
    if not cluster.table.size:
        note("the cluster has no nodes; add some, for example from `kubectl get nodes -o yaml`")
    if missing := sorted(name for name, queue in cluster.queues.items() if not queue.spec):
        note(f"jobs name queues that do not exist: {short_list(missing)}")
    named = {job.group.priority_class for job in cluster.jobs.values() if job.group}
    if unknown := sorted(name for name in named - set(cluster.priority_classes) if name):
        note(f"jobs get the default priority, since their PriorityClass does not exist: {short_list(unknown)}")
    children = sorted(name for name, q in cluster.queues.items() if q.spec and q.spec.parent not in ("", "root"))
    if children and not config.has_queue_tree:
        note(f"spec.parent has no effect on {short_list(children)}: the capacity plugin needs enableHierarchy")
    pods = (task.pod for task in cluster.tasks.values() if task.job is None)
    note_unmanaged(pods, cluster.settings.scheduler_names)
    note_unshared([*cluster.objects(ConfigMap).values(), *(t.pod for t in cluster.tasks.values())], cluster.settings)
    note_unusable_inventories(cluster)
    note_untracked_pods(cluster)
    note_dra_and_numa(cluster)


def note_coming_moves(engine: Engine) -> None:
    """The clock stands still here, so no job's wait becomes long enough by itself."""
    if moves := [d for d in next(coming_moves(engine), ()) if isinstance(d, Evict)]:
        texts = [f"{move.pod} from {move.node} to {move.destination} for {move.for_job}" for move in moves]
        later = format_time(moves[0].time_us + SECOND_US - 1)  # it prints whole seconds
        note(f"if nothing changes, at {later} defragment moves {short_list(texts)}")
