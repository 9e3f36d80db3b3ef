import pytest
from playwright.sync_api import expect

from cellqc.services.grading.classify import create_batch
from cellqc.storage.workspace import Workspace


def drop_path(page, path):
    """Drag and drop `path` as from the desktop. The file dialog uses a different code path."""
    box = page.get_by_test_id("stFileUploaderDropzone").bounding_box()
    drag_data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    cdp_session = page.context.new_cdp_session(page)
    for event_type in ("dragEnter", "dragOver", "drop"):
        cdp_session.send(
            "Input.dispatchDragEvent",
            {"type": event_type, "x": box["x"] + 200, "y": box["y"] + 20, "data": drag_data},
        )


@pytest.mark.slow
def test_dashboard_imports_dropped_directories_as_classes_and_ignores_stale_delete_clicks(page, stripes):
    other_project, project = Workspace().create_project("Other"), Workspace().create_project("Mine")
    (stripes / "fine" / "img0.png").rename(stripes / "fine" / "taken at 10:30?.png")
    page.goto("/train")
    expect(page.get_by_text("No labels yet")).to_be_visible()
    drop_path(page, stripes)
    expect(page.get_by_text("6 labels").first).to_be_visible()
    assert sorted(project.classes.list_names()) == ["coarse", "fine"]

    older_batch, displayed_batch = (
        create_batch(project, "Monday", "Ada"),
        create_batch(project, "Tuesday", "Ada"),
    )
    page.get_by_role("link", name="Classify").click()
    page.get_by_role("button", name="Delete").click()
    expect(confirm_button := page.get_by_role("button", name="Yes, delete the batch")).to_be_visible()
    project.results.delete_batch(displayed_batch.id)
    confirm_button.click()
    page.wait_for_url(lambda url: f"batch={older_batch.id}" in url)
    assert project.results.list_batches() == [older_batch]

    page.goto(f"/projects?project={project.id}")
    page.get_by_role("button", name="Delete").click()
    expect(confirm_button := page.get_by_role("button", name="Yes, delete this project")).to_be_visible()
    Workspace().delete_project(project)
    confirm_button.click()
    expect(page.get_by_text("has been deleted. This is Other.")).to_be_visible()
    assert [summary.id for summary in Workspace().list_projects().projects] == [other_project.id]
