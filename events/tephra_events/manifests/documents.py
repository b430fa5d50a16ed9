"""Files to parsed documents. YAML and JSON are both read, in UTF-8 or UTF-16."""

import json
import sys
from pathlib import Path
from typing import Any

from tephra_events.errors import InputError

MAX_FILE_BYTES = 2**30
STANDARD_INPUT = Path("-")

_SUFFIXES = (".yaml", ".yml", ".json")


def files_in(path: Path) -> list[Path]:
    """A folder stands for the YAML and JSON files in it."""
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and file.is_file())
    if not found:
        raise InputError(f"{path}: the folder has no .yaml, .yml or .json file")
    return found


def read_documents(path: Path) -> list[Any]:
    """The file's non-empty documents. The path `-` is standard input."""
    try:
        if path == STANDARD_INPUT:
            content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return parse_documents(content, str(path))


def parse_documents(content: bytes, place: str) -> list[Any]:
    try:
        documents = [json.loads(content)]
    except (ValueError, RecursionError):
        from tephra_events.manifests.yaml_text import parse_yaml  # slow to import, and JSON does not need it

        documents = parse_yaml(content, place)
    return [document for document in documents if document is not None]
