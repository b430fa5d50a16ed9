"""Keeping the names of other namespaces' workloads out of what a namespace's users can read."""

import re
from collections.abc import Container

_NAME = re.compile(r"(?<![\w./-])([a-z0-9-]+)/[\w-]+(?:\.[\w-]+)*")
_MAX_LENGTH = 1000


def redact_other_namespaces(text: str, own: str, namespaces: Container[str]) -> str:
    """Jobs, pods and claims are written `namespace/name`. Those of other namespaces are not named."""

    def hidden(found: re.Match[str]) -> str:
        return "a workload in another namespace" if found[1] != own and found[1] in namespaces else found[0]

    return _NAME.sub(hidden, text)[:_MAX_LENGTH]
