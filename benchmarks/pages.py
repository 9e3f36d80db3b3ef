"""Page actions in Chromium, on projects of 1,000 and 100,000 results: `python -m benchmarks.pages [COUNT...]`."""

import os
import sys
import tempfile
import time
from dataclasses import replace
from datetime import date, timedelta

from playwright.sync_api import sync_playwright

from benchmarks.common import report_result
from cellqc.demo.projects import get_or_create_demo_project
from cellqc.services.grading.classify import create_batch, regrade_batch
from cellqc.services.grading.threshold_rule import activate_rule
from cellqc.services.jobs import cancel_job
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.synchronization import sync_cultures
from cellqc.services.projects.templates import get_template
from cellqc.storage.placements import PlacementRepository
from tests.browser.conftest import LAPTOP_VIEWPORT, DashboardServer, launch_chromium

# With 100,000 results, this gives about 5,000 active cultures.
SCANS_PER_PLATE = 20
# The assumed time that a user spends on the first page, while the dashboard imports its libraries.
USER_IDLE_SECONDS = 8
# Clicks, then waits until the page's script has run and ended. A click that does nothing gives NaN.
TIMED_CLICK_SCRIPT = """element => new Promise(done => {
    const app = document.querySelector('[data-testid=stApp]'), start = performance.now();
    new MutationObserver((_, observer) => {
        if (app.dataset.testScriptState === 'notRunning') {
            observer.disconnect();
            requestAnimationFrame(() => done((performance.now() - start) / 1000));
        }
    }).observe(app, {attributeFilter: ['data-test-script-state']});
    setTimeout(() => done(NaN), 20000);
    element.click();
})"""


def create_graded_demo():
    """Return the synthetic demo project, and the results of grading its plate with its model."""
    project = get_or_create_demo_project(get_template("colonies"), "Ada")
    while project.jobs.is_any_active("demo"):
        time.sleep(0.2)
    activate_rule(project, None, "benchmark")
    demo_batch, graded_batch = (
        project.results.list_batches()[0],
        create_batch(project, "By the model", "benchmark"),
    )
    regrade_batch(project, batch=graded_batch.id, earlier=demo_batch.id)
    return project, project.results.list_for_batch(graded_batch.id)


