"""Finding out at the start what the bridge's account may not do, before any pod depends on it."""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus

import structlog

from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import (
    LISTED,
    NODE,
    OPTIONAL_TO_ACT,
    OPTIONAL_TO_OBSERVE,
    TO_ACT,
    Permission,
    may_be_absent,
)
from tephra_events.errors import UnreachableError
from tephra_events.model.kinds import Kind

_REVIEWS = "/apis/authorization.k8s.io/v1"

logger = structlog.get_logger()


async def check_access(api: Api, *, act: bool) -> None:
    """Raises UnreachableError if a needed right is missing.

    Only a bridge that acts asks for reviews, which are POSTs.
    """
    try:
        await _can_list(api, NODE)  # alone, so that a server which is down gives one error
        needed = (kind for kind in LISTED if kind not in OPTIONAL_TO_OBSERVE)  # the others' watchers warn
        wanted = [*(Permission("list", kind) for kind in needed), *((*TO_ACT, *OPTIONAL_TO_ACT) if act else ())]
        answers = await asyncio.gather(
            *(_can_list(api, p.kind) if p.verb == "list" else is_allowed(api, p) for p in wanted)
        )
    except ApiError as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            raise UnreachableError(f"Kubernetes at {api.address} does not accept the credentials") from None
        raise UnreachableError(f"Kubernetes at {api.address}: {error}" if error.status else str(error)) from None
    denied = [permission for permission, allowed in zip(wanted, answers, strict=True) if not allowed]
    if missing := [permission for permission in denied if permission not in OPTIONAL_TO_ACT]:
        files = dict.fromkeys("act/rbac.yaml" if p in TO_ACT else "trial/rbac.yaml" for p in missing)
        raise UnreachableError(
            f"Kubernetes at {api.address} does not let the bridge "
            f"{_listed(missing)}; "
            f"grant what is in {' and '.join(f'examples/kubernetes/{file}' for file in files)}"
        )
    for effect in dict.fromkeys(OPTIONAL_TO_ACT[permission] for permission in denied):
        logger.warning(
            f"carrying on without the right to {_listed(p for p in denied if OPTIONAL_TO_ACT[p] == effect)}, "
            f"so {effect}; grant what is in examples/kubernetes/act/rbac.yaml"
        )


def _listed(permissions: Iterable[Permission]) -> str:
    return ", ".join(f"{permission.verb} {permission.resource}" for permission in permissions)


async def _can_list(api: Api, kind: Kind) -> bool:
    try:
        await api.get(kind.path(), RequestPriority.WATCH, limit=1)
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            return False
        if not (may_be_absent(kind) and error.status == HTTPStatus.NOT_FOUND):
            raise
    return True


async def is_allowed(api: Api, permission: Permission, key: str = "", account: str | None = None) -> bool:
    """Whether the service `account`, or else the user, has a permission on all objects or on the one at `key`."""
    verb, kind, subresource = permission
    namespace, _, name = key.rpartition("/")
    attributes = {"verb": verb, "group": kind.group, "resource": kind.plural, "subresource": subresource}
    spec = {"resourceAttributes": attributes | {"namespace": namespace, "name": name}}
    path = f"{_REVIEWS}/{'subjectaccessreviews' if account else 'selfsubjectaccessreviews'}"
    review = await api.post(path, RequestPriority.WATCH, {"spec": spec | (_subject(account) if account else {})})
    return bool(review.get("status", {}).get("allowed"))


def _subject(account: str) -> Json:
    """The user and groups as which the API server knows a service account."""
    namespace, _, name = account.partition("/")
    groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
    return {"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups}
