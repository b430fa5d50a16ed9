"""tephra simulate"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_seeker
from tephra_cli.options import PATH, on_command_line, option

if TYPE_CHECKING:
    from tephra_replay.simulate.behaviors import Mix
    from tephra_replay.simulate.workload import Workload


@options.parsed_by
def _factor(value: float) -> float:
    if not 1e-6 <= value <= 1e6:
        raise ValueError(f"{value:g} is not a number from 0.000001 to 1000000")
    return value


@options.parsed_by
def _fraction(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise ValueError(f"{value:g} is not a fraction from 0 to 1; write 30% as 0.3")
    return value


def _fraction_option(name: str, text: str) -> options.Decorator:
    return option(
        name,
        type=float,
        metavar="FRACTION",
        callback=_fraction,
        help=f"Set the fraction (0 to 1) of the generated {text}",
    )


@click.command(epilog="Example: tephra simulate --generate 500 --config a.yaml --config b.yaml --report both.html")
@option(
    "--nodes",
    type=PATH,
    metavar="CSV",
    help="Read the nodes from this file. The default is the nodes of the history, or 32 nodes with 8 GPUs each.",
)
@option(
    "--pods",
    type=PATH,
    metavar="CSV",
    help="Read the jobs from this file, in Tephra's CSV format or that of Alibaba's GPU trace.",
)
@option("--generate", type=click.IntRange(1, 200_000), metavar="JOBS", help="Generate this many training jobs.")
@_fraction_option("--restart-job", "jobs that restart all their pods when one pod is evicted.")
@_fraction_option("--drivers", "multi-pod jobs that have a driver pod, whose eviction restarts the job.")
@_fraction_option("--elastic", "multi-pod jobs that can run with half of their pods.")
@_fraction_option("--after-admission", "jobs whose pods are created only after the PodGroup is admitted.")
@_fraction_option("--min-resources", "jobs whose PodGroup has minResources.")
@_fraction_option("--saving", "jobs that save their work at the interval of --save-every. By default, all of them do.")
@option(
    "--history", type=PATH, metavar="ARCHIVE", help="Take the jobs from this archive, or folder of archive segments."
)
@option("--live", is_flag=True, help="Take the jobs from the cluster's own log, in Redis and in --data-dir.")
@options.redis
@options.span
@option(
    "--objects",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="Read queues, priority classes, nodes or the device ConfigMap from these manifests.",
)
@option(
    "--config",
    "configs",
    scope="simulate",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="Use this scheduler configuration. Repeat the option to compare several.",
)
@option("--load", default=1.0, metavar="X", callback=_factor, help="Make jobs arrive X times as fast.")
@options.count("--copies", 1, 10_000, "Submit every job N times.", default=1)
@option(
    "--cluster-scale",
    default=1.0,
    metavar="X",
    callback=_factor,
    help="Multiply the number of nodes by X, and keep the mix of node types.",
)
@option(
    "--add-nodes",
    default=0,
    metavar="N",
    help="Add N nodes of the type that has most of the GPUs. A negative N removes nodes.",
)
@option(
    "--estimates",
    type=click.Choice(["given", "exact", "none"]),
    default="given",
    help="Tell the scheduler the run times that the workload estimates (`given`), the true ones (`exact`), or none.",
)
@options.duration("--start-delay", "10s", "A pod starts running this long after it is bound.")
@options.duration("--stop-delay", "30s", "An evicted pod is gone, and is created again, this long after its eviction.")
@options.duration("--save-every", "0s", "Jobs save their work this often. With 0s, they never do.")
@option("--hide-saves", is_flag=True, help="Do not tell the scheduler when a pod has saved its work.")
@options.count("--max-retry", 1, None, "A job fails when it is restarted as a whole for the Nth time.", default=3)
@options.duration("--node-mtbf", "0s", "Set each node's mean time between failures. With 0s, nodes never fail.")
@options.duration("--repair-time", "1h", "A failed node stays down for this long.")
@options.duration(
    "--tick",
    "1s",
    "Advance virtual time in steps of this length. Longer steps are quicker and less exact.",
    least="1ms",
)
@options.duration("--stop-after", "0s", "Stop after this much virtual time. With 0s, the simulation runs to its end.")
@option(
    "--seed",
    default=0,
    metavar="N",
    help="Seed the random numbers of --generate, --copies and node failures. The default is 0.",
)
@option(
    "--log",
    scope="simulate",
    type=PATH,
    metavar="ARCHIVE",
    help="Write the log to this archive. With several configurations, each gets its own archive.",
)
@option(
    "--report",
    scope="simulate",
    type=PATH,
    metavar="HTML",
    help="Write the results and their charts to this HTML file.",
)
@options.output
def simulate(configs: tuple[Path, ...], log: Path | None, report: Path | None, output: str, **given: Any) -> None:
    """Compare configurations on a workload, in virtual time.

    Choose the workload with one of --pods, --generate, --history and --live.
    """
    from tephra_cli.commands.simulate_runs import Comparison
    from tephra_replay.simulate.workload import Conditions

    _check_sources(given)
    inputs = [*configs, *given["objects"], *filter(None, (given["nodes"], given["pods"], given["history"]))]
    comparison = Comparison(configs, log, report, inputs)
    # Each of its fields has an option of the same name.
    conditions = Conditions._make(given[field.removesuffix("_us")] for field in Conditions._fields)
    comparison.run(_scaled(_workload(given), given), conditions, output)


def _check_sources(given: dict[str, Any]) -> None:
    given["live"] |= on_command_line("redis")
    if sum(bool(given[name]) for name in ("pods", "generate", "history", "live")) != 1:
        raise click.UsageError("give one workload: --pods CSV, --generate JOBS, --history ARCHIVE or --live")
    if given["pods"] and not (given["nodes"] or given["objects"]):
        raise click.UsageError("--pods needs --nodes CSV")
    if (given["since"].given or given["until"].given) and not (given["history"] or given["live"]):
        raise click.UsageError("--since and --until choose part of a history; --stop-after ends a run early")


def _mix(given: dict[str, Any]) -> "Mix":
    from tephra_replay.simulate.behaviors import Mix

    # Each of its fields has an option of the same name.
    parts = {name: given[name] for name in Mix._fields if given[name] is not None}
    if parts and not given["generate"]:
        flag = next(iter(parts)).replace("_", "-")
        raise click.UsageError(f"--{flag} is for --generate; a CSV of jobs has columns for how each behaves")
    if "saving" in parts and not given["save_every"]:
        raise click.UsageError("--saving needs --save-every, which says how often the jobs save")
    mix = Mix(**parts)
    if round(total := mix.restart_job + mix.drivers + mix.elastic, 9) > 1:
        raise click.UsageError(f"--restart-job, --drivers and --elastic add up to {total:g}, which is more than 1")
    return mix


def _workload(given: dict[str, Any]) -> "Workload":
    from tephra_replay.simulate import behaviors, formats, generator, scaling, sharing
    from tephra_replay.simulate.recorded import recorded_workload

    mix = _mix(given)
    nodes, notes = formats.read_nodes(given["nodes"]) if given["nodes"] else ([], [])
    extra_nodes, objects = formats.read_objects(given["objects"])
    if given["pods"]:
        workload = formats.read_jobs(given["pods"])._replace(nodes=nodes)
        notes += formats.notes_on_queues(workload, objects)
    elif given["generate"]:
        base = nodes or extra_nodes or generator.default_nodes()
        workload = behaviors.with_mix(generator.generate(given["generate"], base, given["seed"]), mix, given["seed"])
    else:
        connection = {name: given[name] for name in ("redis", "cluster", "data_dir")}
        with open_seeker(given["history"], **connection) as seeker:
            workload = recorded_workload(seeker, given["since"], given["until"])
        workload = scaling.on_other_nodes(workload, sharing.like_recorded(nodes, workload)) if nodes else workload
    return scaling.with_objects(workload, extra_nodes, objects)._replace(notes=[*notes, *workload.notes])


def _scaled(workload: "Workload", given: dict[str, Any]) -> "Workload":
    from tephra_replay.simulate import scaling

    workload = scaling.with_cluster(workload, given["cluster_scale"], given["add_nodes"])
    workload = scaling.with_copies(scaling.with_load(workload, given["load"]), given["copies"], given["seed"])
    if given["estimates"] != "given":
        workload = scaling.with_estimates(workload, exact=given["estimates"] == "exact")
    return scaling.with_distinct_names(workload)
