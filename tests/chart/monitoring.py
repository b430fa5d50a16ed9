"""Checks of a release's alert rules and dashboard, in a real Prometheus that scrapes its pods."""

import json
import re

import yaml

from tests.prometheus.server import Prometheus
from tests.support.command import eventually
from tests.support.pages import fenced_blocks, prose

_OPERATOR = "/apis/monitoring.coreos.com/v1/namespaces/tephra"


def start_prometheus(kubelet, folder):
    """With the jobs and the rules that the Prometheus Operator would make from the release's objects."""
    call = kubelet.plane.call
    [monitor], [rules] = (
        call("GET", f"{_OPERATOR}/{kind}")["items"] for kind in ("servicemonitors", "prometheusrules")
    )
    [selector], [endpoint] = monitor["spec"]["selector"]["matchExpressions"], monitor["spec"]["endpoints"]
    jobs = {
        service["metadata"]["name"]: [
            found.port for found in kubelet.containers() if service["spec"]["selector"].items() <= found.labels.items()
        ]
        for service in call("GET", f"{kubelet.api}/services")["items"]
        if service["metadata"]["labels"][selector["key"]] in selector["values"]
        and service["spec"]["ports"][0]["name"] == endpoint["port"]
    }
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules["spec"]))
    return Prometheus(folder, folder / "rules.yaml", jobs)


def dashboard_queries(kubelet, prometheus):
    """With each variable at the first value that its own query gives, as when the dashboard is opened."""
    [text] = kubelet.plane.call("GET", f"{kubelet.api}/configmaps/tephra-dashboard")["data"].values()
    dashboard, chosen = json.loads(text), {"__rate_interval": "1m"}

    def filled(query):
        return re.sub(r"\$(\w+)", lambda found: chosen[found[1]], query)

    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"])).groups()
            found = eventually(lambda series=series: prometheus.query(series))
            chosen[variable["name"]] = variable.get("allValue") or min(one["metric"][label] for one in found)
    return [filled(target["expr"]) for panel in dashboard["panels"] for target in panel.get("targets", ())]


def manual_queries():
    """Those that replace Volcano's metrics. The tables above them also list metrics that may have no series."""
    [example] = fenced_blocks("docs/reference/metrics.md", "promql")
    replacements = prose("docs/reference/metrics.md").split("## From Volcano's metrics")[1]
    quoted = re.findall(r"`([^`]+)`", replacements)
    return [example.replace("research", "default"), *(text for text in quoted if "tephra_" in text)]