def add_repeated_batch(project, results, result_count):
    """Add a batch that repeats `results` under new names: 96-well plates, each scanned on
    `SCANS_PER_PLATE` days.
    """
    measurement_service, batch = MeasurementService(project), create_batch(project, "Repeated", "benchmark")
    content_hashes = [project.samples.get_image(result.image_id).content_hash for result in results]
    measurements_by_image, placements, repeated_results = (
        measurement_service.load_results(),
        PlacementRepository(project.database),
        [],
    )
    measurement_config, serialized_measurements = (
        measurement_service.config,
        [measurements_by_image[result.image_id].to_bytes() for result in results],
    )
    with project.database.transaction():
        for index in range(result_count):
            (plate, scan), well, source_index = (
                divmod(index // 96, SCANS_PER_PLATE),
                index % 96,
                index % len(results),
            )
            day = date.today() - timedelta(SCANS_PER_PLATE - 1 - scan)
            name = (
                f"plate{result_count + plate}/{day}/synthetic_{'ABCDEFGH'[well // 12]}{well % 12 + 1:02}.png"
            )
            image_id, sample_id = project.samples.add_image(name, f"{result_count} {index}")
            repeated_results.append(
                replace(results[source_index], file=name, image_id=image_id, sample_id=sample_id)
            )
            measurements = measurements_by_image[results[source_index].image_id].field_measurements
            project.measurements.save(
                image_id,
                measurement_config.provenance,
                measurement_config.description,
                measurements,
                serialized_measurements[source_index],
            )
            placements.add_import(image_id, batch.id, "", None, f"{day} 09:00:00")
        project.results.add(batch.id, repeated_results)
        sync_cultures(project)
        # Each image was added with a unique hash to avoid duplicate detection. Point it to a real file for
        # display.
        for index, result in enumerate(repeated_results):
            update_sql = "UPDATE images SET content = ? WHERE id = ?"
            project.database.execute(update_sql, (content_hashes[index % len(results)], result.image_id))


def time_actions(page, url):
    def time_click(title, locator):
        seconds_by_action[title] = locator.first.evaluate(TIMED_CLICK_SCRIPT)
        assert not page.get_by_test_id("stException").count(), title
        time.sleep(0.5)

    def get_sidebar_link(name):
        return page.get_by_test_id("stSidebarNavLink").filter(has_text=name)

    seconds_by_action, start = {}, time.perf_counter()
    page.goto(url)
    page.get_by_role("button", name="synthetic_").first.wait_for()
    seconds_by_action["Classify: first view on a new server"] = time.perf_counter() - start
    time.sleep(USER_IDLE_SECONDS)
    time_click("Classify: show one grade", page.locator("[class*=st-key-other] button"))
    time_click("Classify: measurements", page.get_by_role("button", name="Measurements"))
    time_click("Classify: show all", page.get_by_role("button", name="All "))
    time_click("Classify: next page", page.get_by_role("button", name="Next page"))
    time_click("Classify: open an image", page.get_by_role("button", name="synthetic_"))
    time_click("Classify: give a grade", page.locator("button.class"))
    time_click("Classify: heat map, with progress", page.get_by_text("What drove the grade"))
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Measurements").wait_for()
    time.sleep(2)
    start = time.perf_counter()
    with page.expect_download():
        page.get_by_role("button", name="Download table").click()
    seconds_by_action["Classify: download the table"] = time.perf_counter() - start
    for name in ("Today", "Plates", "Clones", "Train", "Projects"):
        time_click(f"{name}: first view", get_sidebar_link(name))
    for name in ("Classify", "Train", "Plates"):
        time_click(f"{name}: open again", get_sidebar_link(name))
    time_click("Plates: table of wells", page.get_by_text("Table", exact=True))
    time_click("Plates: map", page.get_by_text("Map", exact=True))
    time_click("Today: open again", get_sidebar_link("Today"))
    time_click(
        "Today: show one kind of work",
        page.get_by_test_id("stButtonGroup").locator("button", has_text=" · ").last,
    )
    # These pages come last because they start background jobs.
    for name in ("Paint", "Compare", "Label"):
        time_click(f"{name}: first view", get_sidebar_link(name))
    return seconds_by_action


def time_welcome(page, url):
    start = time.perf_counter()
    page.goto(url)
    page.get_by_role("button", name="Open the demo").wait_for()
    shown_at = time.perf_counter()
    time.sleep(USER_IDLE_SECONDS)
    clicked_at = time.perf_counter()
    page.get_by_role("button", name="Open the demo").click()
    page.get_by_role("button", name="synthetic_").first.wait_for()
    return {
        "The welcome, on a new server": shown_at - start,
        "Open the demo, until its first picture": time.perf_counter() - clicked_at,
    }


def stop_jobs(project):
    for job in map(project.jobs.get_latest, ("paint", "model-comparison", "prepare labelling")):
        if job:
            cancel_job(project, job, "Ada")
            with project.jobs.create_lock(job.id):
                pass


def time_on_new_server(browser, title, run_actions):
    page, server = browser.new_page(viewport=LAPTOP_VIEWPORT), DashboardServer().start()
    page.set_default_timeout(60_000)
    try:
        for action, seconds in run_actions(page, server.url).items():
            report_result(f"{title}. {action}: s", round(seconds, 2))
    finally:
        page.close()
        server.stop()


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
        os.environ |= {"CELLQC_WORKSPACE": directory, "CELLQC_AUTHOR": "benchmark"}
        chromium = launch_chromium(playwright)
        time_on_new_server(chromium, "No project", time_welcome)
        project, results = create_graded_demo()
        for result_count in map(int, sys.argv[1:] or (1000, 100_000)):
            add_repeated_batch(project, results, result_count)
            time_on_new_server(chromium, f"{result_count:,} results", time_actions)
            stop_jobs(project)
