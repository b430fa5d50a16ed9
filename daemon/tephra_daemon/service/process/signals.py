"""The signals on which the long-running commands stop in good order."""

import atexit
import signal
from collections.abc import Callable

_GRACE_S, _INTERRUPT_EVERY_S = 2.0, 0.1


def stopping_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])]


def stop_on_signals(stop: Callable[[], None]) -> None:
    for number in stopping_signals():
        signal.signal(number, lambda *_: stop())


def stop_in_time_on_signals(stop: Callable[[], None], interrupt: Callable[[], None]) -> None:
    """If the process is still there after a grace period, `interrupt` is called again and again."""

    def begin_to_stop() -> None:
        stop()
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, _GRACE_S, _INTERRUPT_EVERY_S)

    signal.signal(signal.SIGALRM, lambda *_: interrupt())
    atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)  # Python takes its handlers away as it exits
    stop_on_signals(begin_to_stop)
