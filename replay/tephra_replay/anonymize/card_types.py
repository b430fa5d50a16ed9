"""Aliases for the types of GPUs, and for the texts that are looked for within them."""

from tephra_replay.anonymize.aliases import Aliases

_VENDOR = "NVIDIA"


class CardTypes:
    """A type's alias lists the aliases of the filters and MIG models that it contains, so just those still match."""

    def __init__(self) -> None:
        self._types, self._filters, self.model = Aliases("type"), Aliases("filter"), Aliases("model")
        self._known: dict[str, str] = {}

    def assign(self) -> None:
        for aliases in (self._types, self._filters, self.model):
            aliases.assign()
        self._known.clear()

    def filter(self, text: str) -> str:
        """Case matters to a MIG model, and not to a pod's filter."""
        return self._filters(text.upper())

    def type(self, text: str) -> str:
        if text not in self._known:
            upper = text.upper()
            filters = (self._filters(part) for part in self._filters.originals() if part and part in upper)
            models = (self.model(part) for part in self.model.originals() if part and part in text)
            self._known[text] = " ".join((*[_VENDOR] * (_VENDOR in upper), self._types(upper), *filters, *models))
        return self._known[text]
