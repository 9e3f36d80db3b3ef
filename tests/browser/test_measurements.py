import pandas as pd
import pytest
from playwright.sync_api import expect

from cellqc.core.progress import ignore_progress
from cellqc.demo.culture_fields import annotate_plate
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.threshold_rule import get_active_rule
from tests.annotation_project import FIELDS_BY_WELL, create_plate_project


@pytest.fixture
def project(workspace_path, tmp_path):
    """The demo's plate as an ungraded batch, with a pixel classifier."""
    project, _ = create_plate_project(tmp_path / "plate", FIELDS_BY_WELL)
    annotate_plate(project, "Ada", ignore_progress)
    classify_batch(project, batch=create_batch(project, "Monday", "Ada").id, paths=[tmp_path / "plate"])
    return project


def download_table(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    return pd.read_csv(download.value.path())


@pytest.mark.slow
def test_classify_page_calibrates_from_scale_bar_and_grades_by_edited_rule(project, page):
    page.goto("/")
    page.get_by_role("button", name="Measurements").click()
    pixel_table = download_table(page, "Download the table of images")
    page.get_by_text("Scale: not known").click()
    page.get_by_text("Scale bar", exact=True).click()
    expect(page.get_by_text("drag from one end")).to_be_visible()
    expect(page.get_by_text("cut by the frame")).to_be_hidden()
    box = page.locator(".leaflet-container").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 350, box["y"] + 150, steps=4)
    page.mouse.up()
    page.get_by_label("How many µm").fill("400")
    page.keyboard.press("Enter")
    page.get_by_placeholder("EVOS").fill("EVOS 4×")
    page.get_by_role("button", name="Use for this batch").dblclick()
    expect(page.get_by_text("cut by the frame")).to_be_visible()
    (calibration,) = project.calibrations.list_current()
    micrometer_table = download_table(page, "Download the table of images")
    assert micrometer_table.median_area.tolist() == pytest.approx(
        pixel_table.median_area * calibration.pixel_size_um**2, abs=0.1, nan_ok=True
    )
    assert micrometer_table.settings.str.contains("EVOS 4×").all()

    page.get_by_role("button", name="Grade by differentiated share").click()
    page.get_by_label("Up to (%)").fill("5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("semigood to 5%")).to_be_visible()
    page.get_by_role("button", name="Grade this batch and later ones").click()
    expect(page.get_by_text("Each limit must be higher")).to_be_visible()
    page.get_by_label("Up to (%)").fill("50")
    page.keyboard.press("Enter")
    expect(page.get_by_text("semigood to 50%")).to_be_visible()
    page.get_by_role("button", name="Grade this batch and later ones").dblclick()
    expect(page.get_by_text("Graded by the differentiated share")).to_be_visible()
    rows = download_table(page, "Download table")
    expected = pd.cut(rows.differentiated, [-1, 0.1, 0.5, 1], labels=["good", "semigood", "bad"])
    assert rows.final_grade.tolist() == expected.tolist() and rows.final_grade.nunique() == 3
    assert get_active_rule(project).thresholds == (0.1, 0.5) and len(project.results.list_batches()) == 2
