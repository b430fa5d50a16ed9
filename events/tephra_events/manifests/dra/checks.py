"""What the readers of `resource.k8s.io` check in common."""

from collections.abc import Collection, Mapping, Sequence

from tephra_events.fields import Fields
from tephra_events.manifests.metadata import MAX_NAME_LENGTH
from tephra_events.manifests.typos import reject_typos

API_VERSION = "resource.k8s.io/v1"
_VERSIONS = ("", "v1", API_VERSION, "resource.k8s.io/v1beta2")
_LONGEST_LABEL = 63


def spec_of(item: Fields) -> Fields:
    """The manifest's spec. Other API versions are refused, since their requests and devices would seem to be empty."""
    if (version := item.text("apiVersion")) not in _VERSIONS:
        item.fail("apiVersion", f"{version[:60]!r} is not supported; convert the manifest to {API_VERSION}")
    return item.map("spec")


def at_most(parent: Fields, key: str, most: int) -> list[Fields]:
    items = parent.maps(key)
    if len(items) > most:
        parent.fail(key, f"must have at most {most} items, got {len(items)}")
    return items


def label(parent: Fields, key: str) -> str:
    """The name of a driver, a device or a request. Slashes join these to other names."""
    name = parent.required_text(key)
    if "/" in name or len(name) > _LONGEST_LABEL:
        parent.fail(key, f"must have at most {_LONGEST_LABEL} characters and no '/'")
    return name


def long_name(parent: Fields, key: str) -> str:
    name = parent.required_text(key)
    if len(name) > MAX_NAME_LENGTH:
        parent.fail(key, f"must have at most {MAX_NAME_LENGTH} characters")
    return name


def by_name(items: Sequence[Fields], key: str = "name") -> dict[str, Fields]:
    named: dict[str, Fields] = {}
    for item in items:
        if named.setdefault(name := label(item, key), item) is not item:
            item.fail(key, f"{name!r} is given twice")
    return named


def one_of(parent: Fields, keys: Collection[str]) -> str:
    """The one key that is set. As in Kubernetes, an empty text or `false` does not count as set."""
    given = [key for key in keys if parent.raw.get(key) not in (None, "", False, "false", [])]
    if len(given) != 1:
        parent.fail(given[1] if given else next(iter(keys)), f"exactly one of {', '.join(keys)} must be set")
    return given[0]


def unsupported_field(given: Fields, known: tuple[str, ...], gates: Mapping[str, str]) -> str:
    """The first field that is set and is not `known`, with its feature gate. A near miss is an error.

    A field that a later Kubernetes adds here would change what may be allocated, so none is passed over.
    """
    others = [key for key in given.names() if key not in known]
    if others:
        absent = tuple(key for key in known if key not in given.raw)
        reject_typos(Fields({key: None for key in others if key not in gates}, given.path), absent)
    for key in others:
        if given.raw[key] not in ("", False, "false", [], {}):
            return f"{key[:_LONGEST_LABEL]} ({gates.get(key, 'unknown field')})"
    return ""


def first_of(*reasons: str) -> str:
    return next(filter(None, reasons), "")
