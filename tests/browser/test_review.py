import pytest
from playwright.sync_api import expect

from cellqc.io.discovery import discover_images
from cellqc.services.grading.classify import create_batch
from cellqc.services.grading.grader import BatchGrader
from cellqc.storage.workspace import Workspace
from tests.conftest import write_stripes


@pytest.fixture
def waiting_batch(trained_project, tmp_path):
    """A batch whose six images all await review."""
    batch = create_batch(trained_project, "Monday", "Ada")
    BatchGrader(trained_project, batch, spot_check_fraction=1).grade_sources(
        discover_images([write_stripes(tmp_path / "new", count=3, seed=1)])
    )
    return batch


def test_classify_page_review_handles_keys_note_undo_and_double_click(trained_project, waiting_batch, page):
    def get_answers():
        return [
            (final_grade.grade, final_grade.answer.note)
            for final_grade in trained_project.grades.list_for_batch(waiting_batch.id)
            if final_grade.answer
        ]

    page.goto("/")
    page.get_by_role("button", name="Review them").click()
    first_sample_id = page.locator("#image[data-sample]").get_attribute("data-sample")
    box = page.locator("button.class").first.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + 10)
        page.wait_for_timeout(200)
    expect(page.get_by_text("5 waiting")).to_be_visible()
    expect(page.locator("#image")).not_to_have_attribute("data-sample", first_sample_id)
    assert get_answers() == [("coarse", "")]

    page.keyboard.press("u")
    expect(page.get_by_text("Took back 1 image marked coarse")).to_be_visible()
    expect(page.locator("#image")).to_have_attribute("data-sample", first_sample_id)
    page.get_by_label("A note").press_sequentially("1 bubble")
    page.keyboard.press("Enter")
    page.keyboard.press("2")
    expect(page.locator("#image")).not_to_have_attribute("data-sample", first_sample_id)
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_text("1 bubble")).to_be_visible()
    assert get_answers() == [("fine", "1 bubble")]
    page.keyboard.press("Escape")
    page.get_by_role("button", name="fine 1").click()
    expect(page.get_by_role("button", name="For review 5")).to_be_visible()
    expect(page.locator("[class*=st-key-card]")).to_have_count(1)


def test_welcome_page_asks_for_author_once_and_creates_one_project_on_double_click(monkeypatch, request):
    monkeypatch.delenv("CELLQC_AUTHOR")
    page = request.getfixturevalue("page")
    page.goto("/")
    # The button moves while the remaining elements and fonts load.
    expect(page.get_by_text("Restore an exported project")).to_be_visible()
    page.wait_for_function("document.fonts.status === 'loaded'")
    page.get_by_role("button", name="Start the project").dblclick(delay=100)
    page.get_by_placeholder("Your name").fill("anna")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Working as anna")).to_be_visible()
    page.keyboard.press("2")
    page.reload()
    expect(page.get_by_role("button", name="Working as anna")).to_be_visible()
    project = Workspace().resolve_project()
    assert project.settings.users == ["anna"]

    project.update_settings(users=["anna", "Ben"])
    other_project = Workspace().create_project("Second")
    page.reload()
    page.get_by_role("combobox", name="Project").click()
    expect(option := page.get_by_role("option", name="Second")).to_be_visible()
    Workspace().create_project("Added in another browser")
    option.click()
    page.wait_for_url(lambda url: f"project={other_project.id}" in url)
