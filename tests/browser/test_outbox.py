from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS
from cellqc.services.inputs.importing import import_images
from cellqc.services.labeling.pool import ensure_pool
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.workspace import Workspace
from tests.annotation_project import create_plate_project
from tests.browser.test_paint_page import DIFFERENTIATED_POINT, draw_stroke
from tests.stored.test_browser_actions import check_released_actions_applied, read_released_actions

OUTBOX_IS_EMPTY = "!Object.keys(localStorage).some((key) => /^cellqc-(outbox|unsent)-/.test(key))"


@pytest.fixture
def project(workspace_path, stripes):
    project = Workspace().create_project("Lab", ["fine", "coarse"], recipe="texture")
    import_images(project, paths=[stripes], author="Ann", with_labels=False)
    ensure_pool(project)
    return project


@contextmanager
def stop_server(server, page):
    """Stop the server. Within the block, health checks stall, so Streamlit's connection dialog cannot take
    the focus.
    """
    page.route("**/_stcore/health", lambda route: None)
    server.stop()
    yield
    page.unroute_all()


def press_keys(page, keys):
    """Press each key, and return the id of the sample that was on screen for it."""
    sample_ids = []
    for key in keys:
        sample_ids.append(int(page.locator("#image").get_attribute("data-sample")))
        page.keyboard.press(key)
    return sample_ids


def get_labels(project):
    return [(label.sample_id, label.name, label.author) for label in project.labels.list_latest_per_author()]


def test_outbox_delivers_labels_after_a_restart_and_after_leaving_the_page(project, server, page):
    page.goto("/label?by=Ann")
    expect(page.locator("#progress")).to_contain_text("0 of")
    # No fragment has rerun yet, so Streamlit does not rerun the script when it reconnects.
    with stop_server(server, page):
        first_id, second_id, _, repeated_id = press_keys(page, "12u1")
    assert repeated_id == second_id
    expect(page.locator("#save-status")).to_have_text("Not saved yet. This browser keeps it.")
    server.start()
    expect(page.locator("#save-status")).to_have_text("Saved")
    assert get_labels(project) == [(first_id, "fine", "Ann"), (second_id, "fine", "Ann")]

    with stop_server(server, page):
        sample_ids = press_keys(page, "2222")
    page.goto("about:blank")
    server.start()
    # Another user returns to another page, in two tabs at once.
    for tab in (page.context.new_page(), page):
        tab.goto("/projects?by=Bo", wait_until="commit")
    expect(page.get_by_role("button", name="Working as Bo")).to_be_visible()
    page.wait_for_function(OUTBOX_IS_EMPTY)
    assert get_labels(project)[2:] == [(sample_id, "coarse", "Ann") for sample_id in sample_ids]
    assert sum(label.state == "labelled" for label in project.labels.get_history()) == 7


def test_outbox_delivers_annotations_in_current_and_released_formats(workspace_path, tmp_path, server, page):
    project, image_ids = create_plate_project(tmp_path / "plate", ["A3", "B4"])
    released_image = project.samples.get_image(image_ids["A3"])
    page.goto(f"/paint?image={image_ids['B4']}&by=Cy")
    expect(page.locator(".painter[data-rendered-action]")).to_be_visible()
    with stop_server(server, page):
        page.keyboard.press("3")
        draw_stroke(page, DIFFERENTIATED_POINT)
    page.evaluate(
        "([prefix, actions]) => actions.forEach((x) => localStorage.setItem(prefix + x.name, JSON.stringify(x)))",
        [f"cellqc-unsent-{project.id}-", read_released_actions(released_image)],
    )
    page.goto("about:blank")
    server.start()
    page.goto("/paint?by=Bo")
    page.wait_for_function(OUTBOX_IS_EMPTY)
    check_released_actions_applied(project, released_image)
    assert [
        action.author
        for action in AnnotationRepository(project.database).get_actions_by_image(PIXEL_ANNOTATION_KINDS)[
            image_ids["B4"]
        ]
    ] == ["Cy"]
