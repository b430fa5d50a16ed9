"""Credentials, RBAC and the shipped manifests."""

import asyncio
import json
import shutil
import sys
import urllib.request
from contextlib import aclosing

from tephra_daemon.kube.client import credentials
from tephra_daemon.kube.client.api import Api
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import NAMESPACE
from tests.kube.live.manifests import node, pod
from tests.kube.live.plane import MANIFESTS
from tests.support.command import eventually, free_port, tephra


async def namespaces(signed_in):
    async with aclosing(Api(signed_in, 100, may_write=False)) as api:
        return [
            item["metadata"]["name"]
            async for page in api.pages(NAMESPACE, RequestPriority.WATCH)
            for item in page.items
        ]


def test_missing_rights_and_bad_credentials_are_named_at_the_start(cluster):
    plane = cluster.plane
    plane.let_bridge_act(False)
    observer = plane.kubeconfig("observer", {"token": plane.bridge_token})
    said = tephra("bridge", "--act", "--kubeconfig", observer, *cluster.where, status=3).stderr
    assert "create pods/binding" in said
    assert "act/rbac.yaml" in said
    assert "trial/rbac.yaml" not in said

    stranger = plane.kubeconfig("stranger", {"token": "not-a-known-token"})
    said = tephra("bridge", "--kubeconfig", stranger, *cluster.where, status=3).stderr
    assert "does not accept the credentials" in said
    assert "not-a-known-token" not in said
    assert cluster.changes() == []


def test_an_exec_plugin_is_run_again_when_its_token_is_refused(cluster, proxy, tmp_path):
    plugin, calls = tmp_path / "plugin.py", tmp_path / "calls"
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    answer["status"] = {"token": cluster.plane.bridge_token}
    plugin.write_text(f"open({str(calls)!r}, 'a').write('.'); print({json.dumps(answer)!r})")
    user = {"exec": {"apiVersion": answer["apiVersion"], "command": sys.executable, "args": [str(plugin)]}}
    address = f"127.0.0.1:{free_port()}"
    cluster.create(node("n1"))
    cluster.start_daemon()
    cluster.start_bridge("--listen", address, kubeconfig=cluster.plane.kubeconfig("exec", user, proxy.url)).wait_to_say(
        "acting"
    )
    assert calls.read_text() == "."

    proxy.on(
        "POST .*/binding",
        lambda request: request.answer(401, b"") if calls.read_text() == "." else request.forward(),
        100,
    )
    cluster.create(pod("bare"))
    eventually(lambda: cluster.events("Scheduled"))
    assert calls.read_text() == ".."

    def fetch(path):
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}").read().decode()
        )

    assert fetch("/healthz") == fetch("/readyz") == "OK\n"
    assert 'tephra_bridge_effects_total{result="done",type="Bind"} 1.0' in fetch("/metrics")


def test_in_a_pod_the_service_account_is_used_and_its_token_may_rotate(plane, tmp_path, monkeypatch):
    shutil.copy(plane.certificate, tmp_path / "ca.crt")
    (tmp_path / "token").write_text("one-that-has-expired")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.delenv("KUBECONFIG")

    expired = credentials.Credentials(None, None)
    (tmp_path / "token").write_text(f"{plane.bridge_token}\n")
    assert "default" in asyncio.run(namespaces(expired))


def test_a_client_certificate_beside_the_kubeconfig_signs_in(plane):
    path = plane.kubeconfig("certified", {"client-certificate": "client.crt", "client-key": "sa.key"})
    assert "default" in asyncio.run(namespaces(credentials.Credentials(str(path), None)))


def test_the_api_server_accepts_the_shipped_manifests_without_a_warning(plane):
    for mode in ("trial", "act"):
        done = plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-k", MANIFESTS / mode)
        assert "deployment.apps/tephra-bridge created" in done.stdout
        assert done.stderr == ""
