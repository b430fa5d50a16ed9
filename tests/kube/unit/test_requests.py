"""Pacing and credentials, against a stand-in for the API server on loopback."""

import asyncio
import json
import sys
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tephra_daemon.kube.client import api as api_module
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.credentials import Credentials
from tephra_daemon.kube.client.rate_limiter import MAX_IN_FLIGHT, PriorityRateLimiter, RequestPriority
from tephra_events import InputError
from tests.support.command import free_port, tephra


def kubeconfig(folder, server, user):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return str(folder / "kubeconfig")


@asynccontextmanager
async def serving(folder, answer, user=None, may_write=True):
    async def handle(request):
        return answer(request)

    async with RawTestServer(handle, host="127.0.0.1") as server:
        path = kubeconfig(folder, f"http://127.0.0.1:{server.port}", user or {"token": "t"})
        async with aclosing(Api(Credentials(path, None), 1000, may_write=may_write)) as api:
            yield api


def test_urgent_requests_go_first_within_the_rate_and_the_limit_in_flight():
    async def scenario():
        limiter, order, in_flight, clock = PriorityRateLimiter(500), [], [], asyncio.get_running_loop().time

        async def request(priority):
            async with limiter.acquire(priority):
                order.append(priority)
                in_flight.append(priority)
                assert in_flight.count(priority) <= MAX_IN_FLIGHT[priority]
                await asyncio.sleep(0.02)
                in_flight.remove(priority)

        began = clock()
        limiter.pause(0.05)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(request(RequestPriority.WATCH), 0)
        priorities = [RequestPriority.BACKGROUND, RequestPriority.EFFECT, RequestPriority.PHASE] * 40
        limiter.pause(0.2)
        await asyncio.gather(*map(request, priorities))
        assert order == sorted(priorities)
        assert clock() - began >= 0.2 + (len(priorities) - 1) / 500

    asyncio.run(scenario())


BUDGET = {"kind": "Status", "message": "no", "details": {"causes": [{"reason": "DisruptionBudget", "message": "pdb"}]}}


@pytest.mark.parametrize(
    ("body", "retry_after", "refusal"),
    [
        ("Too many requests", "1", None),
        (json.dumps({"kind": "Status", "message": "busy"}), "0", None),
        (json.dumps(BUDGET), None, "no pdb"),
        (json.dumps(BUDGET), "10", "no pdb"),
    ],
)
def test_a_429_means_later_unless_it_comes_from_a_budget(tmp_path, body, retry_after, refusal):
    async def scenario():
        times, clock = [], asyncio.get_running_loop().time

        def answer(_):
            times.append(clock())
            headers = {"Retry-After": retry_after} if retry_after else {}
            return web.Response(status=429, text=body, headers=headers) if len(times) == 1 else web.json_response({})

        async with serving(tmp_path, answer) as api:
            if refusal:
                with pytest.raises(ApiError, match=refusal):
                    await api.post("/eviction", RequestPriority.EFFECT, {})
            else:
                await api.post("/eviction", RequestPriority.EFFECT, {})
                assert times[1] - times[0] >= int(retry_after)

    asyncio.run(scenario())


def test_without_act_a_write_never_leaves(tmp_path):
    async def scenario():
        async with serving(tmp_path, lambda _: pytest.fail("it was sent"), may_write=False) as api:
            with pytest.raises(RuntimeError, match="without --act"):
                await api.post("/binding", RequestPriority.EFFECT, {})

    asyncio.run(scenario())


def plugin(code):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", code]}}


def test_an_exec_token_is_renewed_before_it_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(api_module, "REFRESH_EVERY_S", 0)
    user = plugin(
        "import json, os; status = {'token': str(os.getpid()), 'expirationTimestamp': '2020-01-01T00:00:00Z'};"
        "version = 'client.authentication.k8s.io/v1';"
        "print(json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status}))"
    )

    async def scenario():
        async with serving(tmp_path, lambda r: web.json_response({"as": r.headers["Authorization"]}), user) as api:
            assert await api.get("/", RequestPriority.WATCH) != await api.get("/", RequestPriority.WATCH)

    asyncio.run(scenario())


