"""The page of `replay report`: charts of queues and waiting jobs over a span, and every job's timeline."""

from importlib.resources import files

from tephra_daemon.engine import Engine
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.times import SECOND_US, format_time
from tephra_events.text import counted
from tephra_replay.formatting import duration
from tephra_replay.page import render
from tephra_replay.page.blocks import Axis, Block, Choice, Grid, Section, Text, Tile, Tiles, Widget
from tephra_replay.releases import Maker
from tephra_replay.report.job_timelines import JobTimelines
from tephra_replay.sample_charts import MOST_QUEUES, SampleCharts
from tephra_replay.samples import Samples
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.subject_timeline import read_session

MOST_SAMPLES = 800
_MOST_RESOURCES = 6


def report_page(seeker: HistorySeeker, span: Span, title: str) -> str:
    first, last = (next(seeker.sessions(Span(number, number))).closed for number in span)
    # The sessions of one `tephra schedule` all have the same time.
    axis: Axis = "time" if last.time_us - first.time_us >= SECOND_US else "session"
    extent = _x(first, axis), _x(last, axis)
    engine = seeker.engine_after(span.first - 1)
    timelines = JobTimelines(engine.cluster, first.time_us)
    charts = _read(seeker, span, engine, timelines, axis, extent)
    waiting = charts.waiting()
    timelines.close(last.time_us)
    sections = [
        Section("", [Tiles(_tiles(engine, timelines, span)), *map(Text, dict.fromkeys(seeker.notes))]),
        Section("Each queue's use and deserved share", [_queue_charts(charts)], "Drag across any chart to zoom."),
        Section("Waiting jobs, by reason", [waiting if waiting.series else Text("No job waited.")]),
        Section("Evictions and discards", [Widget("setbacks")], "A discard is a rolled-back scheduling attempt."),
        Section("Jobs", [Widget("jobs")]),
    ]
    script, style = (files(__name__).joinpath(name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    subtitle = f"{format_time(first.time_us)} to {format_time(last.time_us)} ({duration(last.time_us - first.time_us)})"
    data = timelines.packed() | {"axis": axis, "extent": extent}
    return render(title, subtitle, sections, data=data, script=script, style=style)


def _read(
    seeker: HistorySeeker, span: Span, engine: Engine, timelines: JobTimelines, axis: Axis, extent: tuple[int, int]
) -> SampleCharts:
    """Read the span. The x axis is cut into even steps, and the last session of each step is sampled."""
    samples, (low, high) = Samples(), extent
    step, previous, events = (high - low) / MOST_SAMPLES or 1, low, None
    maker, others = seeker.maker(span.first), dict[Maker, int]()
    for session in seeker.play(span, "reading"):
        closed = session.closed
        x = _x(closed, axis)
        if (x - low) // step > (previous - low) // step:
            samples.take(engine, previous, with_deserved=maker.has_this_engine)
        events, previous, maker = read_session(engine, session, events), x, Maker.of(closed)
        timelines.add(events, closed.time_us)
        if not maker.has_this_engine:
            others[maker] = closed.session
    samples.take(engine, previous, with_deserved=maker.has_this_engine)
    for other, last in others.items():
        advice = "use `tephra replay state` to get them from that release for one moment"
        seeker.notes.append(f"the charts omit deserved shares for the sessions up to {last} that {other} ran; {advice}")
    return SampleCharts(samples, samples.xs, axis)


def _queue_charts(charts: SampleCharts) -> Block:
    grids: dict[str, Block] = {}
    for resource in charts.resources()[:_MOST_RESOURCES]:
        names = charts.queues(resource)
        blocks: list[Block] = [charts.queue(name, resource) for name in sorted(names[:MOST_QUEUES])]
        if len(names) > MOST_QUEUES:
            blocks.append(Text(f"{len(names) - MOST_QUEUES} queues with smaller requests are not shown."))
        grids[resource] = Grid(blocks)
    return Choice("Resource", grids) if grids else Text("No queue requested any resources.")


def _x(closed: SessionClosed, axis: Axis) -> int:
    return closed.time_us // 1000 if axis == "time" else closed.session


def _tiles(engine: Engine, timelines: JobTimelines, span: Span) -> list[Tile]:
    counts, jobs = timelines.counts, timelines.jobs
    longest = max(jobs, key=lambda key: jobs[key].waited_us, default="")
    waited_us = jobs[longest].waited_us if longest else 0
    waiting = sum(job.reason is not None for job in engine.cluster.waiting)
    evicted = sum(timeline.evictions > 0 for timeline in jobs.values())
    return [
        Tile("Sessions", f"{span.last - span.first + 1:,}", f"{span.first} to {span.last}"),
        Tile("Jobs", f"{len(jobs):,}", f"{waiting:,} waiting at the end"),
        Tile("Binds", f"{counts['Bind']:,}", f"on {counted(engine.cluster.table.size, 'node')}"),
        Tile("Evictions", f"{counts['Evict']:,}", f"from {counted(evicted, 'job')}"),
        Tile("Discards", f"{counts['Discard']:,}", f"and {counted(counts['Refused'], 'refusal')}"),
        Tile("Longest wait to start", duration(waited_us), longest if waited_us else ""),
    ]
