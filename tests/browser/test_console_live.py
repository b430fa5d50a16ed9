"""The console on a live cluster, with hostile names, and with a token."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from tephra_events import Evict, Refused
from tests.browser.chromium import settle
from tests.replay.asking import NIGHT, saved
from tests.support import build
from tests.support.world import World, of_type

expect.set_options(timeout=60_000)


def test_pages_update_by_themselves_and_last_through_an_outage(server, cluster, start_daemon, start_console, visit):
    console = start_console("--redis", server.url)
    overview = visit(console)
    expect(overview.locator("main")).to_contain_text("no sessions yet")
    daemon = start_daemon("--redis", server.url)
    cluster.put(build.node("n", gpu=2), *build.job("first", 1, gpu=2))
    expect(overview.locator(".tile").first).to_contain_text("100%")
    expect(overview.locator(".health")).to_contain_text("Daemon is scheduling")

    cluster.put(*build.job("second", 1, gpu=2))
    expect(overview.locator("tbody")).to_contain_text("ns/second")
    job, past = visit(console, "job?name=ns/second"), visit(console, f"jobs?at={cluster.closing().session}")
    expect(job.locator(".verdict")).to_contain_text("has been waiting since")
    job.get_by_role("link", name="default").focus()

    server.kill()
    expect(job.get_by_role("alert").first).to_contain_text(re.compile("Not live: .*Redis.*The pages show session"))
    expect(overview.locator(".health")).to_contain_text("Redis is unreachable")
    overview.get_by_role("link", name="Jobs", exact=True).click()
    expect(overview.locator("tbody tr")).to_have_count(2)

    server.start()
    cluster.put(build.node("more", gpu=2))
    expect(job.locator(".verdict")).to_contain_text("none of its pods is waiting")
    expect(job.locator("section", has_text="Timeline")).to_contain_text("Bind")
    expect(job.get_by_role("alert")).to_have_count(0)
    expect(job.get_by_role("link", name="default")).to_be_focused()
    expect(past.locator("tr", has_text="ns/second")).to_contain_text("1 Pending")

    daemon.stop()
    expect(job.get_by_role("alert")).to_contain_text("No daemon is leading")
    console.stop()
    expect(overview.get_by_role("alert").first).to_contain_text("server does not answer")


def test_names_from_the_cluster_stay_text(tmp_path, start_console, visit):
    evil = "<img src=x onerror=alert(1)>\"'&amp;#?%{x}$&\u202e"
    shown, script = evil.replace("\u202e", "\\u202e"), "</script><a href=javascript:alert(2)>x</a>"
    world = World(build.helm("allocate, preempt"), build.priority_class(9), build.queue(evil), build.queue("__proto__"))
    world.put(build.node(evil, gpu=1, labels={"rack": evil, script: evil}))
    world.put(build.job("low", 1, gpu=1, on=evil, queue=evil, namespace=evil))
    world.put(
        build.job(evil, 1, gpu=1, priority=9, queue=evil), build.job("odd", 1, requests={script: 1}, queue="__proto__")
    )
    [evict] = of_type(world.schedule(), Evict)
    world.wait(60)
    world.send(Refused(source="s", log_id=evict.log_id, session=evict.session, index=evict.index, message=script))
    world.schedule()
    console = start_console(saved(world, tmp_path).rename(tmp_path / "<b>&amp;"))
    page = visit(console)
    details = (f"queue?name={quote(evil)}", f"node?name={quote(evil)}", f"job?name={quote(f'{evil}/low')}")
    for path in ("", "queues", "jobs", "nodes?owner=job", "evictions", "usage?by=namespace", *details):
        page.evaluate("path => (history.pushState(null, '', path), dispatchEvent(new Event('popstate')))", f"./{path}")
        settle(page)
        expect(page.locator("main")).to_contain_text(shown)
        assert page.locator("img, body script, a:not([href^='./']), [role=alert]").count() == 0, path
    expect(page.locator("main")).to_contain_text(script)
    page.get_by_role("link", name="Nodes").click()
    page.locator(".map a").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Node {shown}")
    assert page.title().endswith("<b>&amp; · Tephra")


def test_every_page_of_an_empty_cluster_says_so(tmp_path, start_console, visit):
    world = World(build.helm())
    world.schedule()
    page = visit(start_console(saved(world, tmp_path)))
    said = {"Overview": "No jobs are waiting", "Queues": "no queues", "Jobs": "no jobs", "Nodes": "No node offers"}
    for title, words in (said | {"Evictions": "Nothing was evicted", "Usage": "was allocated"}).items():
        page.get_by_role("link", name=title, exact=True).click()
        expect(page.locator("main")).to_contain_text(words)


def test_a_user_signs_in_with_a_token_and_lands_on_the_pasted_link(tmp_path, start_console, visit):
    (tmp_path / "token").write_text("correct-horse-battery")
    console = start_console(NIGHT, "--auth", "token", "--token-file", tmp_path / "token")
    page = visit(console, "jobs?search=sweep&at=322")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.get_by_label("Token").fill("correct-horse-battery")
    page.keyboard.press("Enter")
    expect(page.locator("tbody")).to_contain_text("research/sweep")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in to Tephra")
