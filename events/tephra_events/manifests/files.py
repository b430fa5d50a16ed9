"""Manifest files to objects."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tephra_events.errors import InputError
from tephra_events.fields import Fields, describe
from tephra_events.manifests.convert import to_object
from tephra_events.manifests.documents import files_in, read_documents
from tephra_events.objects import AnyObject


@dataclass
class Manifests:
    objects: list[AnyObject] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many objects were of a kind that scheduling does not read."""
    empty: list[Path] = field(default_factory=list)
    """Files with no document at all, as a failed export leaves."""


def read_manifests(paths: Iterable[Path | str]) -> Manifests:
    """Read files and folders in order. Raises InputError, naming the file, the object and the field."""
    manifests = Manifests()
    for path in paths:
        for file in files_in(Path(path)):
            documents = read_documents(file)
            if not documents:
                manifests.empty.append(file)
            for number, item in enumerate(_items(file, documents), 1):
                try:
                    found = to_object(item)
                except InputError as error:
                    raise InputError(f"{file}: {_title(item, number)}: {error}") from None
                if found is None:
                    manifests.skipped[Fields(item).text("kind")] += 1
                else:
                    manifests.objects.append(found)
    return manifests


def _items(file: Path, documents: list[Any]) -> Iterator[object]:
    for document in documents:
        kind = str(document.get("kind")) if isinstance(document, dict) else ""
        if isinstance(document, list):
            yield from document
        elif kind.endswith("List"):
            items = document.get("items") or []
            if not isinstance(items, list):
                raise InputError(f"{file}: items: expected a list, got {describe(items)}")
            # The API server leaves `kind` out of the items of a PodList or a NodeList.
            implied = {"kind": kind.removesuffix("List")}
            yield from (implied | item if isinstance(item, dict) else item for item in items)
        else:
            yield document


def _title(item: object, number: int) -> str:
    try:
        fields = Fields(item)
        metadata = fields.map("metadata")
        name = "/".join(filter(None, (metadata.text("namespace"), metadata.required_text("name"))))
        return f"{fields.text('kind', 'object')} {name[:200]}"
    except InputError:
        return f"object {number}"
