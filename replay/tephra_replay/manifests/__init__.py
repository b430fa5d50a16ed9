"""Logged objects written back as manifests, which `tephra schedule` reads as the same objects."""

from tephra_replay.manifests.files import (
    as_decided,
    as_list,
    inexact,
    read_back,
    standing_objects,
    to_yaml,
    with_config,
    yaml_text,
)
from tephra_replay.manifests.objects import to_manifest

__all__ = [
    "as_decided",
    "as_list",
    "inexact",
    "read_back",
    "standing_objects",
    "to_manifest",
    "to_yaml",
    "with_config",
    "yaml_text",
]
