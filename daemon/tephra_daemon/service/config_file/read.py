"""Reading the configuration from YAML, JSON or Volcano's ConfigMap."""

from pathlib import Path

from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.service.config_file.python_plugins import parse_runnable
from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests.configs import CONFIG_KEY, GivenConfig, config_key
from tephra_events.manifests.documents import items_in, parse_documents, place_of, read_documents

_CHART_KEY = "scheduler.yaml"
"""The key in the ConfigMap of Tephra's chart.

Its value is the --config file, which may be Volcano's whole ConfigMap.
"""


def read_config(path: Path) -> Config:
    """Raises InputError, naming the file and the field."""
    return _config_in(read_documents(path), place_of(path))


def parse_config_text(content: bytes, place: str) -> Config:
    """As `read_config`, for the content of a file that errors call `place`."""
    return _config_in(parse_documents(content, place), place)


def _config_in(documents: list[object], place: str) -> Config:
    try:
        return parse_runnable(configuration_in(documents))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def parse_given(given: GivenConfig) -> Config:
    """Parse a configuration that was found among manifests."""
    document = given.document()
    try:
        return parse_runnable(document)
    except InputError as error:
        raise InputError(f"{given.place}: {error}") from None


def configuration_in(documents: list[object]) -> object:
    if text := config_map_text(documents):
        return text.document()
    if len(documents) != 1:
        raise InputError(f"expected one configuration, found {len(documents)} documents")
    return documents[0]


def config_map_text(documents: list[object]) -> GivenConfig | None:
    """The configuration in the scheduler's ConfigMap. None if the documents have no ConfigMap at all."""
    items = items_in(documents, "the list")
    if maps := [Fields(item) for item in items if isinstance(item, dict) and item.get("kind") == "ConfigMap"]:
        found = [(item, key) for item in maps if (key := config_key(item))]
        found = [pair for pair in found if pair[1] == CONFIG_KEY] or found
        found = found or [(item, key) for item in maps for key in item.map("data").names() if key.endswith(".conf")]
        found = found or [(item, _CHART_KEY) for item in maps if item.map("data").has(_CHART_KEY)]
        if len(found) != 1:
            raise InputError(f"expected one ConfigMap with the key {CONFIG_KEY} or {_CHART_KEY}, found {len(found)}")
        [(item, key)] = found
        place, text = f"data.{key}", item.map("data").text(key)
        inner = config_map_text(parse_documents(text.encode(), place)) if key == _CHART_KEY else None
        return inner or GivenConfig(place, text)
    return None
