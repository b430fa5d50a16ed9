"""A real control plane on loopback, with no kubelet, and an administrator's client for it."""

import json
import secrets
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import msgspec
import urllib3

from tephra_daemon.kube.client import resources as kinds
from tephra_events.model.kinds import DEPLOYMENT, JOB, VOLCANO_JOB, Kind
from tests.support.command import EXAMPLES, ROOT, eventually, free_port

TOOLS = ROOT / ".tools" / "kube" / "bin"
MANIFESTS = EXAMPLES / "kubernetes"
CONTROLLERS = "job-controller,disruption-controller,persistentvolume-binder-controller,resourceclaim-controller"
DRA_GATES = "DRAPartitionableDevices=true,DRADeviceTaints=true"

KINDS = {
    kind.name: kind
    for kind in (
        *kinds.WATCHED,
        kinds.EVENT,
        kinds.LEASE,
        JOB,
        DEPLOYMENT,
        Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions"),
        Kind("ServiceAccount", "v1", "serviceaccounts", namespaced=True),
    )
} | {"VolcanoJob": VOLCANO_JOB}


class ControlPlane:
    def __init__(self, folder, controllers=CONTROLLERS):
        assert (TOOLS / "kube-apiserver").exists(), "there is no control plane; `make test-kube` installs one"
        self.folder, self._controllers = folder, controllers
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = folder / "certs" / "apiserver.crt"
        self.admin_token = secrets.token_hex(16)
        self.http = urllib3.PoolManager(ca_certs=str(self.certificate), maxsize=64, retries=False, timeout=90)
        self._processes = {}

    def __enter__(self):
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "sa.key", "2048"], check=True, capture_output=True)
        # A client certificate that is its own authority, with the name of the bridge's account.
        request = "req -x509 -key sa.key -out client.crt -subj /CN=system:serviceaccount:tephra:tephra-bridge"
        subprocess.run(["openssl", *request.split()], cwd=self.folder, check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,1,system:masters\n")
        self.admin_config = self.kubeconfig("admin", {"token": self.admin_token})
        try:
            self._run(
                "etcd",
                f"--data-dir=etcd --listen-client-urls={self._etcd_url} --advertise-client-urls={self._etcd_url}",
                f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            )
            self.start()
            self.kubectl("apply", "-f", MANIFESTS / "trial/namespace.yaml", "-f", MANIFESTS / "trial/rbac.yaml")
            request = {"spec": {"expirationSeconds": 86400}}
            issued = self.call("POST", KINDS["ServiceAccount"].path("tephra/tephra-bridge", "token"), request)
            self.bridge_token = issued["status"]["token"]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._kill(*list(self._processes))

    def start(self):
        self._run(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1",
            f"--secure-port={self.port} --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC",
            "--client-ca-file=client.crt --service-account-key-file=sa.key --service-account-signing-key-file=sa.key",
            f"--service-account-issuer={self.url} --service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none --disable-admission-plugins="
            "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            f"--feature-gates={DRA_GATES} --runtime-config=resource.k8s.io/v1alpha3=true",  # taints need that version
            "--feature-gates=WatchList=false",  # etcd 3.4 cannot serve it, and kwok would not fall back
        )
        eventually(self._is_ready)
        if self._controllers:
            self.start_controllers(self._controllers)

    def start_controllers(self, names):
        self._run(
            "kube-controller-manager",
            "--kubeconfig=admin.kubeconfig --bind-address=127.0.0.1 --secure-port=0 --leader-elect=false",
            f"--kube-api-qps=1000 --kube-api-burst=1000 --controllers={names}",
            "--pvclaimbinder-sync-period=1s --flex-volume-plugin-dir=flex",
        )

    @contextmanager
    def kube_scheduler(self):
        """Kubernetes' own, which serves the pods whose schedulerName is default-scheduler."""
        self._run(
            "kube-scheduler",
            "--kubeconfig=admin.kubeconfig --bind-address=127.0.0.1 --secure-port=0 --leader-elect=false",
            f"--kube-api-qps=1000 --kube-api-burst=1000 --feature-gates={DRA_GATES}",
        )
        try:
            yield
        finally:
            self._kill("kube-scheduler")

    @contextmanager
    def controllers_paused(self):
        self._processes["kube-controller-manager"].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes["kube-controller-manager"].send_signal(signal.SIGCONT)

    def crash(self):
        """etcd stays."""
        self._kill(*(name for name in list(self._processes) if name != "etcd"))

    def compact(self):
        def etcdctl(*words):
            command = [TOOLS / "etcdctl", f"--endpoints={self._etcd_url}", *words]
            return subprocess.run(command, check=True, capture_output=True).stdout

        etcdctl("put", "/nudge", "1")
        etcdctl("compact", str(json.loads(etcdctl("get", "/nudge", "-w", "json"))["header"]["revision"]))

    def kubeconfig(self, name, user, server=None):
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *words, **settings):
        own = [f"--kubeconfig={self.admin_config}", f"--cache-dir={self.folder / 'cache'}"]
        done = subprocess.run([TOOLS / "kubectl", *own, *words], capture_output=True, text=True, **settings)
        assert done.returncode == 0, done.stderr
        return done

    def call(self, method, path, body=None, *, allow=()):
        """None if the answer has one of the statuses to allow."""
        style = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.admin_token}", "Content-Type": style}
        answer = self.http.request(method, self.url + path, body=body and json.dumps(body), headers=headers)
        if answer.status in allow:
            return None
        assert answer.status < 300, answer.data
        return answer.json()

    def watch(self, path, note):
        """Calls `note` in a thread with each event's type and object, from now until the control plane stops."""
        headers, joint = {"Authorization": f"Bearer {self.admin_token}"}, "&" if "?" in path else "?"

        def follow(version):
            with suppress(urllib3.exceptions.HTTPError):
                while True:
                    url, rest = f"{self.url}{path}{joint}watch=true&resourceVersion={version}", b""
                    answer = self.http.request("GET", url, headers=headers, preload_content=False, timeout=None)
                    for chunk in answer.read_chunked():
                        *lines, rest = (rest + chunk).split(b"\n")
                        for event in map(msgspec.json.decode, lines):
                            if event["type"] == "ERROR":
                                return
                            version = event["object"]["metadata"]["resourceVersion"]
                            note(event["type"], event["object"])

        threading.Thread(
            target=follow, args=(self.call("GET", path)["metadata"]["resourceVersion"],), daemon=True
        ).start()

    def let_bridge_act(self, allowed):
        review = {
            "user": "system:serviceaccount:tephra:tephra-bridge",
            "resourceAttributes": {"verb": "create", "resource": "pods", "subresource": "binding"},
        }

        def is_so():
            answer = self.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": review})
            return answer["status"]["allowed"] == allowed

        if not is_so():
            self.kubectl("apply" if allowed else "delete", "-f", MANIFESTS / "act/rbac.yaml")
            eventually(is_so)

    def _run(self, program, *flags):
        with (self.folder / f"{program}.log").open("a") as log:
            command = [TOOLS / program, *" ".join(flags).split()]
            self._processes[program] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def _kill(self, *programs):
        for process in map(self._processes.pop, programs):
            process.kill()
            process.wait()

    def _is_ready(self):
        for program, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{program}.log").read_text()[-2000:]
        try:
            headers = {"Authorization": f"Bearer {self.admin_token}"}
            return self.http.request("GET", f"{self.url}/readyz", headers=headers).status == 200
        except (urllib3.exceptions.HTTPError, OSError):
            return False
