"""The signals on which the long-running commands stop in good order."""

import signal
from collections.abc import Callable


def stopping_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])]


def stop_on_signals(stop: Callable[[], None]) -> None:
    for number in stopping_signals():
        signal.signal(number, lambda *_: stop())
