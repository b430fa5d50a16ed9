"""On which line of its file each value of a configuration stands."""

from collections.abc import Iterator

import yaml

from tephra_events.manifests.configs import CONFIG_KEY

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


def line_numbers(content: bytes, *, nested: bool) -> dict[KeyPath, int]:
    """In a ConfigMap, lines are those of the file if the text is a block, and else those of the text."""
    try:
        roots = [node for node in yaml.compose_all(content.replace(b"\t", b" "), yaml.SafeLoader) if node.value]
        offset = 0
        if nested:
            texts = [(key.value, text) for root in roots for data in _under(root, "data") for key, text in data.value]
            texts.sort(key=lambda pair: (pair[0] != CONFIG_KEY, not pair[0].endswith(".conf")))
            text = texts[0][1]
            roots = list(yaml.compose_all(text.value, yaml.SafeLoader))
            offset = text.start_mark.line + 1 if text.style == "|" else 0
        return {steps: line + offset for steps, line in _value_lines(roots[0], ())}
    except (yaml.YAMLError, IndexError, TypeError, ValueError):
        return {}  # JSON that YAML cannot read


def _under(node: yaml.Node, name: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return [inner for key, inner in pairs if key.value == name and isinstance(inner, yaml.MappingNode)]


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
