from collections import Counter

import pytest
from playwright.sync_api import expect

from tephra_events import Archive, Refused, decode_decision
from tephra_replay.page import render
from tephra_replay.page.blocks import Chart, Section, Series, Table
from tests.replay.asking import NIGHT, answer, saved, tephra
from tests.support import build
from tests.support.world import World

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "night.html"
    tephra("replay", "report", NIGHT, "--out", path)
    return path


def report_of(world, folder):
    tephra("replay", "report", saved(world, folder), "--out", folder / "report.html")
    return folder / "report.html"


def point(page, chart, hours):
    """The place on a chart of the night that stands for so many hours after midnight."""
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    return box["x"] + 48 + (box["width"] - 60) * hours / (5 * 61 / 60), box["y"] + box["height"] / 2


def tip_at(page, chart, hours):
    page.mouse.move(*point(page, chart, hours))
    rows = page.locator(".tip div").all_inner_texts()[1:]
    return dict(row.split("\n") for row in rows)


def test_the_figures_and_charts_are_those_of_the_log(night, open_page):
    page = open_page(night, timezone_id="Asia/Kolkata")
    made = Counter(
        type(decode_decision(e)).__name__ for session in Archive(NIGHT).sessions() for e in session.decisions
    )
    tiles = dict(text.split("\n")[:2] for text in page.locator(".tile").all_inner_texts())
    assert [tiles[f"{name}s"] for name in ("Bind", "Eviction", "Discard")] == [
        str(made[name]) for name in ("Bind", "Evict", "Discard")
    ]
    assert "research/ablation" not in page.locator(".tile").last.inner_text()  # it ran, and only wanted more pods
    production = page.get_by_role("img", name="production")
    assert tip_at(page, production, 3.8) == {"requested": "72", "allocated": "40", "deserved": "88"}
    assert page.locator(".tip").inner_text().startswith("2026-03-10 03:4")
    page.get_by_role("button", name="memory", exact=True).click()
    expect(production).to_contain_text("Ti")
    assert tip_at(page, production, 3.8)["allocated"] == "3.91Ti"
    shown = tip_at(page, page.locator("section", has_text="Waiting jobs").locator(".plot"), 3.8)
    when = page.locator(".tip .remark").inner_text().replace(" UTC", "Z").replace(" ", "T")
    waiting = Counter(job["reason"] for job in answer("state", NIGHT, "--at", when)["jobs"] if job["reason"])
    assert {reason: int(count) for reason, count in shown.items() if count != "0"} == waiting


def test_a_drag_zooms_to_the_evictions_of_that_time_and_a_link_opens_the_story(night, open_page):
    page = open_page(night)
    chart = page.get_by_role("img", name="research")
    page.mouse.move(*point(page, chart, 3.0))
    page.mouse.down()
    page.mouse.move(*point(page, chart, 3.3))
    page.mouse.up()
    between = answer("diff", NIGHT, "--since", "2026-03-10T03:00:00Z", "--until", "2026-03-10T03:18:00Z")["decisions"]
    expect(page.locator("#setbacks")).to_contain_text(f"Refused{between['Evict']} events in the zoomed range")
    expect(page.get_by_role("img", name="production")).not_to_contain_text("01:00")
    page.locator("#setbacks").get_by_role("button", name="production/finetune").first.click()
    expect(page.locator("#story")).to_contain_text('admission webhook "mounts.example.com" timed out')
    page.get_by_role("button", name="Reset zoom").click()
    expect(page.locator("#setbacks")).not_to_contain_text("in the zoomed range")


def test_a_job_is_found_by_its_name_or_its_pod(night, open_page):
    page = open_page(night)
    search, story = page.get_by_role("searchbox"), page.locator("#story")
    search.fill("PRETRAIN-worker-3")
    expect(story.get_by_role("heading")).to_have_text("production/pretrain")
    expect(story).to_contain_text("cordoned: true -> false")
    expect(story).to_contain_text("waited 50m45s")
    assert "pretrain-worker-3\n" not in story.inner_text()
    story.get_by_role("button", name="and 3 more").first.click()
    assert "pretrain-worker-3\n" in story.inner_text()
    search.fill("train-1")
    expect(story.get_by_role("heading")).to_have_text("research/train-1")
    search.fill("no such job")
    expect(page.get_by_role("status")).to_have_text("No job matches.")
    expect(story).to_be_empty()


def test_names_from_the_cluster_stay_text(tmp_path, open_page):
    evil, end = "<img src=x onerror=alert(1)>\"'${title}\u202e", "</script><script>alert(2)</script><!--"
    world = World(build.helm("allocate, preempt"), build.node(evil, cpu=1), build.priority_class(9), build.queue(evil))
    world.put(build.job("low", 1, cpu=1, on=evil, queue=evil), build.job(evil, 1, cpu=1, priority=9, queue=evil))
    world.put(build.job("odd", 1, requests={end: 1, "__proto__": 1}, queue=evil))
    evict = next(decision for decision in world.schedule() if type(decision).__name__ == "Evict")
    world.send(Refused(source="s", log_id=evict.log_id, session=evict.session, index=evict.index, message=end))
    world.schedule()
    world.run.write(tmp_path / "<b>&amp;")
    tephra("replay", "report", tmp_path / "<b>&amp;", "--out", tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    page.get_by_role("searchbox").fill("ns/low")
    expect(page.locator("#story")).to_contain_text(end)
    expect(page.locator("#setbacks")).to_contain_text("<img src=x onerror=alert(1)>\"'${title}\\u202e")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)
    assert page.title().startswith("<b>&amp;")


def test_a_log_in_which_nothing_happened_says_so(tmp_path, open_page):
    world = World(build.helm())
    world.schedule()
    text = open_page(report_of(world, tmp_path)).locator("main").inner_text()
    for words in ("No queue requested any resources", "No job waited", "Nothing was evicted", "No job matches"):
        assert words in text


def test_it_fits_a_phone(night, open_page):
    page = open_page(night, width=390, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_page_does_not_grow_with_the_log(tmp_path, open_page):
    world = World(build.config("allocate", "gang"), build.node("n1", cpu=1, pods=2000))
    world.put(build.job("large", 1000), *(build.job(f"j{i}", 1, cpu=2) for i in range(1000)))
    world.run.run_session(world.now_us)
    page = open_page(report_of(world, tmp_path))
    page.get_by_role("searchbox").fill("large")
    expect(page.locator("#story")).to_contain_text("and 999 more")
    page.get_by_role("searchbox").fill("j")
    expect(page.get_by_role("status")).to_contain_text("1,000 jobs")
    assert page.locator("main *").count() < 1000


def test_other_pages_can_be_made_of_the_same_blocks(tmp_path, open_page):
    bars = Chart(
        "waits",
        ["small", "large"],
        [Series("a", [30, 90], "bar"), Series("b", [60, None], "bar")],
        "category",
        "seconds",
    )
    curve = Chart("curve", [0, 0.5, 1], [Series("a", [0, 40, 100])], "number", "percent", steps=False, x_label="load")
    (tmp_path / "page.html").write_text(
        render("t", "s", [Section("x", [bars, curve, Table(["k", "v"], [["a", "1"]])])])
    )
    page = open_page(tmp_path / "page.html")
    heights = [bar.evaluate("bar => bar.getBBox().height") for bar in page.locator(".bars path").all()]
    assert heights == pytest.approx([heights[0] * times for times in (1, 3, 2, 0)], abs=0.5)
    expect(page.get_by_role("img", name="curve")).to_contain_text("100%")
    expect(page.locator("td.number")).to_have_text("1")
