import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from cellqc.demo.synthetic.colonies import generate_mixed_field
from cellqc.io.region import ObjectMask
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.reports.colors import REVIEW, assign_class_colors, hex_to_rgb
from cellqc.storage.workspace import Workspace
from tests.browser.test_plates_workflow import download_file

CLASSES = ["good", "bad"]
SHAPE = (220, 440)


def get_outline_color_name(pixels, row, colors):
    """Return the key of `colors` whose color is most frequent around the colony at `row.x`, `row.y`."""
    y, x = np.indices(pixels.shape[:2]) * SHAPE[1] / pixels.shape[1]
    nearby_pixels = pixels[np.hypot(x - row.x, y - row.y) < 1.2 * np.sqrt(row.area / np.pi)].astype(int)
    return max(
        colors, key=lambda name: (np.abs(nearby_pixels - hex_to_rgb(colors[name])).sum(axis=1) < 70).sum()
    )


@pytest.mark.slow
def test_classify_page_outlines_colonies_by_grade_after_labeling_and_training(workspace_path, tmp_path, page):
    project = Workspace().create_project(
        "Lab", CLASSES, recipe="texture", object_segmenter="texture-colonies"
    )
    fields = {
        f"{chr(97 + seed)}.png": generate_mixed_field(CLASSES, seed, SHAPE, has_feeders=False)
        for seed in range(10)
    }
    for name, field in fields.items():
        save_synthetic_image(tmp_path / "pool" / name, field.pixels)
    new_field = generate_mixed_field(CLASSES, 50, SHAPE, has_feeders=False)
    save_synthetic_image(tmp_path / "Run7_B2_1_02d00h00m.png", new_field.pixels)

    page.goto("/label")
    page.get_by_placeholder("Paste its path").fill(str(tmp_path / "pool"))
    page.keyboard.press("Enter")
    for done_count in range(20):
        expect(page.locator("#progress")).to_have_text(f"{done_count} of 20 done")
        sample = project.samples.get(int(page.locator("#image").get_attribute("data-sample")))
        x, y = map(int, ObjectMask.from_bytes(project.samples.get_mask(sample.id)).centroid)
        page.keyboard.press(str(fields[sample.name].labels[y, x]))
    expect(page.locator("#save-status")).to_have_text("Saved")

    page.get_by_role("link", name="Train").first.click()
    page.get_by_role("button", name="Train", exact=True).click()
    page.get_by_role("link", name="Grade new images").click()
    expect(page.get_by_text("Grading with")).to_be_visible()
    page.locator("input[type=file]").set_input_files(tmp_path / "Run7_B2_1_02d00h00m.png")
    image_element = page.get_by_test_id("stImage").locator("img")
    expect(image_element).to_have_count(1)
    expect(image_element).to_be_in_viewport(ratio=1)

    table = pd.read_csv(download_file(page, "Download table"))
    assert [
        new_field.grades[new_field.labels[int(row.y), int(row.x)] - 1] for row in table.itertuples()
    ] == list(table.grade)
    assert sorted(table.grade) == ["bad", "good"]
    pixels = np.asarray(Image.open(io.BytesIO(page.request.get(image_element.get_attribute("src")).body())))
    colors = assign_class_colors(CLASSES) | {"review": REVIEW}
    for row in table.itertuples():
        assert get_outline_color_name(pixels, row, colors) == (
            row.grade if row.status == "graded" else "review"
        )

    page.get_by_role("button", name="Run7_B2").click()
    page.get_by_text("Whole field", exact=True).click()
    expect(page.get_by_label("Outlines")).to_be_checked()
    good_row, box = (
        next(table[table.grade == "good"].itertuples()),
        page.locator(".viewer-viewport").bounding_box(),
    )
    scale = box["width"] / SHAPE[1]
    page.mouse.click(
        box["x"] + scale * good_row.x, box["y"] + box["height"] / 2 + scale * (good_row.y - SHAPE[0] / 2)
    )
    expect(page.locator("#caption")).to_contain_text(f"#{good_row.region}")
    page.keyboard.press("2")
    expect(page.locator("#save-status")).to_have_text("Saved")
    page.keyboard.press("Escape")
    expect(page.get_by_text(re.compile("^(2 bad|1 bad, 1 for review|1 for review, 1 bad)$"))).to_be_visible()
    report = download_file(page, "Download report").read_text(encoding="utf-8")
    assert "Where they lie" in report
    assert "corrected" in report
    page.get_by_role("link", name="Plates").click()
    expect(page.get_by_text("2 of 2 colonies graded bad")).to_be_visible()
