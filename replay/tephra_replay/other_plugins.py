"""The Python plugins that are missing here, or have another version than in a recorded session."""

from collections.abc import Iterable

from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_events.model.decisions import SessionClosed
from tephra_events.plugins.versions import MISSING, versions_in, what_to_install
from tephra_replay.seeker import HistorySeeker


class OtherPlugin(Struct, frozen=True):
    """A plugin's version in a session, and here. None stands for one that cannot be loaded."""

    name: str
    recorded: str | None
    here: str | None

    @property
    def is_missing(self) -> bool:
        """Whether it could not be loaded then or here. Scheduling pauses in that case, so nothing can be compared."""
        return None in (self.recorded, self.here)

    @property
    def advice(self) -> str:
        if self.recorded is None:
            return f"replay where the plugin {self.name} is not installed"
        return what_to_install(self.name, self.recorded)

    def __str__(self) -> str:
        then = f"had version {self.recorded}" if self.recorded else "could not be loaded"
        now = f"has version {self.here}" if self.here else "cannot be loaded"
        return f"the plugin {self.name} {then} at the time, but {now} here"


def other_plugins(engine: Engine, closed: SessionClosed) -> list[OtherPlugin]:
    """The engine has applied that session's changes. A plugin that only one of them has is no matter of versions."""
    recorded, here = versions_in(closed.plugins), versions_in(engine.plugins)
    return [
        OtherPlugin(name, _loaded(version), _loaded(here[name]))
        for name, version in recorded.items()
        if here.get(name, version) != version
    ]


def other_plugins_after(seeker: HistorySeeker, engine: Engine) -> list[OtherPlugin]:
    """In the last session that the engine has applied, which is read again only if there are Python plugins."""
    return other_plugins(engine, seeker.closed(engine.position.session)) if versions_in(engine.plugins) else []


def note_other_plugins(seeker: HistorySeeker, others: Iterable[OtherPlugin], consequence: str) -> None:
    seeker.notes += [f"{other}, so {consequence}; {other.advice}" for other in others]


def _loaded(version: str) -> str | None:
    return None if version == MISSING else version
