"""Where the `tephra` script starts. It imports nothing at first, so that Ctrl-C is quiet while the commands load."""

import atexit
import gc
import os

from tephra_cli.exit_codes import INTERRUPTED


def main() -> None:
    # Importing and loading make many objects and next to no cycles, and the default would scan them again and again.
    gc.set_threshold(200_000, 20, 50)
    atexit.register(gc.freeze)  # and once more on the way out
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a spinning thread a core, and needs none
    try:
        from tephra_cli import main as command

        command.main()
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
