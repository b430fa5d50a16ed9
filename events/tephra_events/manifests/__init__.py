"""Kubernetes and Volcano manifests, turned into the objects that changes carry.

A *document* is one parsed YAML or JSON value, and an *item* is one manifest in it. A *place* names a file or an item in
error messages. A *workload*, such as a Deployment, is *expanded* to the pods that its controller would create.
"""

from tephra_events.manifests.convert import to_object
from tephra_events.manifests.files import Manifests, read_manifests

__all__ = ["Manifests", "read_manifests", "to_object"]
