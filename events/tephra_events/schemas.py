"""JSON Schemas of the log's events, made from their types: `python -m tephra_events.schemas FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from tephra_events.encoding.codec import FORMAT_VERSION
from tephra_events.model.changes import Change
from tephra_events.model.checkpoint import Checkpoint
from tephra_events.model.decisions import Decision

_SUBJECTS: dict[str, Any] = {"change": Change, "decision": Decision, "checkpoint": Checkpoint}


def schemas() -> dict[str, dict[str, Any]]:
    """By file name. Each describes the msgpack map, and equally its JSON form."""
    return {
        f"{name}.schema.json": {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": f"A Tephra {name}, in format version {FORMAT_VERSION}",
            **_as_stored(msgspec.json.schema(subject)),
        }
        for name, subject in _SUBJECTS.items()
    }


def _as_stored(schema: dict[str, Any]) -> dict[str, Any]:
    """Each docstring on one line, since Python versions indent them differently."""
    for definition in schema["$defs"].values():
        if "description" in definition:
            definition["description"] = " ".join(definition["description"].split())
    return schema


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, schema in schemas().items():
        (folder / name).write_text(json.dumps(schema, indent=1, sort_keys=True) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python -m tephra_events.schemas FOLDER")
    write(Path(sys.argv[1]))
