"""Small random clusters. Each has a driver, classes and nodes of its own, so that many can stand together."""

import random

from tests.kube.live.dra import claim, device_class, resource_slice, result, selectors, user, with_label
from tests.kube.live.manifests import node

HOT = {"key": "hot", "value": "very", "effect": "NoSchedule"}
TOLERATIONS = (
    {"key": "hot", "operator": "Exists"},
    {"key": "hot", "operator": "Equal", "value": "very", "effect": "NoSchedule"},
    {"key": "hot", "operator": "Equal", "value": "little"},
    {"key": "hot", "operator": "Exists", "effect": "NoExecute"},
    {"operator": "Exists"},
)


class RandomCluster:
    """Nodes, classes and slices; claims that hold some devices; and one pod with its claims.

    Some cases are not drawn, since kube-scheduler's answer to them follows from the way it searches:
    - It keeps the counters of a device that it rejects for a taint or a constraint.
    - It lets admin access draw on counters, and keep a device from the pod's later claims.
    - After the first device of a later sub-request for `All`, it goes on with the first sub-request.
    - It takes a pool's generation from the slices that reach the node, so it may allocate an outdated device.
    """

    def __init__(self, seed):
        self.name, self._random = f"s{seed}", random.Random(seed)
        self._driver, self._devices = f"{self.name}.example.com", []
        self._has_counters = self._chance(0.3)
        self.incomplete_pools = set()
        self._nodes = [f"{self.name}-n{number}" for number in range(self._random.randint(1, 3))]
        self.manifests = [node(name, labels=self._labels(number)) for number, name in enumerate(self._nodes)]
        own = f"device.driver == '{self._driver}'"
        self.manifests += [device_class(f"{self.name}-any", own), device_class(f"{self.name}-some", own, self._test())]
        for name in self._nodes:
            self.manifests += self._pool(name, {"nodeName": name})
        if self._chance(0.4):
            self.manifests += self._pool(f"{self.name}-net", self._network_access())
        self.allocations = {}
        self._hold_devices()
        count = self._pick(1, 1, 1, 2)
        claims = [self._claim(f"{self.name}-c{number}", is_last=number == count - 1) for number in range(count)]
        self.manifests += claims
        self.new_entries = [f"c{number}" for number in range(count)]
        self._claims = [one["metadata"]["name"] for one in claims] + self._shared_claims()

    def pod(self, scheduler):
        return user(self.name, *self._claims, scheduler=scheduler, nodeSelector={"cluster": self.name})

    def _chance(self, probability):
        return self._random.random() < probability

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _labels(self, number):
        return {"cluster": self.name, "rack": f"{self.name}-{number % 2}"}

    def _network_access(self):
        by_rack = {"nodeSelector": with_label("rack", f"{self.name}-{self._pick(0, 1)}")}
        return self._pick(by_rack, {"nodeSelector": with_label("cluster", self.name)}, {"perDeviceNodeSelection": True})

    def _pool(self, pool, access):
        """One or two slices. It may lack a further one, and have one left over from the generation before."""
        count, lacking = self._pick(1, 1, 2), self._chance(0.12)
        self.incomplete_pools.update([pool] if lacking else [])
        shared = {"driver": self._driver, **access}
        found = [
            resource_slice(
                pool, name=f"{pool}-{n}", generation=2, slices=count + lacking, **self._part(pool, n, access), **shared
            )
            for n in range(count)
        ]
        if self._chance(0.2) and "perDeviceNodeSelection" not in access:
            found.append(resource_slice(pool, name=f"{pool}-old", **self._part(pool, "old", access), **shared))
        return found

    def _part(self, pool, number, access):
        devices = [self._device(f"d{number}-{index}", access) for index in range(self._random.randint(1, 4))]
        self._devices += [(pool, device["name"]) for device in devices]
        if not (self._has_counters and self._chance(0.8)):
            return {"devices": devices}
        for device in devices:
            device.pop("taints", None)
            drawn = {"memory": {"value": self._pick("10Gi", "20Gi", "40Gi")}}
            device["consumesCounters"] = [{"counterSet": f"set-{number}", "counters": drawn}]
        counters = [{"name": f"set-{number}", "counters": {"memory": {"value": "40Gi"}}}]
        return {"devices": devices, "sharedCounters": counters}

    def _device(self, name, access):
        attributes = {
            "model": {"string": self._pick("A100", "H100")},
            "cuda": {"version": self._pick("8.0.0", "9.0.0-rc.1", "9.0.0", "10.1.0")},
            "index": {"int": self._random.randint(0, 3)},
        }
        if self._chance(0.8):
            attributes["example.com/root"] = self._pick({"int": 0}, {"int": 0}, {"int": 1}, {"string": "0"})
        if self._chance(0.5):
            attributes["fast"] = {"bool": self._chance(0.7)}
        capacity = {"memory": {"value": self._pick("16Gi", "40G", "40Gi", "80Gi")}}
        device = {"name": name, "attributes": attributes, "capacity": capacity}
        if self._chance(0.2):
            device["taints"] = [HOT | {"effect": self._pick("NoSchedule", "NoExecute")}]
        if "perDeviceNodeSelection" in access:
            by_label = {"nodeSelector": with_label("cluster", self.name)}
            device |= self._pick({"nodeName": self._pick(*self._nodes)}, by_label)
        return device

    def _test(self):
        """No expression can fail: where one does, the schedulers differ by design."""
        own, memory = f"device.attributes['{self._driver}']", f"device.capacity['{self._driver}'].memory"
        return self._pick(
            f"{own}.model == '{self._pick('A100', 'H100')}'",
            f"{own}.model.lowerAscii().startsWith('h') || {own}.index < 2",
            f"{memory}.compareTo(quantity('{self._pick('40G', '40Gi', '40960Mi')}')) >= 0",
            f"{memory}.isLessThan(quantity('20Gi').add(quantity('20Gi')))",
            f"{own}.cuda.isGreaterThan(semver('{self._pick('8.0.0', '9.0.0-rc.1', '9.0.0')}'))",
            f"{own}.cuda.major() >= 9",
            f"has({own}.fast) && {own}.fast",
            f"{own}.?fast.orValue(true)",
            f"cel.bind(a, {own}, a.index in [0, 1, 2] && a.model.matches('^[AH]1'))",
            "'root' in device.attributes['example.com']",
        )

    def _hold_devices(self):
        for number, (pool, device) in enumerate(self._devices):
            if self._chance(0.2):
                name, admin = f"{self.name}-held{number}", {"adminAccess": True} if self._chance(0.2) else {}
                request = {"name": "gpu", "exactly": {"deviceClassName": f"{self.name}-any", **admin}}
                self.manifests.append(claim(name, request))
                self.allocations[name] = {
                    "devices": {"results": [result(pool, device, driver=self._driver, **admin)]},
                    "nodeSelector": with_label("rack", f"{self.name}-{self._pick(0, 1)}"),
                }

    def _shared_claims(self):
        return [self._pick(*self.allocations)] if self.allocations and self._chance(0.15) else []

    def _claim(self, name, is_last):
        requests = [
            self._request(f"r{number}", is_last and not self._has_counters) for number in range(self._pick(1, 1, 2))
        ]
        if self._has_counters or not self._chance(0.4):
            return claim(name, *requests)
        subs = [f"r0/{sub['name']}" for sub in requests[0].get("firstAvailable", ())]
        covered = self._pick([], [], ["r0"], subs[:1])
        attribute = self._pick("example.com/root", f"{self._driver}/model", f"{self._driver}/cuda")
        return claim(name, *requests, constraints=[{"matchAttribute": attribute, "requests": covered}])

    def _request(self, name, may_be_admin):
        if self._chance(0.25):
            return {"name": name, "firstAvailable": [{"name": f"o{n}", **self._option(n == 0)} for n in range(2)]}
        return {
            "name": name,
            "exactly": self._option() | ({"adminAccess": True} if may_be_admin and self._chance(0.25) else {}),
        }

    def _option(self, may_ask_for_all=True):
        option = {"deviceClassName": f"{self.name}-{self._pick('any', 'any', 'some')}"}
        option |= (
            {"allocationMode": "All"}
            if may_ask_for_all and self._chance(0.15)
            else {"count": self._pick(1, 1, 1, 1, 2, 2, 3)}
        )
        if self._chance(0.4):
            option["selectors"] = selectors(self._test())
        if self._chance(0.4):
            option["tolerations"] = [self._pick(*TOLERATIONS)]
        return option
