"""What is needed can be found on the page, on a desktop and on a phone."""

import re
import time

import pytest
from playwright.sync_api import expect

from app.model.pod import User
from tests.core.world import World, gang_of, queue
from tests.e2e.harness.browser import open_view, row
from tests.e2e.harness.showcase import showcase
from tests.e2e.harness.site import Site

GPU = "nvidia.com/gpu"
PHONE = {"width": 390, "height": 800}
VIEWS = [
    "Overview",
    "Queues",
    "Waiting",
    "Applications",
    "Timeline",
    "Nodes",
    "Topology",
    "Usage",
    "Preemptions",
]
# Elements that stick out of the screen or are cut off by a scroller.
OVERFLOWING = """() => [...document.querySelectorAll("body *")].filter((each) => {
    const box = each.getBoundingClientRect();
    return box.width > 0 && (box.right > innerWidth + 1 || box.left < -1) && !each.closest(".meter div, svg");
}).map((each) => each.outerHTML.slice(0, 80))"""


@pytest.fixture
def site():
    teams = (queue(f"team-{number}") for number in range(1, 15))
    world = World(
        *teams,
        queue("x-counted", max={"pods": 1}),
        queue("y-gpus", max={GPU: 1, "memory": 8 * 2**30}),
        placementrules=[{"name": "provided", "create": True}],
        explains=False,
    )
    world.now = time.time() - 600
    site = Site(world, clock=lambda: world.now)
    yield site
    site.close()


@pytest.fixture(scope="module")
def busy():
    site = showcase(days=2, step=1800)
    yield site
    site.close()


def test_queues_in_trouble_are_marked_come_first_and_can_be_kept_alone(page, site):
    def crowd(world):
        world.node("n", 16, {GPU: 4}).pods_of("c", 2, 1, "x-counted")
        world.pods_of("g", 3, 1, "y-gpus", resources={GPU: 1})

    site.change(crowd)
    page.goto(site.url)
    names = page.locator(".branch a")
    expect(names).to_have_count(12)
    assert names.all_inner_texts()[:4] == ["root", "root.y-gpus", "root.x-counted", "root.team-1"]
    expect(row(page, "root.x-counted").first).to_contain_text("at its max of pods")
    open_view(page, "Queues")
    page.get_by_role("combobox", name="Queues to show").select_option(label="In trouble")
    expect(names).to_have_text(["root", "x-counted", "y-gpus"])
    page.get_by_role("searchbox").fill(f"max of {GPU} ")
    expect(names).to_have_text(["root", "y-gpus"])


def test_plots_are_of_cpu_memory_and_devices_in_use_and_a_choice_lasts(page, site):
    site.change(
        lambda world: world.node("n", 4, {"acme.com/fpga": 2, GPU: 2}).pod(
            "p", 1, "team-1", resources={GPU: 1}
        )
    )
    page.goto(site.url)
    plots = page.locator(".card:has(.plot) h2")
    expect(plots).to_have_text(["Pods", "cpu", "memory", GPU])
    page.get_by_role("combobox", name="Resources").select_option("acme.com/fpga")
    open_view(page, "Nodes")
    page.reload()
    expect(page.get_by_role("columnheader", name="acme.com/fpga")).to_be_visible()
    expect(page.get_by_role("columnheader", name=GPU)).to_be_visible()


def test_a_node_lists_its_pods_and_all_its_holds_as_links(page, site):
    def fill(world):
        world.node("n", 8).pod("agent", node_name="n")
        world.provisioning.update(world.pods_of("slow", 7, 1, "team-1"))

    site.change(fill)
    page.goto(f"{site.url}#nodes")
    page.get_by_role("link", name="and 3 more").click()
    links = page.get_by_role("dialog", name="n").get_by_role("link")
    expect(links).to_have_text([*(f"default/slow{number}" for number in range(7)), "default/agent"])
    links.last.click()
    expect(page.get_by_role("dialog", name="default/agent")).to_contain_text("it is bound to n")


def test_a_link_to_a_pod_of_a_queue_that_has_gone_tells_its_story(page, site):
    site.change(lambda world: world.node("n").pod("p", 1, "fleeting"))
    site.change(lambda world: (world.delete("p"), world.run(60)))
    assert "root.fleeting" not in site.world.engine.view.queues
    page.goto(f"{site.url}#waiting?queue=root.fleeting&pod=default/p")
    story = page.get_by_role("dialog").get_by_role("listitem")
    expect(story).to_contain_text(["arrived in queue root.fleeting", "bound to n", "ended"])
    expect(page.get_by_role("status", include_hidden=True)).to_have_text("Live")


@pytest.mark.parametrize(
    "route",
    ["nodes?offset=500", "queues?offset=500", "waiting?reason=OverQuota", "waiting?queue=root.team-2"],
)
def test_a_filter_that_matches_nothing_says_so_and_leads_back(page, site, route):
    site.change(lambda world: world.node("n").pod("huge", 64, "team-1"))
    page.goto(f"{site.url}#{route}")
    expect(page.locator(".empty")).to_have_text("Nothing matches. Show all")
    page.get_by_role("link", name="Show all").click()
    expect(page.locator("tbody tr").first).to_be_visible()


def test_next_and_back_go_to_the_top_of_their_pages_in_natural_order(page, site):
    site.change(lambda world: [world.node(f"node-{number}") for number in range(1, 121)])
    page.goto(f"{site.url}#nodes")
    first = page.locator("tbody td:first-child a").first
    page.get_by_role("button", name="Next").click()
    expect(first).to_have_text("node-51")
    expect(first).to_be_in_viewport()
    page.evaluate("scrollTo(0, 900)")
    page.go_back()
    expect(first).to_have_text("node-1")
    assert page.evaluate("scrollY") == 0


