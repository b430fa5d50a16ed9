"""What every replay command shares: where the history comes from, and how moments are named."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from tephra_cli.options import PATH, open_history, option, output_option, private_redis_running, redis_options

if TYPE_CHECKING:
    from tephra_cli.progress import Progress
    from tephra_events.model.checkpoint import Position
    from tephra_replay.moments import Moment
    from tephra_replay.seeker import HistorySeeker
    from tephra_replay.subjects import Subject

_Command = TypeVar("_Command", bound=Callable[..., Any])


def history_options(command: _Command) -> _Command:
    """Adds `output`, and the parameters that `opened` takes."""
    return click.argument("archive", required=False, type=PATH)(redis_options(output_option(command)))


def moment_option(name: str, text: str) -> Callable[[_Command], _Command]:
    def parse(_context: click.Context, _parameter: click.Parameter, given: str | None) -> "Moment":
        from tephra_replay.moments import Moment

        return Moment.parse(given, name)

    return option(name, metavar="SESSION|TIME", help=text, callback=parse)


def at_option(command: _Command) -> _Command:
    text = "A session number, an RFC 3339 time, or a time ago like -2h. Default: the end."
    return moment_option("--at", text)(command)


def span_options(command: _Command) -> _Command:
    command = moment_option("--until", "The last session. Default: the end.")(command)
    return moment_option("--since", "The first session: a number, an RFC 3339 time, or a time ago like -2h.")(command)


def all_option(command: _Command) -> _Command:
    return option("--all", "every", is_flag=True, help="Shorten no list.")(command)


def subject_options(*kinds: str) -> Callable[[_Command], _Command]:
    def add(command: _Command) -> _Command:
        for kind in reversed(kinds):
            metavar = "NAMESPACE/NAME" if kind in ("pod", "job") else "NAME"
            text = f"The {'PodGroup' if kind == 'job' else kind}."
            command = option(f"--{kind}", metavar=metavar, help=text)(command)
        return command

    return add


def one_subject(given: Mapping[str, str | None]) -> "Subject":
    from tephra_replay.subjects import Subject

    named = [Subject.parse(kind, name) for kind, name in given.items() if name]
    if len(named) != 1:
        *others, last = (f"--{kind}" for kind in given)
        raise click.UsageError(f"give {'either' if len(others) == 1 else 'one of'} {', '.join(others)} or {last}")
    return named[0]


@contextmanager
def opened(archive: Path | None, **where: Any) -> Iterator["HistorySeeker"]:
    """Its notes go to standard error when the work is done."""
    from tephra_cli.output import note
    from tephra_cli.progress import Progress

    progress = Progress()
    with nullcontext() if archive else private_redis_running(**where):
        seeker = _from_files(archive, progress) if archive else _from_redis(where, progress)
        try:
            yield seeker
        finally:
            progress.clear()
            for text in dict.fromkeys(seeker.notes):
                note(text)


def newest_change(seeker: "HistorySeeker", at: "Moment") -> str | None:
    """If the present is asked about. It is read before the work, so that what arrives meanwhile is no lag."""
    from tephra_events.redis_log.streams import LiveHistory

    return seeker.history.log.last_id("changes") if isinstance(seeker.history, LiveHistory) and not at.given else None


def note_lag(seeker: "HistorySeeker", newest: str | None, answered: "Position") -> None:
    if newest is None:
        return
    from tephra_events.redis_log.streams import sortable_id

    if sortable_id(newest) > sortable_id(answered.last_change):
        seeker.notes.append("newer changes are not in a session yet; `tephra status` shows the lag")


def _from_files(archive: Path, progress: "Progress") -> "HistorySeeker":
    from tephra_events.archives.archive import Archive
    from tephra_events.archives.segments import Segments
    from tephra_replay.seeker import HistorySeeker

    if click.get_current_context().get_parameter_source("redis") is ParameterSource.COMMANDLINE:
        raise click.UsageError("give an ARCHIVE or --redis, not both")
    is_folder = os.path.isdir(archive)  # noqa: PTH112 (Path.is_dir may raise, and Archive gives a better message)
    return HistorySeeker(Segments(archive) if is_folder else Archive(archive), progress)


def _from_redis(where: Mapping[str, Any], progress: "Progress") -> "HistorySeeker":
    from tephra_events.errors import InputError
    from tephra_events.model.checkpoint import START_ID
    from tephra_replay.seeker import HistorySeeker

    history = open_history(**where)
    log = history.log
    if log.last_id("decisions") == START_ID:
        raise InputError(f"cluster {log.cluster} has no sessions in the Redis at {log.connection.address}")
    return HistorySeeker(history, progress, log.now_us())
