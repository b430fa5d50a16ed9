"""tephra get, with what a user of kubectl types by habit."""

import shlex

import pytest
import yaml
from click.shell_completion import ShellComplete
from msgspec.structs import replace

from tephra_cli.main import tephra as root
from tephra_events import Log, Put, read_manifests
from tests.replay.asking import json_lines, saved, tephra
from tests.support import build
from tests.support.command import eventually
from tests.support.world import World

ODD = "\x1b[2J"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """`train` is bound to n1, and `web` runs on n2. `lone` names no group, and `stray` one that does not exist."""
    group, first, second = build.job("train", 2, cpu=4)
    world = World(
        build.helm(),
        build.node("n1", cpu=10, labels={"example.com/zone": "a", "gpus": "8"}),
        build.node("n2", cpu=2, labels={"example.com/zone": "b", "gpus": "16"}),
        build.node("n3", cpu="500m", cordoned=True),
        group,
        replace(first, labels={"app": "train", "role": "chief"}),
        replace(second, labels={"app": "train", "role": ""}),
    )
    world.schedule()
    world.wait(0.5)
    world.put(replace(build.pod("lone", "", cpu=99), labels={"app": ODD}))
    world.put(replace(build.pod("stray", "gone", cpu=1), namespace="other"))
    world.put(replace(build.pod("web", "", on="n2", cpu=1, scheduler="default-scheduler"), labels={"app": "web"}))
    world.schedule()
    return saved(world, tmp_path_factory.mktemp("get"))


@pytest.fixture
def get(log):
    return lambda line, status=0: tephra("get", *shlex.split(line), "--archive", log, status=status)


def rows(done):
    return [line.split() for line in done.stdout.splitlines()]


def names(done):
    return " ".join(line.rpartition("/")[2] for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("app=train", "train-w-0 train-w-1"),
        ("app == web", "web"),
        ("app!=train", "lone web stray"),
        ("app=train,role=chief", "train-w-0"),
        ("role=", "train-w-1"),
        ("role", "train-w-0 train-w-1"),
        ("!app", "stray"),
        ("app in (web, train), !role", "web"),
        ("app notin(web,train),app", "lone"),
        ("app=Train", ""),
        ("", "lone train-w-0 train-w-1 web stray"),
    ],
)
def test_labels_select_as_in_kubernetes(get, selector, expected):
    assert names(get(f"pods -o name -l '{selector}'")) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("nodes -l 'gpus>8'", "n2"),
        ("nodes --selector 'gpus<16'", "n1"),
        ("no -l=example.com/zone=b -n ignored", "n2"),
        ("jobs -lapp=train", "train"),
        ("jobs -l role=chief", ""),
        ("po -n=other", "stray"),
        ("po -n other -A web", "web"),
        ("pod/web", "web"),
        ("Pods/ns/web po/stray", "web stray"),
        ("queues.scheduling.volcano.sh default", "default"),
        ("podgroup.v1beta1.scheduling.volcano.sh/train", "train"),
        ("all -l app=train", "train train-w-0 train-w-1"),
        ("pods web absent --ignore-not-found", "web"),
        ("pods web -l app=train", ""),
        ("pods --field-selector spec.nodeName=n1", "train-w-0 train-w-1"),
        ("pods --field-selector spec.nodeName=,metadata.namespace!=other", "lone"),
        ("pods --field-selector=status.phase==Running", "web"),
        ("nodes --field-selector spec.unschedulable=false", "n1 n2"),
        ("jobs --field-selector metadata.name=gone", "gone"),
        ("nodes --sort-by .status.allocatable.cpu", "n3 n2 n1"),
        ("nodes --sort-by '{.metadata.labels.example\\.com/zone}'", "n3 n1 n2"),
        ("pods -n ns --sort-by=metadata.creationTimestamp", "train-w-0 train-w-1 lone web"),
    ],
)
def test_habits_find_the_objects_that_kubectl_would(get, line, expected):
    assert names(get(f"{line} -o=name")) == expected


def test_several_kinds_get_a_table_each_and_names_that_say_their_kind(get):
    assert [row[:1] for row in rows(get("pod/web node/n2 -n ns"))] == [["NAME"], ["pod/web"], [], ["NAME"], ["node/n2"]]
    assert [row[0] for row in rows(get("q,no --no-headers"))][1:4] == ["queue/root", "node/n1", "node/n2"]


def test_scripts_can_tell_kinds_apart_and_ask_again_by_the_names_that_they_got(get, log):
    listed = get("pods,nodes -oname").stdout
    assert listed.startswith("pod/ns/lone\n")
    assert get(f"{listed} -o name").stdout == listed
    mixed = json_lines("get", "job/train", "node/n1", "--archive", log)
    assert [(one["kind"], one["name"]) for one in mixed] == [("job", "ns/train"), ("node", "n1")]


def test_what_exists_is_printed_before_the_complaint_about_what_does_not(get):
    done = get("pod/web pod/absent node/n9 -n ns -o name", status=2)
    assert done.stdout == "pod/ns/web\n"
    assert done.stderr == "error: no pod is named absent in namespace ns; no node is named n9\n"


def test_labels_can_be_columns(get):
    header, row = rows(get("nodes n1 -L example.com/zone,pods -L gpus --show-labels"))
    assert (header[-4:], row[-4:-1]) == (["ZONE", "PODS", "GPUS", "LABELS"], ["a", "<none>", "8"])
    assert row[-1].startswith("example.com/zone=a,gpus=8")


