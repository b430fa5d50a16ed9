"""One test's use of the control plane: its namespace, its log, and the processes that it starts."""

import compileall
import itertools
import subprocess

import yaml

from tephra_events import Log, decode_change, decode_decision
from tephra_events.model.checkpoint import START_ID
from tephra_events.model.kinds import VOLCANO_JOB
from tests.kube.live.plane import KINDS, MANIFESTS
from tests.support.command import BIN, EXAMPLES, ROOT, eventually, tephra

CRDS = {
    "ours": [MANIFESTS / "crds.yaml"],
    "volcano": sorted((ROOT.parent / "shared" / "data" / "volcano-crds").glob("*.yaml")),
    "none": [],
}
_SWEPT = (
    "VolcanoJob",
    "Deployment",
    "ReplicaSet",
    "Job",
    "Pod",
    "PodGroup",
    "PodDisruptionBudget",
    "PersistentVolumeClaim",
    "ResourceClaim",
    "ResourceClaimTemplate",
)
_SWEPT_CLUSTER_WIDE = ("Node", "Queue", "HyperNode", "PersistentVolume", "StorageClass", "CSINode")
_SWEPT_CLUSTER_WIDE += ("DeviceClass", "ResourceSlice", "Numatopology")
_AT_ONCE = "?gracePeriodSeconds=0&propagationPolicy=Background"
_numbers = itertools.count()


def compile_sources():
    """As an installation does. Where Python may not cache bytecode, every process would spend its time on this."""
    for folder in ("events", "daemon", "replay"):
        compileall.compile_dir(ROOT / folder, quiet=1)


def install_crds(plane, flavour):
    if getattr(plane, "crds", "none") == flavour:
        return
    custom = [kind for kind in KINDS.values() if kind.custom and kind is not VOLCANO_JOB]

    def served():
        return [plane.call("GET", kind.path(), allow=(404, 429, 503)) is not None for kind in custom]

    definitions = KINDS["CustomResourceDefinition"].path()
    plane.call("DELETE", definitions)
    eventually(lambda: not (plane.call("GET", definitions)["items"] or any(served())))
    for path in CRDS[flavour]:
        for definition in filter(None, yaml.load_all(path.read_text(), yaml.CSafeLoader)):
            if definition["spec"]["names"]["kind"] in {kind.name for kind in custom}:
                plane.call("POST", definitions, definition)
    eventually(lambda: flavour == "none" or all(served()))
    plane.crds = flavour


class Process(subprocess.Popen):
    def __init__(self, log_path, *words):
        self._log_path = log_path
        with log_path.open("w") as log:
            super().__init__([BIN / "tephra", *map(str, words)], stderr=log)

    @property
    def said(self):
        return self._log_path.read_text()

    def wait_to_say(self, text):
        eventually(lambda: text in self.said or self.poll() is not None)
        assert text in self.said, self.said
        return self

    def stop(self):
        self.terminate()
        return self.wait(30)


