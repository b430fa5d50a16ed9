"""The outcomes of `state --manifests` and `minimize`."""

import shlex
from collections import Counter
from pathlib import Path

from tephra_cli.output import note, print_answer, print_json, write_lines
from tephra_cli.progress import Progress
from tephra_cli.writing import write_text
from tephra_daemon.engine import Engine
from tephra_events.manifests.writers.values import timestamp
from tephra_events.model.describe import row_of
from tephra_events.text import counted, counts_text
from tephra_replay.formatting import session_at
from tephra_replay.minimize import Reduction
from tephra_replay.seeker import HistorySeeker
from tephra_replay.state_manifests import as_list, current_objects, lossy_fields, to_yaml, with_config


def print_state(seeker: HistorySeeker, engine: Engine, output: str, progress: Progress) -> None:
    objects, position = current_objects(engine), engine.position
    if lost := lossy_fields(seeker.counting(objects, "checking objects")):
        seeker.notes.append(f"the manifests cannot express these logged fields exactly: {counts_text(lost)}")
    manifests = with_config(seeker.counting(objects, "converting objects"), engine.config)
    comments = f"The state after {session_at(position.session, position.time_us)}.", _command(position.time_us)
    if output == "json":
        print_json(progress.cleared_for([as_list(manifests)]))
    else:
        write_lines(progress.cleared_for(list(to_yaml(seeker.counting(manifests, "writing objects"), comments))))


def print_reduction(found: Reduction, out: Path | None, output: str) -> None:
    """The JSON is a List too, which `tephra schedule` reads."""
    manifests, decision = with_config(found.objects, found.config), found.decision
    kinds = counts_text(Counter(one.kind for one in found.objects))
    size = f"{len(found.objects)} of {counted(found.objects_before, 'object')} ({kinds})"
    figures = {"objects": len(found.objects), "objects_before": found.objects_before, "runs": found.runs}
    about = {"decision": decision, **figures, "minimal": found.minimal}
    if not found.minimal:
        note(f"stopped after {counted(found.runs, 'run')}, so the result may not be minimal; raise --max-runs")
    _, *cells = row_of(decision) or ()
    lead = f"{size} still lead to decision {decision.session}:{decision.index}:"
    lines = list(to_yaml(manifests, [lead, " ".join(filter(None, cells)), _command(decision.time_us, out)]))
    if out:
        write_text(out, "".join(f"{line}\n" for line in lines))
        print_answer(output, about, [f"wrote {size} to {out}", _command(decision.time_us, out)])
    elif output == "json":
        print_json([as_list(manifests, **about)])
    else:
        write_lines(lines)


def _command(time_us: int, path: Path | None = None) -> str:
    name = shlex.quote(str(path)) if path else "FILE"
    return f"Run it with: tephra schedule {name} --now {timestamp(time_us)}"
