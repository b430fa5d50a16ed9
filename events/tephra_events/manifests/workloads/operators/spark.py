"""The Spark operator's SparkApplication. Its pods are described by Spark's own settings, not only by templates."""

import re
from typing import Any

from tephra_events.fields import Fields, describe
from tephra_events.manifests.resources import amounts
from tephra_events.manifests.typos import check_pod_typos, reject_typos
from tephra_events.manifests.workloads.base import MAX_REPLICAS, count
from tephra_events.manifests.workloads.operators.gangs import FINISHED, SUSPENDED, Gang, NoPods, Role
from tephra_events.model.quantity import parse_milli

_MIB = 2**20
_LEAST_OVERHEAD_MIB = 384
_JVM_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgtp])b?|(b))?")
_PASSED_ON = ("affinity", "hostNetwork", "priorityClassName")
_APPENDED = {"tolerations": "tolerations", "initContainers": "initContainers", "containers": "sidecars"}
"""The lists of a pod's spec, each with the field of the driver or executor that adds to it."""


def spark_application(item: Fields) -> list[Gang] | NoPods:
    """The driver makes the executors, so the minimum is one pod, while minResources cover them all."""
    spec = item.map("spec")
    reject_typos(spec, ("driver", "executor", "batchScheduler", "batchSchedulerOptions", "dynamicAllocation"))
    if spec.flag("suspend"):
        return SUSPENDED
    if item.map("status").map("applicationState").text("state") in ("COMPLETED", "FAILED"):
        return FINISHED
    roles = [_role(item, "executor", _executors(spec))]
    if spec.text("mode") != "client":
        roles.insert(0, _role(item, "driver", 1)._replace(minimum=1))
    options = spec.map("batchSchedulerOptions")
    group = {
        "minMember": 1,
        "minResources": options.raw["resources"] if amounts(options.map("resources")) else None,
        "queue": options.text("queue"),
        "priorityClassName": options.text("priorityClassName"),
    }
    return [Gang(roles, group)]


def _executors(spec: Fields) -> int:
    """How many the driver asks for at first."""
    conf, dynamic = spec.map("sparkConf"), spec.map("dynamicAllocation")

    def setting(holder: Fields, key: str, conf_key: str, default: int) -> int:
        return count(holder, key, conf.parsed(conf_key, _whole_number, str(default)))

    if not (dynamic.flag("enabled") or conf.flag("spark.dynamicAllocation.enabled")):
        return setting(spec.map("executor"), "instances", "spark.executor.instances", 1)
    return max(
        setting(spec.map("executor"), "instances", "spark.executor.instances", 0),
        *(setting(dynamic, key, f"spark.dynamicAllocation.{key}", 0) for key in ("initialExecutors", "minExecutors")),
    )


def _role(item: Fields, name: str, replicas: int) -> Role:
    spec = item.map("spec")
    given = spec.map(name)
    reject_typos(
        given, ("instances", "cores", "coreRequest", "memory", "memoryOverhead", "nodeSelector", "tolerations")
    )
    check_pod_typos(given.map("template"))
    own = given.map("template").map("metadata")
    metadata = {
        "labels": item.map("metadata").text_map("labels") | own.text_map("labels") | given.text_map("labels"),
        "annotations": {**own.map("annotations").raw, **given.map("annotations").raw},
    }
    template = Fields({"metadata": metadata, "spec": _pod_spec(spec, name)}, given.path)
    return Role(name, template, replicas, {"spark-role": name}, counted=replicas)


