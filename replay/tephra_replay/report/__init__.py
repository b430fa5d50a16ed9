"""A span of a history as one page."""

from importlib.resources import files

from tephra_daemon.engine import Engine
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.times import SECOND_US, format_time
from tephra_events.text import counted
from tephra_replay.page import Section, Text, Tile, Tiles, Widget, render
from tephra_replay.page.blocks import Axis
from tephra_replay.phrases import duration
from tephra_replay.report.annals import Annals
from tephra_replay.report.samples import Samples
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.story import read_chapter

MOST_SAMPLES = 800


def report_page(seeker: HistorySeeker, span: Span, title: str) -> str:
    first, last = (next(seeker.sessions(Span(number, number))).closed for number in span)
    # The sessions of one `tephra schedule` all have the same time.
    axis: Axis = "time" if last.time_us - first.time_us >= SECOND_US else "session"
    extent = _x(first, axis), _x(last, axis)
    engine = seeker.engine_after(span.first - 1)
    annals, samples = Annals(engine.cluster, first.time_us), Samples(axis)
    _read(seeker, span, engine, annals, samples, extent)
    annals.close(last.time_us)
    sections = [
        Section("", [Tiles(_tiles(engine, annals, span)), *map(Text, dict.fromkeys(seeker.notes))]),
        Section("Queue use against deserved", [samples.queue_charts()], "Drag across any chart to zoom."),
        Section("Waiting jobs, by reason", [samples.waiting_chart()]),
        Section("Evictions and discards", [Widget("setbacks")], "A discard is an attempt that was rolled back."),
        Section("Jobs", [Widget("jobs")]),
    ]
    script, style = (files(__name__).joinpath(name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    subtitle = f"{format_time(first.time_us)} to {format_time(last.time_us)} ({duration(last.time_us - first.time_us)})"
    data = annals.packed() | {"axis": axis, "extent": extent}
    return render(title, subtitle, sections, data=data, script=script, style=style)


def _read(
    seeker: HistorySeeker, span: Span, engine: Engine, annals: Annals, samples: Samples, extent: tuple[int, int]
) -> None:
    """The extent is cut into even steps, and a sample is taken after the last session of each."""
    low, high = extent
    step, previous, chapter = (high - low) / MOST_SAMPLES or 1, low, None
    for session in seeker.play(span, "reading"):
        closed = session.closed
        x = _x(closed, samples.axis)
        if (x - low) // step > (previous - low) // step:
            samples.take(engine, previous)
        chapter, previous = read_chapter(engine, session, chapter), x
        annals.add(chapter, closed.time_us)
    samples.take(engine, previous)


def _x(closed: SessionClosed, axis: Axis) -> int:
    return closed.time_us // 1000 if axis == "time" else closed.session


def _tiles(engine: Engine, annals: Annals, span: Span) -> list[Tile]:
    made, jobs = annals.made, annals.jobs
    longest = max(jobs, key=lambda key: jobs[key].waited_us, default="")
    waited_us = jobs[longest].waited_us if longest else 0
    waiting = sum(job.reason is not None for job in engine.cluster.waiting)
    evicted = sum(annal.evictions > 0 for annal in jobs.values())
    return [
        Tile("Sessions", f"{span.last - span.first + 1:,}", f"{span.first} to {span.last}"),
        Tile("Jobs", f"{len(jobs):,}", f"{waiting:,} waiting at the end"),
        Tile("Binds", f"{made['Bind']:,}", f"on {counted(engine.cluster.table.size, 'node')}"),
        Tile("Evictions", f"{made['Evict']:,}", f"from {counted(evicted, 'job')}"),
        Tile("Discards", f"{made['Discard']:,}", f"and {counted(made['Refused'], 'refusal')}"),
        Tile("Longest wait to start", duration(waited_us), longest if waited_us else ""),
    ]
