"""The check of the bridge's RBAC. The API server answers access reviews, which it does not store."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tephra_daemon.cache.settings import Settings
from tephra_daemon.doctor.findings import RIGHTS, Finding, Level
from tephra_daemon.kube.client import resources
from tephra_daemon.kube.client.access import is_allowed
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.resources import Permission


def _how_to_grant(with_helm: str, file: str) -> str:
    """Helm refuses to take over a role that was applied by hand, so the two ways must not be mixed."""
    return f"With Helm, {with_helm}. Without Helm, grant what is in {file}"


_TO_OBSERVE = _how_to_grant("install or upgrade the chart", "examples/kubernetes/trial/rbac.yaml")
_TO_ACT = _how_to_grant("switching to mode=act grants these rights", "examples/kubernetes/act/rbac.yaml")
_TO_READ_DEVICE_CONFIG = _how_to_grant("set gpuSharing.deviceConfigMap", resources.DEVICE_CONFIG_RBAC)
_TO_LOCK_NODES = _how_to_grant("set gpuSharing.nodeLock", resources.NODE_LOCK_RBAC)


class _Lack(NamedTuple):
    """What it means to be without a right, and how to grant it."""

    level: Level
    effect: str
    advice: str


class _Need(NamedTuple):
    permission: Permission
    lack: _Lack
    key: str = ""
    """The one object for which it is needed."""


async def check_rights(api: Api, settings: Settings, account: str | None, *, act: bool) -> list[Finding]:
    """Check the rights of the service `account`, or else of the credentials in use."""
    who = f"the service account {account}" if account else "this user"
    needs = list(_needs(settings, act))
    try:
        answers = await asyncio.gather(*(is_allowed(api, need.permission, need.key, account) for need in needs))
    except ApiError as error:
        advice = "Use credentials that may create SubjectAccessReviews, or the bridge's own without --service-account"
        return [RIGHTS.found(Level.UNREACHABLE, f"the rights of {who} cannot be reviewed: {error}", advice)]
    lacking: defaultdict[_Lack, list[str]] = defaultdict(list)
    for need, allowed in zip(needs, answers, strict=True):
        if not allowed:
            lacking[need.lack].append(_words(need.permission))
    hint = "" if account else "; use --service-account to check the bridge's own account"
    return [
        RIGHTS.found(level, f"{who} lacks rights: {effect}", advice, set(rights))
        for (level, effect, advice), rights in lacking.items()
    ] or [RIGHTS.ok(f"{who} has every right that the bridge needs{hint}")]


def _words(permission: Permission) -> str:
    """A permission in words, with its API group, since several groups have a kind of the same name."""
    verb, kind, subresource = permission
    return f"{verb} {kind.plural}{f'.{kind.group}' if kind.group else ''}{f'/{subresource}' if subresource else ''}"


def _needs(settings: Settings, act: bool) -> Iterator[_Need]:
    for permission in resources.TO_OBSERVE:
        if without := resources.OPTIONAL_TO_OBSERVE.get(permission.kind):
            yield _Need(permission, _Lack(Level.WARNING, f"the bridge does not see {without}", _TO_OBSERVE))
        else:
            yield _Need(permission, _Lack(Level.ERROR, "the bridge cannot observe the cluster", _TO_OBSERVE))
    if settings.sharing and settings.sharing.mode == "vgpu":
        lack = _Lack(Level.WARNING, "the bridge cannot read the device ConfigMap", _TO_READ_DEVICE_CONFIG)
        yield from (_Need(one, lack, settings.sharing.config_map) for one in resources.TO_READ_DEVICE_CONFIG)
    yield from _needs_to_act(settings, act)


def _needs_to_act(settings: Settings, act: bool) -> Iterator[_Need]:
    """The rights to act. A trial has none of them by design, so without `act` they make one warning."""
    required = _Lack(Level.ERROR, "a bridge with --act will not start", _TO_ACT)
    later = _Lack(Level.WARNING, "the bridge can run a trial, but needs these rights to act", _TO_ACT)
    for permission in resources.TO_ACT:
        yield _Need(permission, required if act else later)
    for permission, effect in resources.OPTIONAL_TO_ACT.items():
        yield _Need(permission, _Lack(Level.WARNING, effect, _TO_ACT) if act else later)
    if settings.sharing and settings.sharing.locks_nodes:
        lack = _Lack(Level.WARNING, "pods are bound without the device plugin's lock", _TO_LOCK_NODES)
        yield from (_Need(permission, lack) for permission in resources.TO_LOCK_NODES)
