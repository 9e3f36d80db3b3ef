import pandas as pd
import pytest
from playwright.sync_api import expect

from cellqc import api
from cellqc.services.grading.watch_jobs import list_watches, stop_watching
from cellqc.services.measurement.project import measure_images, set_colony_segmenter
from cellqc.services.placement.synchronization import get_image_locations
from cellqc.storage.workspace import Workspace
from tests.plate_project import create_graded_plate_project, write_field


def download_file(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    return download.value.path()


def click_control(page, name):
    page.get_by_role("button", name=name, exact=True).or_(
        page.get_by_role("radio", name=name, exact=True)
    ).first.click()


@pytest.mark.slow
def test_plates_page_applies_layout_and_today_page_records_and_approves_passage(
    workspace_path, tmp_path, page
):
    project, _ = create_graded_plate_project(tmp_path)
    measure_images(project)
    page.goto("/plates")
    expect(page.get_by_text("1 of 2 colonies graded bad")).to_be_visible()
    click_control(page, "Well B01")
    expect(page.get_by_text("Run7_B1_1_02d00h00m.png")).to_be_visible()

    click_control(page, "Layout")
    (tmp_path / "layout.csv").write_text("well,line,passage\nA1,H9,3\nA2,H9,3\n", encoding="utf-8")
    page.locator("input[type=file]").set_input_files(tmp_path / "layout.csv")
    expect(page.get_by_text("It changes 2 wells")).to_be_visible()
    assert not any(placement.line for placement in get_image_locations(project).values())
    click_control(page, "Apply the table")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    click_control(page, "Table")
    assert pd.read_csv(download_file(page, "Download the wells")).line.count() == 4

    page.get_by_role("link", name="Today").click()
    page.get_by_role("button", name="Done…").first.click()
    click_control(page, "Passaged")
    page.get_by_role("combobox", name="Into plate").fill("Next")
    page.keyboard.press("Enter")
    page.get_by_role("textbox", name="Into wells").fill("a1, a2")
    page.get_by_role("button", name="Save as").dblclick()
    expect(page.get_by_text("into Next A01, A02")).to_be_visible()
    assert [well["passage"] for well in api.today()["wells"] if well["plate"] == "Next"] == ["4", "4"]

    click_control(page, "Records")
    page.get_by_role("button", name="Approve as").click()
    assert "into Next A01, A02" in download_file(page, "Version 1").read_text(encoding="utf-8")


@pytest.mark.slow
def test_plates_page_assigns_watched_images_to_clicked_wells(workspace_path, tmp_path, page):
    project = Workspace().create_project("Unlabelled")
    set_colony_segmenter(project, "texture-colonies", "Ann")
    for index in (1, 2):
        write_field(tmp_path / f"camera/IMG_000{index}.png", "good", index)
    page.goto("/today")
    page.get_by_role("button", name="Watch a folder").click()
    page.get_by_role("textbox", name="The folder").fill(str(tmp_path / "camera"))
    try:
        click_control(page, "Start watching")
        expect(page.get_by_text("The last image came on")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_role("link", name="Plates").click()
        expect(page.get_by_text("IMG_0001.png")).to_be_visible()
        page.get_by_role("button", name="Well B02").dblclick()
        expect(page.get_by_text("1 photograph to go")).to_be_visible()
        page.get_by_role("link", name="Today").click()
        click_control(page, "Stop")
        expect(page.get_by_text("The last image came on")).to_be_hidden()
    finally:
        for watch in list_watches(project):
            stop_watching(project, watch.job, "Ada")
    assert sorted(placement.well for placement in get_image_locations(project).values()) == ["", "B02"]
