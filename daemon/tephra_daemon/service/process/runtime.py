"""The clock, threads and randomness of the service, in one place so that a simulation can stand in for them."""

import secrets
import threading
import time
from collections.abc import Callable


class Runtime:
    """The real clock, threads and randomness."""

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        """Start a thread. The process does not wait for it at exit, so it must be safe to cut off anywhere."""
        threading.Thread(target=work, name=name, daemon=True).start()

    def token(self) -> str:
        return secrets.token_hex(8)
