"""Reading the configuration from YAML, JSON or Volcano's ConfigMap."""

from pathlib import Path

from tephra_daemon.scheduler.config import Config, parse_config
from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests.documents import parse_documents, read_documents

_CONFIG_MAP_KEY = "volcano-scheduler.conf"


def read_config(path: Path) -> Config:
    """Raises InputError, naming the file and the field."""
    documents = read_documents(path)
    try:
        return parse_config(configuration_in(documents))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def configuration_in(documents: list[object]) -> object:
    maps = [Fields(d).map("data") for d in documents if isinstance(d, dict) and d.get("kind") == "ConfigMap"]
    if maps:
        texts = [(key, data.text(key)) for data in maps for key in data.names() if key.endswith(".conf")]
        texts = [pair for pair in texts if pair[0] == _CONFIG_MAP_KEY] or texts
        if len(texts) != 1:
            raise InputError(f"expected one ConfigMap with the key {_CONFIG_MAP_KEY}, found {len(texts)}")
        [(key, text)] = texts
        documents = parse_documents(text.encode(), f"data.{key}")
    if len(documents) != 1:
        raise InputError(f"expected one configuration, found {len(documents)} documents")
    return documents[0]
