import pytest
from playwright.sync_api import expect

from cellqc.core.annotation_types import MASK_EDIT_KINDS, PIXEL_ANNOTATION_KINDS
from cellqc.services.segmenters.annotations import render_annotations
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.pixel_classifiers import PixelClassifierRepository
from tests.annotation_project import (
    COLONY,
    DIFFERENTIATED,
    FIELDS_BY_WELL,
    create_plate_project,
    find_innermost_point,
)

GROUND_TRUTH = FIELDS_BY_WELL["A3"].generate().class_labels
DIFFERENTIATED_POINT, COLONY_POINT = (
    find_innermost_point(GROUND_TRUTH == DIFFERENTIATED),
    find_innermost_point(GROUND_TRUTH == COLONY),
)


@pytest.fixture
def open_field(page, tmp_path):
    project, image_ids = create_plate_project(tmp_path / "plate", ["A3", "B4"])
    page.goto(f"/paint?image={image_ids['A3']}")
    expect(page.locator(".painter[data-rendered-action]")).to_be_visible()
    return project, image_ids["A3"]


def to_screen_coordinates(page, point):
    box = page.locator(".leaflet-image-pane img").bounding_box()
    return box["x"] + point[0] * box["width"] / 800, box["y"] + point[1] * box["height"] / 600


def draw_stroke(page, point):
    x, y = to_screen_coordinates(page, point)
    page.mouse.move(x - 15, y)
    page.mouse.down()
    page.mouse.move(x + 15, y, steps=3)
    page.mouse.up()


def wait_until_saved(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("#save-status")).to_have_text("Saved")


def test_paint_page_measures_every_field_from_click_and_stroke(page, open_field):
    project, image_id = open_field
    annotation_repository = AnnotationRepository(project.database)
    page.mouse.click(*to_screen_coordinates(page, DIFFERENTIATED_POINT))
    page.get_by_role("menu").get_by_role("button", name="differentiated").click()
    expect(page.locator("#measurements dd").last).to_contain_text("%")

    page.keyboard.press("2")
    page.get_by_role("button", name="Zoom in").click()
    zoomed_box = page.locator(".leaflet-image-pane img").bounding_box()
    draw_stroke(page, (400, 300))
    page.keyboard.press("u")
    wait_until_saved(page)
    assert page.locator(".leaflet-image-pane img").bounding_box() == zoomed_box
    assert len(annotation_repository.get_actions_by_image(PIXEL_ANNOTATION_KINDS)[image_id]) == 1

    page.get_by_role("button", name="Show the whole picture").click()
    cdp_session = page.context.new_cdp_session(page)
    x, y = to_screen_coordinates(page, COLONY_POINT)
    for phase, points in ("Start", [(x - 9, y)]), ("Move", [(x + 9, y)]), ("End", []):
        touch_points = [{"x": x, "y": y} for x, y in points]
        cdp_session.send("Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": touch_points})
    wait_until_saved(page)
    annotation_image = render_annotations(project, image_id, GROUND_TRUTH.shape)
    assert (
        annotation_image[int(COLONY_POINT[1]), int(COLONY_POINT[0])] == COLONY
        and DIFFERENTIATED in annotation_image
    )

    page.get_by_role("button", name="Outlines").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#measurements dt")).to_have_text(["colonies"])
    expect(page.locator(".viewer-number").first).to_be_attached()
    page.mouse.click(*to_screen_coordinates(page, COLONY_POINT))
    page.get_by_role("button", name="Save the map").dblclick()
    expect(page.get_by_text("of the cells have differentiated (2 fields)")).to_be_visible()
    assert (
        len(PixelClassifierRepository(project.database).list_all())
        == len(annotation_repository.get_actions_by_image(MASK_EDIT_KINDS)[image_id])
        == 1
    )
    page.get_by_role("button", name="B4").click()
    expect(page.locator("#image-name")).to_contain_text("B4")
