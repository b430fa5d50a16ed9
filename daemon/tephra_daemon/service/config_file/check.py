"""`tephra config check`: whether Tephra honours, ignores or refuses each value of a configuration."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tephra_daemon.scheduler.config.catalog import ACTIONS
from tephra_daemon.scheduler.config.parser import parse_config
from tephra_daemon.scheduler.framework.arguments import Support
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.service.config_file.lines import KeyPath, line_numbers
from tephra_daemon.service.config_file.python_plugins import parse_runnable
from tephra_daemon.service.config_file.read import config_map_text, configuration_in
from tephra_daemon.service.config_file.support import support_of
from tephra_events.errors import InputError
from tephra_events.fields import FieldError
from tephra_events.manifests.documents import parse_documents

_MOST_ITEMS = 5000
_MOST_REFUSALS = 100

_Verdict = tuple[KeyPath, str, Support, str]


class Finding(NamedTuple):
    """The verdict on one value of a configuration file."""

    line: int | None
    path: str
    subject: str
    support: Support
    note: str


class Checked(NamedTuple):
    """The findings on a file, and its configuration without the refused values, or None if too many are refused."""

    findings: list[Finding]
    config: Config | None


class _Item(NamedTuple):
    """A value in the document as it now is. `origin` is where it was in the file."""

    steps: KeyPath
    origin: KeyPath
    value: object


class _Map(dict[Any, Any]):
    origin: KeyPath


def check_config(content: bytes, place: str) -> Checked:
    """Judge each value of a file. Raises InputError.

    It runs the real parser and removes each value that the parser refuses, until the parser accepts the rest.
    """
    documents = parse_documents(content, place)
    try:
        given, nested = configuration_in(documents), config_map_text(documents)
        if not isinstance(given, dict):
            parse_config(given)
        document = _copy(given, (), iter(range(_MOST_ITEMS)))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    found, config = list(_check_actions(document)), None
    while config is None and len(found) < _MOST_REFUSALS + len(ACTIONS):
        try:
            config = parse_runnable(document)
            found += _accepted(document, config)
        except FieldError as error:
            found.append(_remove_refused(document, error))
    lines = line_numbers(content, str(nested.content) if nested else None)
    findings = [Finding(lines.get(origin), _path(origin), name, support, note) for origin, name, support, note in found]
    return Checked(sorted(findings, key=lambda finding: finding.line or 0), config)


def _copy(value: Any, origin: KeyPath, budget: Iterator[int]) -> Any:
    """A deep copy of bounded size.

    YAML's aliases can make a small file a huge document, or one that contains itself.
    """
    if next(budget, None) is None or len(origin) > 20:
        raise InputError(f"a configuration may have at most {_MOST_ITEMS} values, at most 20 levels deep")
    if isinstance(value, list):
        return [_copy(inner, (*origin, index), budget) for index, inner in enumerate(value)]
    if not isinstance(value, dict):
        return value
    copied = _Map({key: _copy(inner, (*origin, str(key)), budget) for key, inner in value.items()})
    copied.origin = origin
    return copied


def _items(value: Any, steps: KeyPath = (), origin: KeyPath = ()) -> Iterator[_Item]:
    origin = getattr(value, "origin", origin)
    yield _Item(steps, origin, value)
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            step = key if isinstance(value, list) else str(key)
            yield from _items(inner, (*steps, step), (*origin, step))


def _path(steps: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def _check_actions(document: dict[str, Any]) -> Iterator[_Verdict]:
    """Judge each action alone. Refused actions are removed, so that the rest of the file can be judged."""
    given, known = document.get("actions"), []
    for name in [name.strip() for name in given.split(",")] if isinstance(given, str) and given else [given]:
        try:
            parse_config({"actions": name if name != "" else " "})
            known.append(name)
            yield ("actions",), f"action {name}", Support.HONOURED, ""
        except FieldError as error:
            subject = f"action {name}" if isinstance(name, str) else "actions"
            yield ("actions",), subject, Support.REFUSED, error.complaint
    document["actions"] = ", ".join(map(str, known)) or "allocate"


def _remove_refused(document: dict[str, Any], error: FieldError) -> _Verdict:
    """Remove the value that the error is about. A missing or wrong name takes its whole entry with it."""
    items = [item for item in _items(document) if item.steps]
    exact = next((item for item in items if _path(item.steps) == error.path), None)
    around = (item for item in items if error.path.startswith(f"{_path(item.steps)}."))
    item = exact or max(around, key=lambda item: len(item.steps))
    subject, steps = _subject(document, item.steps), item.steps
    if len(steps) > 1 and steps[-1] == "name" and isinstance(steps[-2], int):
        steps = steps[:-1]
    elif steps[0] == "metrics":
        steps = steps[:1]
    holder: Any = document
    for step in steps[:-1]:
        holder = holder[step]
    del holder[steps[-1] if isinstance(holder, list) else next(key for key in holder if str(key) == steps[-1])]
    complaint = error.complaint if exact else f"{error.path.rpartition('.')[2]} {error.complaint}"
    return item.origin, subject, Support.REFUSED, complaint


def _subject(document: Any, steps: KeyPath) -> str:
    """What a finding is about. It has only names, since a value could be a secret."""
    match steps:
        case ("tiers", int(tier), "plugins", int(index), *rest):
            kind, entry = "plugin", document["tiers"][tier]["plugins"][index]
        case ("configurations", int(index), *rest):
            kind, entry = "configuration of", document["configurations"][index]
        case _:
            return _path(steps)
    name = entry.get("name") if isinstance(entry, dict) else None
    if not isinstance(name, str):
        return _path(steps)
    inner = rest[1:] if rest[:1] == ["arguments"] and rest[1:] else rest
    return f"{kind} {name}" if inner in ([], ["name"]) else f"{name}: {_path(tuple(inner))}"


def _accepted(document: dict[str, Any], config: Config) -> Iterator[_Verdict]:
    for steps, origin, value in _items(document):
        is_leaf = not isinstance(value, dict | list) or (steps[:1] == ("tephra",) and len(steps) == 2)
        if is_leaf and value is not None and steps != ("actions",) and (steps[0] != "tephra" or len(steps) == 2):
            yield origin, _subject(document, steps), *support_of(document, config, steps)
