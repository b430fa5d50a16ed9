"""Files to parsed documents. YAML and JSON are both read, in UTF-8 or UTF-16."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from tephra_events.errors import InputError
from tephra_events.fields import describe

MAX_FILE_BYTES = 2**30
STANDARD_INPUT = Path("-")

Progress = Callable[[float], None]
"""A callback that is told now and then what fraction of the work is done."""

SUFFIXES = (".yaml", ".yml", ".json")
ONLY_RECURSIVELY = "only `apply -R` and `delete -R` read the folders within a folder"
_SPACE = re.compile(r"\s*")
_SURELY_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_MAX_YAML_RETRY_LENGTH = 2**20
_NOT_TEXT = {
    b"\x89TEPHRA\n": "this is a Tephra archive, not a manifest; `tephra schedule` takes one after --from",
    b"\x1f\x8b": "the file is compressed with gzip; unpack it, or pipe it from `gzip -dc` and give - as the file",
}


def files_in(path: Path, *, recursive: bool = False) -> list[Path]:
    """A folder stands for the YAML and JSON files in it, without the hidden ones that editors and macOS leave."""
    try:
        if path == STANDARD_INPUT or not path.is_dir():
            return [path]
        found = list(_manifests_in(path, recursive))
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    if not found:
        hint = f"; {ONLY_RECURSIVELY}" if not recursive and folders_in(path) else ""
        raise InputError(f"{path}: the folder has no .yaml, .yml or .json file{hint}")
    return found


def _manifests_in(folder: Path, recursive: bool) -> Iterator[Path]:
    """As with kubectl, a link to a folder is not followed, since it could lead in a circle."""
    for inner in sorted(folder.iterdir()):
        if _is_manifest(inner):
            yield inner
        elif recursive and inner.is_dir() and not (inner.name.startswith(".") or inner.is_symlink()):
            yield from _manifests_in(inner, recursive)


def folders_in(path: Path) -> list[Path]:
    """The subfolders that `files_in` skips unless it is `recursive`."""
    return [] if path == STANDARD_INPUT else sorted(inner for inner in path.glob("[!.]*") if inner.is_dir())


def _is_manifest(file: Path) -> bool:
    named = file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and file.stem != "kustomization"
    return named and file.is_file()


def place_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_documents(path: Path, progress: Progress = lambda _part: None) -> list[Any]:
    """The file's non-empty documents. The path `-` is standard input."""
    return parse_documents(read_content(path), place_of(path), progress)


def read_content(path: Path) -> bytes:
    """The file's bytes. The path `-` is standard input."""
    place = place_of(path)
    try:
        if path == STANDARD_INPUT:
            return _within_limit(sys.stdin.buffer, place, 0) if sys.stdin else b""
        with path.open("rb") as file:
            return _within_limit(file, place, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from None


def _within_limit(file: BinaryIO, place: str, known_size: int) -> bytes:
    if known_size > MAX_FILE_BYTES or len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise InputError(f"{place}: the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return content


def parse_documents(content: bytes, place: str, progress: Progress = lambda _part: None) -> list[Any]:
    try:
        documents = [msgspec.json.decode(content)]
    except (ValueError, msgspec.DecodeError, RecursionError):
        documents = _parse_text(_as_text(content, place), place, progress)
    return [document for document in documents if document is not None]


def _as_text(content: bytes, place: str) -> str:
    for start, message in _NOT_TEXT.items():
        if content.startswith(start):
            raise InputError(f"{place}: {message}")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{place}: line {line}: not text in UTF-8 or UTF-16; save the file as UTF-8") from None
    return text.replace("\n\ufeff", "\n")  # files that were joined keep their byte order marks


def _parse_text(text: str, place: str, progress: Progress) -> list[Any]:
    try:
        return list(_json_values(text))
    except json.JSONDecodeError as error:
        # YAML forgives more, but would take minutes to find that a large export is truncated.
        if len(text) > _MAX_YAML_RETRY_LENGTH and _SURELY_JSON.match(text) and "\n---" not in text:
            raise InputError(
                f"{place}: line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"
            ) from None
    except (ValueError, RecursionError):
        pass
    from tephra_events.manifests.yaml_text import parse_yaml  # slow to import, and JSON does not need it

    return parse_yaml(text, place, progress)


def _json_values(text: str) -> Iterator[Any]:
    """JSON values that follow one another, as jq prints them."""
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield value


def items_in(documents: Iterable[Any], place: str) -> list[Any]:
    """The manifests, in order, out of any lists that contain them."""
    found, unread = [], [*documents][::-1]
    while unread:
        item = unread.pop()
        if isinstance(item, list):
            unread += reversed(item)
        elif isinstance(item, dict) and "items" in item and _is_list_kind(kind := item.get("kind") or "List"):
            unread += reversed(_listed(item["items"], kind.removesuffix("List"), item.get("apiVersion"), place))
        elif item not in (None, {}) and not (isinstance(item, dict) and item.get("kind") == "List"):
            found.append(item)
    return found


def _is_list_kind(kind: object) -> bool:
    return isinstance(kind, str) and kind.endswith("List")


def _listed(items: object, kind: str, version: object, place: str) -> list[Any]:
    if not isinstance(items, list | None):
        raise InputError(f"{place}: items: expected a list, got {describe(items)}")
    if not kind:
        return items or []
    # The API server leaves these out of the items of a PodList or a NodeList.
    implied = {"kind": kind, "apiVersion": version}
    return [implied | item if isinstance(item, dict) else item for item in items or ()]