def test_yaml_is_the_object_for_one_name_and_else_a_list(get):
    pod = yaml.safe_load(get("pod/train-w-0 -o yaml").stdout)
    assert (pod["kind"], pod["spec"]["nodeName"], pod["metadata"]["labels"]["role"]) == ("Pod", "n1", "chief")
    assert yaml.safe_load(get("pods -l role=chief -oyaml").stdout)["items"] == [pod]
    assert yaml.safe_load(get("pods -n empty -o yaml").stdout) == {"apiVersion": "v1", "kind": "List", "items": []}
    assert get("pod/absent -o yaml", status=2).stdout == ""


def test_the_yaml_of_every_kind_is_read_back_as_manifests(get, tmp_path):
    done = get("nodes,queues,jobs,pods -o yaml")
    (tmp_path / "all.yaml").write_text(done.stdout)
    kinds = [found.kind for found in read_manifests([tmp_path / "all.yaml"]).objects]
    assert [kinds.count(kind) for kind in ("Node", "Queue", "PodGroup", "Pod")] == [3, 2, 2, 5]
    assert "only referred to by other objects: job other/gone" in done.stderr


def test_custom_columns_show_fields_of_the_manifests(get):
    form = "custom-columns=NAME:.metadata.name,NODE:spec.nodeName,CPU:.spec.containers[*].resources.requests.cpu"
    assert rows(get(f"pods lone web -o {form}")) == [
        ["NAME", "NODE", "CPU"],
        ["lone", "<none>", "99"],
        ["web", "n2", "1"],
    ]
    assert rows(get("pod/web -o custom-columns=:metadata.name")) == [["web"]]


@pytest.mark.parametrize(
    ("what", "template", "expected"),
    [
        ("pod/web", "{.spec.nodeName}", "n2\n"),
        ("pod/web", "labels: {.metadata.labels}{.absent[3].x}", 'labels: {"app":"web"}\n'),
        ("nodes", "{.items[*].metadata.name}", "n1 n2 n3\n"),
        ("nodes", "{.items[-1].spec.unschedulable} {.items[0].metadata.labels['example\\.com/zone']}", "true a\n"),
        (
            "nodes n1 n2",
            '{range .items[*]}{.metadata.name}{"\\t"}{.metadata.labels.gpus}{"\\n"}{end}',
            "n1\t8\nn2\t16\n",
        ),
    ],
)
def test_a_jsonpath_picks_values(get, what, template, expected):
    assert get(f"{what} -o jsonpath={shlex.quote(template)}").stdout == expected


@pytest.mark.parametrize(
    "form", ["--show-labels", "-L app", "-o yaml", "-o custom-columns=A:.metadata.labels.*", "-o jsonpath={.*.*.app}"]
)
def test_a_label_reaches_the_terminal_as_text_in_every_form(get, form):
    printed = get(f"pod/lone {form}").stdout
    assert ("[2J" in printed, "\x1b" in printed) == (True, False)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("deployments", "not one of nodes, queues, jobs, pods"),
        ("pods,", "not one of nodes"),
        ("pod/web lone", "'lone' is not like pod/NAME"),
        ("pod/", "is not like pod/NAME"),
        *((f"pods -l '{bad}'", "is not a requirement") for bad in ("a=b,", "a b", "!a=b", "a in b", "a in (b", "a>x")),
        ("queues -l a=b", "no labels of queues"),
        ("pods --field-selector spec.nodename=n1", "they have metadata.name, metadata.namespace, spec.nodeName"),
        ("pods -o go-template=x", "is not one of table, wide"),
        ("pods -o custom-columns=NAME", "like NAME:.metadata.name"),
        ("pods -o 'jsonpath={.items[?(@.a==1)]}'", "filters are not supported"),
        ("pods -o jsonpath={..name}", "is not a path"),
        ("pods -o jsonpath={.items", "not closed"),
        ("pods -o jsonpath={end}", "no {range}"),
        ("pods -w", "tephra tail"),
    ],
)
def test_a_slip_is_refused_before_any_log_is_read(line, complaint, tmp_path):
    assert complaint in tephra("get", *shlex.split(line), "--archive", tmp_path / "absent", status=2).stderr


def test_an_order_by_a_field_that_none_has_is_refused(get):
    assert "none of the objects has that field" in get("pods --sort-by .status.starttime", status=2).stderr


def test_an_answer_about_the_present_says_when_the_daemon_is_behind(server, start_daemon):
    where, log = ("--redis", server.url), Log(server.url)
    log.publish(Put(source="test", object=found) for found in (build.node("n1", cpu=1), *build.job("j", 1, cpu=1)))
    daemon = start_daemon(*where).wait_to_say("configuration published")
    eventually(lambda: (end := log.closing()) and end.changes_through == log.last_id("changes"))
    daemon.stop()
    questions = [("get", "nodes", *where), ("replay", "explain", "--job", "ns/j", *where)]
    assert [tephra(*words).stderr for words in questions] == ["", ""]
    log.publish([Put(source="test", object=build.node("n2", cpu=1))])
    log.close()
    assert all("newer changes" in tephra(*words).stderr for words in questions)
    assert "newer changes" not in tephra(*questions[0], "--at", 1).stderr


@pytest.mark.parametrize(("before", "typed", "offered"), [([], "pods,no", "pods,nodes"), (["po", "-o"], "y", "yaml")])
def test_a_shell_completes_kinds_and_forms(before, typed, offered):
    found = ShellComplete(root, {}, "tephra", "").get_completions(["get", *before], typed)
    assert [item.value for item in found] == [offered]
