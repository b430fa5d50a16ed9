"""Opening what a command reads: the log in Redis, an archive, or a folder of archive segments."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli.options import on_command_line
from tephra_cli.output import note
from tephra_cli.progress import Progress
from tephra_events.errors import InputError
from tephra_events.text import counted

if TYPE_CHECKING:
    from tephra_events.encoding.history import History
    from tephra_events.model.checkpoint import Position
    from tephra_events.redis_log.streams import LiveHistory, Log
    from tephra_replay.points import HistoryPoint
    from tephra_replay.seeker import HistorySeeker


def redis_url(redis: str | None, cluster: str, data_dir: Path | None) -> str:
    from tephra_daemon.service.local_redis.locations import find_private_redis
    from tephra_events.redis_log.streams import check_cluster_name

    check_cluster_name(cluster)
    return find_private_redis(cluster, data_dir) if redis is None else redis


def open_log(redis: str | None, cluster: str, data_dir: Path | None) -> "Log":
    from tephra_events.redis_log.streams import Log

    return Log(redis_url(redis, cluster, data_dir), cluster)


def open_history(archive: Path | None, **connection: Any) -> "History":
    return _archived_history(archive) if archive else _live_history(**connection)


@contextmanager
def open_seeker(
    archive: Path | None,
    progress: Progress | None = None,
    engines: Sequence[Path] = (),
    *,
    kept_releases: bool = True,
    **connection: Any,
) -> Iterator["HistorySeeker"]:
    """Open a history for replay. The seeker's notes go to standard error when the work is done."""
    from tephra_daemon.service.local_redis.locations import own_archive_folders
    from tephra_events.model.checkpoint import START_ID
    from tephra_replay.releases import Releases
    from tephra_replay.seeker import HistorySeeker

    progress = progress or Progress()
    # A release that lies beside an ARCHIVE is never run, since the archive may come from anyone.
    releases = Releases(engines, own_archive_folders(connection["data_dir"]) if kept_releases else ())
    with nullcontext() if archive else private_redis_running(**connection):
        if archive:
            seeker = HistorySeeker(_archived_history(archive), progress.show, releases=releases)
        else:
            history = _live_history(**connection)
            if (log := history.log).last_id("decisions") == START_ID:
                raise InputError(f"cluster {log.cluster} has no sessions in the Redis at {log.connection.address}")
            seeker = HistorySeeker(history, progress.show, log.now_us(), releases)
        try:
            yield seeker
        finally:
            progress.clear()
            for text in dict.fromkeys(seeker.notes):
                note(text)


@contextmanager
def private_redis_running(redis: str | None, cluster: str, data_dir: Path | None) -> Iterator[None]:
    """Start a stopped daemon's private Redis for a while, since only its files have the latest sessions."""
    import structlog

    from tephra_daemon.service.local_redis.locations import remembered_data_dir, socket_path
    from tephra_daemon.service.local_redis.server import PrivateRedis
    from tephra_events.redis_log.streams import check_cluster_name

    check_cluster_name(cluster)
    folder = data_dir or remembered_data_dir(cluster)
    if redis is not None or not any(folder.glob("redis/appendonly*")) or socket_path(folder).exists():
        yield
        return
    logging = structlog.get_config()["logger_factory"]
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # or it would write among the results
    try:
        with PrivateRedis(folder):
            yield
    finally:
        structlog.configure(logger_factory=logging)


def newest_change(seeker: "HistorySeeker", at: "HistoryPoint") -> str | None:
    """The newest change's id, for a question about the present. Read it first, so that later changes are not lag."""
    from tephra_events.redis_log.streams import LiveHistory

    return seeker.history.log.last_id("changes") if isinstance(seeker.history, LiveHistory) and not at.given else None


def note_lag(seeker: "HistorySeeker", newest: str | None, answered: "Position") -> None:
    from tephra_events.redis_log.client import sortable_id

    if newest and sortable_id(newest) > sortable_id(answered.last_change):
        seeker.notes.append("newer changes are not in a session yet; `tephra status` shows the lag")


def _archived_history(archive: Path) -> "History":
    from tephra_events.archives.archive import Archive
    from tephra_events.archives.segments import Segments

    if on_command_line("redis"):
        raise click.UsageError("give an ARCHIVE or --redis, not both")
    is_folder = os.path.isdir(archive)  # noqa: PTH112 (Path.is_dir may raise, and Archive gives a better message)
    return Segments(archive) if is_folder else Archive(archive)


def _live_history(redis: str | None, cluster: str, data_dir: Path | None) -> "LiveHistory":
    """The cluster's local archive segments, and then its streams."""
    from tephra_daemon.service.local_redis.locations import archive_folder, remembered_data_dir
    from tephra_events.redis_log.streams import LiveHistory

    log = open_log(redis, cluster, data_dir)
    history = LiveHistory(log, folder := archive_folder(data_dir or remembered_data_dir(cluster), cluster))
    if history.left_out:
        note(f"{folder}: left out {counted(history.left_out, 'segment')} from before a gap or of another log")
    return history
