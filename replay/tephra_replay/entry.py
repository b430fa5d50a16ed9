"""Where the `tephra` script starts. It imports nothing at first, so that Ctrl-C is quiet while the commands load."""

INTERRUPTED = 130


def main() -> None:
    try:
        from tephra_replay import main as command

        command.main()
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
