"""`make demo`: a daemon on a private Redis, a small GPU cluster, a Discard, a reclaim, and a replay of it all."""

import json
import os
import queue
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TEPHRA = str(Path(sys.executable).with_name("tephra"))
ROOT = Path(__file__).resolve().parent.parent
PATIENCE_S = 60


def say(text: str) -> None:
    print(f"\n# {text}", flush=True)


def tephra(*words: str, stdin: str | None = None) -> None:
    print(f"$ tephra {shlex.join(words)}", flush=True)
    subprocess.run([TEPHRA, *words], cwd=ROOT, input=stdin, text=True, check=True)


@contextmanager
def in_background(*words: str, **streams: Any) -> Iterator[subprocess.Popen[str]]:
    print(f"$ tephra {shlex.join(words)} &", flush=True)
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

    def show_until(self, *words: str) -> list[list[str]]:
        """Up to a line with all these words, and whatever follows at once. Returns each line's words."""
        shown: list[list[str]] = []
        found = False
        while True:
            try:
                line = self._lines.get(timeout=0.4 if found else PATIENCE_S)
            except queue.Empty:
                return shown if found else sys.exit(f"no decision with {words} arrived")
            print(f"  {line}", end="", flush=True)
            shown.append(line.split())
            found = found or all(word in line for word in words)


def pod_list(names: list[str]) -> str:
    pairs = (name.split("/") for name in names)
    return json.dumps(
        [{"kind": "Pod", "metadata": {"namespace": namespace, "name": name}} for namespace, name in pairs]
    )


def play(tail: Tail) -> None:
    say("Research borrows all eight idle GPUs.")
    tephra("apply", "-f", "examples/cluster.yaml", "examples/research.yaml")
    tail.show_until("JobStatus", "research/sweep")

    say("Production wants both nodes whole. One can be cleared and one cannot, so the attempt is undone.")
    tephra("apply", "-f", "examples/pretrain.yaml")
    tail.show_until("Discard", "reclaim")

    say("A smaller production gang can be completed, so four GPUs are reclaimed and held for it.")
    tephra("apply", "-f", "examples/finetune.yaml")
    evicted = [words[2] for words in tail.show_until("Reserved") if words[1] == "Evict"]

    say("The evicted pods stop, and the gang starts whole.")
    tephra("delete", "-f", "-", stdin=pod_list(evicted))
    tail.show_until("Bind", "production/finetune")

    say("Why does pretrain still wait?")
    tephra("replay", "explain", "--job", "production/pretrain")

    say("Decide every session again from the log, and compare.")
    tephra("replay", "verify")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="tephra-demo-") as state:
        # The demo must never reach a Redis that the user's own settings name.
        for name in [name for name in os.environ if name.startswith("TEPHRA_")]:
            del os.environ[name]
        os.environ["XDG_STATE_HOME"] = state
        say("Start the daemon. It starts a private Redis, which the other commands find by themselves.")
        with in_background("run", "--config", "examples/scheduler.yaml", "--log-level", "warning") as daemon:
            wait_until_serving(daemon)
            with in_background("tail", "--from", "start", stdout=subprocess.PIPE) as tail:
                play(Tail(tail))
    say("The daemon and its Redis have stopped, and their files are gone.")


if __name__ == "__main__":
    main()
