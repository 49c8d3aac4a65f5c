"""Times each view of the dashboard over a large in-memory cluster: `python -m tests.e2e.time_dashboard`."""

import os
import shutil
import time

from playwright.sync_api import sync_playwright

from tests.core.world import World, queue
from tests.e2e.harness.site import Site

NODES, PODS_PER_NODE, WAITING, QUEUES = 5000, 28, 10_000, 200
VIEWS = {
    "overview": "Waiting longest",
    "queues": "Queues",
    "nodes": "Nodes",
    "waiting": "Waiting pods",
    "applications": "Applications",
    "timeline": "Timeline",
    "applications?pod=default/waiting-9000": "Place in line",
}


def large_world():
    world = World(*(queue(f"team{number}") for number in range(QUEUES)))
    world.now = time.time()
    for node in range(NODES):
        world.node(f"node-{node}", cpu=PODS_PER_NODE)
    for node in range(NODES):
        world.pods_of(
            f"p{node}-", PODS_PER_NODE, 1, f"team{node % QUEUES}", f"a{node}", node_name=f"node-{node}"
        )
    for number in range(WAITING):
        world.pod(f"waiting-{number}", 1, f"team{number % QUEUES}", f"w{number % 1000}")
    while world.engine.work(world.now):
        pass
    return world


def main():
    site = Site(large_world())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{site.url}#preemptions")
        page.get_by_text("Nothing has been evicted.").wait_for()
        for view, heading in VIEWS.items():
            time.sleep(5)  # so that the server's shared counts are not always fresh
            began, server_began = time.perf_counter(), time.process_time()
            page.goto(f"{site.url}#{view}")
            page.get_by_role("heading", name=heading, exact=True).wait_for()
            if view == "queues":
                page.get_by_role("searchbox").wait_for()
            seconds, server = time.perf_counter() - began, time.process_time() - server_began
            print(
                f"{view:40} {seconds:5.2f} s, server cpu {server:.2f} s, {page.locator('*').count()} elements"
            )
    print(f"load average {os.getloadavg()[0]:.1f}")
    site.close()


if __name__ == "__main__":
    main()
