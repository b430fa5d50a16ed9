"""The CSV files, the generator and the options that scale them."""

import re
from collections import Counter

import pytest

from tephra_events import InputError
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.formats import read_jobs, read_nodes
from tephra_replay.simulate.workload import GPU, GPU_MODEL, ONE_GPU, Workload
from tests.replay.simulate.support import hours, job, workload
from tests.support.command import EXAMPLES

PLAIN = "name,submit,duration,pods,gpu,cpu,memory\ncafé,3600,5400,2,1,0.5,1.5Gi\n"
TRACE = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
shared,6000,1024,1,460,T4|V100,LS,Running,10,500,100
waiting,1000,0,0,0,,BE,Pending,20,50,
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file.csv").write_bytes(text.encode(encoding))
        return tmp_path / "file.csv"

    return save


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN.replace("\n", "\r\n"), "utf-8-sig"),
        (PLAIN.replace("\n", "\r"), "cp1252"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        ("\ufeff" + PLAIN, "utf-16-be"),
        (PLAIN, "utf-16-le"),
        ("sep=;\n" + PLAIN.replace(",", ";").replace(".", ","), "utf-8"),
        ('Jobs of "March, 2026\n\n' + PLAIN.replace("\n", ",,\n,,,,\n"), "utf-8"),
        ('Job , Submit Time,Duration,Replicas,GPUs,CPU,Memory\n"café", "3,600",5.4E+03,2.0,1,500m,1.5 GiB', "utf-8"),
        (",name,submit,duration,pods,gpu,cpu,memory\n0,café,1h,1:30:00,2,1,.5,1536Mi", "utf-8"),
    ],
    ids=range(10),
)
def test_a_file_is_read_however_it_was_saved(saved, text, encoding):
    [only] = read_jobs(saved(text, encoding)).jobs
    assert (only.group.name, only.minimum, only.arrives_us, only.members[1].run_us) == ("café", 2, hours(1), hours(1.5))
    assert only.members[1].pod.requests == {"cpu": 500, "memory": 3 * 2**29, GPU: 1}


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,0,1h\nb,0,soon", "line 3: duration: 'soon' is not a duration"),
        ("a,0,1:30", "line 2: duration: '1:30' is not a duration"),
        ("a,0,", "line 2: duration is empty"),
        ("a,-5,1h", "line 2: submit: '-5' is negative"),
        ("a,01/02/2026 10:00,1h", "may have its day or its month first"),
        ("a,0,1h\nb,2026-01-01 10:00:00,1h", "line 3: submit: some rows have dates"),
        ("a,0,1h,1.5", "line 2: pods: '1.5' is not a whole number"),
        ("a,0,1h,999999999", "is not a whole number from 1 to 1,000,000"),
        ("a,0,1h,1,64", "line 2: memory: '64' is not an amount of memory"),
        ("a,0,1h,1,1Gi,extra", "line 2: it has 6 cells"),
        ("a,0,1h\n\na,0,1h", "line 4: there already is a job named 'a'"),
        ("a/b,0,1h", "no slash"),
        ('"a,0,1h\nb,0,1h', "line 2: unexpected end of data"),
        ("a,0,1h\nTotal,0,3600", "line 3: this looks like a row of totals"),
        ("a,0,1h\n```", "line 3: this is the fence of a Markdown code block; remove the ``` lines"),
        ("a,0,1h\n\n  ~~~\nThat is all.", "line 4: this is the fence of a Markdown code block; remove the ~~~ lines"),
        ("", "no rows"),
    ],
)
def test_a_bad_row_is_named(saved, rows, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        read_jobs(saved(f"name,submit,duration,pods,memory\n{rows}"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,submit\na,0", "no column 'duration'"),
        ("name,submit,duration,memory (GB)\na,0,1,1", "did you mean 'memory'"),
        ("name,submit,duration,gpu,gpus\na,0,1,1,1", "'gpu' twice"),
        ("name;submit;duration\na;0;3.600", "may be 3600 or a thousandth"),
        ("a,0,1h", "no header row"),
        ("PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(saved, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_jobs(saved(text))


def test_dates_count_from_the_earliest_and_unread_columns_are_noted(saved):
    given = read_jobs(saved("name,submit,duration,user\na,2026-03-01T13:00:00+01:00,1,x\nb,2026-03-01 10:00,1,y"))
    assert ([job.arrives_us for job in given.jobs], given.start_us) == ([hours(2), 0], 1_772_359_200_000_000)
    assert given.notes == ["file.csv: these columns are not read: user"]


def test_a_row_that_ends_early_and_day_numbers_are_noted(saved):
    short, serials = read_jobs(saved("name,submit,duration,gpu\na,46023.5,1h,8\nb,46024.5,1h")).notes
    assert ("1 row, the first on line 3" in short, "day numbers" in serials) == (True, True)


@pytest.mark.parametrize(
    ("cells", "asked", "needed"),
    [("0.25,", 1, 0.25), (",250", 1, 0.25), ("1,250", 1, 0.25), ("1,0", 1, 0), ("2,1000", 2, 0), ("1.5,", 2, 1.5)],
)
def test_a_part_of_a_gpu_is_kept_beside_the_whole_ones_that_hold_it(saved, cells, asked, needed):
    given = read_jobs(saved(f"name,submit,duration,gpu,gpu_milli\na,0,1h,{cells}"))
    [member] = given.jobs[0].members
    assert (member.pod.requests[GPU], member.gpus / ONE_GPU) == (asked, needed)
    assert any("rounded up" in note for note in given.notes) == (needed > 1)


def test_alibabas_format_is_told_by_its_header(saved):
    given = read_jobs(saved(TRACE))
    shared, waiting = (job.members[0] for job in given.jobs)
    assert (shared.run_us, waiting.run_us, given.jobs[0].arrives_us) == (400 * 10**6, 30 * 10**6, 10 * 10**6)
    assert (shared.pod.requests, shared.pod.queue) == ({"cpu": 6000, "memory": 2**30, GPU: 1}, "ls")
    assert shared.pod.constraints.node_selector[0].values == ("T4", "V100")
    assert (shared.gpus, waiting.gpus) == (0.46 * ONE_GPU, 0)
    [note] = given.notes
    assert note == "for 1 pod that never started in the trace, the time from creation to deletion is the run time"
    [node], _ = read_nodes(saved("sn,cpu_milli,memory_mib,gpu,model\nn1,32000,1024,2,T4"))
    assert (node.allocatable, node.labels[GPU_MODEL]) == ({"cpu": 32000, "memory": 2**30, GPU: 2, "pods": 110}, "T4")


@pytest.mark.parametrize(
    ("scale", "added", "expected"),
    [(1, 0, (4, 2, 1)), (3, 0, (12, 6, 3)), (0.4, 0, (2, 1, 0)), (1, 20, (24, 2, 1)), (1, -3, (1, 2, 1))],
)
def test_a_scaled_cluster_keeps_its_mix(scale, added, expected):
    nodes = scaling.with_cluster(Workload(read_nodes(EXAMPLES / "simulate/nodes.csv")[0], ()), scale, added).nodes
    models = Counter(node.labels.get(GPU_MODEL) for node in nodes)
    assert (models["A100"], models["T4"], models[None]) == expected
    assert len({node.labels["kubernetes.io/hostname"] for node in nodes}) == sum(expected)


def test_load_and_copies_change_the_arrivals_and_not_the_run_times():
    given = scaling.with_copies(scaling.with_load(workload(1, job("a", 0, 1), job("b", 10, 1)), 2), 3, seed=0)
    assert len({job.arrives_us for job in given.jobs}) == len({job.group.name for job in given.jobs}) == 6
    assert (given.ideal_end_us, {job.members[0].run_us for job in given.jobs}) == (hours(6), {hours(1)})
    assert all(job.members[0].pod.group == job.group.name for job in given.jobs)


def test_generated_work_is_mostly_gangs_and_offers_the_stated_load():
    given = generator.generate(3000, generator.default_nodes(), seed=0)
    work = [(job.minimum > 1, job.request(GPU) * job.members[0].run_us) for job in given.jobs]
    total = sum(amount for _, amount in work)
    assert sum(amount for is_gang, amount in work if is_gang) / total > 0.75
    assert total / (256 * given.jobs[-1].arrives_us) == pytest.approx(generator.OFFERED_LOAD, rel=0.06)
    assert all(job.members[0].run_us <= job.members[0].pod.run_time_us for job in given.jobs)