def _pod_spec(spec: Fields, role: str) -> dict[str, Any]:
    given, conf = spec.map(role), spec.map("sparkConf")
    base = given.map("template").map("spec")
    pod = {**base.raw, **{key: given.raw[key] for key in _PASSED_ON if given.has(key)}}
    pod |= {key: [one.raw for one in (*base.maps(key), *given.maps(more))] for key, more in _APPENDED.items()}
    containers = base.maps("containers")
    index = next((i for i, one in enumerate(containers) if one.text("name") == f"spark-kubernetes-{role}"), 0)
    main = _container(spec, role, containers[index] if containers else Fields(None))
    pod["containers"][index : index + bool(containers)] = [main]
    pod["nodeSelector"] = base.text_map("nodeSelector") | spec.text_map("nodeSelector") | given.text_map("nodeSelector")
    mounted = {mount.text("name") for mount in given.maps("volumeMounts")}
    volumes = (*base.maps("volumes"), *(volume for volume in spec.maps("volumes") if volume.text("name") in mounted))
    pod["volumes"] = [volume.raw for volume in volumes]
    schedulers = (
        spec.text("batchScheduler"),
        given.text("schedulerName"),
        conf.text("spark.kubernetes.scheduler.name"),
    )
    pod["schedulerName"] = next(filter(None, schedulers), base.text("schedulerName"))
    return pod


def _container(spec: Fields, role: str, base: Fields) -> dict[str, Any]:
    given, conf = spec.map(role), spec.map("sparkConf")
    places = (given, "coreRequest"), (conf, f"spark.kubernetes.{role}.request.cores"), (given, "cores")
    holder, key = _first_given(*places, (conf, f"spark.{role}.cores"))
    memory = {"memory": f"{_memory_mib(spec, role)}Mi"}
    requests = {
        **base.map("resources").map("requests").raw,
        "cpu": f"{holder.parsed(key, parse_milli, '1')}m",
        **memory,
    }
    limits = {**base.map("resources").map("limits").raw, **memory}
    if given.has("coreLimit"):
        limits["cpu"] = f"{given.parsed('coreLimit', parse_milli)}m"
    if gpu := given.map("gpu"):
        limits[gpu.required_text("name")] = count(gpu, "quantity", 0)
    return {
        **base.raw,
        "name": f"spark-kubernetes-{role}",
        "image": given.text("image") or spec.text("image") or base.text("image"),
        "resources": {"requests": requests, "limits": limits},
    }


def _memory_mib(spec: Fields, role: str) -> int:
    """The heap and its overhead, and for an executor what Python and off-heap storage are given."""
    given, conf, is_jvm = spec.map(role), spec.map("sparkConf"), spec.text("type") not in ("Python", "R")
    holder, key = _first_given((given, "memory"), (conf, f"spark.{role}.memory"))
    heap = holder.parsed(key, _mib, "1g")
    factors = (conf, f"spark.{role}.memoryOverheadFactor"), (spec, "memoryOverheadFactor")
    holder, key = _first_given(*factors, (conf, "spark.kubernetes.memoryOverheadFactor"))
    by_factor = max(heap * holder.parsed(key, parse_milli, "0.1" if is_jvm else "0.4") // 1000, _LEAST_OVERHEAD_MIB)
    holder, key = _first_given((given, "memoryOverhead"), (conf, f"spark.{role}.memoryOverhead"))
    total = heap + (holder.parsed(key, _mib) if holder.has(key) else by_factor)
    if role == "executor" and spec.text("type") == "Python":
        total += conf.parsed("spark.executor.pyspark.memory", _mib, "0")
    if role == "executor" and conf.flag("spark.memory.offHeap.enabled"):
        total += conf.parsed("spark.memory.offHeap.size", lambda text: _mib(text, bare_unit="b"), "0")
    return total


def _first_given(*places: tuple[Fields, str]) -> tuple[Fields, str]:
    """The first of the places of one setting that has a value."""
    return next(((holder, key) for holder, key in places if holder.has(key)), places[0])


def _mib(text: str, bare_unit: str = "m") -> int:
    """Spark's units are powers of 1024, in either case."""
    if not (found := _JVM_SIZE.fullmatch(text.strip().lower())):
        raise ValueError(f"{describe(text)} is not a size as Spark writes them, such as 512m or 4g")
    return (int(found[1]) << 10 * "bkmgtp".index(found[2] or found[3] or bare_unit)) // _MIB


def _whole_number(text: str) -> int:
    if not (re.fullmatch("[0-9]{1,9}", text) and int(text) <= MAX_REPLICAS):
        raise ValueError(f"expected a whole number up to {MAX_REPLICAS}, got {describe(text)}")
    return int(text)
