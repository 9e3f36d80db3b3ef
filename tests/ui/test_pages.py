import pytest
from streamlit.testing.v1 import AppTest

from cellqc.core.resources import get_dashboard_directory
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.storage.workspace import Workspace

PAGE_NAMES = sorted(path.name for path in (get_dashboard_directory() / "pages").glob("*.py"))


def open_page(page_name):
    app = (
        AppTest.from_file(get_dashboard_directory() / "app.py", default_timeout=60)
        .switch_page(f"pages/{page_name}")
        .run()
    )
    assert not app.exception and not app.error
    return app


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_page_renders_with_missing_empty_and_populated_project(page_name, workspace_path, request):
    assert open_page(page_name).title[0].value == "Welcome to CellQC"
    Workspace().create_project("Empty")
    assert open_page(page_name).header[0].value.lower() == page_name.removesuffix(".py")
    project = request.getfixturevalue("trained_project")
    classify_batch(
        project, batch=create_batch(project, "Monday", "Ada").id, paths=[request.getfixturevalue("stripes")]
    )
    assert open_page(page_name).sidebar.selectbox[0].value == project.id


def test_train_page_offers_to_resume_dead_job(trained_project):
    trained_project.jobs.update_progress(
        trained_project.jobs.add("train", {"author": "Ada"}), "Reading images", 1, 2
    )
    app = open_page("train.py")
    assert any("interrupted" in warning.value for warning in app.warning)
    assert "Resume" in [button.label for button in app.button]
