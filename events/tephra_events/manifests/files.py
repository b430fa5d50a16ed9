"""Manifest files to objects."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests.annotation_slips import annotation_slips
from tephra_events.manifests.cards import CONFIG_KEY
from tephra_events.manifests.configs import GivenConfig, config_key
from tephra_events.manifests.convert import convert, to_object
from tephra_events.manifests.documents import files_in, items_in, parse_documents, place_of, read_documents
from tephra_events.manifests.dra.pod_claims import with_implied_claims
from tephra_events.manifests.expansion import Dependents, expand, expansion_notes
from tephra_events.manifests.metadata import owner_of
from tephra_events.manifests.names import manifests_named
from tephra_events.manifests.other_groups import joined_with_pods
from tephra_events.manifests.owners import Owner, OwnerReference, owner_kind, owner_reference, to_owner, under_owner
from tephra_events.manifests.typos import check_typos, dropped_guarantees
from tephra_events.manifests.workloads import Workload, to_workload
from tephra_events.model.kinds import KINDS, Kind
from tephra_events.model.objects import AnyObject, Pod

_OBJECTS_PER_REPORT = 1000
# To delete an object, its kind and metadata are enough. These stand in for what else its conversion insists on.
_REQUIRED_FIELDS: dict[str, dict[str, Any]] = {
    "ConfigMap": {"data": {CONFIG_KEY: ""}},
    "HyperNode": {"spec": {"tier": 0}},
    "NodeUsage": {"measuredAt": "1970-01-01T00:00:00Z"},
    "PodGroup": {"spec": {"schedulingPolicy": {"basic": {}}}},
    "ResourceSlice": {"spec": {"driver": "any", "pool": {"name": "any"}, "allNodes": True}},
}


@dataclass
class Manifests:
    """The objects, workloads and configurations that were read from some files."""

    objects: list[AnyObject] = field(default_factory=list)
    """In the order of the files, with each workload's pods in its place."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many objects were of a kind that scheduling does not read."""
    empty: list[Path] = field(default_factory=list)
    """Files with no document at all, as a failed export leaves."""
    workloads: list[Workload] = field(default_factory=list)
    unexpanded: int = 0
    """How many of the workloads made nothing, since the files have their pods or ReplicaSets."""
    configs: list[GivenConfig] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Notes for the user: about fields and annotations that were ignored, and about how workloads were expanded."""


def read_manifests(
    paths: Iterable[Path | str],
    *,
    configs: bool = False,
    to_delete: bool = False,
    namespace: str | None = None,
    recursive: bool = False,
    progress: Callable[[str, float], None] = lambda _step, _part: None,
) -> Manifests:
    """Read files and folders in order, and expand workloads. Raises InputError, naming the file, object and field.

    With `configs`, scheduler configurations are collected. With `to_delete`, a kind and a name are enough.
    `namespace` is for the objects that give none, and one that gives another is refused. With `recursive`, the folders
    within a folder are read too. `progress` is told now and then of the step and the part of it that is done.
    """
    loader = _Loader(configs, to_delete, namespace)
    for path in paths:
        for file in files_in(Path(path), recursive=recursive):
            loader.read(file, progress)
    return loader.finish(progress)


def parse_manifests(content: bytes, place: str) -> Manifests:
    """As `read_manifests`, for the content of one file that errors call `place`."""
    loader = _Loader(configs=False, to_delete=False)
    loader.take_all(parse_documents(content, place), place, lambda _step, _part: None)
    return loader.finish(lambda _step, _part: None)


def read_names(words: Sequence[str], namespace: str | None) -> Manifests:
    """What is to be deleted, from `KIND NAME...` or `KIND/NAME...`. Raises InputError."""
    loader = _Loader(configs=False, to_delete=True)
    for manifest in manifests_named(words, namespace):
        loader.take(manifest, "the command line")
    return loader.finish(lambda _step, _part: None)


def object_in_file(manifest: object) -> AnyObject | None:
    """As `to_object`, but a pod's templates are used as its claims, as when a file is read."""
    found = to_object(manifest)
    return with_implied_claims(found) if isinstance(found, Pod) else found


