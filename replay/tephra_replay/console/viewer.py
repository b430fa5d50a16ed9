"""Who asks, and the removal of other namespaces' names from an answer."""

import re
from typing import Any, NamedTuple

from tephra_events.model.dra import CLASS_PREFIX
from tephra_replay.console.errors import RefusedError

HIDDEN = "(hidden)"
"""It stands for the name of an object in a namespace that the user may not see."""

# A namespace has no dot, which tells `team/job` from `nvidia.com/gpu`. A full stop after the name ends the sentence.
_QUALIFIED_NAME = re.compile(r"(?<![\w./-])([\w-]+)/(?:[^\s,;()'`]*[^\s,;()'`.:])")
_FRACTION = re.compile(r"[0-9]+/[0-9]+")
_OWN_TO_AN_OBJECT = re.compile(r"(.*_)?uid|volumes|devices")
_FREE_TEXT = ("message", "details")
"""For another namespace's job, these fields may contain unqualified names, such as those of its roles and gates."""


class Viewer(NamedTuple):
    """A user, and the namespaces that they may see. With None they see everything."""

    name: str
    namespaces: frozenset[str] | None = None

    def sees(self, key: str) -> bool:
        """Whether the user may see a namespace, or an object given as `namespace/name`."""
        return self.namespaces is None or key.partition("/")[0] in self.namespaces

    def require(self, key: str, advice: str = "") -> None:
        if not self.sees(key):
            raise RefusedError(f"you may not list the pods of that namespace{advice}")

    def require_all(self, what: str) -> None:
        if self.namespaces is not None:
            raise RefusedError(f"{what} requires permission to list pods in all namespaces")

    def redacted(self, value: Any) -> Any:
        """JSON data without the names of other namespaces' objects.

        Views leave those objects out, but messages about the user's own objects may still name them.
        Whatever looks like `namespace/name` is hidden unless the namespace is known to be visible.
        """
        if self.namespaces is None:
            return value
        if isinstance(value, str):
            return _QUALIFIED_NAME.sub(self._shown, value)
        if isinstance(value, list | tuple):
            return [self.redacted(item) for item in value]
        return self._redacted_object(value) if isinstance(value, dict) else value

    def _shown(self, name: re.Match[str]) -> str:
        is_other_thing = name[0].startswith(CLASS_PREFIX) or _FRACTION.fullmatch(name[0])
        return name[0] if is_other_thing or self.sees(name[1]) else HIDDEN

    def _redacted_object(self, fields: dict[str, Any]) -> dict[str, Any]:
        shown = {self.redacted(key): self.redacted(value) for key, value in fields.items()}
        if isinstance(namespace := shown.get("namespace"), str) and namespace and not self.sees(namespace):
            shown["namespace"] = HIDDEN
        if HIDDEN in (shown.get("job"), shown.get("pod"), shown.get("for_job")):
            shown |= {key: type(value)() for key, value in shown.items() if _OWN_TO_AN_OBJECT.fullmatch(key)}
        if HIDDEN in (shown.get("job"), shown.get("pod")) and shown.get("for_job") in (None, HIDDEN):
            shown |= {key: type(shown[key])() for key in _FREE_TEXT if key in shown}
        return shown
