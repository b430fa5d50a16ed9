"""tephra restore"""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tephra_cli import options
from tephra_cli.options import PATH
from tephra_cli.output import note, print_json, write_lines
from tephra_events.text import counted

if TYPE_CHECKING:
    from tephra_daemon.service.leader.restoring import Restored
    from tephra_events.encoding.history import History


@click.command(epilog="Example: tephra restore --redis redis://localhost:6379 --data-dir /var/lib/tephra")
@click.argument("archive", required=False, type=PATH)
@options.redis
@options.output
def restore(archive: Path | None, redis: str | None, cluster: str, data_dir: Path | None, output: str) -> None:
    """Restore an empty Redis from the archive.

    Stop the daemons first. The command reads ARCHIVE, which is an archive file or a folder of archive segments. Without
    ARCHIVE, it reads the cluster's segments under --data-dir. It restores everything or nothing, and it refuses a Redis
    that contains any part of the cluster's log.
    """
    from tephra_daemon.service.leader import restoring
    from tephra_daemon.service.local_redis import locations
    from tephra_daemon.service.local_redis.server import PrivateRedis
    from tephra_daemon.service.process.logs import configure_logging
    from tephra_events.redis_log.streams import Log, check_cluster_name

    check_cluster_name(cluster)
    configure_logging("text", "warning")
    data_dir = data_dir or locations.remembered_data_dir(cluster)
    archive = archive or locations.archive_folder(data_dir, cluster)
    history = _open(archive)
    log = Log(locations.socket_url(data_dir) if redis is None else redis, cluster)
    with PrivateRedis(data_dir) if redis is None else nullcontext():
        restored = restoring.restore(log, history)
    _note_lost_sessions(archive, restored)
    _note_left_out(history)
    if output == "json":
        print_json([restored])
    else:
        write_lines(_describe(restored))


def _open(archive: Path) -> "History":
    from tephra_events.archives.archive import Archive
    from tephra_events.archives.segments import Segments

    return Archive(archive) if archive.suffix == ".tephra" or archive.is_file() else Segments(archive)


def _note_lost_sessions(folder: Path, restored: "Restored") -> None:
    from tephra_daemon.service.leader.high_water_mark import read_high_water_mark

    if (lost := read_high_water_mark(folder).session - restored.session) > 0:
        note(f"a daemon has seen {counted(lost, 'later session')}, which the archive does not contain")


def _note_left_out(history: "History") -> None:
    from tephra_events.archives.segments import Segments

    if isinstance(history, Segments) and (newest := history.newest_left_out):
        note(
            f"left out {counted(history.left_out, 'segment')} from before a gap or of an earlier log; to go back to "
            f"session {newest.end.session} in those segments, empty Redis again and restore {newest.path}"
        )


def _describe(restored: "Restored") -> list[str]:
    from tephra_events.model.times import format_time

    end = f"session {restored.session} at {format_time(restored.session_time_us)}"
    return [
        f"restored cluster {restored.cluster} as of {end}, with {counted(restored.objects, 'object')}",
        "Start the daemons. They will ask every bridge and producer for a sync. Repeat any later `tephra apply`.",
    ]
