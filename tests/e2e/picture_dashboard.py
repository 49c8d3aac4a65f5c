"""Takes the picture for the docs: `python -m tests.e2e.picture_dashboard docs/dashboard.png`.

Given a directory, it takes every view, on a desktop and on a phone.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.e2e.harness.showcase import showcase

VIEWS = [
    "overview",
    "queues",
    "waiting",
    "applications",
    "timeline",
    "nodes",
    "topology",
    "usage",
    "preemptions",
]
PANELS = ["nodes?node=node-1", "waiting?pod=default/backup"]


def main(target):
    site = showcase()
    shots = [(view, width) for view in [*VIEWS, *PANELS] for width in (1440, 390)]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, width in shots if target.is_dir() else shots[:1]:
            page = browser.new_page(viewport={"width": width, "height": 1290})
            page.goto(f"{site.url}#{view}")
            page.locator("main .card").first.wait_for()
            name = f"{view.partition('=')[0].replace('?', '-')}-{width}.png"
            path = target / name if target.is_dir() else target
            page.screenshot(path=path, full_page=target.is_dir() and view in VIEWS)
            page.close()
    site.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
