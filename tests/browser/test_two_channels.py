import csv
import zipfile

import pytest
from playwright.sync_api import expect

from cellqc.demo.synthetic.cells import generate_cell_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.training.models import open_model
from cellqc.storage.workspace import Workspace

MEMBRANE, RETICULUM = "membrane", "endoplasmic reticulum"


def save_field(directory, well, location, seed):
    field = generate_cell_field([location], seed, (252, 336))
    save_synthetic_image(directory / f"Channel1-{well}.png", field.protein_stain)
    save_synthetic_image(directory / f"Channel2-{well}.png", field.nuclear_stain)
    return len(field.locations)


def download_rows(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


@pytest.mark.slow
def test_dashboard_pairs_channel_files_and_reports_class_fractions_by_well(page, tmp_path):
    labeled_directory, plate_directory = tmp_path / "labelled", tmp_path / "plate"
    for seed in range(4):
        save_field(labeled_directory / MEMBRANE, f"A0{seed + 1}", MEMBRANE, seed)
        save_field(labeled_directory / RETICULUM, f"B0{seed + 1}", RETICULUM, seed)
    (labeled_directory / MEMBRANE / "Channel2-A04.png").unlink()
    with zipfile.ZipFile(tmp_path / "labelled.zip", "w") as archive:
        for path in labeled_directory.rglob("*.png"):
            archive.write(path, path.relative_to(labeled_directory))
    locations_by_well = {"C01": MEMBRANE, "C02": RETICULUM}
    cell_counts = {
        well: save_field(plate_directory, well, location, 9) for well, location in locations_by_well.items()
    }

    page.goto("/")
    page.get_by_text("Protein localisation", exact=True).click()
    expect(page.get_by_text("What is graded: cells")).to_be_visible()
    page.get_by_role("button", name="Start the project").click()
    expect(page.get_by_role("heading", name="Classify")).to_be_visible()
    # The template's own recipe would download the encoder.
    project = Workspace().resolve_project()
    project.update_settings(recipe="localisation")

    page.goto("/train")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "labelled.zip")
    page.get_by_role("combobox", name="Nucleus").click()
    page.get_by_role("option", name="Channel 2").click()
    expect(page.get_by_text("7 fields paired")).to_be_visible()
    page.get_by_text("1 file will be left out").click()
    expect(page.get_by_text("Channel1-A04.png: Its nucleus file")).to_be_visible()
    page.get_by_role("button", name="Use these channels").click()
    expect(page.get_by_text("7 images and 7 labels")).to_be_visible()
    page.get_by_role("button", name="Train", exact=True).click()
    # These two synthetic classes really do differ in brightness.
    page.get_by_role("button", name="This difference is meant").click()
    expect(page.get_by_text("A person confirmed that this is meant")).to_be_visible()
    page.get_by_role("link", name="Grade new images").click()
    load_settings = open_model(project, project.models.get_active()).load_settings
    assert (load_settings.nucleus, load_settings.protein) == ("2", "1")

    expect(page.get_by_text("Grading with")).to_be_visible()
    page.locator("input[type=file]").first.set_input_files(sorted(plate_directory.iterdir()))
    expect(page.get_by_text("Graded by")).to_be_visible()
    rows = download_rows(page, "Download table")
    assert len(rows) == sum(cell_counts.values())
    for well, location in locations_by_well.items():
        grades = [row["grade"] for row in rows if row["file"] == f"Channel1-{well}.png"]
        assert grades.count(location) >= 0.8 * cell_counts[well]

    page.get_by_role("button", name="All ").click()
    expect(page.get_by_role("button", name="#").first).to_be_visible()
    page.get_by_role("button", name="#").first.click()
    page.get_by_text("Whole field", exact=True).click()
    expect(page.get_by_label("Outlines")).to_be_checked()
    page.locator("button.class", has_text="diffuse").click()
    expect(page.locator("#save-status")).to_have_text("Saved")
    assert [label.name for label in project.labels.get_current().values()].count("diffuse") == 1

    page.goto("/plates")
    page.get_by_text("Table", exact=True).click()
    rows_by_well = {row["well"]: row for row in download_rows(page, "Download the wells")}
    for well, location in locations_by_well.items():
        assert float(rows_by_well[well][f"share_{location}"]) >= 0.7
