"""Seeded draws. All rest on `Random.random`, the one sequence that Python keeps the same from release to release."""

import math
from collections.abc import Mapping
from random import Random
from statistics import NormalDist
from typing import TypeVar

from tephra_events.model.times import SECOND_US

_Choice = TypeVar("_Choice")


class SeededRandom:
    """A random sequence for one purpose, so that a node fails at the same times whatever else is changed."""

    def __init__(self, seed: int, subject: str) -> None:
        self.fraction = Random(f"{seed} {subject}").random

    def pick(self, weights: Mapping[_Choice, float]) -> _Choice:
        left = self.fraction() * sum(weights.values())
        for choice, weight in weights.items():
            if (left := left - weight) < 0:
                return choice
        return choice

    def exponential(self, mean: float) -> float:
        return -mean * math.log(1 - self.fraction())

    def log_normal(self, median: float, sigma: float) -> float:
        return median * math.exp(sigma * NormalDist().inv_cdf(max(self.fraction(), 1e-12)))


def whole_seconds(time_us: float) -> int:
    """The time rounded to seconds. This also hides the last bit of a logarithm, which varies by platform."""
    return round(time_us / SECOND_US) * SECOND_US
