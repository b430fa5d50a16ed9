"""The reference says what the code does: its generated parts are fresh, and its written parts are complete."""

import ast
import re

import click
import pytest
import yaml

from scripts import reference
from tephra_daemon.kube import metrics as bridge_metrics
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_events.model.reasons import Details, Reason
from tests.docs.test_site import REPLACED_WORDS
from tests.support.command import ROOT
from tests.support.pages import fenced_blocks, prose

CONFIGURATION, REASONS = "docs/reference/configuration.md", "docs/reference/reasons.md"
CONTEXTS = {context.command_path: context for context in reference.contexts()}
DAEMON = ROOT / "daemon" / "tephra_daemon"
SOURCES_OF_NODE_RULES = ("cache/devices", "scheduler/packing", "scheduler/placement", "scheduler/plugins")
NOT_NODE_RULES = {
    *("Inqueue", "Running", "Succeeded", "Failed"),  # phases
    *("Enable", "NodePorts", "NodeVolumeLimits", "PodTopologySpread", "TaintToleration"),  # in names of arguments
    *("LeastAllocated", "MostAllocated"),  # values of arguments
    "NodeMissing",  # only in the check of a finished placement
}


@pytest.mark.parametrize(("name", "text"), reference.pages().items(), ids=list(reference.pages()))
def test_a_generated_page_is_up_to_date(name, text):
    assert (reference.FOLDER / name).read_text() == text, "run `make reference`"


def test_no_marker_has_been_lost():
    page = prose("docs/reference/cli.md") + prose("docs/reference/metrics.md")
    assert len(reference.MARKED.findall(page)) == 4


def assert_plain(text):
    assert re.fullmatch(r"[A-Z].*\.", text.strip(), re.DOTALL), f"not a sentence: {text}"
    assert not REPLACED_WORDS.search(text), text
    assert not re.search(r"\b(cards?|held|kept|Default:)", text), text


@pytest.mark.parametrize("path", CONTEXTS)
def test_the_help_is_in_plain_sentences_and_explains_every_argument(path):
    command = CONTEXTS[path].command
    assert_plain(command.help)
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            assert_plain(parameter.help)
        elif not isinstance(parameter.type, click.Choice):
            words = re.findall("[A-Z]+", parameter.make_metavar(CONTEXTS[path]))
            assert [word for word in words if word not in command.help] == []


def test_the_help_of_the_metrics_is_in_plain_sentences():
    for registry in (reference.daemon_registry(), bridge_metrics.REGISTRY):
        for family in registry.collect():
            assert_plain(family.documentation)


def rows_of(page):
    """The cells of each table row that begins with a name in backticks."""
    return [line.strip("| ").split(" | ") for line in prose(page).splitlines() if line.startswith("| `")]


def test_the_configuration_page_shows_the_real_default_and_every_setting():
    assert yaml.safe_load(fenced_blocks(CONFIGURATION, "yaml")[0]) == HELM_DEFAULT
    rows = [[cell.strip("`") for cell in row] for row in rows_of(CONFIGURATION) if len(row) == 3]
    assert {name: yaml.safe_load(default) for name, default, _ in rows} == parse_config(HELM_DEFAULT).document["tephra"]


def nodes_in(*folders):
    trees = (ast.parse(file.read_text()) for folder in folders for file in (DAEMON / folder).rglob("*.py"))
    return [node for tree in trees for node in ast.walk(tree)]


def camel_case_strings(nodes):
    values = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {value for value in values if re.fullmatch("([A-Z][a-z]+)+", value)}


def test_every_reason_detail_and_node_rule_has_a_row():
    """The node rules have no table in the code, so every string in CamelCase is taken for one."""
    nodes = nodes_in(*SOURCES_OF_NODE_RULES)
    quoted_types = {node.name for node in nodes if isinstance(node, ast.ClassDef | ast.alias)} - {"NodeGroup"}
    rules = camel_case_strings(nodes) - quoted_types - NOT_NODE_RULES
    names = {name for row in rows_of(REASONS) for name in re.findall("`(.*?)`", row[0])}
    assert {*Reason, *Details.__struct_fields__, *rules} - names == set()


def test_the_reasons_page_names_no_code_that_the_scheduler_lacks():
    codes = {row[0].strip("`") for row in rows_of(REASONS) if re.fullmatch(r"`([A-Z][a-z]+)+`", row[0])}
    assert codes - {*Reason, *camel_case_strings(nodes_in("cache", "scheduler"))} == set()