def test_figures_near_an_edge_differ_and_a_pod_too_large_is_told_so(page, site):
    def submit(world):
        world.node("n", 4, {"memory": 2**36}).pod(
            "most", 1, "y-gpus", resources={"memory": 8 * 2**30 - 2**20}
        )
        world.settle().pod("over", 1, "y-gpus", resources={"memory": 8 * 2**30 + 2**20})

    site.change(submit)
    page.goto(f"{site.url}#queues?pod=default/over")
    expect(page.get_by_role("dialog")).to_contain_text(
        "it needs 8.001Gi, and the max is 8Gi, so it can never fit"
    )
    page.keyboard.press("Escape")
    expect(row(page, "y-gpus")).to_contain_text("7.999Gi of 8Gi max")


def test_a_failed_gang_stays_with_its_cause_and_odd_names_disturb_nothing(page, site):
    def submit(world):
        world.node("n", 1).pods_of(
            "g", 2, 1, "team-1", app="doomed", gang=gang_of(30, True, w=(2, 1)), group="w"
        )
        world.run(100).pod("odd", 1, "team-1", app="x" * 300, user=User("ann\u202egro.live"))

    site.change(submit)
    page.set_viewport_size(PHONE)
    page.goto(f"{site.url}#applications")
    expect(row(page, "doomed")).to_contain_text(re.compile("Failed.*could start within 30 s"))
    expect(row(page, "xxx")).to_contain_text("ann\\u202egro.live")
    assert page.evaluate(OVERFLOWING) == []


def test_every_view_fits_a_phone_and_keeps_its_figures_while_usher_is_away(page, busy):
    page.set_viewport_size(PHONE)
    page.goto(busy.url)
    main, seen = page.get_by_role("main"), {}
    for view in VIEWS:
        open_view(page, view)
        page.wait_for_function(
            "before => !['', before].includes(view.innerText)", arg=[*seen.values(), ""][-2:][0]
        )
        seen[view] = main.inner_text()
        assert page.evaluate(OVERFLOWING) == [], view
        assert not re.search("NaN|undefined|null|Infinity", seen[view]), view
    busy.stop()
    try:
        for view in VIEWS:
            open_view(page, view)
            expect(page.get_by_role("alert")).to_contain_text("These figures are from")
            expect(main).to_have_text(seen[view], use_inner_text=True)
            expect(main).to_have_class("stale")
    finally:
        busy.start()


def test_flavors_racks_and_a_pause_show_the_worlds_own_figures(page, busy):
    world = busy.world

    def gpus_on(label, value):
        nodes = [
            world.nodes[pod.node_name].labels[label] == value and pod.request.get(GPU, 0)
            for pod in world.pods.values()
            if pod.node_name
        ]
        return sum(nodes)

    page.goto(busy.url)
    expect(row(page, "example.com/h100").first).to_contain_text(f"{gpus_on('model', 'h100')} of 32")
    expect(row(page, "example.com/t4").first).to_contain_text(f"{gpus_on('model', 't4')} of 16 · 12 usable")
    expect(row(page, "archive").first.locator(".branch .badge")).to_have_text("paused")
    open_view(page, "Topology")
    for rack in ("rack-1", "rack-2", "rack-3"):
        expect(row(page, rack).locator("td").nth(3)).to_contain_text(
            f"{gpus_on('example.com/rack', rack)} of 16"
        )
    expect(row(page, "rack-3")).to_contain_text("1 unusable")
    page.get_by_role("link", name="rack-2").click()
    expect(page.locator("tbody td:first-child a")).to_have_text([re.compile("node-[5-8]")] * 4)


def test_the_timeline_is_drawn_to_scale(page, site):
    def submit(world):
        world.node("n", 4).pod("old", 4, "team-1", run_time=3610.0)
        world.settle().pod("next", 4, "team-2", run_time=7200.0)
        world.run(10)

    site.change(submit)
    page.goto(f"{site.url}#timeline")
    expect(row(page, "next")).to_contain_text(
        re.compile(r"Reserved 1 node, starts in 60\smin at \S+ for 2\sh")
    )
    old, following = (row(page, name).locator(".lane i").bounding_box() for name in ("Running", "Reserved"))
    assert following["x"] == pytest.approx(old["x"] + old["width"], abs=1)
    assert following["width"] == pytest.approx(2 * old["width"], rel=0.02)


def test_usage_is_shown_by_queue_and_by_user(page, site):
    def work(world):
        world.node("n", 64).pod("a", 12, "team-1", user=User("ann"))
        world.pod("b", 24, "team-1", user=User("bob"))
        world.pod("c", 6, "team-2", user=User("bob"))
        world.run(300).delete("a", "b", "c")
        world.run(120)

    site.change(work)
    page.goto(f"{site.url}#usage")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["root.team-13 core-hours", "root.team-20.5 core-hours"])
    stack = page.locator(".stacks")
    heights = [
        sum(each.bounding_box()["height"] for each in stack.locator(tone).all())
        for tone in (".accent", ".good")
    ]
    assert heights[0] == pytest.approx(6 * heights[1], rel=0.05)
    page.get_by_title("Users of root.team-1").click()
    expect(rows).to_contain_text(["bob2 core-hours", "ann1 core-hours"])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert "bob" in download.value.path().read_text()