class _Loader:
    """One pass over the files of a call, which collects their `Manifests`."""

    def __init__(self, configs: bool, to_delete: bool, namespace: str | None = None) -> None:
        self._takes_configs, self._to_delete, self._namespace = configs, to_delete, namespace
        self._found = Manifests()
        self._workloads: dict[tuple[type, str, str], tuple[int, Workload]] = {}
        """Each workload with the number of objects before it. Of two with the same name, the later counts."""
        self._dependents: Dependents = {}
        self._generated: Counter[str] = Counter()
        self._slips: set[str] = set()
        self._owners: dict[tuple[Kind | None, str], Owner] = {}
        self._owned: list[tuple[int, Pod, OwnerReference]] = []
        """The given pods that may take something from their owner, each with its index among the objects."""

    def read(self, file: Path, progress: Callable[[str, float], None]) -> None:
        place = place_of(file)
        documents = read_documents(file, partial(progress, f"parsing {place}"))
        if not documents:
            self._found.empty.append(file)
        self.take_all(documents, place, progress)

    def take_all(self, documents: Iterable[Any], place: str, progress: Callable[[str, float], None]) -> None:
        items = items_in(documents, place)
        for index, item in enumerate(items):
            if not index % _OBJECTS_PER_REPORT:
                progress(f"reading {place}", index / len(items))
            try:
                self.take(item, place)
            except InputError as error:
                raise InputError(f"{place}: {_title(item, f'object {index + 1}')}: {error}") from None

    def finish(self, progress: Callable[[str, float], None]) -> Manifests:
        self._join_owners_and_pods()
        found, placed = self._found, sorted(self._workloads.values(), key=lambda pair: pair[0])
        found.workloads = [workload for _, workload in placed]
        if whole := [workload for workload in found.workloads if self._is_expandable(workload)]:
            found.unexpanded = expand(whole, found.objects, self._dependents, partial(progress, "expanding workloads"))
            given, found.objects, start = found.objects, [], 0
            for end, workload in placed:
                found.objects += given[start:end] + workload.objects
                start = end
            found.objects += given[start:]
            found.notes += expansion_notes(whole)
        found.objects = joined_with_pods(found.objects)
        return found

    def take(self, manifest: object, place: str) -> None:
        if isinstance(manifest, str):
            raise InputError("expected a map, got text; if this is from kubectl get, add -o yaml")
        if not isinstance(manifest, dict):
            raise InputError("expected a map, got a single value")
        item = self._with_defaults(Fields(manifest))
        kind = item.text("kind")
        if self._namespace and kind and (kind not in KINDS or KINDS[kind].namespaced):
            item = _in_namespace(item, self._namespace)
        if self._takes_configs and kind in ("", "ConfigMap") and self._take_config(item, place):
            return
        found = convert(item, kind)
        if found:
            check_typos(item, kind)
            self._add_object(found, item.map("metadata"))
        if found and kind == "Queue" and not self._to_delete:
            self._note_dropped(item, place)
        if not self._to_delete:
            self._note_slips(manifest, kind, place)
        if found and kind in ("Pod", "PodGroup"):
            return
        workload = to_workload(item, place)
        self._add_owner(item, kind)
        if workload and (self._to_delete or self._is_expandable(workload)):
            self._add_workload(workload)
        elif not found:
            self._found.skipped[kind] += 1

    def _add_object(self, found: AnyObject, metadata: Fields) -> None:
        if isinstance(found, Pod):
            found = with_implied_claims(found)
            if reference := owner_reference(found, metadata):
                self._owned.append((len(self._found.objects), found, reference))
        elif found.kind in ("PodGroup", "ReplicaSet") and (owner := owner_of(metadata)):
            self._dependents[found.kind, found.key.partition("/")[0], owner] = found.name
        self._found.objects.append(found)

    def _note_dropped(self, queue: Fields, place: str) -> None:
        for key in dropped_guarantees(queue):
            where = f"{place}: {_title(queue.raw, 'Queue')}: spec.guarantee.{key[:300]}"
            self._found.notes.append(f"{where} is dropped, as by the API server; put it under guarantee.resource")

    def _note_slips(self, manifest: dict[str, Any], kind: str, place: str) -> None:
        """Note each mistaken annotation once, since all the pods of an export may have it."""
        for slip in annotation_slips(manifest, kind):
            if slip not in self._slips:
                self._slips.add(slip)
                self._found.notes.append(f"{place}: {_title(manifest, kind[:100])}: {slip}")

    def _add_workload(self, workload: Workload) -> None:
        self._workloads[type(workload), workload.namespace, workload.owner] = len(self._found.objects), workload

    def _add_owner(self, item: Fields, name: str) -> None:
        has_tasks = name == "Job" and item.map("spec").has("tasks")
        if kind := owner_kind(item.text("apiVersion"), name, has_tasks=has_tasks):
            owner = to_owner(kind, item)
            self._owners[kind, owner.key] = owner

    def _join_owners_and_pods(self) -> None:
        """An export has a workload's real pods, before or after the workload."""
        for index, pod, reference in self._owned:
            owner = self._owners.get((reference.kind, reference.key))
            self._found.objects[index] = under_owner(pod, reference, owner)

    def _is_expandable(self, workload: Workload) -> bool:
        if workload.has_template:
            return True
        return workload.needs_template and not self._to_delete  # its expansion says what it lacks

    def _with_defaults(self, item: Fields) -> Fields:
        if self._to_delete:
            item = Fields({**_REQUIRED_FIELDS.get(item.text("kind"), {}), **item.raw})
        metadata = item.raw.get("metadata")
        if isinstance(metadata, dict) and "generateName" in metadata and not metadata.get("name"):
            prefix = item.map("metadata").required_text("generateName")
            self._generated[prefix] += 1
            return Fields({**item.raw, "metadata": metadata | {"name": f"{prefix}{self._generated[prefix]}"}})
        return item

    def _take_config(self, item: Fields, place: str) -> bool:
        if not item.has("kind") and (item.has("actions") or item.has("tiers")):
            self._found.configs.append(GivenConfig(place, item.raw))
        elif item.has("kind") and (key := config_key(item)):
            where = f"{place}: {_title(item.raw, 'ConfigMap')}: data.{key}"
            self._found.configs.append(GivenConfig(where, item.map("data").text(key)))
        else:
            return False
        return True


def _in_namespace(item: Fields, namespace: str) -> Fields:
    metadata = item.map("metadata")
    if (own := metadata.text("namespace")) not in ("", namespace):
        metadata.fail("namespace", f"is {own[:100]!r}, but --namespace is {namespace!r}; give only one of the two")
    return Fields({**item.raw, "metadata": {**metadata.raw, "namespace": namespace}})


def _title(item: object, unnamed: str) -> str:
    """How a message names the item. `unnamed` is for one whose name cannot be read."""
    try:
        fields = Fields(item)
        metadata = fields.map("metadata")
        name = "/".join(filter(None, (metadata.text("namespace"), metadata.required_text("name"))))
        return f"{fields.text('kind', 'object')[:100]} {name[:200]}"
    except InputError:
        return unnamed
