"""The chart as Helm renders it, and the values and commands that the guides show."""

import subprocess

import yaml

from deploy.write_examples import CHART, HELM
from tests.support.pages import fenced_blocks, shell_blocks

_BUILD, INSTALL, CHECK, CONFIGURE, _FORWARD, UNINSTALL = shell_blocks("docs/guides/install.md")
INGRESS, OUTSIDE_REDIS, MONITORING = map(yaml.safe_load, fenced_blocks("docs/guides/install.md", "yaml"))
UPGRADE = [line for block in shell_blocks("docs/guides/upgrade.md") for line in block]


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
