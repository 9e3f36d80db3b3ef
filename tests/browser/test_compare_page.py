import csv

import pytest
from playwright.sync_api import expect

from cellqc.services.comparison.runs import compare_project_methods
from cellqc.services.inputs.importing import import_images
from cellqc.services.projects.classes import rename_class
from tests.conftest import write_stripes


@pytest.mark.slow
def test_compare_page_runs_inspects_adopts_and_exports_comparison(page, trained_project, tmp_path):
    import_images(trained_project, paths=[write_stripes(tmp_path / "more", seed=1)], author="Ada")
    page.goto("/compare?view=Methods")
    page.get_by_role("button", name="Options").click()
    page.get_by_text("Leave-one-out").click()
    expect(page.get_by_label("Repeats")).to_be_hidden()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()

    # The job and its result survive a reload.
    page.reload()
    expect(page.get_by_role("heading", name="Use the texture recipe: it is right on 100.0%")).to_be_visible()
    expect(page.get_by_text("Nested leave-one-out")).to_be_attached()
    expect(page.get_by_text("They disagree on")).to_be_visible()

    # The linear LS-SVM follows the two baseline cells.
    cell = page.get_by_test_id("stPlotlyChart").first.locator(".scatterlayer .point").nth(2)
    cell.hover(force=True)
    expect(page.locator(".hovertext")).to_have_text("LS-SVM Binary (Linear)")
    cell.click(force=True)
    expect(page.get_by_text("LS-SVM Binary (Linear), against")).to_be_visible()
    page.get_by_role("button", name="Make LS-SVM Binary (Linear) the active model").click()
    expect(page.get_by_text("LS-SVM Binary (Linear) is now the active model")).to_be_visible()
    assert trained_project.models.get_active().name == "LS-SVM Binary (Linear)"

    page.reload()
    expect(page.get_by_text("This is the active model.")).to_be_visible()
    expect(page.get_by_role("button", name="the active model")).to_have_count(0)

    page.get_by_text("Earlier runs, downloads and method").click()
    with page.expect_download() as table_download:
        page.get_by_role("button", name="Table (CSV)").click()
    assert (
        len(list(csv.DictReader(table_download.value.path().read_text("utf-8-sig").splitlines()))) == 36 + 1
    )
    with page.expect_download() as report_download:
        page.get_by_role("button", name="Report (HTML)").click()
    report_download.value.save_as(tmp_path / "report.html")

    page.get_by_text("Our models", exact=True).click()
    expect(page.get_by_role("heading", name="Keep LS-SVM Binary (Linear).")).to_be_visible()
    page.get_by_text("Test other models, or use other images").click()
    page.get_by_label("Folder of labelled images").fill(str(write_stripes(tmp_path / "new", seed=2)))
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Test the models").click()
    expect(page.get_by_text("Each saved model grades the same images")).to_be_attached()

    report_page = page.context.new_page()
    report_page.goto((tmp_path / "report.html").as_uri())
    expect(report_page.locator(".js-plotly-plot").first.locator(".annotation-text")).to_have_count(36 + 2)


@pytest.mark.slow
def test_compare_page_adopts_method_after_class_rename_and_merge(page, trained_project, tmp_path):
    project = trained_project
    import_images(
        project, paths=[write_stripes(tmp_path / "more", ("fine", "coarse", "wide"), seed=1)], author="Ada"
    )
    compare_project_methods(project, author="Ada", descriptor="lbp", folds=2, repeats=1)
    rename_class(project, "fine", "narrow", "Ada")
    project.classes.merge("wide", "coarse")

    page.goto("/compare")
    expect(page.get_by_role("heading", name="Keep Model 1.")).to_be_visible()
    page.get_by_text("Methods", exact=True).click()
    expect(page.get_by_text("wide (now coarse)").first).to_be_attached()
    page.get_by_role("button", name="the active model").first.click()
    expect(page.get_by_text("is now the active model")).to_be_visible()
    assert project.classes.list_names() == ["coarse", "narrow"]

    adopted_model = project.models.get_active()
    page.goto("/train")
    expect(page.get_by_text("Change the groups or the method")).to_be_visible()
    expect(page.locator(".js-plotly-plot .main-svg").first).to_be_attached()
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.get_by_role("heading", name="Cannot tell whether Model 3 is better")).to_be_visible()
    assert project.models.get_active() == adopted_model
    page.get_by_role("button", name="Use Model 3 from now on").dblclick()
    expect(page.get_by_text("Model 3 was made active")).to_be_visible()
    assert len(project.models.list_activations()) == 3
