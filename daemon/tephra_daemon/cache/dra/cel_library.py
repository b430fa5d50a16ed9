"""Kubernetes' quantity and semver for CEL, and the environment that has them. Importing this loads the CEL library.

The library takes no new types, so each is a map with one key. Equal values have equal maps, and `<` is an error.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

from tephra_events.model.dra import AttributeValue, SliceDevice
from tephra_events.model.quantity import parse_milli
from tephra_events.model.record import MAX_INTEGER

Tagged = dict[str, str]
_QUANTITY, _SEMVER = "<quantity>", "<semver>"
_NUMBER = r"(0|[1-9][0-9]{0,17})"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_BOOL, _INT, _MAP, _STRING = cel.Type.BOOL, cel.Type.INT, cel.Type.MAP, cel.Type.STRING


class Program:
    """A compiled expression."""

    def __init__(self, text: str) -> None:
        """Raises ValueError, with the library's words."""
        try:
            self._expression = _environment().compile(text)
        except RuntimeError as error:
            raise ValueError(_first_line(error)) from None

    def run(self, driver: str, device: SliceDevice) -> bool | str:
        """Its answer, or the error that it gives."""
        try:
            result = self._expression.eval(data={"device": _as_variable(driver, device)})
        except RuntimeError as error:
            return _first_line(error)
        value = result.value()
        if result.type() == cel.Type.ERROR:
            return _first_line(value)
        return value if isinstance(value, bool) else "the result is not a boolean"


def _first_line(error: object) -> str:
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:[0-9:]+ )?| \[[A-Z_]+\]$", "", str(error).partition("\n")[0])[:200]


def _as_variable(driver: str, device: SliceDevice) -> dict[str, object]:
    attributes: dict[str, AttributeValue | Tagged] = {name: {_SEMVER: _bare(v)} for name, v in device.versions.items()}
    capacity = {name: _of_thousandths(amount) for name, amount in device.capacity.items()}
    return {
        "driver": driver,
        "attributes": _by_domain(driver, {**device.attributes, **attributes}),
        "capacity": _by_domain(driver, capacity),
        "allowMultipleAllocations": False,
    }


def _by_domain(driver: str, values: Mapping[str, object]) -> dict[str, dict[str, object]]:
    found: dict[str, dict[str, object]] = {}
    for qualified in sorted(values):
        domain, _, name = qualified.rpartition("/")
        found.setdefault(domain or driver, {})[name] = values[qualified]
    return found


def _of_thousandths(amount: int) -> Tagged:
    return {_QUANTITY: str(amount)}


def _quantity(text: str) -> Tagged:
    return _of_thousandths(-parse_milli(text[1:]) if text.startswith("-") else parse_milli(text))


def _thousandths(value: Tagged | int) -> int:
    return 1000 * value if isinstance(value, int) else int(value[_QUANTITY])


def _is_integer(value: Tagged) -> bool:
    return not _thousandths(value) % 1000 and abs(_thousandths(value)) // 1000 <= MAX_INTEGER


def _as_integer(value: Tagged) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return _thousandths(value) // 1000


def _bare(version: str) -> str:
    """Build metadata plays no part in comparisons."""
    return version.partition("+")[0]


def _semver(text: str, normalize: bool = False) -> Tagged:
    if normalize and (short := re.fullmatch(r"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+)([-+].*)?)?", text)):
        text = ".".join(str(int(part or 0)) for part in short.groups()[:3]) + (short[4] or "")
    version = {_SEMVER: _bare(text)}
    _precedence(version)
    return version


def _precedence(version: Tagged) -> tuple[Any, ...]:
    """It starts with the major, minor and patch numbers. A pre-release comes before its release."""
    if not (found := _VERSION.fullmatch(version[_SEMVER])):
        raise ValueError(f"{version[_SEMVER][:64]!r} is not a semantic version")
    parts = [(0, int(part)) if part.isdigit() else (1, part) for part in found[4].split(".")] if found[4] else []
    return int(found[1]), int(found[2]), int(found[3]), not parts, parts


def _compare(first: Tagged, second: Tagged) -> int:
    if first.keys() != second.keys():
        raise ValueError("only two quantities or two versions can be compared")
    key: Callable[[Tagged], Any] = _thousandths if _QUANTITY in first else _precedence
    return int(key(first) > key(second)) - int(key(first) < key(second))


def _is_valid(parse: Callable[..., Tagged], *arguments: object) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


_Signature = tuple[str, cel.Type, list[cel.Type], Callable[..., object]]
_FUNCTIONS: list[_Signature] = [
    ("quantity", _MAP, [_STRING], _quantity),
    ("isQuantity", _BOOL, [_STRING], partial(_is_valid, _quantity)),
    *(("semver", _MAP, given, _semver) for given in ([_STRING], [_STRING, _BOOL])),
    *(("isSemver", _BOOL, given, partial(_is_valid, _semver)) for given in ([_STRING], [_STRING, _BOOL])),
]
_METHODS: list[_Signature] = [
    ("compareTo", _INT, [_MAP, _MAP], _compare),
    ("isGreaterThan", _BOOL, [_MAP, _MAP], lambda a, b: _compare(a, b) > 0),
    ("isLessThan", _BOOL, [_MAP, _MAP], lambda a, b: _compare(a, b) < 0),
    *(("add", _MAP, [_MAP, b], lambda a, b: _of_thousandths(_thousandths(a) + _thousandths(b))) for b in (_MAP, _INT)),
    *(("sub", _MAP, [_MAP, b], lambda a, b: _of_thousandths(_thousandths(a) - _thousandths(b))) for b in (_MAP, _INT)),
    ("sign", _INT, [_MAP], lambda a: _compare(a, _of_thousandths(0))),
    ("isInteger", _BOOL, [_MAP], _is_integer),
    ("asInteger", _INT, [_MAP], _as_integer),
    ("asApproximateFloat", cel.Type.DOUBLE, [_MAP], lambda a: _thousandths(a) / 1000),
    ("major", _INT, [_MAP], lambda a: _precedence(a)[0]),
    ("minor", _INT, [_MAP], lambda a: _precedence(a)[1]),
    ("patch", _INT, [_MAP], lambda a: _precedence(a)[2]),
]


def _declarations() -> Iterator[cel.FunctionDecl]:
    overloads: dict[str, list[cel.Overload]] = {}
    for signatures, is_member in ((_FUNCTIONS, False), (_METHODS, True)):
        for name, result, parameters, function in signatures:
            known = overloads.setdefault(name, [])
            known.append(cel.Overload(f"{name}_{len(known)}", result, parameters, is_member, function))
    return (cel.FunctionDecl(name, known) for name, known in overloads.items())


@cache
def _environment() -> cel.Env:
    return cel.NewEnv(
        variables={"device": cel.Type.Map(_STRING, cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=list(_declarations()),
    )
