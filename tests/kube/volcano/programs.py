"""Volcano's own controllers, webhooks and scheduler on a control plane, with kwok for the kubelets.

They are taken from the folder that VOLCANO_STACK names. docs/internals/testing.md lists its files, under
"Testing beside Volcano".
"""

import os
import subprocess
from pathlib import Path

import yaml

from tests.kube.live.plane import KINDS
from tests.support.command import eventually, free_port

VARIABLE = "VOLCANO_STACK"
FILES = ("scheduler", "controller-manager", "webhook-manager", "kwok", "volcano-development.yaml")
NO_PORTS = "--enable-healthz=false --enable-metrics=false --listen-address=127.0.0.1:0 --healthz-address=127.0.0.1:0"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/{}s"
RUN, STOP, STOP_MOST = "sim/run", "sim/stop", "sim/stopmax"
"""Annotations that say how long a pod runs, and the least and the most time that it takes to stop."""


def why_absent():
    if not os.environ.get(VARIABLE):
        return f"Volcano's own programs are not at hand: set {VARIABLE} to a folder with {', '.join(FILES)}"
    return None


def _stage(name, conditions, then, kind="Pod", **delay):
    expressions = [{"key": key, "operator": operator, "values": values} for key, operator, *values in conditions]
    spec = {
        "resourceRef": {"apiGroup": "v1", "kind": kind},
        "selector": {"matchExpressions": expressions},
        "next": then,
    }
    if delay:
        spec["delay"] = {"durationMilliseconds": 200}
        spec["delay"] |= {key: {"expressionFrom": f'.metadata.annotations["{given}"]'} for key, given in delay.items()}
    return {"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": "Stage", "metadata": {"name": name}, "spec": spec}


def _stages():
    alive = (".metadata.deletionTimestamp", "DoesNotExist")
    started = 'phase: Running\nstartTime: {{ Now | Quote }}\nconditions: [{type: Ready, status: "True"}]'
    ends = [alive, (".status.phase", "In", "Running"), (f'.metadata.annotations["{RUN}"]', "Exists")]
    # kwok deletes by name. If its own deletion matched again, the pod's successor would be the next to go.
    stopping = ("(.metadata.deletionGracePeriodSeconds // 0) > 0 | tostring", "In", "true")
    gone = {"delete": True, "finalizers": {"empty": True}}
    return [
        # kwok runs no pods on a kind of node for which it has no stage.
        _stage("node", [(".status.phase", "DoesNotExist")], {"statusTemplate": "phase: Running"}, "Node"),
        _stage("start", [alive, (".status.phase", "In", "Pending")], {"statusTemplate": started}),
        _stage("end", ends, {"statusTemplate": "phase: Succeeded"}, durationFrom=RUN),
        _stage("stop", [stopping], gone, durationFrom=STOP, jitterDurationFrom=STOP_MOST),
    ]


class RealVolcano:
    def __init__(self, plane):
        self._plane, self._programs, self._processes = plane, Path(os.environ[VARIABLE]).absolute(), {}
        missing = [name for name in FILES if not (self._programs / name).exists()]
        assert not missing, f"{self._programs}, which {VARIABLE} names, has no {', '.join(missing)}"
        text = (self._programs / "volcano-development.yaml").read_text()
        self._installer = [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]

    def install_crds(self):
        call, definitions = self._plane.call, KINDS["CustomResourceDefinition"].path()
        for definition in self._installed("CustomResourceDefinition"):
            call("POST", definitions, definition)
        for kind in ("VolcanoJob", "PodGroup", "Queue", "HyperNode"):
            eventually(lambda kind=kind: call("GET", KINDS[kind].path(), allow=(404, 429, 503)))
        call("POST", KINDS["Namespace"].path(), {"metadata": {"name": "volcano-system"}})

    def start(self):
        """All but the scheduler."""
        (self._plane.folder / "stages.yaml").write_text(yaml.safe_dump_all(_stages()))
        self._run("kwok", "--config=stages.yaml --manage-all-nodes --v=WARN")
        self._start_webhooks()
        self.start_controllers()

    def start_controllers(self):
        self._run("controller-manager", f"--leader-elect=false {NO_PORTS} --controllers=*,-sharding-controller -v=3")

    def stop_controllers(self):
        self._stop("controller-manager")

    def start_scheduler(self, config, *flags):
        """With the installer's flags, which turn leader election off."""
        own = f"--scheduler-conf={config} --leader-elect=false --kube-api-qps=2000 --kube-api-burst=2000"
        return self._run("scheduler", own, NO_PORTS, "--cache-dumper=false", *flags)

    def stop_scheduler(self):
        self._stop("scheduler")

    def stop(self):
        for name in list(self._processes):
            self._stop(name)

    def _start_webhooks(self):
        port, paths = free_port(), []
        for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
            for configuration in self._installed(kind):
                for hook in configuration["webhooks"]:
                    paths.append(hook["clientConfig"]["service"]["path"])
                    hook["clientConfig"] = {"url": f"https://127.0.0.1:{port}{paths[-1]}"}
                self._plane.call("POST", WEBHOOKS.format(kind.lower()), configuration)
        request = "req -x509 -key sa.key -out hook.crt -subj /CN=hook -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *request.split()], cwd=self._plane.folder, check=True, capture_output=True)
        self._run(
            "webhook-manager",
            f"--listen-address=127.0.0.1 --port={port} --webhook-url=https://127.0.0.1:{port} --enable-healthz=false",
            "--tls-cert-file=hook.crt --tls-private-key-file=sa.key --ca-cert-file=hook.crt",
            f"--enabled-admission={','.join(paths)}",
        )
        queue = KINDS["Queue"]
        probe = {"apiVersion": queue.api_version, "kind": "Queue", "metadata": {"name": "root"}, "spec": {"weight": 1}}
        eventually(lambda: self._plane.call("POST", f"{queue.path()}?dryRun=All", probe, allow=(500,)))

    def _installed(self, kind):
        return [document for document in self._installer if document["kind"] == kind]

    def _run(self, program, *flags):
        folder = self._plane.folder
        command = [self._programs / program, "--kubeconfig=admin.kubeconfig", *" ".join(flags).split()]
        environment = {"HOME": str(folder), "DEBUG_SOCKET_DIR": "sockets"}
        with (folder / f"volcano-{program}.log").open("a") as log:
            self._processes[program] = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        return self._processes[program]

    def _stop(self, program):
        process = self._processes.pop(program)
        had_ended = process.poll() is not None
        process.kill()
        process.wait()
        assert not had_ended, (self._plane.folder / f"volcano-{program}.log").read_text()[-2000:]
