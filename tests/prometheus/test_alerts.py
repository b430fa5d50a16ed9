"""The shipped alert rules, in a real Prometheus. tests/chart runs them against real bridges too."""

import re
from contextlib import ExitStack

import yaml

from tephra_daemon.kube import metrics as bridge_metrics
from tephra_daemon.service.metrics import Metrics
from tephra_daemon.service.process.probes import serving_probes
from tests.prometheus.server import Prometheus
from tests.support.command import EXAMPLES, ROOT, eventually, free_port

RULES = EXAMPLES / "alerts.yaml"
HEALTHY = {"leader": 1, "ready": 1, "acts": 1, "daemon_up": 1}
STANDBY = {"ready": 1, "acts": 1}
BRIDGES = {
    "healthy": ([HEALTHY, STANDBY], None),
    "standby-down": ([HEALTHY, None], None),
    "all-down": ([None, None], "TephraNoBridge"),
    "no-lease": ([STANDBY], "TephraNoBridge"),
    "watch-lost": ([HEALTHY | {"ready": 0}], "TephraBridgeNotReady"),
    "no-daemon": ([HEALTHY | {"daemon_up": 0}], "TephraBridgeWithoutDaemon"),
    "refuses": ([HEALTHY | {"ready": 0, "other_scheduler": 1}], "TephraOtherScheduler"),
    "mixed": ([HEALTHY, STANDBY | {"acts": 0}], "TephraBridgeModesDiffer"),
    "denied": ([HEALTHY | {'requests_total{code="403",method="GET"}': 1}], "TephraBridgeRequestsFailing"),
    "conflicts": ([HEALTHY | {'requests_total{code="409",method="PATCH"}': 1}], None),
    "refused": ([HEALTHY | {'effects_total{result="refused",type="Bind"}': 1}], "TephraDecisionsRefused"),
    "binds": ([HEALTHY | {'effects_total{result="done",type="Bind"}': 1}], None),
    "silent-plugin": ([HEALTHY | {"handshake_timeouts_total": 1}], "TephraDevicePluginSilent"),
}
"""For each case: the figures of its bridges, or None for one that is down, and the alert that it must raise."""


def test_the_rules_load_and_are_quiet_until_something_is_wrong(server, start_daemon, tmp_path):
    port = free_port()
    daemon = start_daemon("--redis", server.url, "--listen", f":{port}").wait_to_say("leading")
    with Prometheus(tmp_path, RULES, {"tephra": [port]}) as prometheus:
        prometheus.wait_for_rules(targets=1)
        assert prometheus.raised() == set()
        server.kill()
        eventually(lambda: prometheus.raised() == {("TephraNoLeader", "tephra"), ("TephraRedisUnreachable", "tephra")})
        daemon.stop()
        eventually(lambda: prometheus.raised() == {("TephraNoLeader", "tephra")})


def test_a_loss_that_was_found_before_the_first_scrape_raises_the_alert(tmp_path):
    port, metrics = free_port(), Metrics()
    metrics.losses.inc()
    with (
        serving_probes(f":{port}", lambda: True, metrics=metrics.render),
        Prometheus(tmp_path, RULES, {"tephra": [port]}) as prometheus,
    ):
        prometheus.wait_for_rules(targets=1)
        assert ("TephraLogLost", "tephra") in prometheus.raised()


def bridge_with(figures):
    """What a bridge serves as /metrics, with these figures and 0 for the rest. A counter grows with each scrape."""
    real = bridge_metrics.render().decode()
    assert all(f"# TYPE tephra_bridge_{series.partition('{')[0]} " in real for series in figures)
    values = dict.fromkeys(re.findall(r"^tephra_bridge_(\S+)", real, re.MULTILINE), 0) | figures

    def render():
        values.update({series: values[series] + step for series, step in figures.items() if "_total" in series})
        return "".join(f"tephra_bridge_{series} {value}\n" for series, value in values.items()).encode()

    return render


def test_each_fault_of_a_bridge_raises_its_own_alert_and_no_other(tmp_path):
    jobs = {f"tephra-{case}-bridge": [] for case in BRIDGES}
    with ExitStack() as stack:
        for ports, (bridges, _) in zip(jobs.values(), BRIDGES.values(), strict=True):
            for figures in bridges:
                ports.append(free_port())
                if figures:
                    stack.enter_context(serving_probes(f":{ports[-1]}", bool, metrics=bridge_with(figures)))
        prometheus = stack.enter_context(Prometheus(tmp_path, RULES, jobs))
        prometheus.wait_for_rules(targets=sum(bool(one) for bridges, _ in BRIDGES.values() for one in bridges))
        expected = {(alert, job) for job, (_, alert) in zip(jobs, BRIDGES.values(), strict=True) if alert}
        eventually(lambda: prometheus.raised() >= expected)
        assert prometheus.raised() == expected
    [_, rules] = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for rule in rules["rules"]} == {alert for alert, _ in expected}


def test_each_alert_has_a_section_in_the_runbook():
    alerts = [rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    assert sorted(alerts) == sorted(
        re.findall(r"^## (Tephra\w+)", (ROOT / "docs/guides/runbook.md").read_text(), re.MULTILINE)
    )
