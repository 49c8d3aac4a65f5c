"""The dashboard in headless Chromium."""

import re
import time

import httpx
import pytest
from playwright.sync_api import expect

from app.model.constraints import Taint
from app.model.pod import User
from tests.core.gangs.gang_world import three_jobs
from tests.core.world import World, gang_of, queue
from tests.e2e.harness import usher as real
from tests.e2e.harness.browser import open_view, row
from tests.e2e.harness.site import Site


@pytest.fixture
def site():
    world = World(
        queue("batch", queue("etl", max=2, guaranteed=1), queue("ml")),
        queue("web", guaranteed=1, properties={"preemption.delay": "1s"}),
    )
    world.now = time.time() - 60
    site = Site(world)
    yield site
    site.close()


def fill_a_quota(world):
    world.node("a", cpu=4).pods_of("report", 4, queue="batch.etl", app="report")


def test_a_waiting_pod_on_a_real_cluster_is_explained_until_it_starts(page, cluster):
    cluster.add_node("a", cpu=8)
    usher = cluster.start_usher(real.queues_file(real.queue("ml", max=2)))
    cluster.wait_bound(cluster.add_pod("first", cpu=2, queue="root.ml", app="x"))
    cluster.add_pod("second", cpu=1.5, queue="root.ml", app="x")
    page.goto(usher.api_url)
    page.get_by_role("link", name="default/second").click()
    dialog = page.get_by_role("dialog", name="default/second")
    expect(dialog).to_contain_text("cpu 2 of 2 in use; it needs 1.5")

    cluster.finish("first")
    expect(dialog.locator(".verdict .badge")).to_have_text("Bound")
    cluster.finish("second")
    expect(dialog).to_contain_text("it ran on a, and has finished or been deleted")


def test_an_empty_cluster_says_so(page, site):
    page.goto(site.url)
    for view, text in [
        ("Overview", "Nothing is blocked"),
        ("Waiting", "No pod is waiting."),
        ("Applications", "No applications."),
        ("Nodes", "No nodes."),
        ("Timeline", "Nothing runs or waits"),
        ("Topology", "lists no topology levels"),
        ("Usage", "Nothing was used in this period."),
        ("Preemptions", "Nothing has been evicted."),
    ]:
        open_view(page, view)
        expect(page.get_by_role("main")).to_contain_text(text)
        expect(page.get_by_role("main")).not_to_contain_text(re.compile("NaN|undefined|null"))


def test_the_queue_tree_shows_its_figures_folds_and_leads_to_the_waiting(page, site):
    site.change(fill_a_quota)
    page.goto(f"{site.url}#queues")
    expect(row(page, "etl")).to_contain_text("2 of 2 max · 1 guaranteed")
    meter = row(page, "batch").locator(".meter").first
    assert meter.locator("i").bounding_box()["width"] == pytest.approx(
        meter.bounding_box()["width"] / 2, abs=1
    )

    page.get_by_role("button", name="Queues under root.batch").click()
    expect(row(page, "etl")).to_have_count(0)
    page.get_by_role("searchbox").fill("ETL")
    expect(page.locator(".branch a")).to_have_text(["root", "batch", "etl"])
    page.get_by_title("Pods that wait in root.batch.etl").click()
    expect(page.locator("tbody td:first-child a")).to_have_text(["default/report2", "default/report3"])
    page.get_by_role("combobox", name="Reason").select_option(label="Over quota")
    expect(page).to_have_url(re.compile("reason=OverQuota"))


def test_gangs_holds_reservations_and_preemptions_are_shown(page, site):
    def crowd(world):
        world.node("a", cpu=4).pods_of("sweep", 4, queue="batch.ml", app="sweep")
        world.settle().pod("shop", queue="web")
        world.run(5).node("b", cpu=2)
        world.pods_of("train", 2, 2, queue="batch.ml", app="train", gang=gang_of(w=(2, 2)), group="w")
        world.run(5).provisioning.add("slow")
        world.node("c", cpu=1).pod("slow", queue="batch.etl")

    site.change(crowd)
    page.goto(f"{site.url}#applications")
    expect(row(page, "train")).to_contain_text(re.compile("Reserving.*1 of 2 have room2 arrived"))
    open_view(page, "Nodes")
    expect(row(page, "default/slow")).to_contain_text("1 held")
    expect(row(page, "default/train").first).to_contain_text("2 reserved")
    open_view(page, "Preemptions")
    expect(row(page, "default/sweep3")).to_contain_text(re.compile("Guarantee.*default/shop"))


