"""Binding a pod's claims before the pod, as kube-scheduler does. The controllers and provisioners do the rest."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from tephra_daemon.kube.api import Api, ApiError, Json
from tephra_daemon.kube.effects import RefusedError
from tephra_daemon.kube.gate import Lane
from tephra_daemon.kube.kinds import CLAIM, VOLUME, Kind
from tephra_events.decisions import Bind

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_CHECK_EVERY_S, _READ_EVERY_S = 0.5, 10.0


class Volumes:
    def __init__(self, api: Api, timeout_s: float) -> None:
        self._api, self._timeout_s = api, timeout_s
        self._waiting: dict[str, set[asyncio.Event]] = {}

    def heard_of(self, kind: Kind, key: str) -> None:
        if kind is CLAIM:
            for changed in self._waiting.get(key, ()):
                changed.set()

    async def bind(self, bind: Bind, check: Callable[[], None]) -> None:
        """Returns once every claim is bound. Raises RefusedError, or whatever `check` does."""
        open_claims = {binding.claim: binding.volume for binding in getattr(bind, "volumes", ())}
        if not open_claims:
            return
        changed, claims = asyncio.Event(), list(open_claims)
        for claim in claims:
            self._waiting.setdefault(claim, set()).add(changed)
        try:
            async with asyncio.timeout(self._timeout_s):
                await self._see_through(open_claims, bind.node, changed, check)
        except TimeoutError:
            raise RefusedError(f"the claim {min(open_claims)} was not bound in {self._timeout_s:g} s") from None
        finally:
            for claim in claims:
                self._waiting[claim].discard(changed)
                if not self._waiting[claim]:
                    del self._waiting[claim]

    async def _see_through(
        self, open_claims: dict[str, str], node: str, changed: asyncio.Event, check: Callable[[], None]
    ) -> None:
        asked: set[str] = set()
        while True:
            changed.clear()
            patience_s = _READ_EVERY_S
            for key, volume in list(open_claims.items()):
                check()
                try:
                    if await self._advance(key, volume, node, key in asked, check):
                        del open_claims[key]
                    asked.add(key)
                except ApiError as error:
                    if not (error.inconclusive or error.status == HTTPStatus.CONFLICT):
                        raise RefusedError(f"the claim {key}: {error}") from None
                    patience_s = _CHECK_EVERY_S
            if not open_claims:
                return
            await _wait(changed, patience_s, check)

    async def _advance(self, key: str, volume: str, node: str, asked: bool, check: Callable[[], None]) -> bool:
        """Whether the claim is bound. If it is not, make sure that it has been asked for."""
        claim = await self._api.get(CLAIM.path(key), Lane.EFFECT)
        metadata = claim["metadata"]
        annotations, bound_to = metadata.get("annotations") or {}, claim["spec"].get("volumeName")
        selected = annotations.get(SELECTED_NODE)
        if "deletionTimestamp" in metadata:
            raise RefusedError(f"the claim {key} is being deleted")
        if bound_to:
            # Then the scheduler has to judge the volume that the claim did get.
            if (bound_to != volume) if volume else (selected != node):
                raise RefusedError(f"the claim {key} was bound to another volume, {bound_to}")
            return _BIND_COMPLETED in annotations
        if volume:
            await self._point_at_claim(volume, metadata, check)
        elif selected and selected != node:
            raise RefusedError(f"the claim {key} is being provisioned for another node, {selected}")
        elif asked and not selected:  # which is how a provisioner asks for another node
            raise RefusedError(f"the claim {key} could not be provisioned for {node}")
        elif not selected:
            patch = {"resourceVersion": metadata["resourceVersion"], "annotations": {SELECTED_NODE: node}}
            await self._api.patch(CLAIM.path(key), Lane.EFFECT, {"metadata": patch}, check)
        return False

    async def _point_at_claim(self, name: str, claim: Json, check: Callable[[], None]) -> None:
        volume = await self._api.get(VOLUME.path(name), Lane.EFFECT)
        wanted = {key: claim[key] for key in ("namespace", "name", "uid")}
        if current := volume["spec"].get("claimRef"):
            if any(current.get(key, value) != value for key, value in wanted.items()):
                raise RefusedError(f"the volume {name} has gone to another claim")
            if "uid" in current:
                return
        metadata: Json = {"resourceVersion": volume["metadata"]["resourceVersion"]}
        if not current:
            metadata["annotations"] = {_BOUND_BY_CONTROLLER: "yes"}
        reference = wanted | {"apiVersion": "v1", "kind": CLAIM.name, "resourceVersion": claim["resourceVersion"]}
        patch = {"metadata": metadata, "spec": {"claimRef": reference}}
        await self._api.patch(VOLUME.path(name), Lane.EFFECT, patch, check)


async def _wait(changed: asyncio.Event, patience_s: float, check: Callable[[], None]) -> None:
    for _ in range(round(patience_s / _CHECK_EVERY_S)):
        with suppress(TimeoutError):
            async with asyncio.timeout(_CHECK_EVERY_S):
                await changed.wait()
                return
        check()
