"""Finding the scheduler configuration among manifests."""

import re
from typing import NamedTuple

from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests.documents import parse_documents

CONFIG_KEY = "volcano-scheduler.conf"

_SCHEDULERS_KEY = re.compile(r"(volcano-scheduler|kube-batch|tephra).*\.conf")


class GivenConfig(NamedTuple):
    """A scheduler configuration that was found among manifests. It is parsed only if it is used."""

    place: str
    content: object
    """The text in a ConfigMap, or a document."""

    def document(self) -> object:
        if not isinstance(self.content, str):
            return self.content
        documents = parse_documents(self.content.encode(), self.place)
        if len(documents) != 1:
            raise InputError(f"{self.place}: expected one configuration, found {len(documents)} documents")
        return documents[0]


def config_key(config_map: Fields) -> str | None:
    """The key under which a ConfigMap has a scheduler configuration. None for any other ConfigMap."""
    keys = sorted(filter(_SCHEDULERS_KEY.fullmatch, config_map.map("data").names()))
    return CONFIG_KEY if CONFIG_KEY in keys else next(iter(keys), None)
