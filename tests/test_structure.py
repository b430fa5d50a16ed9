"""Rules on the shape of the source that import-linter and ruff cannot state."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

from tephra_daemon.scheduler.plugins import PLUGINS

ROOT = Path(__file__).parents[1]
PACKAGES = {f"tephra_{folder}": ROOT / folder for folder in ("cli", "replay", "daemon", "events")}
SOURCE = {
    path.relative_to(folder).as_posix(): ast.parse(path.read_text())
    for package, folder in PACKAGES.items()
    for path in sorted((folder / package).rglob("*.py"))
}


def nodes(kind, under=""):
    found = ((name, node) for name, tree in SOURCE.items() if name.startswith(under) for node in ast.walk(tree))
    return [(name, node) for name, node in found if isinstance(node, kind)]


def test_no_module_imports_itself_however_indirectly():
    """Imports inside functions and for typing count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(SOURCE)


def test_nothing_imports_a_private_name_of_another_package():
    for name, node in nodes(ast.ImportFrom):
        own = name.split("/")[:-1]
        for alias in node.names:
            path = [*node.module.split("."), alias.name]
            private = [i for i, part in enumerate(path) if part.startswith("_") and not part.startswith("__")]
            assert all(path[:i] == own[:i] for i in private), f"{name} imports {'.'.join(path)}"


def test_every_module_and_every_class_that_others_use_says_what_it_is():
    """The logged types are left out: their docstrings go into the published schemas."""
    assert [name for name, tree in SOURCE.items() if not ast.get_docstring(tree)] == []
    used = {(f"{node.module.replace('.', '/')}.py", a.name) for _, node in nodes(ast.ImportFrom) for a in node.names}
    bare = {(name, node.name) for name, node in nodes(ast.ClassDef) if not ast.get_docstring(node)}
    assert sorted(found for found in bare & used if not found[0].startswith("tephra_events/model/")) == []


def test_only_the_capacity_module_and_the_audit_read_what_a_node_has_committed():
    readers = {name for name, node in nodes(ast.Attribute) if node.attr == "committed"}
    keepers = {f"tephra_daemon/cache/{name}.py" for name in ("model", "table", "features/earmarked")}
    assert readers - keepers == {"tephra_daemon/cache/capacity.py", "tephra_daemon/scheduler/session/audit.py"}


def test_the_framework_names_no_plugin():
    for folder in ("framework", "placement", "packing", "victims", "backlog", "session"):
        texts = {node.value for _, node in nodes(ast.Constant, f"tephra_daemon/scheduler/{folder}/")}
        assert texts
        assert not texts & set(PLUGINS), folder
