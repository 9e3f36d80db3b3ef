import re

import pytest
from playwright.sync_api import expect

from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.inputs.importing import import_images
from cellqc.services.labeling.pool import ensure_pool
from cellqc.services.labeling.round_history import list_rounds
from cellqc.services.labeling.rounds import run_round
from cellqc.storage.workspace import Workspace

CLASSES = ["good", "<b>bad</b>"]


@pytest.fixture
def shortcuts_by_file_name(tmp_path):
    """Write unlabeled synthetic fields, and return the shortcut of each file's class."""
    shortcuts = {}
    for index in range(84):
        name = f"{chr(97 + index % 26)}{chr(97 + index // 26)}.png"
        field = generate_colony_field(["good", "bad"][index % 2], index, (120, 160), has_feeders=False)
        save_synthetic_image(tmp_path / ("new" if index >= 80 else "pool") / name, field.pixels)
        shortcuts[name] = str(index % 2 + 1)
    return shortcuts


@pytest.mark.slow
def test_label_page_trains_model_from_keyboard_labels(workspace_path, tmp_path, shortcuts_by_file_name, page):
    project = Workspace().create_project("Lab", CLASSES, recipe="texture")
    image_element, progress = page.locator("#image"), page.locator("#progress")

    def label_images(start, stop):
        for done_count in range(start, stop):
            expect(progress).to_have_text(f"{done_count} of 20 done")
            sample = project.samples.get(int(image_element.get_attribute("data-sample")))
            page.keyboard.press(shortcuts_by_file_name[sample.name])
        expect(page.locator("#save-status")).to_have_text("Saved")

    page.goto("/label?by=Ann")
    page.get_by_placeholder("Paste its path").fill(str(tmp_path / "pool"))
    page.keyboard.press("Enter")
    label_images(0, 7)
    expect(page.locator("button.class").nth(1)).to_have_text("2<b>bad</b>")
    eighth_sample_id = image_element.get_attribute("data-sample")
    for key in "xusu":
        page.keyboard.press(key)
    expect(page.locator("#save-status")).to_have_text("Took back 1 image skipped")
    page.reload()
    expect(image_element).to_have_attribute("data-sample", eighth_sample_id)
    label_images(7, 20)
    page.keyboard.press("Enter")
    expect(page.get_by_text("After round 1")).to_be_visible()
    label_images(0, 20)
    page.keyboard.press("Enter")
    expect(page.get_by_text("After round 2")).to_be_visible()
    expect(page.get_by_text(re.compile(r"\d of 8 random check images"))).to_be_visible()

    human_labels = [label for label in project.labels.get_current().values() if label.origin == "person"]
    assert (
        len(human_labels),
        sum(label.blind for label in human_labels),
        {label.author for label in human_labels},
    ) == (40, 8, {"Ann"})
    assert all(
        CLASSES[int(shortcuts_by_file_name[project.samples.get(label.sample_id).name]) - 1] == label.name
        for label in human_labels
    )
    assert list_rounds(project)[0].machine_label_count > 10

    page.get_by_role("button", name="Make a model").click()
    page.get_by_role("link", name="Grade new images with Model 1").click()
    expect(page.get_by_text("Grading with Model 1")).to_be_visible()
    page.get_by_placeholder("Paste its path").fill(str(tmp_path / "new"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Download table")).to_be_enabled()
    results = project.results.list_for_batch(project.results.list_batches()[0].id)
    assert len(results) == 4
    assert (
        sum(CLASSES[int(shortcuts_by_file_name[result.file]) - 1] == result.grade for result in results) >= 3
    )


@pytest.mark.slow
def test_label_page_handles_rapid_keys_grid_and_lasso(workspace_path, tmp_path, shortcuts_by_file_name, page):
    class_names = [f"class {class_number}" for class_number in range(1, 13)]
    project = Workspace().create_project("Lab", class_names, recipe="texture")
    import_images(project, paths=[tmp_path / "pool"], author="Ann", with_labels=False)
    ensure_pool(project)

    def get_labels(origin):
        return {
            label.sample_id: label.name
            for label in project.labels.get_current().values()
            if label.origin == origin
        }

    page.goto("/label?by=Ann")
    expect(page.locator("#progress")).to_have_text("0 of 20 done")
    # Record the displayed sample id at each keydown, before the page handles it.
    page.locator("#image").evaluate(
        "x => { window.seen = []; addEventListener('keydown', () => seen.push(+x.dataset.sample), true) }"
    )
    page.keyboard.type("1120qw11")
    expect(page.locator("#save-status")).to_have_text("Saved")
    expected_names = [class_names[class_number - 1] for class_number in (1, 1, 2, 10, 11, 12, 1, 1)]
    assert get_labels("person") == dict(zip(page.evaluate("seen"), expected_names, strict=True))

    run_round(project, author="Ann")
    page.keyboard.press("g")
    page.get_by_role("button", name="Select all").click()
    page.locator(".tile").first.click()
    page.keyboard.press("2")
    expect(page.locator(".tile")).to_have_count(1)
    page.get_by_role("button", name="More").click()
    page.get_by_role("menuitem", name="Map").click()
    box = page.locator(".nsewdrag").bounding_box()
    assert len(get_labels("person")) == 19
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    for x_fraction, y_fraction in (1, 0), (1, 1), (0, 1):
        page.mouse.move(
            box["x"] + 2 + x_fraction * box["width"], box["y"] + 2 + y_fraction * box["height"], steps=4
        )
    page.mouse.up()
    expect(page.get_by_text("80 images selected, 49 of them open")).to_be_visible()
    page.get_by_role("combobox", name="Class").click()
    page.get_by_role("option", name="class 3").click()
    page.get_by_role("button", name="Label all 49").click()
    expect(page.get_by_text("80 images selected, 0 of them open")).to_be_visible()
    assert (list(get_labels("accepted").values()), len(get_labels("person"))) == (["class 3"] * 49, 19)
