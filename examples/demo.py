"""`make demo`: a daemon on a private Redis, a small GPU cluster, a Discard, a reclaim, and a replay of it all.

With `--console`, it ends with the web console open on that cluster.
"""

import json
import os
import queue
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

TEPHRA = str(Path(sys.executable).with_name("tephra"))
ROOT = Path(__file__).resolve().parent.parent
PATIENCE_S = 60
WIDTH = shutil.get_terminal_size((100, 24)).columns
COLOUR = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    lines = textwrap.fill(text, WIDTH, initial_indent="# ", subsequent_indent="# ")
    click.secho(f"\n{lines}", fg="cyan", bold=True, color=COLOUR)


def show_command(words: tuple[str, ...], end: str = "") -> None:
    click.secho(f"$ tephra {shlex.join(words)}{end}", bold=True, color=COLOUR)


def tephra(*words: str, stdin: str | None = None) -> None:
    show_command(words)
    subprocess.run([TEPHRA, *words], cwd=ROOT, input=stdin, text=True, check=True)


@contextmanager
def in_background(*words: str, **streams: Any) -> Iterator[subprocess.Popen[str]]:
    show_command(words, " &")
    with subprocess.Popen([TEPHRA, *words], cwd=ROOT, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until_serving(daemon: subprocess.Popen[str]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while subprocess.run([TEPHRA, "tail", "--no-follow"], capture_output=True).returncode:
        if daemon.poll() is not None or time.monotonic() > deadline:
            sys.exit("the daemon did not start")


class Tail:
    """Shows the lines of `tephra tail` as they arrive."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=lambda: [self._lines.put(line) for line in process.stdout or ()], daemon=True).start()

    def show_until(self, *words: str) -> None:
        """Show the output up to a line with all these words, and any lines that follow it at once."""
        found = False
        while True:
            try:
                line = self._lines.get(timeout=0.4 if found else PATIENCE_S)
            except queue.Empty:
                return None if found else sys.exit(f"no decision with {words} arrived")
            print(line, end="", flush=True)
            found = found or all(word in line for word in words)


def evicted_pods() -> str:
    """The evicted pods, as a JSON list of manifests."""
    lines = subprocess.check_output([TEPHRA, "tail", "--no-follow", "--type", "Evict", "-o", "json"]).splitlines()
    pairs = (json.loads(line)["pod"].split("/") for line in lines)
    return json.dumps(
        [{"kind": "Pod", "metadata": {"namespace": namespace, "name": name}} for namespace, name in pairs]
    )


def play(tail: Tail) -> None:
    say("The cluster is idle, so the research queue gets all eight GPUs. That is more than its share.")
    tephra("apply", "-f", "examples/cluster.yaml", "examples/research.yaml")
    tail.show_until("JobStatus", "research/sweep")

    say(
        "The production job pretrain needs two whole nodes. Reclaim can free only one of them, "
        "so Tephra rolls the attempt back and evicts nothing."
    )
    tephra("apply", "-f", "examples/pretrain.yaml")
    tail.show_until("Discard", "reclaim")

    say(
        "The production job finetune is smaller. Tephra evicts four research pods for it, "
        "and pipelines its pods to the node that the evicted pods will free."
    )
    tephra("apply", "-f", "examples/finetune.yaml")
    tail.show_until("JobStatus", "production/finetune")

    say("Delete the evicted pods, as Kubernetes would. Tephra then binds all the pods of finetune together.")
    tephra("delete", "-f", "-", stdin=evicted_pods())
    tail.show_until("Bind", "production/finetune")

    say("Ask why pretrain is still waiting.")
    tephra("explain", "--job", "production/pretrain")

    say("Show the state of the cluster.")
    tephra("status")

    say("Replay every scheduling session from the log, and check that the decisions are the same.")
    tephra("replay", "verify")


def show_console() -> None:
    say("The console shows the same cluster, now and at any moment of this demo. Press Ctrl-C to end the demo.")
    with in_background("console", "--listen", ":0", "--open") as console, suppress(KeyboardInterrupt):
        console.wait()


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="tephra-demo-") as state:
        # The demo must never reach a Redis that the user's own settings name.
        for name in [name for name in os.environ if name.startswith("TEPHRA_")]:
            del os.environ[name]
        os.environ["XDG_STATE_HOME"] = state
        say("Start the daemon. It starts a private Redis, which the other commands find automatically.")
        with in_background("run", "--config", "examples/scheduler.yaml", "--log-level", "warning") as daemon:
            wait_until_serving(daemon)
            # Its lines pass through this script, and are to look as they would on the terminal.
            looks = os.environ | {"COLUMNS": str(WIDTH)} | ({"FORCE_COLOR": "1"} if COLOUR else {})
            with in_background("tail", "--from", "start", stdout=subprocess.PIPE, env=looks) as tail:
                play(Tail(tail))
            if "--console" in sys.argv:
                show_console()
    say("The daemon and its Redis have stopped, and their files have been deleted.")


if __name__ == "__main__":
    main()
