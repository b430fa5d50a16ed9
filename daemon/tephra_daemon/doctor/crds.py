"""The check of the CRDs. A cluster may lack any of them, so it says what each absence means."""

from collections.abc import Iterator

from tephra_daemon.doctor.findings import CRDS, Finding, Level
from tephra_daemon.doctor.snapshot import Snapshot
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import ALL_WATCHED, HYPER_NODE, NUMATOPOLOGY, POD_GROUP, QUEUE, TO_ACT
from tephra_daemon.scheduler.framework.settings import Config
from tephra_events.model.kinds import Kind

_GROUP_KINDS = [kind for kind in ALL_WATCHED if kind.name == POD_GROUP.name]
_READ_BY_PLUGIN = {"network-topology-aware": HYPER_NODE, "numa-aware": NUMATOPOLOGY}
_INSTALL = (
    "install Volcano's CRDs, or set crds.install=true in the chart; without Helm, apply examples/kubernetes/crds.yaml"
)


async def check_crds(api: Api, snapshot: Snapshot, config: Config) -> list[Finding]:
    served = [kind for kind in ALL_WATCHED if kind not in snapshot.absent and kind not in snapshot.unlisted]
    findings = list(_on_absent(snapshot.absent, config))
    try:
        findings += await _on_other_versions(api, snapshot.absent) + await _on_statuses(api, served)
    except ApiError as error:
        advice = "Check that `kubectl api-resources` works"
        findings.append(CRDS.found(Level.UNREACHABLE, f"the served APIs cannot be listed: {error}", advice))
    if groups := [kind.group for kind in _GROUP_KINDS if kind in served]:
        findings.insert(0, CRDS.ok(f"gangs can use the PodGroups of {' and '.join(groups)}"))
    unlisted = CRDS.found(
        Level.UNREACHABLE, "no kind of PodGroup can be listed", "Use credentials that may list PodGroups"
    )
    return findings or [unlisted]


def _on_absent(absent: set[Kind], config: Config) -> Iterator[Finding]:
    if absent.issuperset(_GROUP_KINDS):
        message = "no kind of PodGroup is served, so gangs can be declared only by annotations"
        yield CRDS.found(Level.WARNING, message, f"For PodGroups, {_INSTALL}", map(_full_name, _GROUP_KINDS))
    if QUEUE in absent:
        message = (
            f"{_full_name(QUEUE)} is not served, so jobs can use only the default queue and those from `tephra apply`"
        )
        yield CRDS.found(Level.WARNING, message, f"For queues with weights and limits, {_INSTALL}")
    for entry in (entry for tier in config.tiers for entry in tier):
        if (kind := _READ_BY_PLUGIN.get(entry.plugin.name)) and kind in absent:
            message = f"{_full_name(kind)} is not served, so the plugin {entry.plugin.name} has nothing to read"
            yield CRDS.found(Level.WARNING, message, f"Remove the plugin, or {_INSTALL}")


async def _on_other_versions(api: Api, absent: set[Kind]) -> list[Finding]:
    """Findings on CRDs of another version. The bridge takes such a CRD for absent, and sees none of its objects."""
    groups = (await api.get("/apis", RequestPriority.WATCH)).get("groups") or ()
    offered = {group["name"]: [version["groupVersion"] for version in group["versions"]] for group in groups}
    findings = []
    for kind in (kind for kind in ALL_WATCHED if kind.custom and kind in absent):
        if versions := [one for one in offered.get(kind.group, ()) if kind.plural in await _resources(api, one)]:
            message = f"{_full_name(kind)} is served only as {', '.join(versions)}, so Tephra would not see them"
            findings.append(CRDS.found(Level.ERROR, message, f"Upgrade the CRD so that it serves {kind.api_version}"))
    return findings


async def _on_statuses(api: Api, served: list[Kind]) -> list[Finding]:
    """Findings on status subresources. A status that is written the wrong way for its CRD is silently lost."""
    findings = []
    for verb, kind, subresource in TO_ACT:
        if verb == "patch" and kind.custom and kind in served:
            has_it = f"{kind.plural}/status" in await _resources(api, kind.api_version)
            if has_it != bool(subresource):
                fault = f"{'has a' if has_it else 'has no'} status subresource"
                message = f"the CRD {_full_name(kind)} {fault}, so the bridge could not write statuses"
                advice = "Replace the CRD with Volcano's, or with the one in examples/kubernetes/crds.yaml"
                findings.append(CRDS.found(Level.ERROR, message, advice))
    return findings


async def _resources(api: Api, api_version: str) -> set[str]:
    listed = await api.get(f"/apis/{api_version}", RequestPriority.WATCH)
    return {resource["name"] for resource in listed.get("resources") or ()}


def _full_name(kind: Kind) -> str:
    return f"{kind.plural}.{kind.group}"