class Cluster:
    def __init__(self, plane, redis_url, folder):
        self.plane, self.folder = plane, folder
        self.namespaces, self.processes = [], []
        self.namespace = self.new_namespace()
        self.log = Log(redis_url, self.namespace)
        self.where = ("--redis", redis_url, "--cluster", self.namespace, "--data-dir", folder)

    def new_namespace(self):
        self.namespaces.append(f"team-{next(_numbers)}")
        self.plane.call("POST", KINDS["Namespace"].path(), {"metadata": {"name": self.namespaces[-1]}})
        return self.namespaces[-1]

    def kill(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def stop(self):
        self.kill()
        for process in self.processes:
            print(f"--- {process.args[1]}\n{process.said}")

    def check(self):
        """Whatever was done, no process may have crashed, and the log must verify."""
        for process in self.processes:
            assert "Traceback" not in process.said
            assert self.plane.bridge_token not in process.said
        if self.log.last_id("decisions") != START_ID:
            tephra("replay", "verify", "--strict", *self.where)
        self.log.close()

    def sweep(self):
        for namespace, kind in itertools.product(self.namespaces, _SWEPT):
            self.plane.call("DELETE", KINDS[kind].path(f"{namespace}/") + _AT_ONCE, allow=(404,))
        for kind in _SWEPT_CLUSTER_WIDE:
            self.plane.call("DELETE", KINDS[kind].path() + _AT_ONCE, allow=(404,))
        for pod in self.plane.call("GET", KINDS["Pod"].path())["items"]:
            key = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
            self.plane.call("PATCH", KINDS["Pod"].path(key), {"metadata": {"finalizers": None}}, allow=(404,))
            self.plane.call("DELETE", KINDS["Pod"].path(key) + _AT_ONCE, allow=(404,))

    def sweep_devices(self):
        """Only what a test of ResourceClaims makes in the present namespace, which is quicker."""
        for kind in ("Pod", "PodGroup", "ResourceClaim", "ResourceSlice", "DeviceClass", "Numatopology", "Node"):
            self.plane.call("DELETE", self.path(kind, "") + _AT_ONCE)

    # Tephra

    def start(self, *words):
        self.processes.append(Process(self.folder / f"{len(self.processes)}-{words[0]}.log", *words, *self.where))
        return self.processes[-1]

    def tephra(self, *words, **settings):
        return tephra(*words, *self.where, **settings)

    def config(self, document):
        """A file that both schedulers read."""
        path = self.folder / "config" / "scheduler.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump({key: value for key, value in document.items() if value}))
        return path

    def start_daemon(self, config=EXAMPLES / "scheduler.yaml"):
        return self.start("run", "--config", config)

    def start_bridge(self, *words, act=True, through=None, kubeconfig=None):
        """Under the shipped service account, which has only the shipped role of that mode."""
        self.plane.let_bridge_act(act)
        user = {"token": self.plane.bridge_token}
        kubeconfig = kubeconfig or self.plane.kubeconfig(f"bridge-{next(_numbers)}", user, through and through.url)
        return self.start("bridge", "--kubeconfig", kubeconfig, *(["--act"] if act else []), *words)

    def decisions(self, kind=object):
        return [d for d in map(decode_decision, self.log.entries("decisions")) if isinstance(d, kind)]

    def changes(self, kind=object):
        return [c for c in map(decode_change, self.log.entries("changes")) if isinstance(c, kind)]

    # Kubernetes

    def path(self, kind, name, subresource=""):
        namespaced = KINDS[kind].namespaced and "/" not in name
        return KINDS[kind].path(f"{self.namespace}/{name}" if namespaced else name, subresource)

    def create(self, *manifests):
        for manifest in manifests:
            if isinstance(manifest, list):
                self.create(*manifest)
                continue
            kind = "VolcanoJob" if manifest["apiVersion"] == VOLCANO_JOB.api_version else manifest["kind"]
            namespace = manifest["metadata"].get("namespace") or self.namespace
            self.plane.call("POST", self.path(kind, f"{namespace}/" if KINDS[kind].namespaced else ""), manifest)
            if kind == "Pod" and manifest["spec"].get("nodeName"):
                self.run(f"{namespace}/{manifest['metadata']['name']}")

    def get(self, kind, name):
        return self.plane.call("GET", self.path(kind, name), allow=(404,))

    def status(self, kind, name):
        return self.get(kind, name).get("status", {})

    def patch(self, kind, name, patch, subresource=""):
        self.plane.call("PATCH", self.path(kind, name, subresource), patch)

    def delete(self, kind, name):
        self.plane.call("DELETE", self.path(kind, name) + "?gracePeriodSeconds=0")

    def pods(self, namespace=None):
        return {pod["metadata"]["name"]: pod for pod in self.get("Pod", f"{namespace or self.namespace}/")["items"]}

    def bound(self, namespace=None):
        return {
            name: pod["spec"]["nodeName"] for name, pod in self.pods(namespace).items() if "nodeName" in pod["spec"]
        }

    def terminating(self, namespace=None):
        return sorted(name for name, pod in self.pods(namespace).items() if "deletionTimestamp" in pod["metadata"])

    def scheduled(self, pod):
        """Its PodScheduled condition."""
        return next((c for c in self.status("Pod", pod).get("conditions", ()) if c["type"] == "PodScheduled"), {})

    def events(self, reason, namespace=None):
        found = self.get("Event", f"{namespace or self.namespace}/")["items"]
        return sorted((e["involvedObject"]["name"], e["message"]) for e in found if e["reason"] == reason)

    def run(self, pod):
        """As a kubelet would."""
        conditions = [{"type": name, "status": "True"} for name in ("PodScheduled", "Ready")]
        self.patch("Pod", pod, {"status": {"phase": "Running", "conditions": conditions}}, "status")

    def bind(self, pod, node):
        """As another scheduler would."""
        binding = {"metadata": {"name": pod.rpartition("/")[2]}, "target": {"name": node}}
        self.plane.call("POST", self.path("Pod", pod, "binding"), binding)


def job_crd():
    """That of Volcano's Jobs: its own if it is at hand, else one that stores anything."""
    for path in CRDS["volcano"]:
        if path.name == "batch.volcano.sh_jobs.yaml":
            return yaml.load(path.read_text(), yaml.CSafeLoader)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}]
    names = {"kind": "Job", "plural": "jobs", "shortNames": ["vcjob"]}
    spec = {"group": VOLCANO_JOB.group, "scope": "Namespaced", "names": names, "versions": versions}
    return {"metadata": {"name": f"{VOLCANO_JOB.plural}.{VOLCANO_JOB.group}"}, "spec": spec}
