"""Files to parsed documents. YAML and JSON are both read, in UTF-8 or UTF-16."""

import json
import sys
from pathlib import Path
from typing import Any

from tephra_events.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_DEPTH = 200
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
        documents = _parse_yaml(content, place)
    return [document for document in documents if document is not None]


def _parse_yaml(content: bytes, place: str) -> list[Any]:
    import yaml  # slow to import, and JSON does not need it

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        depth = 0
        # The C loader recurses, so a deep document would crash the process.
        for event in yaml.parse(content, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep")
        return list(yaml.load_all(content, loader))
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = error.problem_mark
        line = f" line {mark.line + 1}, column {mark.column + 1}:" if mark else ""
        tab = "; indent with spaces, not tabs" if b"\n\t" in content or b" \t" in content else ""
        raise InputError(f"{place}:{line} not valid YAML or JSON: {error.problem}{tab}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid YAML or JSON: {str(error).splitlines()[0]}") from None
