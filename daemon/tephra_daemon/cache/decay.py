"""Exponential decay in + - * / alone, since the last bit of a library's `exp` can vary by platform."""

from math import ldexp

from tephra_events.model.times import SECOND_US

_LN_2 = 0.6931471805599453
_TERMS = 18
_MOST_HALF_LIVES = 200


def decay(elapsed_us: int, half_life_us: int) -> float:
    """The part that is left."""
    half_lives, rest_us = divmod(elapsed_us, half_life_us)
    if half_lives > _MOST_HALF_LIVES:
        return 0.0
    exponent, total = -_LN_2 * rest_us / half_life_us, 1.0
    for term in range(_TERMS, 0, -1):
        total = 1.0 + total * exponent / term
    return ldexp(total, -half_lives)


def mean_life_s(half_life_us: int) -> float:
    """What the decayed sum of one unit, held for ever, comes to."""
    return half_life_us / SECOND_US / _LN_2
