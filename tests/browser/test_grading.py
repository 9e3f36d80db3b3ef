import csv
import shutil
import socket

import pytest
from playwright.sync_api import expect

from cellqc.storage.workspace import Workspace
from tests.conftest import write_stripes


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download_table(page):
    with page.expect_download() as download:
        click_button(page, "Download table")
    return list(csv.DictReader(download.value.path().open(encoding="utf-8-sig")))


@pytest.mark.slow
def test_classify_page_grades_unseen_real_fields_after_training(page, server, shared_data, encoder, tmp_path):
    fields_directory = shared_data / "ucsd-ipsc-monolayer"
    shutil.copytree(fields_directory, tmp_path / "known", ignore=shutil.ignore_patterns("*VIEW6*", "*.md"))
    page.goto("/train")
    click_button(page, "Start the project")
    expect(page.get_by_text("Add a folder of photographs")).to_be_visible()
    page.get_by_role("link", name="Train").first.click()
    expect(page.get_by_text("Bring labelled images")).to_be_visible()
    page.locator("input[type=file]").first.set_input_files(
        shutil.make_archive(tmp_path / "known", "zip", tmp_path / "known")
    )
    expect(page.get_by_text("15 images fall into 5 groups")).to_be_visible()
    click_button(page, "Train")
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
    page.reload()
    # Training encodes 15 full-size fields, and altered copies of some.
    expect(page.get_by_text("On images it had not seen, it was right")).to_be_visible(timeout=300_000)

    page.get_by_role("link", name="Grade new images").click()
    expect(page.get_by_text("Grading with")).to_be_visible()
    out_of_distribution_path = (
        shared_data / "allen-ipsc-colonies" / "AICS-14-6" / "Main_cell_line_morphology.jpg"
    )
    page.locator("input[type=file]").set_input_files(
        [
            *sorted(fields_directory.glob("*/*VIEW6*")),
            out_of_distribution_path,
            fields_directory / "SOURCE.md",
        ]
    )
    expect(page.get_by_text("left out 1 other file")).to_be_visible()
    page.get_by_role("button", name="morphology").first.click()
    expect(page.get_by_test_id("stAlert").filter(has_text="unlike")).to_be_visible()
    expect(page.get_by_text("Most similar training images")).to_be_visible()
    page.locator("button.class", has_text="day2").click()
    expect(page.locator("#save-status")).to_have_text("Saved")

    server.stop()
    server.start()
    page.reload()
    rows = {row["file"]: row for row in download_table(page)}
    assert [row["grade"] for name, row in sorted(rows.items()) if "VIEW6" in name] == ["day2", "day3", "day4"]
    assert (
        rows[out_of_distribution_path.name]["status"],
        rows[out_of_distribution_path.name]["final_grade"],
    ) == ("review", "day2")
    assert rows["SOURCE.md"]["status"] == "skipped" and len(rows) == 5


def test_dashboard_escapes_names_and_listens_only_on_localhost(page, server, trained_project, tmp_path):
    name = "**b** :red[x] ![i](a.b) `c` $d$ <i>e :smile: www.f.org"
    trained_project.classes.rename("fine", name)
    trained_project.rename(name)
    page.goto("/projects")
    heading = page.get_by_role("heading", level=3).first
    expect(heading).to_contain_text("**b**")
    assert heading.inner_text().replace("\u2060", "") == name
    assert heading.locator("a, img, strong, code, i").count() == 0

    page.goto("/")
    page.locator("input[type=file]").set_input_files(
        sorted(write_stripes(tmp_path / "new", seed=1).glob("fine/*"))
    )
    assert len(download_table(page)) == 6

    with socket.socket() as probe_socket, pytest.raises(OSError):
        probe_socket.settimeout(1)
        # Another loopback address: a server on every interface would answer there too.
        probe_socket.connect(("127.0.0.2", server.port))

    page.goto("/projects")
    click_button(page, "Delete")
    assert len(Workspace().list_projects().projects) == 1
    click_button(page, "Yes, delete this project")
    expect(page.get_by_text("Welcome to CellQC")).to_be_visible()
