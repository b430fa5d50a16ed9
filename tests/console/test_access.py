"""Where the console listens, whom it answers, and its limits."""

import asyncio
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3
from yarl import URL

from tephra_replay.console.errors import RefusedError
from tephra_replay.console.limits import MOST_WAITING, Limit
from tests.replay.asking import NIGHT, tephra
from tests.support.command import eventually
from tests.support.console import Console, descendants

TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "token").write_text(f"\ufeff{TOKEN}\r\n")
    words = "--auth", "token", "--token-file", folder / "token", "--allow-host", "Tephra.example.com"
    running = Console(folder / "log", NIGHT, *words)
    yield running
    running.stop()
    assert TOKEN not in running.said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--listen", "0.0.0.0:0"), "is not loopback, so give --auth"),
        (("--listen", "[::]:0"), "is not loopback, so give --auth"),
        (("--listen", "console.invalid:0"), "is not loopback, so give --auth"),
        (("--listen", "localhost"), "is not HOST:PORT"),
        (("--auth", "token"), "go together"),
        (("--auth", "token", "--token-file", "/dev/null"), "at least 16"),
        (("--kubeconfig", "absent"), "are for --auth kubernetes"),
        (("--allow-host", "*"), "one host name"),
        (("--tls-cert", NIGHT), "cannot load the certificate"),
    ],
)
def test_it_does_not_start_with_settings_that_are_unsafe_or_wrong(words, cause):
    assert cause in tephra("console", NIGHT, *words, status=2).stderr


def test_it_does_not_start_on_what_is_no_archive():
    assert "archive" in tephra("console", __file__, status=2).stderr


def test_every_route_of_the_api_needs_the_token(console):
    for view in ("status", "moment", "jobs", "usage.csv"):
        assert "give a token" in console.refusal(view, 401)
        assert "not accepted" in console.refusal(view, 401, token=TOKEN[:-1])
    assert console.request("what-if", {"config": "x"}).status == 401
    assert console.data("jobs", token=TOKEN)["total"] > 0


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "[::1]:8321", "tephra.example.com", "TEPHRA.example.com:443")),
        *((host, 421) for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "[", "")),
    ],
)
def test_it_answers_only_to_its_own_names(console, host, status):
    assert console.request("status", token=TOKEN, headers={"Host": host}).status == status
    assert console.http.request("GET", console.url, headers={"Host": host}).status == status
    assert console.http.request("GET", f"{console.url}readyz", headers={"Host": host}).status == 200


def test_another_site_can_link_to_it_but_not_ask_it(console):
    from_elsewhere = {"Sec-Fetch-Site": "cross-site"}
    assert console.request("jobs", token=TOKEN, headers=from_elsewhere).status == 403
    assert console.http.request("GET", f"{console.url}jobs", headers=from_elsewhere).status == 200
    assert console.request("what-if", {}, token=TOKEN, headers={"Content-Type": "text/plain"}).status == 415


def test_every_response_has_the_strict_policy(console):
    for path in ("", "static/main.js", "api/v1/jobs", "no-such-page"):
        policy = console.http.request("GET", console.url + path).headers["Content-Security-Policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_a_body_over_the_limit_is_refused(console):
    assert "1048576" in console.refusal("what-if", 413, {"manifests": "#" * 2**20}, token=TOKEN)


def test_a_malformed_request_does_not_put_its_token_in_the_log(console):
    with socket.create_connection(("127.0.0.1", URL(console.url).port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\0\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert console.get("status", token=TOKEN)
    assert TOKEN not in console.said


def test_it_serves_https(start_console, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    console = start_console(NIGHT, "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key")
    console.http = urllib3.PoolManager(ca_certs=str(tmp_path / "cert"))
    assert (console.url[:6], console.get("status")["name"]) == ("https:", "night.tephra")


def test_a_heavy_question_is_ended_at_the_time_limit_and_holds_up_no_page(start_console):
    console = start_console(NIGHT, "--time-limit", "3s").caught_up()
    at_rest = descendants(console.pid)
    template = "{spec: {schedulerName: tephra, containers: [{image: x}]}}"
    jobs = [
        f"{{kind: Job, metadata: {{name: j{i}}}, spec: {{parallelism: 90000, template: {template}}}}}"
        for i in range(10)
    ]
    with ThreadPoolExecutor() as pool:
        heavy = pool.submit(console.request, "what-if", {"manifests": "\n---\n".join(jobs)})
        eventually(lambda: descendants(console.pid) != at_rest)
        assert console.data("jobs")["total"] > 0
        assert (heavy.result().status, heavy.result().json()["error"][:17]) == (504, "no answer in 3 s;")
    eventually(lambda: descendants(console.pid) == at_rest)
    console.kill()
    eventually(lambda: not any(is_running(pid) for pid in at_rest))


def is_running(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_one_user_cannot_take_every_slot_or_queue_without_end():
    async def scenario():
        limit, running = Limit(at_once=3, for_each_user=2, seconds=600), []

        async def ask(user):
            async with limit.slot(user):
                running.append(user)
                await asyncio.Event().wait()

        tasks = [asyncio.create_task(ask(user)) for user in (*["greedy"] * (2 + MOST_WAITING), "other")]
        await asyncio.sleep(0)
        assert running == ["greedy", "greedy", "other"]
        with pytest.raises(RefusedError, match="too many"):
            await ask("greedy")
        for task in tasks:
            task.cancel()

    asyncio.run(scenario())
