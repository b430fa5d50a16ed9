"""On which line of its file each value of a configuration stands."""

from collections.abc import Iterator
from typing import Any

import yaml

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # an installer has over a megabyte of CRDs


def line_numbers(content: bytes, nested: str | None) -> dict[KeyPath, int]:
    """The line of each value.

    `nested` is the configuration's text in a ConfigMap. If that text is a YAML block, lines count from the start of the
    file. Otherwise they count from the start of the text.
    """
    content, nested = content.replace(b"\t", b" "), nested and nested.replace("\t", " ")
    try:
        offset = _lines_before(nested, content) if nested else 0
        roots = [node for node in yaml.compose_all(nested or content, yaml.SafeLoader) if node.value]
        return {steps: line + offset for steps, line in _value_lines(roots[0], ())}
    except (yaml.YAMLError, IndexError, TypeError, ValueError):
        return {}  # JSON that YAML cannot read


def _lines_before(text: str, content: bytes) -> int:
    blocks: Iterator[Any] = (event for event in yaml.parse(content, _Loader) if getattr(event, "style", None) == "|")
    return next((block.start_mark.line + 1 for block in blocks if block.value == text), 0)


def _value_lines(node: yaml.Node, steps: KeyPath) -> Iterator[tuple[KeyPath, int]]:
    if isinstance(node, yaml.MappingNode):
        for key, inner in node.value:
            if key.value != "<<":
                yield (*steps, key.value), key.start_mark.line + 1
                yield from _value_lines(inner, (*steps, key.value))
    elif isinstance(node, yaml.SequenceNode):
        for index, inner in enumerate(node.value):
            yield (*steps, index), inner.start_mark.line + 1
            yield from _value_lines(inner, (*steps, index))
