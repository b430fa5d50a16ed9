"""CEL selectors, with Kubernetes' additions and Tephra's limits."""

import subprocess
import sys

import pytest

from tephra_daemon.cache.dra import cel_library
from tephra_daemon.cache.dra.selectors import Selector
from tephra_events import SliceDevice

DEVICE = SliceDevice(
    name="gpu-0",
    attributes={"model": "NVIDIA A100", "index": 1, "mig": True, "pci.example.com/root": "r0"},
    versions={"cuda": "8.6.0", "driver": "550.1.2-rc.10+build"},
    capacity={"memory": 40 * 2**30 * 1000},
)
OWN, MEMORY = "device.attributes['d.io']", "device.capacity['d.io'].memory"


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == 'd.io' && {OWN}.index == 1 && {OWN}.mig && {OWN}['model'].contains('A100')",
        'device.attributes["pci.example.com"].root == "r0"',
        f"{OWN}.model.lowerAscii().matches('^.*a100.*$')",
        f"cel.bind(a, {OWN}, a.index == 1 && a.model.startsWith('NV'))",
        f"{OWN}.?absent.orValue(7) == 7 && !has({OWN}.absent) && !('absent' in {OWN})",
        f"{OWN}.absent == 1 || true",
        "device.attributes['x.io'].size() == 0 && !('x.io' in device.attributes) && 'd.io' in device.attributes",
        "\"device.attributes['x']\".size() == 22 // device.capacity['y'].map(",
        f"{MEMORY} == quantity('40960Mi') && {MEMORY}.compareTo(quantity('40G')) == 1",
        f"{MEMORY}.isGreaterThan(quantity('39Gi')) && {MEMORY}.isLessThan(quantity('1Ti'))",
        "quantity('1k').add(5).sub(quantity('500m')).asApproximateFloat() == 1004.5",
        "quantity('-2').sign() == -1 && quantity('2e3').asInteger() == 2000 && !quantity('1.5').isInteger()",
        "isQuantity('1.5Gi') && !isQuantity('1.5GB')",
        "isSemver('1.2.3') && !isSemver('1.2') && isSemver('v1.2', true)",
        f"{OWN}.cuda.isLessThan(semver('8.10.0')) && {OWN}.cuda == semver('8.6.0') && {OWN}.cuda.minor() == 6",
        f"{OWN}.driver.isGreaterThan(semver('550.1.2-rc.9')) && {OWN}.driver.isLessThan(semver('550.1.2'))",
        f"['T4', 'A100'].exists(m, {OWN}.model.endsWith(m)) && [1, 2].all(i, i >= {OWN}.index)",
        f"{OWN}.model.split(' ')[1].replace('A', 'H') == 'H100'",
    ],
)
def test_what_kubernetes_offers_is_true_here_too(expression):
    assert Selector(expression).answer("d.io", DEVICE) is True
    assert Selector(f"!({expression}\n)").answer("d.io", DEVICE) is False


@pytest.mark.parametrize(
    "expression",
    [
        f"{OWN}.absent == 1",
        "device.attributes['other.io'].model == 'x'",
        f"{OWN}.index",
        f"{MEMORY} > 5",
        f"{MEMORY}.compareTo(semver('1.0.0')) == 0",
        f"{OWN}.model.major() == 1",
        "quantity('much').sign() == 1",
        "quantity('1.5').asInteger() == 1",
    ],
)
def test_an_error_is_neither_true_nor_false(expression):
    selector = Selector(expression)
    assert not selector.fault
    assert isinstance(selector.answer("d.io", DEVICE), str)


def doubling(depth):
    return "".join(f"cel.bind(v{i + 1}, v{i} + v{i} + v{i}, " for i in range(depth)) + f"v{depth} == ''" + ")" * depth


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("device.driver ==", "does not compile"),
        ("url('https://x').getHost() == 'x'", "not supported"),
        ("(" * 500 + "true" + ")" * 500, "does not compile"),
        (f"{OWN}.map(name, name)[0] == 'model'", "order of a map"),
        (f"cel.bind(v0, 'xxxxxxxx', {doubling(20)})", "cost"),
        ("'aaaaaaaa'" + ".replace('a', 'aaaaaaaa')" * 12 + " == ''", "cost"),
        ("[0,1,2,3,4,5,6,7,8,9].all(a, " * 6 + "true" + ")" * 6, "cost"),
    ],
)
def test_an_expression_that_cannot_be_trusted_is_never_run(expression, fault):
    assert fault in Selector(expression).fault


@pytest.mark.parametrize(
    ("expression", "runs", "matches"),
    [
        (f"{OWN}.index == 1", 2, 5),
        (f"{OWN}['uuid'] == 'u3'", 10, 1),
        (f"{OWN}['uu' + 'id'] == 'u3'", 10, 1),
        (f"{OWN}.exists(name, {OWN}[name] == 'u3')", 10, 1),
        (f"{OWN}.index == true", 2, 0),
    ],
)
def test_it_runs_once_for_all_devices_that_are_alike_in_what_it_can_read(monkeypatch, expression, runs, matches):
    ran, run = [], cel_library.Program.run
    monkeypatch.setattr(cel_library.Program, "run", lambda *arguments: ran.append(1) or run(*arguments))
    selector = Selector(expression)
    devices = [SliceDevice(name=f"g{i}", attributes={"uuid": f"u{i}", "index": i % 2}) for i in range(10)]
    assert [selector.answer("d.io", device) for device in devices].count(True) == matches
    assert len(ran) == runs


def test_a_cluster_without_claims_never_loads_the_library():
    program = """
import sys
from tests.support import build, world
assert world.binds(world.World(build.helm(), build.node("n", cpu=1), build.job("j", 1, cpu=1)).schedule())
sys.exit("cel_expr_python" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
