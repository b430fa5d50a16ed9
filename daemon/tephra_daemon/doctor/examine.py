"""Running every check. One that cannot be made is a finding, and the others are made all the same."""

from contextlib import aclosing
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from tephra_daemon.doctor import configuration
from tephra_daemon.doctor.applied_queues import applied_queues
from tephra_daemon.doctor.configuration import Configured
from tephra_daemon.doctor.crds import check_crds
from tephra_daemon.doctor.findings import CRDS, KUBERNETES, PODS, QUEUES, RIGHTS, Check, Finding, Level
from tephra_daemon.doctor.pods import check_pods
from tephra_daemon.doctor.queues import check_queues
from tephra_daemon.doctor.redis_server import check_redis
from tephra_daemon.doctor.rights import check_rights
from tephra_daemon.doctor.snapshot import Snapshot, take_snapshot
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.credentials import Credentials
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import HYPER_NODE, POD, POD_GROUP, QUEUE
from tephra_events.errors import InputError
from tephra_events.manifests.documents import place_of, read_content
from tephra_events.model.kinds import Kind
from tephra_events.redis_log.streams import Log

_REQUESTS_PER_SECOND = 200
_SEE_ABOVE = "Fix what the kubernetes check reports, and run doctor again"


class Request(NamedTuple):
    """The options of `tephra doctor` that are not about Redis."""

    config: Path | None
    config_map: str | None
    kubeconfig: str | None
    context: str | None
    service_account: str | None
    act: bool


async def examine(request: Request, log: Log | None) -> list[Finding]:
    """Raises InputError only if the configuration's file cannot be opened."""
    file = request.config
    given = configuration.check_content(read_content(file), place_of(file)) if file else None
    try:
        findings = await _examine_cluster(request, Credentials(request.kubeconfig, request.context), given, log)
    except (InputError, ApiError) as error:
        findings = _without_cluster(error, given)
    return [*findings, *check_redis(log)]


async def _examine_cluster(
    request: Request, credentials: Credentials, given: Configured | None, log: Log | None
) -> list[Finding]:
    """An access review is a POST, so only the client that asks for those may send anything but a GET."""
    async with (
        aclosing(Api(credentials, _REQUESTS_PER_SECOND, may_write=False)) as api,
        aclosing(Api(credentials, _REQUESTS_PER_SECOND, may_write=True)) as reviewer,
    ):
        version = (await api.get("/version", RequestPriority.WATCH)).get("gitVersion", "of an unknown version")
        on_config, config = given or await configuration.check_config_map(api, request.config_map)
        on_rights = await check_rights(reviewer, config.settings, request.service_account, act=request.act)
        snapshot = await take_snapshot(api, config, applied_queues(log))
        on_crds = await check_crds(api, snapshot, config)
    reached = KUBERNETES.ok(f"Kubernetes {version} answers at {api.address}")
    return [reached, *snapshot.findings, *on_config, *on_rights, *on_crds, *_on_objects(snapshot)]


def _on_objects(snapshot: Snapshot) -> list[Finding]:
    cluster, policy = snapshot.engine.cluster, snapshot.engine.survey().policy
    return [
        *(_unless_listed(QUEUES, snapshot, QUEUE, POD_GROUP, POD) or check_queues(cluster, policy)),
        *(_unless_listed(PODS, snapshot, POD, POD_GROUP, HYPER_NODE) or check_pods(cluster, policy)),
    ]


def _unless_listed(check: Check, snapshot: Snapshot, *kinds: Kind) -> list[Finding]:
    """A finding if one of these kinds could not be listed, since the check would take its objects for missing."""
    unlisted = ", ".join(kind.plural for kind in kinds if kind in snapshot.unlisted)
    message = f"not checked, because {unlisted} cannot be listed"
    return [check.found(Level.UNREACHABLE, message, _SEE_ABOVE)] if unlisted else []


def _without_cluster(error: InputError | ApiError, given: Configured | None) -> list[Finding]:
    is_refused = isinstance(error, ApiError) and error.status == HTTPStatus.UNAUTHORIZED
    cause = "Kubernetes does not accept the credentials" if is_refused else str(error)
    advice = "Give a --kubeconfig and --context with which `kubectl get nodes` works"
    configured = given or configuration.not_read(
        Level.UNREACHABLE, "the ConfigMap cannot be read", "Give --config FILE"
    )
    unchecked = (check.found(Level.UNREACHABLE, "not checked", _SEE_ABOVE) for check in (RIGHTS, CRDS, QUEUES, PODS))
    return [KUBERNETES.found(Level.UNREACHABLE, cause, advice), *configured.findings, *unchecked]
