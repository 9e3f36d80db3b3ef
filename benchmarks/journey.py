"""Time the workflow in Chromium, from an empty workspace to the differentiated area of each real image."""

import os
import time

from playwright.sync_api import sync_playwright

from benchmarks.common import DATA_DIRECTORY, create_temporary_workspace, report_result
from tests.browser.conftest import LAPTOP_VIEWPORT, DashboardServer, launch_chromium

IMAGE_DIRECTORY = DATA_DIRECTORY / "allen-ipsc-colonies"
# Each stroke's class key and starting screen position. Only time is measured, so the positions are arbitrary.
STROKES = (("3", 330, 200), ("2", 700, 220), ("2", 600, 470), ("1", 450, 420))


def run_workflow(page):
    """Yield the name of each stage as it ends."""
    page.get_by_role("button", name="Start the project").click()
    page.get_by_placeholder("Your name").fill("Ann")
    page.keyboard.press("Enter")
    page.get_by_placeholder("Paste its path").fill(str(IMAGE_DIRECTORY))
    page.keyboard.press("Enter")
    yield "A project is started, and given the folder"
    page.get_by_role("button", name="AICS").first.wait_for()
    yield "The first outlined field is on screen"
    page.get_by_role("button", name="what is differentiated").click()
    yield "Every field is outlined"
    for key, x, y in STROKES:
        rendered_action = page.locator(".painter[data-rendered-action]").get_attribute("data-rendered-action")
        page.keyboard.press(key)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 40, y + 30, steps=6)
        page.mouse.up()
        page.locator(f".painter:not([data-rendered-action='{rendered_action}'])").wait_for()
    yield f"{len(STROKES)} strokes are painted"
    page.get_by_role("button", name="Save the map").click()
    field_count = len(list(IMAGE_DIRECTORY.glob("*/*.jpg")))
    page.get_by_text(f"have differentiated ({field_count} fields)").wait_for()
    yield f"All {field_count} fields have a differentiated share"


if __name__ == "__main__":
    with create_temporary_workspace() as workspace, sync_playwright() as playwright:
        os.environ["CELLQC_WORKSPACE"] = str(workspace.directory)
        browser_page, start = (
            launch_chromium(playwright).new_page(viewport=LAPTOP_VIEWPORT),
            time.perf_counter(),
        )
        browser_page.set_default_timeout(300_000)
        server = DashboardServer().start()
        try:
            browser_page.goto(server.url)
            for stage in run_workflow(browser_page):
                report_result(f"{stage}: s since `cellqc app`", round(time.perf_counter() - start, 1))
        finally:
            server.stop()
