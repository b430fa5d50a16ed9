"""The chart as Helm renders it, and the values and commands that docs/guides/install.md shows."""

import subprocess

import yaml

from deploy.write_examples import CHART, HELM
from tests.support.pages import fenced_blocks, shell_blocks

_PAGE = "docs/guides/install.md"
_BUILD, INSTALL, SWITCH_OVER, GO_BACK, CONFIGURE, UNINSTALL, _FORWARD = shell_blocks(_PAGE)
INGRESS, OUTSIDE_REDIS, MONITORING = map(yaml.safe_load, fenced_blocks(_PAGE, "yaml"))


def helm(*words, values):
    command = [HELM, *words, CHART, "--namespace=tephra", "--values=-"]
    values = values | {"image": {"repository": "tephra"} | values.get("image", {})}
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def render(values, release="tephra"):
    """The objects, by kind and name."""
    done = helm("template", release, values=values)
    assert done.returncode == 0, done.stderr
    return by_name(done.stdout)


def by_name(text):
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {(found["kind"], found["metadata"]["name"]): found for found in documents}
