"""All that a producer of changes or a consumer of decisions needs. Only the names in `__all__` are public.

A *change* is an input to the scheduler, and a *decision* an output. A *session* is one scheduling cycle. The *log* is
the two Redis streams that store them. The public names are listed in `__init__.pyi`. Each is imported on first use, so
that a program loads Redis, YAML or asyncio only if it needs them.
"""

from functools import cache
from importlib import import_module


@cache
def _modules_by_name() -> dict[str, str]:
    import ast

    imports = ast.parse(__spec__.loader.get_data(f"{__path__[0]}/__init__.pyi")).body  # also from a zip file
    return {alias.name: node.module for node in imports if isinstance(node, ast.ImportFrom) for alias in node.names}


def __getattr__(name: str) -> object:
    modules = _modules_by_name()
    if name != "__all__" and name not in modules:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = sorted(modules) if name == "__all__" else getattr(import_module(modules[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_modules_by_name())
