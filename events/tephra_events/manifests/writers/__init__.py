"""Logged objects written back as manifests, which `tephra schedule` reads as the same objects."""

from tephra_events.manifests.writers.objects import to_manifest

__all__ = ["to_manifest"]
