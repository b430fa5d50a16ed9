"""A whole state as one file of manifests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import yaml
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tephra_events.errors import InputError
from tephra_events.manifests.files import object_in_file
from tephra_events.manifests.writers.objects import to_manifest
from tephra_events.manifests.writers.values import HOSTNAME, Manifest
from tephra_events.model.objects import AnyObject, ConfigMap, Node, Pod, PodGroup
from tephra_events.text import printable
from tephra_replay.devices.manifests import with_devices_written

_KIND_ORDER = ("Namespace", "PriorityClass", "Queue", "Node", "PodGroup")


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, _data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> Any:
    """Other YAML readers take more words for numbers and truth values than this writer does."""
    style = "|" if "\n" in text else "'" if re.fullmatch(r"[-+.]?[0-9][-+0-9a-fA-F._xo]*|[yYnN]", text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def current_objects(engine: Engine) -> list[AnyObject]:
    found = [with_unsettled_decisions(engine, stored.object) for stored in engine.store]
    found = with_devices_written(engine.cluster, found)
    return sorted(found, key=lambda one: _KIND_ORDER.index(one.kind) if one.kind in _KIND_ORDER else len(_KIND_ORDER))


def with_unsettled_decisions(engine: Engine, found: AnyObject) -> AnyObject:
    """With the decisions that are not yet settled written into it, as the cluster will report it."""
    if isinstance(found, PodGroup):
        return replace(found, phase=engine.cluster.jobs[found.key].phase)
    if not isinstance(found, Pod):
        return found
    task = engine.cluster.tasks[found.key]
    return replace(
        found,
        node=task.bind.node if task.bind else found.node,
        devices=task.bind.devices + task.bind.numa if task.bind else found.devices,
        nominated_node=task.reservation.node if task.reservation else found.nominated_node,
        terminating=found.terminating or task.eviction is not None,
    )


def with_config(objects: Iterable[AnyObject], config: Mapping[str, Any] | None) -> list[Manifest]:
    """The configuration comes first, as Volcano's ConfigMap, which `tephra schedule` takes from among its files."""
    text = yaml.dump(dict(config or HELM_DEFAULT), Dumper=_Dumper, sort_keys=False)
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "volcano-scheduler-configmap"}}
    return [head | {"data": {"volcano-scheduler.conf": text}}, *map(to_manifest, objects)]


def as_list(manifests: Sequence[Manifest], **more: object) -> Manifest:
    return {"apiVersion": "v1", "kind": "List", **more, "items": manifests}


def yaml_text(manifest: Manifest) -> str:
    """Control characters are written as escapes."""
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, width=120).rstrip("\n")


def to_yaml(manifests: Iterable[Manifest], comments: Sequence[str] = ()) -> Iterator[str]:
    """Piece by piece, each to be ended with a newline."""
    yield from (f"# {printable(comment)}" for comment in comments)
    for manifest in manifests:
        yield "---"
        yield yaml_text(manifest)


def read_back(found: AnyObject) -> AnyObject | None:
    """The object as its manifest gives it. None if the log's is one that no manifest may describe."""
    try:
        return object_in_file(to_manifest(found))
    except InputError:
        return None


def lossy_fields(objects: Iterable[AnyObject]) -> Counter[str]:
    """How many objects come back from their manifests with another value, by `Kind.field`."""
    return Counter(f"{found.kind}.{field}" for found in objects for field in _lost_fields(found))


def _lost_fields(found: AnyObject) -> list[str]:
    back = read_back(found)
    if back is None:
        return ["*"]
    # Every manifest has these, and giving them to an object that lacks them changes nothing that it matched before.
    if isinstance(found, Pod) and isinstance(back, Pod) and not found.images:
        back = replace(back, images=())
    if isinstance(found, Pod) and isinstance(back, Pod) and not any(one.container for one in found.devices):
        back = replace(back, devices=tuple(replace(one, container="") for one in back.devices))
    if isinstance(found, Pod):
        found = replace(found, preempted=False)  # no decision reads it
    if isinstance(found, Node):
        found = replace(found, labels={HOSTNAME: found.name, **found.labels})
    # That there is a fault comes back, and no decision reads its words.
    if isinstance(found, Node) and isinstance(back, Node) and found.cards_fault and back.cards_fault:
        back = replace(back, cards_fault=found.cards_fault)
    if isinstance(found, ConfigMap) and isinstance(back, ConfigMap) and found.fault and back.fault:
        back = replace(back, fault=found.fault)
    return [field for field in found.__struct_fields__ if getattr(found, field) != getattr(back, field)]
