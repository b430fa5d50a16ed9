"""Which hooks a plugin implements. That is read from its class, so no list of them is kept by hand."""

from collections.abc import Callable
from inspect import isfunction

Hook = Callable[..., object]
"""A method of one of the plugin protocols, such as `OrderPlugin.job_order`."""


def hooks_of(protocol: type) -> list[Hook]:
    """The protocol's own hooks, without those that it inherits."""
    return [value for name, value in vars(protocol).items() if isfunction(value) and not name.startswith("_")]


def implements(plugin: type, *hooks: Hook) -> bool:
    """Whether the class replaces the default of any of these hooks."""
    return any(getattr(plugin, hook.__name__, hook) is not hook for hook in hooks)
