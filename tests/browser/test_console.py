"""Each page of the console, on the log of one night."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import settle
from tests.replay.asking import NIGHT, answer, tephra
from tests.support.console import Console

AT = "2026-03-10T03:30:00Z"
PAGES = ("", "queues", "queue?name=research", "jobs", "job?name=research/sweep", "nodes", "node?name=gpu-09")
PAGES += ("evictions", "evictions?show=discards", "usage", "what-if")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    running = Console(tmp_path_factory.mktemp("console") / "log", NIGHT).caught_up()
    yield running
    running.stop()


def follow(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).first.click()
    settle(page)


def row(page, text):
    return page.locator("tbody tr", has_text=text).first


def test_the_overview_leads_to_a_waiting_job_which_says_why_and_what_would_start_it(night, visit):
    page = visit(night, f"?at={AT}")
    expect(page.locator(".tile").first).to_contain_text("98%125 of 128")
    expect(page.locator("section", has_text="Recent evictions").locator("tbody tr")).to_have_count(5)
    expect(page.get_by_role("img", name="allocated, by queue")).to_contain_text("03:00")
    follow(page, "NoNodeFits")
    expect(page.locator("tbody tr")).to_have_count(3)
    follow(page, "production/pretrain")
    explained = answer("explain", NIGHT, "--job", "production/pretrain", "--at", AT)
    expect(page.locator(".verdict p")).to_have_text(explained["verdict"])
    expect(page.locator(".remedies li")).to_have_count(len(explained["remedies"]))
    expect(page.locator("main")).to_contain_text(re.compile("place 1 of 1.*Uncordon gpu-09.*Timeline.*Discard"))
    assert page.url == f"{night.url}job?name=production/pretrain&at={AT}"


@pytest.mark.parametrize("kind", ["job", "node", "queue"])
def test_the_page_of_something_that_does_not_exist_shows_one_error(night, visit, kind):
    expect(visit(night, f"{kind}?name=absent").get_by_role("alert")).to_have_text([re.compile(f"no {kind} .*absent")])


def test_a_timeline_shows_its_own_error_when_the_explanation_has_none(night, visit):
    page = visit(night, "node?name=gpu-09&since=noon")
    expect(page.locator(".timeline").get_by_role("alert")).to_contain_text("noon")


def test_queues_are_shown_now_and_over_time(night, visit):
    page = visit(night, f"queues?at={AT}")
    figures = row(page, "research").locator(".number:not(:has(.remark))")
    expect(figures).to_have_text(["16", "61", "45", "73", "8", "2"])
    expect(page.locator(".chart", has_text="research")).to_contain_text("borrowed")
    page.get_by_label("Resource").select_option("memory")
    expect(row(page, "research")).to_contain_text("5.96Ti")
    follow(page, "research")
    expect(page.locator(".verdict")).to_contain_text("so it is borrowing 45")
    expect(row(page, "research/ablation").locator("td").first).to_have_text("2")


def test_jobs_are_searched_filtered_and_sorted_in_the_address(night, visit):
    page = visit(night, f"jobs?at={AT}")
    names = page.locator("tbody td:first-child")
    page.get_by_role("combobox", name="Queue").select_option("production")
    follow(page, "nvidia.com/gpu")
    expect(names).to_have_text(["production/pretrain", "production/finetune", "production/ranking"])
    page.get_by_role("searchbox").fill("tune")
    expect(names).to_have_text(["production/finetune"])
    pasted = visit(night, page.url.removeprefix(night.url))
    expect(pasted.locator("tbody td:first-child")).to_have_text(["production/finetune"])
    expect(pasted.get_by_role("searchbox")).to_have_value("tune")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(names).to_have_count(3)


def test_the_map_shows_who_uses_a_node_and_leads_to_it(night, visit):
    page = visit(night, f"nodes?at={AT}")
    expect(page.locator(".map a")).to_have_count(16)
    page.get_by_label("Show").select_option("fragmented")
    page.get_by_role("link", name="gpu-05, Ready, 1 of 8 free").hover()
    expect(page.locator(".tip")).to_contain_text("research7free1")
    expect(page.locator(".map a")).to_have_count(2)
    page.get_by_role("link", name="gpu-09, Cordoned").click()
    expect(page.locator(".verdict")).to_contain_text("until you uncordon it")
    follow(page, "What would a drain do?", "button")
    expect(page.locator(".verdict").first).to_contain_text("Draining gpu-09 would evict")


def test_evictions_say_who_lost_what_for_whom_and_a_discard_what_was_undone(night, visit):
    page = visit(night, "evictions?search=train-28")
    expect(row(page, "train-28")).to_contain_text(re.compile("its whole gang.*production/finetune.*started 45s later"))
    page.get_by_role("searchbox").fill("pretrain")
    expect(page.locator("tbody tr")).to_have_count(3)
    follow(page, "Discards", "button")
    page.get_by_text("14 evictions and 3 placements").click()
    expect(page.locator("li:visible", has_text="evict research/")).to_have_count(14)
    follow(page, "03:30:00")
    expect(page.locator(".time .place")).to_contain_text("session 32")


def test_usage_is_added_up_and_downloaded(night, visit):
    page = visit(night, "usage?by=namespace")
    expect(row(page, "research")).to_contain_text("249.2592.07")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text() == tephra("accounting", NIGHT, "--by", "namespace", "-o", "csv").stdout


def test_what_if_tries_a_job_and_a_configuration_and_has_a_link(night, visit):
    page = visit(night, "what-if?at=5")
    follow(page, "Insert an example", "button")
    follow(page, "Run the next sessions", "button")
    expect(row(page, "default/trial")).to_contain_text("2 Binding")
    expect(row(visit(night, page.url.removeprefix(night.url)), "default/trial")).to_contain_text("2 Binding")
    follow(page, "End", "button")
    config = page.get_by_label("Configuration")
    config.fill(config.input_value().replace("reclaim", "reclam"))
    follow(page, "Decide the past again with this configuration", "button")
    expect(page.get_by_role("alert")).to_contain_text("did you mean 'reclaim'")
    config.fill(config.input_value().replace(", reclam", ""))
    follow(page, "Decide the past again with this configuration", "button")
    expect(page.locator("main")).to_contain_text(re.compile("would have differed.*The first difference.*Evict"))


def test_one_control_takes_every_page_to_a_moment(night, visit):
    page = visit(night, "jobs?search=pretrain")
    field, place = page.get_by_label("Go to a time or session"), page.locator(".time .place")
    expect(row(page, "pretrain")).to_contain_text("Running")
    field.fill("03:30")
    field.press("Enter")
    expect(row(page, "pretrain")).to_contain_text("NoNodeFits")
    assert page.url.endswith(f"&at={AT}")
    follow(page, "Previous session", "button")
    expect(place).to_have_text("session 321 of 461")
    follow(page, "Overview")
    box = page.get_by_role("img", name="allocated, by queue").bounding_box()
    page.mouse.click(box["x"] + 48 + (box["width"] - 60) * 0.42, box["y"] + 60)
    expect(field).to_have_value(re.compile("2026-03-10 01:"))
    page.get_by_role("slider").press("Home")
    expect(field).to_have_value("2026-03-10 00:00:00 UTC")
    field.fill("noon")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("give a session number")
    follow(page, "End", "button")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    follow(page, "Copy link", "button")
    assert page.evaluate("navigator.clipboard.readText()") == f"{night.url}?at=461"
    expect(visit(night, "queues?at=-1h")).to_have_url(re.compile("at=2026-03-10T03:59:13"))


def test_it_works_by_keyboard(night, visit):
    page = visit(night)

    def tab_to(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText").startswith(text):
                return
        pytest.fail(f"Tab never reached {text}")

    tab_to("Nodes")
    page.keyboard.press("Enter")
    settle(page)
    tab_to("gpu-01")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text("gpu-02")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Node gpu-02")
    page = visit(night, f"jobs?at={AT}")
    page.keyboard.type("/sweep")
    expect(page.locator("tbody tr")).to_have_count(1)
    tab_to("Priority")
    page.keyboard.press("Enter")
    expect(page.locator("th[aria-sort] a")).to_be_focused()
    tab_to("research/sweep")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Job research/sweep")


def test_every_page_fits_a_phone_and_shows_no_error(night, visit):
    page = visit(night, width=390, color_scheme="dark")
    for path in PAGES:
        page.evaluate("path => (history.pushState(null, '', path), dispatchEvent(new Event('popstate')))", f"./{path}")
        settle(page)
        assert (page.evaluate("document.documentElement.scrollWidth"), page.get_by_role("alert").count()) == (390, 0), (
            path
        )