def test_a_running_bridge_does_not_follow_its_kubeconfig_to_another_server(tmp_path):
    async def scenario():
        async with serving(tmp_path, lambda _: web.Response(status=401)) as api:
            kubeconfig(tmp_path, f"http://127.0.0.1:{free_port()}", {"token": "t"})
            with pytest.raises(ApiError, match="401"):
                await api.get("/", RequestPriority.WATCH)

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "no such kubeconfig"),
        ("", "kube-config"),
        ("users:\n- user: {token: hunter2: x\n", "not valid YAML at line 2"),
        ("- hunter2", "kube-?config"),
        ("hunter2", "kube-?config"),
        ("current-context: x\ncontexts: []", "name x"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_its_content_is_not_shown(tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(InputError, match=complaint) as raised:
        Credentials(str(tmp_path / "config"), None)
    assert str(tmp_path) in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_is_read_however_it_was_saved(tmp_path, encoding):
    path = Path(kubeconfig(tmp_path, "https://127.0.0.1:6443/", {"token": "t"}))
    path.write_text(yaml.safe_dump(json.loads(path.read_text())), encoding=encoding, newline="\r\n")
    found = Credentials(str(path), "x")
    assert (found.server, found.authorization) == ("https://127.0.0.1:6443", "Bearer t")


def test_the_files_of_the_variable_are_merged_and_their_proxy_is_used(tmp_path, monkeypatch):
    async def scenario():
        async def handle(request):
            return web.json_response({"for": request.headers["Host"]})

        async with RawTestServer(handle, host="127.0.0.1") as proxy:
            target = f"127.0.0.1:{free_port()}"
            config = json.loads(Path(kubeconfig(tmp_path, f"http://{target}", {"token": "t"})).read_text())
            config["clusters"][0]["cluster"]["proxy-url"] = f"http://127.0.0.1:{proxy.port}"
            (tmp_path / "users").write_text(json.dumps({"users": config.pop("users")}))
            (tmp_path / "rest").write_text(json.dumps(config))
            monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'rest'}:{tmp_path / 'users'}")
            async with aclosing(Api(Credentials(None, None), 100, may_write=False)) as api:
                assert await api.get("/", RequestPriority.WATCH) == {"for": target}

    asyncio.run(scenario())


@pytest.mark.parametrize("scheme", ["socks5", "SOCKS5H"])
def test_a_socks_proxy_is_refused_by_name_and_without_its_password(tmp_path, scheme):
    path = Path(kubeconfig(tmp_path, "https://127.0.0.1:6443", {"token": "t"}))
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"]["proxy-url"] = f"{scheme}://user:hunter2@127.0.0.1:1080"
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"a {scheme.lower()} proxy-url is not supported") as raised:
        Credentials(str(path), None)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("token", ["hunter2\x01", "hunter2\x7f", "hunter2\u20ac"])
def test_a_token_that_cannot_be_sent_is_refused_and_not_shown(tmp_path, token):
    with pytest.raises(InputError, match="cannot be sent") as raised:
        Credentials(kubeconfig(tmp_path, "http://127.0.0.1:1", {"token": token}), None)
    assert "hunter2" not in str(raised.value)


def test_a_failing_plugin_is_an_error_and_not_an_anonymous_sign_in(tmp_path):
    path = kubeconfig(tmp_path, "http://127.0.0.1:1", plugin("raise SystemExit('please log in')"))
    with pytest.raises(InputError, match=r"plugin failed.*please log in"):
        Credentials(path, None)


def test_options_before_the_report_are_not_silently_ignored():
    assert "after `report`" in tephra("bridge", "--cluster", "other", "report", status=2).stderr
