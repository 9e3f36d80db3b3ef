import pytest
from playwright.sync_api import expect

from cellqc.demo.synthetic.rpe import generate_rpe_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.inputs.importing import import_images
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.workspace import Workspace


def select_option(page, label, option):
    combobox = page.get_by_role("combobox", name=label)
    # A dropdown that opens while its expander is still animating closes again.
    combobox.scroll_into_view_if_needed()
    page.wait_for_function("document.getAnimations().every(x => x.playState != 'running')")
    page.wait_for_timeout(500)
    combobox.click()
    combobox.fill(option)
    page.get_by_role("option", name=option).first.click()
    page.keyboard.press("Escape")


@pytest.mark.slow
def test_train_page_composes_recipe_and_compare_page_scores_its_members(page, tmp_path):
    for seed, stage in enumerate(["fusiform", "cobblestone"] * 6):
        (tmp_path / "rpe" / stage).mkdir(parents=True, exist_ok=True)
        save_synthetic_image(
            tmp_path / "rpe" / stage / f"{seed}.png", generate_rpe_field(stage, seed, (128, 160))
        )
    project = Workspace().create_project("RPE", [], recipe="texture", groups="none")
    import_images(project, paths=[tmp_path / "rpe"], author="test")
    member_count = page.get_by_test_id("stMetric").filter(has_text="Members").get_by_test_id("stMetricValue")

    page.goto("/train")
    page.get_by_text("Change the groups or the method").click()
    select_option(page, "Recipe", "Compose my own")
    expect(member_count).to_have_text("2")
    select_option(page, "Masks to count under", "Edges (2)")
    expect(member_count).to_have_text("6")
    expect(page.get_by_test_id("stMetric").filter(has_text="Each image")).to_contain_text("s")

    # The composition survives a reload, and training uses it while the expander is collapsed.
    page.reload()
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.get_by_role("link", name="Grade new images")).to_be_visible()
    assert len(get_project_recipe(project).descriptors) == 4

    page.goto("/compare")
    page.get_by_text("Ensemble members").click()
    page.get_by_role("button", name="Score the members").click()
    expect(page.get_by_text("Together, the 6 members reach an AUC of")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the scores").click()
    assert "ltp/edge/outside edges" in download.value.path().read_text()
