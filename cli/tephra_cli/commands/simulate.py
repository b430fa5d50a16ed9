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
        raise ValueError(f"{value:g} is not a part from 0 to 1; write 30% as 0.3")
    return value


def _part(name: str, text: str) -> options.Decorator:
    return option(name, type=float, metavar="PART", callback=_fraction, help=f"The part of the generated {text}")


@click.command(epilog="Example: tephra simulate --generate 500 --config a.yaml --config b.yaml --report both.html")
@option("--nodes", type=PATH, metavar="CSV", help="The cluster. Default: the history's, or 32 nodes of 8 GPUs.")
@option("--pods", type=PATH, metavar="CSV", help="The jobs, in the plain format or that of Alibaba's GPU trace.")
@option("--generate", type=click.IntRange(1, 200_000), metavar="JOBS", help="Make up this many training jobs.")
@_part("--restart-job", "jobs that restart whole when one pod is evicted.")
@_part("--drivers", "jobs of several pods that have a driver, whose eviction restarts them.")
@_part("--elastic", "jobs of several pods that need only half of them.")
@_part("--after-admission", "jobs whose pods are made only once the PodGroup is admitted.")
@_part("--min-resources", "jobs whose PodGroup has minResources.")
@_part("--saving", "jobs that save their work as --save-every says. Default: all.")
@option("--history", type=PATH, metavar="ARCHIVE", help="Take the jobs from this archive, or folder of segments.")
@option("--live", is_flag=True, help="Take the jobs from the cluster's own history, as `tephra replay` finds it.")
@options.redis
@options.span
@option("--objects", type=PATH, metavar="FILE", multiple=True, help="Manifests of queues, priority classes or nodes.")
@option(
    "--config",
    "configs",
    scope="simulate",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A configuration. Repeat it to compare.",
)
@option("--load", default=1.0, metavar="X", callback=_factor, help="Jobs arrive X times as fast.")
@options.count("--copies", 1, 10_000, "Every job comes N times.", default=1)
@option("--cluster-scale", default=1.0, metavar="X", callback=_factor, help="X times the nodes, in the same mix.")
@option("--add-nodes", default=0, metavar="N", help="N more nodes of the main type, or fewer if negative.")
@option(
    "--estimates",
    type=click.Choice(["given", "exact", "none"]),
    default="given",
    show_default=True,
    help="The run times that the scheduler is told.",
)
@options.duration("--start-delay", "10s", "From a bind until the pod runs.")
@options.duration("--stop-delay", "30s", "From an eviction until the pod is gone and comes back.")
@options.duration("--save-every", "0s", "How often jobs save their work. 0s is never.")
@option("--hide-saves", is_flag=True, help="Do not tell the scheduler when a pod has saved its work.")
@options.count("--max-retry", 1, None, "A job fails at its Nth restart as a whole.", default=3, show_default=True)
@options.duration("--node-mtbf", "0s", "Each node's mean time between failures. 0s is never.")
@options.duration("--repair-time", "1h", "How long a failed node stays down.")
@options.duration("--tick", "1s", "The step of virtual time. A longer one is quicker and coarser.", least="1ms")
@options.duration("--stop-after", "0s", "Stop at this virtual time. 0s is when all is done.")
@option("--seed", default=0, metavar="N", show_default=True, help="For --generate, --copies and node failures.")
@option(
    "--log",
    scope="simulate",
    type=PATH,
    metavar="ARCHIVE",
    help="Write the log. With several configurations, one for each.",
)
@option("--report", scope="simulate", type=PATH, metavar="HTML", help="Write a page with the results and their charts.")
@options.output
def simulate(configs: tuple[Path, ...], log: Path | None, report: Path | None, output: str, **given: Any) -> None:
    """Try configurations on a workload, in virtual time."""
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
        raise click.UsageError("--saving needs --save-every, which says how often")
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
