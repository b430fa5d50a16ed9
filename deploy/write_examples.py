"""Write the files under examples/ that come from the Helm chart. `make manifests` runs it."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import yaml

ROOT = Path(__file__).parents[1]
CHART = ROOT / "deploy" / "chart"
HELM = ROOT / ".tools" / "helm" / "bin" / "helm"


class Manifest(NamedTuple):
    """A file under examples/kubernetes: the template that it comes from, and its opening comment."""

    template: str
    remark: str
    mode: str = "trial"


MANIFESTS = {
    "trial/rbac.yaml": Manifest("rbac/observe.yaml", "The rights that a trial needs. They allow no write."),
    "trial/quota.yaml": Manifest("quota.yaml", "Without this quota, GKE refuses pods of the priority class."),
    "trial/redis.yaml": Manifest(
        "redis.yaml",
        "One Redis with its log on a volume. Whoever can write to it can have any pod evicted, so it has a password:\n"
        '#   kubectl -n tephra create secret generic tephra-redis --from-literal=password="$(openssl rand -hex 24)"',
    ),
    "trial/daemon.yaml": Manifest(
        "daemon.yaml", "The scheduler. One replica leads, and each keeps its own archive of the log."
    ),
    "trial/bridge.yaml": Manifest("bridge.yaml", "One replica holds the lease, and the other stands by."),
    "act/rbac.yaml": Manifest("rbac/act.yaml", "The rights that --act needs besides ../trial/rbac.yaml.", "act"),
    "gpu-sharing/device-config.yaml": Manifest(
        "rbac/device-config.yaml",
        "Only for deviceshare.VGPUEnable. Change the namespace and the ConfigMap's name if the configuration does.",
    ),
    "gpu-sharing/node-lock.yaml": Manifest(
        "rbac/node-lock.yaml",
        "Only for deviceshare.NodeLockEnable, with --act. RBAC cannot narrow this to one annotation.",
        "act",
    ),
    "crds.yaml": Manifest("crds.yaml", "Only for a cluster without Volcano: these would replace Volcano's own."),
}


def _render(manifest: Manifest) -> str:
    command = [str(HELM), "template", "tephra", str(CHART), "--namespace=tephra", f"--set=mode={manifest.mode}"]
    command += [f"--values={ROOT / 'deploy/example-values.yaml'}", f"--show-only=templates/{manifest.template}"]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    body = re.sub(r"^(#.*)?\n", "", text, flags=re.MULTILINE).removeprefix("---\n")
    return f"# {manifest.remark}\n# Written from deploy/chart by `make manifests`.\n{body}"


def files() -> dict[str, str]:
    """The files' contents, by their paths under examples/."""
    config = yaml.safe_load((CHART / "values.yaml").read_text())["config"]
    return {f"kubernetes/{name}": _render(manifest) for name, manifest in MANIFESTS.items()} | {
        "kubernetes/trial/scheduler.yaml": (
            f"# Volcano's Helm default. Replace it with the configuration that your Volcano runs.\n{config}"
        ),
        "alerts.yaml": "# Copied from deploy/chart/files by `make manifests`.\n"
        + (CHART / "files/alerts.yaml").read_text(),
    }


if __name__ == "__main__":
    for file, text in files().items():
        (ROOT / "examples" / file).write_text(text)
