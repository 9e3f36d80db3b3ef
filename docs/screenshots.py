"""Regenerate the manual's screenshots from the synthetic demo: `python -m docs.screenshots`."""

import io
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.common import create_temporary_workspace
from cellqc.demo.culture_fields import list_plate_fields
from cellqc.demo.projects import get_or_create_demo_project, populate_demo_project
from cellqc.services.projects.templates import get_template
from tests.browser.conftest import LAPTOP_VIEWPORT, DashboardServer, launch_chromium

DOCS_DIRECTORY = Path(__file__).parent
TIMEOUT_MS = 300_000
# Images and charts render shortly after a page's script has ended.
RENDER_DELAY_MS = 2500


def wait_until_rendered(page):
    for _ in range(2):
        expect(page.get_by_role("progressbar")).to_have_count(0)
        expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        page.wait_for_timeout(RENDER_DELAY_MS / 2)
    expect(page.get_by_test_id("stException")).to_have_count(0)


def capture_screenshot(page):
    page.mouse.move(LAPTOP_VIEWPORT["width"] - 1, 0)
    wait_until_rendered(page)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def save_screenshot(page, name):
    capture_screenshot(page).save(DOCS_DIRECTORY / "pictures" / f"{name}.webp", quality=80)


def click_button(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("radio", name=name)).first.click()


def open_page(page, title):
    page.get_by_test_id("stSidebarNavLink").filter(has_text=title).click()
    expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
    wait_until_rendered(page)


def capture_new_project(page, directory):
    """Capture a new, untrained project, and add the demo's plate to it from `directory`."""
    for field in list_plate_fields():
        field.write_image(directory)
    page.goto("/")
    page.get_by_label("Project name").fill("Our lab")
    page.get_by_label("Project name").blur()
    save_screenshot(page, "welcome")
    click_button(page, "Start the project")
    page.get_by_placeholder("Paste its path").fill(str(next(directory.iterdir())))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="what is differentiated")).to_be_visible()
    save_screenshot(page, "outlines")


def capture_demo_project(page):
    project = get_or_create_demo_project(get_template("colonies"), "Ada")
    populate_demo_project(project)
    page.goto(f"/?project={project.id}")
    expect(page.get_by_role("button", name="Change the rule")).to_be_visible()
    capture_screenshot(page).save(DOCS_DIRECTORY / "demo.png", optimize=True)
    click_button(page, "Change the rule")
    save_screenshot(page, "rule")

    annotated_image = next(
        image_record
        for image_record in project.samples.list_images()
        if image_record.name.endswith("3/synthetic_well_B2.png")
    )
    page.goto(f"/paint?project={project.id}&image={annotated_image.id}")
    expect(page.locator(".painter[data-rendered-action]")).to_be_visible()
    page.keyboard.press("3")
    save_screenshot(page, "paint")

    open_page(page, "Today")
    save_screenshot(page, "today")
    click_button(page, "Passage now")
    wait_until_rendered(page)
    click_button(page, "Done…")
    page.get_by_role("combobox", name="Into plate").fill("Plate 4")
    page.keyboard.press("Enter")
    page.get_by_role("textbox", name="Into wells").fill("A1, A2, A3")
    page.get_by_role("textbox", name="Into wells").blur()
    save_screenshot(page, "passage")
    click_button(page, "Save as")
    expect(page.get_by_role("dialog")).to_have_count(0)
    wait_until_rendered(page)
    click_button(page, "Records")
    expect(page.get_by_role("button", name="Approve as")).to_be_visible()
    save_screenshot(page, "record")

    open_page(page, "Clones")
    click_button(page, "Shortlist")
    expect(page.get_by_text("1 shortlisted")).to_be_visible()
    save_screenshot(page, "clones")

    open_page(page, "Train")
    save_screenshot(page, "train")
    open_page(page, "Label")
    expect(page.locator("#image[data-sample]")).to_be_visible()
    save_screenshot(page, "label")


if __name__ == "__main__":
    (DOCS_DIRECTORY / "pictures").mkdir(exist_ok=True)
    with (
        create_temporary_workspace() as workspace,
        TemporaryDirectory() as directory,
        sync_playwright() as playwright,
    ):
        os.environ.update(CELLQC_WORKSPACE=str(workspace.directory), CELLQC_AUTHOR="Ann")
        expect.set_options(timeout=TIMEOUT_MS)
        server = DashboardServer().start()
        try:
            browser_page = launch_chromium(playwright).new_page(viewport=LAPTOP_VIEWPORT, base_url=server.url)
            browser_page.set_default_timeout(TIMEOUT_MS)
            capture_new_project(browser_page, Path(directory))
            capture_demo_project(browser_page)
        finally:
            server.stop()
