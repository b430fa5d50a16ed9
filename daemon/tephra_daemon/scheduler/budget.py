"""Searches count steps, never seconds, so that a replay gives up at the same place."""


class SearchBudget:
    """The steps that a search may still take."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    @property
    def spent(self) -> bool:
        return self._left < 0

    def spend(self, steps: int = 1) -> bool:
        """False once there is not enough left."""
        self._left -= steps
        return self._left >= 0
