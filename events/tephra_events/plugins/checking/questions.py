"""Putting one question to a hook, as the scheduler would."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from tephra_events.plugins.api import JobView, NodeView, PodView, SchedulingPlugin

View = JobView | PodView | NodeView
_LARGEST_NUMBER = 2**53


class Question(NamedTuple):
    """A hook with its views. They have plain dicts, so that they can go to another process."""

    hook: str
    views: tuple[View, ...]

    def __str__(self) -> str:
        return "\n".join((f"{self.hook}(", *(f"    {view!r}," for view in self.views), ")"))


class Failure(NamedTuple):
    """What a hook did in place of answering."""

    text: str

    def __repr__(self) -> str:
        return self.text


Answer = float | str | Failure | None


def instance_of(plugin: type[SchedulingPlugin], arguments: Mapping[str, Any]) -> SchedulingPlugin:
    return plugin(MappingProxyType(deepcopy(dict(sorted(arguments.items())))))


def call(plugin: SchedulingPlugin, question: Question) -> Answer:
    """The hook's answer, with a subclass of a number or text made plain. Raises whatever the hook raises."""
    answer = getattr(plugin, question.hook)(*map(_read_only, question.views))
    if wanted := _wanted_instead(question.hook, answer):
        return Failure(f"the answer {answer!r}, which is not {wanted}")
    if answer is None or isinstance(answer, bool):
        return answer
    return str(answer) if isinstance(answer, str) else float(answer)


def ask(plugin: SchedulingPlugin, question: Question) -> Answer:
    try:
        return call(plugin, question)
    except (Exception, SystemExit) as error:
        return Failure(f"it raised {error!r}")


def _wanted_instead(hook: str, answer: object) -> str | None:
    if hook == "refuse_admission":
        return None if isinstance(answer, str | None) else "text or None"
    if hook in ("node_fits", "protects"):
        return None if isinstance(answer, bool) else "True or False"
    return None if isinstance(answer, int | float) and abs(answer) <= _LARGEST_NUMBER else "a number of at most 2**53"


def _read_only(view: View) -> View:
    maps: dict[str, Any] = {key: MappingProxyType(value) for key, value in vars(view).items() if type(value) is dict}
    return replace(view, **maps)
