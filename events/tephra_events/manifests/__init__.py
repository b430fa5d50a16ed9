"""Kubernetes and Volcano manifests, turned into the objects that changes carry."""

from tephra_events.manifests.convert import to_object
from tephra_events.manifests.files import Manifests, read_manifests

__all__ = ["Manifests", "read_manifests", "to_object"]
