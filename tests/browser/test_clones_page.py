from pathlib import Path

import pytest
from playwright.sync_api import expect

from cellqc.storage.shortlist import ShortlistRepository
from tests.clone_project import MERGING_COLONIES, SHAPE, SMALL_COLONY, create_clone_project


def click_image_point(page, point):
    box = page.locator(".viewer-viewport img").first.bounding_box()
    page.mouse.click(
        box["x"] + box["width"] * point[1] / SHAPE[1], box["y"] + box["height"] * point[0] / SHAPE[0]
    )


@pytest.mark.slow
def test_clones_page_selects_shortlists_labels_and_exports_colony(workspace_path, tmp_path, encoder, page):
    project, image_ids = create_clone_project(tmp_path)
    page.goto("/clones")
    card = page.locator(".st-key-colony")
    expect(card).to_contain_text("Colony 1.")
    expect(page.locator(".viewer-number")).to_have_count(2)
    click_image_point(page, MERGING_COLONIES[0])
    expect(card).to_contain_text("grew from two")
    click_image_point(page, SMALL_COLONY)
    expect(card).to_contain_text("Colony 2.")
    card.get_by_role("button", name="Shortlist").dblclick()
    expect(page.get_by_text("1 shortlisted")).to_be_visible()
    assert all(entry.is_listed for entry in ShortlistRepository(project.database).list_entries(image_ids))

    card.get_by_role("button", name="Label").click()
    page.get_by_role("button", name="bad", exact=True).click()
    expect(card).to_contain_text("labelled bad")
    page.get_by_role("button", name="Undo my last label").click()
    expect(card).not_to_contain_text("labelled bad")
    page.keyboard.press("Escape")

    with page.expect_download() as download:
        page.get_by_role("button", name="Pick map").first.click()
    assert "<tr><th>2</th>" in Path(download.value.path()).read_text(encoding="utf-8")
    page.reload()
    expect(page.get_by_text("1 shortlisted")).to_be_visible()
