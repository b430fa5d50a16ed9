"""The shipped alert rules, in a real Prometheus that scrapes a real daemon."""

import json
import re
import shutil
import subprocess
from contextlib import suppress

import yaml

from tests.support.command import BIN, EXAMPLES, ROOT, eventually, free_port, scrape

RULES = EXAMPLES / "alerts.yaml"


def test_the_rules_load_and_are_quiet_until_something_is_wrong(server, start_daemon, tmp_path):
    port, own_port = free_port(), free_port()
    daemon = start_daemon("--redis", server.url, "--listen", f":{port}").wait_to_say("leading")
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "tephra", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))

    def ask(path):
        with suppress(OSError):
            return json.loads(scrape(own_port, f"api/v1/{path}"))["data"]

    def raised():
        return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}

    program = shutil.which("prometheus") or shutil.which("prometheus", path=BIN)
    words = [program, f"--web.listen-address=127.0.0.1:{own_port}", "--config.file=prometheus.yml"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            eventually(lambda: (ask("query?query=tephra_leader") or {}).get("result"))
            eventually(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"})
            assert raised() == set()
            server.kill()
            eventually(lambda: raised() == {"TephraNoLeader", "TephraRedisUnreachable"})
            daemon.stop()
            eventually(lambda: raised() == {"TephraNoLeader"})
        finally:
            prometheus.kill()


def test_each_alert_has_a_section_in_the_runbook():
    alerts = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
    assert alerts == re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
