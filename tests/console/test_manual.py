"""The console's pages in the manual, and the demo that ends with it."""

import os
import re
import signal
import subprocess

import urllib3

from tephra_replay.console import views
from tests.support.command import BIN, EXAMPLES, ROOT, eventually


def test_the_api_page_has_every_route_with_exactly_its_parameters():
    rows = re.findall(
        r"^\| `(GET|POST) (\S+)` \|(.*?)\|", (ROOT / "docs/reference/console-api.md").read_text(), re.MULTILINE
    )
    documented = {(method, route): set(re.findall(r"`(\w+)`", parameters)) for method, route, parameters in rows}
    routes = {("GET", "status"): set(), ("GET", "moment"): {"at"}}
    for method, named in (("GET", views.GET), ("POST", views.POST)):
        routes |= {(method, route): set(view.__struct_fields__) for route, view in named.items()}
    assert documented == routes


def test_the_demo_ends_with_the_console_open_on_its_cluster_until_ctrl_c(tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    words, settings = [BIN / "python", EXAMPLES / "demo.py", "--console"], os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=settings, start_new_session=True) as demo:
        try:
            url = next(line.split()[-1] for line in demo.stdout if line.startswith("The console is at"))
            [eviction] = urllib3.request("GET", f"{url}api/v1/evictions").json()["data"]["rows"]
            assert eviction["row"]["eviction"]["for_job"] == "production/finetune"
            eventually(lambda: (tmp_path / "opened").exists() and url in (tmp_path / "opened").read_text())
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        assert "have stopped" in demo.stdout.read()
    assert demo.returncode == 0
