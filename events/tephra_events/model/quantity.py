"""Kubernetes quantities, read exactly and written for people."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from tephra_events.model.record import MAX_INTEGER

CPU, MEMORY, PODS = "cpu", "memory", "pods"

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([-+]?[0-9]+)|([KMGTPE]i|[numkMGTPE]))?")
_TYPO = re.compile(r"([0-9.]+) *([kmgtpe])(i?)b?", re.IGNORECASE)
_MAX_LENGTH = 64
_MAX_EXPONENT = 200  # beyond it every number of _MAX_LENGTH digits saturates or rounds up to the least unit


@lru_cache(maxsize=4096)
def parse_milli(text: str) -> int:
    """Thousandths, rounded up as the API server stores them. Raises ValueError."""
    found = _QUANTITY.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if not found:
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a quantity; {_hint(text[:_MAX_LENGTH])}")
    number, exponent, suffix = found.groups("")
    if suffix in _BINARY:
        value: Fraction = Fraction(number) * _BINARY[suffix]
    else:
        power = int(exponent) if exponent else _EXPONENTS[suffix]
        value = Fraction(number) * Fraction(10) ** max(-_MAX_EXPONENT, min(power, _MAX_EXPONENT))
    if value < 0:
        raise ValueError(f"{text!r} is negative; write 0 or more")
    return math.ceil(value * 1000)


def to_units(resource: str, milli: int) -> int:
    """Millicores for CPU and whole units for all else, rounded up."""
    return min(milli if resource == CPU else -(-milli // 1000), MAX_INTEGER)


def parse_quantity(resource: str, text: str) -> int:
    """The logged integer for a quantity such as `500m` or `1.5Gi`. Raises ValueError."""
    return to_units(resource, parse_milli(text))


def is_in_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")


@lru_cache(maxsize=1024)
def format_quantity(resource: str, amount: int) -> str:
    """A quantity for people to read. Bytes are rounded to two decimals."""
    resource = resource.removeprefix("requests.").removeprefix("limits.")  # as a ResourceQuota names them
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if is_in_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount >= size:
                return f"{amount / size:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def exact_bytes(amount: int) -> str:
    """In the largest binary unit, up to Ti, that needs no rounding."""
    suffix = next((suffix for suffix in ("Ti", "Gi", "Mi", "Ki") if not amount % _BINARY[suffix]), "")
    return f"{amount // _BINARY.get(suffix, 1)}{suffix}"


def format_amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {format_quantity(name, amounts[name])}" for name in sorted(amounts)) or "nothing"


def _hint(text: str) -> str:
    if re.search("[\u2018-\u201f]", text):
        return "remove the curly quotes, or make them straight"
    if found := _TYPO.fullmatch(text.strip()):
        number, letter, binary = found.groups()
        if letter == "m" and not binary and text.strip().endswith("m"):
            return f"did you mean {number}m?"
        decimal = "k" if letter in "kK" else letter.upper()
        return f"did you mean {number}{letter.upper()}i" + ("?" if binary else f" or {number}{decimal}?")
    if re.fullmatch(r"[0-9]+,[0-9]{1,2}[A-Za-z]{0,2}", text):
        return f"did you mean {text.replace(',', '.')}?"
    return "write it like 500m, 2, 1.5Gi or 4G"
