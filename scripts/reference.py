"""Generates the manual's reference from the code. `make reference` runs this, and tests/docs checks the result.

A page that also has prose marks each generated part with `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from prometheus_client import CollectorRegistry, ProcessCollector

from tephra_cli.main import tephra
from tephra_daemon.kube import metrics as bridge_metrics
from tephra_daemon.scheduler.config.reference import markdown_table, reference
from tephra_daemon.service.log.health import Health
from tephra_daemon.service.metrics import Metrics

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARKED = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
OPTION_HEADER = ("Option", "Description", "Default", "Variable")
SHARED_BY = 3
"""An option that this many commands have in the same form is described only once."""


def pages() -> dict[str, str]:
    """What each generated page should contain."""
    parts = {
        "shared options": markdown_table(OPTION_HEADER, shared_options()),
        "commands": "\n\n".join(command_sections()),
        "daemon metrics": metric_table(daemon_registry()),
        "bridge metrics": metric_table(bridge_metrics.REGISTRY),
    }
    marked = {
        name: MARKED.sub(lambda found: f"{found[1]}\n{parts[found[2]]}\n\n{found[3]}", (FOLDER / name).read_text())
        for name in ("cli.md", "metrics.md")
    }
    return {**marked, "configuration-reference.md": reference()}


def contexts(command: click.Command = tephra, parent: click.Context | None = None) -> Iterator[click.Context]:
    """A context for every command, in the order of the help."""
    yield (context := click.Context(command, parent, info_name=command.name))
    for _, inner in sorted(getattr(command, "commands", {}).items()):
        yield from contexts(inner, context)


def command_sections() -> Iterator[str]:
    shared, first_paths = shared_options(), dict[click.Command, str]()
    for context in contexts():
        command, path = context.command, context.command_path
        yield f"## {path}"
        if (first := first_paths.setdefault(command, path)) != path:
            yield f"This is the same command as `{first}`."
            continue
        yield f"```text\n{' '.join([path, *command.collect_usage_pieces(context)])}\n```"
        yield with_code_quoted(inspect.cleandoc(command.help or ""))
        rows = option_rows(context)
        if own := [row for row in rows.values() if row not in shared]:
            yield markdown_table(OPTION_HEADER, own)
        if names := [f"`{name}`" for name, row in rows.items() if row in shared]:
            yield f"[Shared options](#shared-options): {', '.join(names)}."
        if examples := re.findall(r"^(?:Example:)? +(.*)", command.epilog or "", re.MULTILINE):
            yield "\n".join(["For example:", "", "```text", *examples, "```"])


def shared_options() -> list[tuple[str, ...]]:
    distinct = {context.command: context for context in contexts()}.values()
    counts = Counter(row for context in distinct for row in option_rows(context).values())
    return sorted((row for row, count in counts.items() if count >= SHARED_BY), key=lambda row: row[0].lstrip("`-"))


def option_rows(context: click.Context) -> dict[str, tuple[str, ...]]:
    """The table row of each option, by its long name."""
    options = [one for one in context.command.params if isinstance(one, click.Option) and not one.hidden]
    return {option.opts[-1]: option_row(option, context) for option in options}


def option_row(option: click.Option, context: click.Context) -> tuple[str, ...]:
    extra, usage = option.get_help_extra(context), ", ".join(option.opts)
    # No way of writing `|` in a table renders on both GitHub and MkDocs, so the alternatives are listed in words.
    first, *others = [""] if option.is_flag else option.make_metavar(context).strip("[]").split("|")
    forms = quoted([f"{usage} {first}".strip(), *others[:-1]]) + "".join(f" or `{last}`" for last in others[-1:])
    text = with_code_quoted(option.help or "") + (f" The range is `{extra['range']}`." if "range" in extra else "")
    default = "required" if option.required else quoted([extra["default"]] if "default" in extra else [])
    return forms, text, default, quoted(extra.get("envvars", ()))


def daemon_registry() -> CollectorRegistry:
    metrics = Metrics()
    metrics.health = Health(0, 0, 0, 0, 0, 0, [])  # the log's metrics are left out until Redis has been read
    return metrics.registry


def metric_table(registry: CollectorRegistry) -> str:
    """prometheus_client has no public way to list the labels of a metric that has no series yet."""
    rows = []
    for collector in registry._collector_to_names:  # noqa: SLF001
        for family in () if isinstance(collector, ProcessCollector) else collector.collect():
            name = family.name + "_total" * (family.type == "counter")
            labels = (family if hasattr(family, "_labelnames") else collector)._labelnames  # noqa: SLF001
            rows.append((f"`{name}`", family.type, quoted(labels), with_code_quoted(family.documentation)))
    return markdown_table(("Metric", "Type", "Labels", "Description"), sorted(rows))


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def with_code_quoted(text: str) -> str:
    """Options, variables and paths stand bare in a help text."""
    code = r"`[^`]*`|(?<!\S)((?:--?[a-z0-9]|[$~/])[\w./-]*(?<!\.))"
    return re.sub(code, lambda found: f"`{found[1]}`" if found[1] else found[0], text)


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
