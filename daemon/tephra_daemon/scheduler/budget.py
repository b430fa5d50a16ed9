"""Searches count steps, never seconds, so that a replay gives up at the same place."""


class StepCounter:
    """The steps that all the searches of a session have taken."""

    def __init__(self) -> None:
        self.steps = 0


class SearchBudget:
    """The steps that one search may still take."""

    def __init__(self, steps: int, counter: StepCounter | None = None) -> None:
        self._left, self._counter = steps, counter or StepCounter()

    @property
    def spent(self) -> bool:
        return self._left < 0

    def spend(self, steps: int = 1) -> bool:
        """False once there is not enough left."""
        self._left -= steps
        self._counter.steps += steps
        return self._left >= 0

    def note(self, steps: int) -> None:
        """For work that the cluster's size bounds anyway. Only the session counts it."""
        self._counter.steps += steps
