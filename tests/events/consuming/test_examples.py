"""The programs in examples/consumers, against a real daemon and Redis."""

import csv
import json
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import tephra_events as te
from tephra_events import testing as build
from tests.support import build as objects
from tests.support.command import EXAMPLES, eventually, tephra

HERE = EXAMPLES / "consumers"
HOUR_US = 3600 * 10**6


@pytest.fixture
def daemon(server, cluster, start_daemon):
    start_daemon("--redis", server.url)
    eventually(cluster.decisions)
    cluster.publish([te.Configure(source="test", config=objects.helm("enqueue, allocate, preempt"))])


def gpu_hours(*words, complete=True):
    done = subprocess.run([sys.executable, HERE / "gpu_hours.py", *words], capture_output=True, text=True, check=True)
    assert ("not counted" not in done.stderr) == complete
    header, *rows = csv.reader(done.stdout.splitlines(keepends=True))
    assert header == ["queue", "gpu_hours", "from", "until"]
    return {queue: float(hours) for queue, hours, *_ in rows}


@pytest.mark.usefixtures("daemon")
def test_gpu_hours_of_a_live_log_keep_a_queues_name_from_running_as_a_formula(server, cluster):
    producer, job = te.Producer(cluster, "test"), objects.job("j", 2, gpu=10**6, queue="=1+1")
    producer.put(objects.node("n", gpu=10**7), objects.queue("=1+1"), *job)
    bound_us = eventually(lambda: cluster.decisions(te.Bind))[0].time_us
    producer.delete(*job)
    last = cluster.last_id("changes")
    [closed] = eventually(lambda: [d for d in cluster.decisions(te.SessionClosed) if d.changes_through == last])[:1]
    assert gpu_hours(server.url) == {"'=1+1": pytest.approx(2e6 * (closed.time_us - bound_us) / HOUR_US, abs=1e-5)}


def test_gpu_hours_of_a_trimmed_log_say_so_and_the_archives_make_them_whole(server, cluster, start_daemon, tmp_path):
    daemon = start_daemon("--redis", server.url, "--data-dir", tmp_path, "--retention", "1s")
    producer, job = te.Producer(cluster, "test"), objects.job("j", 1, gpu=10**6)
    reader = te.Reader(cluster, types=te.Bind)
    cluster.pin("test", 0)
    producer.put(objects.node("n", gpu=10**7), *job)
    next(iter(reader))
    producer.delete(*job)
    reader = te.Reader(cluster, changes=True)
    last = next(s.number for s in reader.sessions() if any(isinstance(c, te.Delete) for c in s.changes))
    whole = gpu_hours(server.url)
    cluster.unpin("test")
    eventually(lambda: producer.put(objects.node("n")) or cluster.first_session() > last)
    daemon.stop()
    assert gpu_hours(server.url, complete=False) == {}
    assert gpu_hours(server.url, "--archives", tmp_path / "archive" / "default") == whole != {}


def test_gpu_hours_stop_however_a_pod_ends(tmp_path):
    log, ways = build.MemoryLog(), ["deleted", "finished", "replaced", "refused", "swept", "running"]
    producer, pods = te.Producer(log, "test"), {way: build.pod(way, gpu=2) for way in ways}
    producer.put(*pods.values())
    session = log.add_session(*(build.bind(way, queue=way) for way in ways), time_us=build.TIME_US)
    binds = dict(zip(ways, session.decisions, strict=True))
    producer.gone(binds["deleted"])
    producer.bound(binds["finished"], pods["finished"], "Succeeded")
    producer.put(build.pod("replaced", uid="another"))
    producer.refuse(binds["refused"])
    log.add_session(time_us=build.TIME_US + HOUR_US)
    producer.sync([pods["running"]])
    log.add_session(time_us=build.TIME_US + 2 * HOUR_US)
    log.add_session(time_us=build.TIME_US + 3 * HOUR_US)
    log.write(tmp_path / "log")
    assert gpu_hours(tmp_path / "log") == {"deleted": 2, "finished": 2, "replaced": 2, "swept": 4, "running": 6}


