"""Running one workload under each configuration, and handing out the results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tephra_cli.output import Part, Table, note, print_answer
from tephra_cli.progress import Progress
from tephra_cli.writing import check_destination, write_text
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.service.config_file.python_plugins import parse_runnable
from tephra_daemon.service.config_file.read import read_config
from tephra_events.errors import InputError
from tephra_events.text import printable
from tephra_replay.formatting import duration
from tephra_replay.simulate import text
from tephra_replay.simulate.cluster import SimulatedCluster
from tephra_replay.simulate.results import Results, Run, notes_on, results_of, summarize
from tephra_replay.simulate.sharing import default_config
from tephra_replay.simulate.simulation import Simulation
from tephra_replay.simulate.workload import Conditions, Workload

_BAR_WIDTH = 24


class Comparison:
    """One workload's simulations under several configurations. Files are checked at once, before the long work."""

    def __init__(self, files: Sequence[Path], log: Path | None, report: Path | None, inputs: Sequence[Path]) -> None:
        self._configs = dict(zip(_names_of(files), map(read_config, files), strict=True))
        self._log, self._report = log, report
        archives = [path for name in self._configs or [""] if (path := self._log_path(name))]
        for path in archives:
            check_destination(path, inputs, for_archive=True)
        if report:
            check_destination(report, inputs)
            if report.resolve() in map(Path.resolve, archives):
                raise InputError(f"{report}: --log and --report name the same file")

    def run(self, workload: Workload, conditions: Conditions, output: str) -> None:
        configs, runs, usages, notes = self._configs, [], [], list(workload.notes)
        if not configs:
            document, remarks = default_config(workload)
            configs = {"recorded" if workload.config else "default": parse_runnable(document)}
            notes += remarks
        for name, config in configs.items():
            simulation, run = self._simulate(workload, conditions, name, config)
            runs.append(run)
            usages.append(simulation.cluster.usage)
            notes += notes_on(run, simulation)
        results = results_of(workload, conditions.seed, runs, notes)
        if self._report:
            from tephra_replay.simulate.page import page_of

            write_text(self._report, page_of(results, usages))
        print_answer(output, results, _parts(results))

    def _simulate(
        self, workload: Workload, conditions: Conditions, name: str, config: Config
    ) -> tuple[Simulation, Run]:
        path, progress = self._log_path(name), Progress()
        simulation = Simulation(workload, config, conditions, record=path is not None)
        try:
            ending = simulation.run(lambda cluster: progress.show(lambda: _bar(name, cluster)))
        finally:
            progress.clear()
        if path:
            simulation.log.write(path)
            if path != self._log:
                note(f"the log of {name} is in {path}")
        return simulation, summarize(name, simulation, ending)

    def _log_path(self, name: str) -> Path | None:
        log = self._log
        return log.parent / f"{log.stem}-{name}{log.suffix}" if log and len(self._configs) > 1 else log


def _parts(results: Results) -> Iterator[Part]:
    yield text.headline(results)
    yield from (f"note: {remark}" for remark in results.notes)
    names, rows = [run.config for run in results.runs], []
    for index, (title, section) in enumerate(text.sections(results.runs).items()):
        rows += [[""] * (1 + len(names)), [title.upper(), *([""] * len(names) if index else names)]]
        rows += [[f"  {label}", *cells] for label, *cells in section]
    yield Table(rows, indent="")


def _names_of(files: Sequence[Path]) -> Iterator[str]:
    stems, seen = Counter(file.stem for file in files), Counter[str]()
    for file in files:
        name = f"{file.resolve().parent.name}-{file.stem}" if stems[file.stem] > 1 else file.stem
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"


def _bar(name: str, cluster: SimulatedCluster) -> str:
    total = len(cluster.jobs)
    done = total - cluster.jobs_left
    bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
    return f"{printable(name[:20])} [{bar}] {done:,} of {total:,} jobs, {duration(cluster.clock.now_us)}"
