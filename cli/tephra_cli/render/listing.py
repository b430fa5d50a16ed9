"""The outcome of `tephra get`, in each form that its `-o` takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import asdict

from tephra_cli.output import note, print_json, print_table, write_lines
from tephra_events.errors import InputError
from tephra_events.manifests.writers.values import Manifest
from tephra_events.text import printable
from tephra_replay.formatting import some
from tephra_replay.listing.item import Item
from tephra_replay.listing.paths import FieldPath, Template, as_text
from tephra_replay.listing.query import Listing, Query
from tephra_replay.listing.targets import singular
from tephra_replay.state_manifests import as_list, yaml_text

_NONE = "<none>"
_FORMS = "table, wide, name, json, yaml, custom-columns=NAME:.metadata.name,... or jsonpath={.metadata.name}"


class Layout(NamedTuple):
    """The options of `tephra get` that shape a table."""

    headers: bool
    show_labels: bool
    label_columns: Sequence[str]


def printer(output: str, query: Query, layout: Layout) -> Callable[[Listing], None]:
    """A form that is wrong is refused here, before any log is read."""
    form, _, argument = output.partition("=")
    if form == "custom-columns" and argument:
        return partial(_print_columns, _columns(argument), layout)
    if form == "jsonpath" and argument:
        return partial(_print_template, Template.parse(argument), query)
    if output in ("table", "wide"):
        return partial(_print_tables, query, layout, output == "wide")
    if output == "yaml":
        return partial(_print_yaml, query)
    if output in ("name", "json"):
        return _print_names if output == "name" else _print_json
    raise InputError(f"--output: {output[:60]!r} is not one of {_FORMS}")


def _print_tables(query: Query, layout: Layout, wide: bool, found: Listing) -> None:
    """A kind has a table for each sort of row."""
    by_kind = ([_row(query, layout, wide, kind, item) for item in items] for kind, items in found.items.items())
    tables = (list(alike) for rows in by_kind for _, alike in groupby(rows, lambda row: [name for name, _ in row]))
    for index, rows in enumerate(tables):
        if index and layout.headers:
            write_lines([""])
        _print_rows([heading for heading, _ in rows[0]], [[cell for _, cell in row] for row in rows], layout)


def _row(query: Query, layout: Layout, wide: bool, kind: str, item: Item) -> list[tuple[str, str]]:
    """Headings and cells. A label's heading may be the same as another."""
    row = [("NAMESPACE", item.namespace)] if item.namespace and not query.namespace else []
    row += [("NODE", item.node)] if item.node else []
    row += [(item.name_heading, _prefix(kind, query.targets) + item.name), *item.cells.items()]
    row += item.wide.items() if wide else ()
    row += [(key.rpartition("/")[2].upper(), item.labels.get(key, "")) for key in layout.label_columns]
    if layout.show_labels:
        row.append(("LABELS", ",".join(f"{key}={value}" for key, value in sorted(item.labels.items()))))
    return row


def _columns(text: str) -> list[tuple[str, FieldPath]]:
    columns = [column.partition(":") for column in text.split(",")]
    if not all(path for _, _, path in columns):
        raise InputError("--output: write each of the custom-columns like NAME:.metadata.name")
    return [(heading, FieldPath.parse(path)) for heading, _, path in columns]


def _print_columns(columns: Sequence[tuple[str, FieldPath]], layout: Layout, found: Listing) -> None:
    manifests = (item.manifest() for _, item in _each(found))
    if rows := [[",".join(map(as_text, path.follow(manifest))) for _, path in columns] for manifest in manifests]:
        _print_rows([heading for heading, _ in columns], rows, layout)


def _print_rows(headings: list[str], rows: list[list[str]], layout: Layout) -> None:
    filled = [[cell or _NONE for cell in row] for row in rows]
    print_table([headings, *filled] if layout.headers and any(headings) else filled)


def _print_names(found: Listing) -> None:
    write_lines(printable(_prefix(kind, found.items) + item.key) for kind, item in _each(found))


def _print_json(found: Listing) -> None:
    mixed = len(found.items) > 1
    print_json({"kind": singular(kind), **asdict(item.view)} if mixed else item.view for kind, item in _each(found))


def _print_yaml(query: Query, found: Listing) -> None:
    if document := _document(query, found):
        write_lines([yaml_text(document)])


def _print_template(template: Template, query: Query, found: Listing) -> None:
    if (document := _document(query, found)) and (text := "".join(template.render(document))):
        write_lines([text.removesuffix("\n")])


def _document(query: Query, found: Listing) -> Manifest | None:
    """As with kubectl, one name gives the object itself or nothing, and all else a List."""
    if unknown := [f"{singular(kind)} {item.key}" for kind, item in _each(found) if item.object is None]:
        note(f"left out, because they do not exist and are only referred to by other objects: {some(unknown)}")
    distinct = {id(item.object): item for _, item in _each(found) if item.object}  # a node's GPUs share its manifest
    manifests = [item.manifest() for item in distinct.values()]
    return next(iter(manifests), None) if query.names_one and len(manifests) < 2 else as_list(manifests)


def _each(found: Listing) -> Iterator[tuple[str, Item]]:
    return ((kind, item) for kind, items in found.items.items() for item in items)


def _prefix(kind: str, kinds: Mapping[str, object]) -> str:
    return f"{singular(kind)}/" if len(kinds) > 1 else ""