def test_gpu_hours_leave_out_the_binds_that_a_trial_withdrew(tmp_path):
    log, pods = build.MemoryLog(), [build.pod(name, gpu=1) for name in ("started", "withdrawn")]
    producer = te.Producer(log, "test")
    producer.put(*pods)
    session = log.add_session(*(build.bind(pod, queue=pod.name) for pod in pods), time_us=build.TIME_US)
    producer.bound(session.decisions[0], pods[0])
    log.add_session(changes=[te.Withdrawn(source="bridge", observing=True)], time_us=build.TIME_US + HOUR_US)
    log.write(tmp_path / "log")
    assert gpu_hours(tmp_path / "log") == {"started": 1}


@pytest.fixture
def webhook():
    """It fails its first request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.headers["Idempotency-Key"], body))
            self.send_response(204 if len(requests) > 1 else 503)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/", requests
        http.shutdown()


@pytest.mark.usefixtures("daemon")
def test_the_webhook_gets_each_eviction_and_again_if_it_fails(server, cluster, spawn, webhook, monkeypatch):
    url, requests = webhook
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sender = spawn(HERE / "eviction_webhook.py", server.url, url, "--start", "start")
    low, high = objects.job("low", 2, minimum=0, on="n", cpu=1), objects.job("high", 1, cpu=2, priority=9)
    te.Producer(cluster, "test").put(objects.node("n", cpu=2), objects.priority_class(9), *low, *high)
    eventually(lambda: len(requests) == 3)
    expected = {"-".join(map(str, d.id)): json.loads(te.to_json(d)) for d in cluster.decisions(te.Evict)}
    assert (dict(requests[1:]), len(expected)) == (expected, 2)
    sender.terminate()
    assert sender.wait() == 0


@pytest.mark.usefixtures("daemon")
def test_the_executor_runs_its_sample_jobs(server, cluster):
    # With preempt, a session between two submissions lets the urgent job evict a pod, which then runs twice.
    cluster.publish([te.Configure(source="test", config=objects.helm("enqueue, allocate"))])
    with (HERE / "jobs.jsonl").open() as jobs:
        words = [sys.executable, HERE / "executor.py", server.url, "--cpus", "2"]
        printed = subprocess.run(words, stdin=jobs, capture_output=True, text=True, check=True, timeout=120).stdout
    assert sorted(printed.splitlines()) == [
        "first of all",
        "rank 0 of the pair",
        "rank 1 of the pair",
        "the whole machine",
    ]


@pytest.mark.usefixtures("daemon")
def test_the_executor_stops_an_evicted_process_and_runs_it_again(server, cluster, spawn, tmp_path):
    executor = spawn(HERE / "executor.py", server.url, "--cpus", 1, stdin=subprocess.PIPE, cwd=tmp_path)

    def submit(name, script, **rest):
        print(json.dumps({"name": name, "command": ["sh", "-c", script], **rest}), file=executor.stdin, flush=True)

    submit("low", "echo low >> ran; grep -q high ran || exec sleep 600")
    eventually((tmp_path / "ran").exists)
    submit("high", "echo high >> ran", priority=9)
    executor.stdin.close()
    assert (executor.wait(120), (tmp_path / "ran").read_text().split()) == (0, ["low", "high", "low"])
    assert [(d.pod, d.for_job) for d in cluster.decisions(te.Evict)] == [("default/low-0", "default/high")]
    tephra("replay", "verify", "--redis", server.url)


@pytest.mark.usefixtures("daemon")
def test_the_executor_says_why_a_job_waits_and_takes_its_node_along_when_interrupted(server, cluster, spawn):
    executor = spawn(HERE / "executor.py", server.url, "--cpus", 1, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    print(json.dumps({"name": "wide", "command": ["true"], "cpu": 64}), file=executor.stdin, flush=True)
    assert "waits: NeverFits" in executor.stderr.readline()
    executor.send_signal(signal.SIGTERM)
    assert (executor.wait(60), executor.stderr.read()) == (1, "")
    last = [type(te.decode_change(entry)) for entry in cluster.entries("changes")][-2:]
    assert last == [te.SyncStarted, te.SyncCompleted]