def test_a_gang_is_named_by_what_declared_it(page, site):
    site.change(lambda world: three_jobs(world, "batch.ml"))
    page.goto(f"{site.url}#applications")
    expect(row(page, "shared")).to_contain_text(re.compile("0 of 2 have room.*Job second, 1 of 2 gangs"))


def test_history_is_plotted_to_scale(page, site):
    site.sample(at=time.time() - 600)
    site.change(fill_a_quota)
    page.goto(site.url)
    plot = page.get_by_role("img", name="cpu over time")
    expect(plot.locator(".line.accent")).to_have_attribute("d", "M0.00,100.00L100.00,50.00H100")


def test_it_works_by_keyboard_alone(page, site):
    site.change(fill_a_quota)
    page.goto(site.url)

    def tab_to(link):
        expect(link).to_be_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if link.evaluate("link => link === document.activeElement"):
                return page.keyboard.press("Enter")
        return pytest.fail(f"Tab never reaches {link}")

    tab_to(page.get_by_role("link", name="Waiting", exact=True))
    expect(page.get_by_role("searchbox")).to_be_visible()
    tab_to(pod := page.get_by_role("link", name="default/report3"))
    expect(page.get_by_role("dialog")).to_contain_text("Number 2 of 2 in its queue")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(pod).to_be_focused()
    expect(page).to_have_url(f"{site.url}#waiting")


def test_an_update_that_moves_rows_keeps_focus_selection_and_scroll(page, site):
    site.change(lambda world: [world.node(f"n{number:02}", cpu=1) for number in range(40)])
    site.change(lambda world: world.node("z", cpu=8))
    page.goto(f"{site.url}#nodes")
    page.get_by_role("searchbox").focus()
    page.get_by_text("z", exact=True).evaluate("name => getSelection().selectAllChildren(name)")
    page.evaluate("scrollTo(0, 300)")

    site.change(lambda world: (world.provisioning.add("slow"), world.pod("slow", 8, queue="web")))
    expect(page.locator("tbody tr").first).to_contain_text("default/slow")
    expect(page.get_by_role("searchbox")).to_be_focused()
    assert page.evaluate("String(getSelection())") == "z"
    assert page.evaluate("scrollY") == pytest.approx(300, abs=80)  # the browser keeps the same rows in view


def test_a_long_list_is_paged_and_searched(page, site):
    site.change(lambda world: [world.node(f"n{number:03}") for number in range(120)])
    page.goto(f"{site.url}#nodes")
    for shown in ("51\N{EN DASH}100 of 120", "101\N{EN DASH}120 of 120"):
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_text(shown)).to_be_visible()
    page.get_by_role("searchbox").press_sequentially("n07")
    expect(page.locator("tbody td:first-child")).to_have_text([f"n07{digit}" for digit in range(10)])
    page.get_by_role("searchbox").press_sequentially("?&#")
    expect(page.get_by_text("Nothing matches.")).to_be_visible()


def test_markup_in_names_and_messages_stays_text(page, site):
    markup = '<img src=x onerror="alert(1)">"><b>&amp;'

    def populate(world):
        world.node("a", taints=(Taint("key", markup),))
        world.pod("odd", queue="web", app=markup, user=User(markup), resources={markup: 1})
        world.pod("lost", queue=markup)
        site.status.configuration_problems = [markup]

    site.change(populate)
    page.goto(site.url)
    expect(page.get_by_role("alert")).to_contain_text(markup)
    for view in ("Waiting", "Applications", "Nodes"):
        open_view(page, view)
        expect(page.get_by_role("searchbox", name="Search")).to_have_attribute(
            "placeholder", f"Search {view.lower().replace('waiting', 'pods')}"
        )
        expect(page.get_by_role("table")).to_contain_text(markup)
    page.goto(f"{site.url}#waiting?pod=default/odd")
    expect(page.get_by_role("dialog")).to_contain_text(markup)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_it_says_when_the_server_is_away_and_recovers(page, site):
    site.change(fill_a_quota)
    page.goto(site.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    site.stop()
    expect(page.get_by_role("alert")).to_contain_text("Usher cannot be reached. These figures are from")
    expect(row(page, "default/report3")).to_be_visible()
    site.start()
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()


def test_dark_mode_follows_the_system_and_a_phone_needs_no_sideways_scroll(page, site):
    site.change(fill_a_quota)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url)
    expect(row(page, "default/report3")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for scheme, background in [("light", "rgb(246, 247, 249)"), ("dark", "rgb(16, 19, 24)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)


def test_only_its_own_files_are_served_under_a_strict_policy(site):
    with httpx.Client(base_url=site.url, trust_env=False) as http:
        policy = http.get("/").headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert [http.get(f"/ui/{name}").status_code for name in ("main.js", "..%2Fapi.py")] == [200, 404]
