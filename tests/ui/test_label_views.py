from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.inputs.importing import import_images
from cellqc.services.labeling.label_check import check_project_labels
from cellqc.services.labeling.pool import ensure_pool
from cellqc.services.labeling.rounds import run_round
from cellqc.services.labeling.session import LabelingSession
from cellqc.storage.workspace import Workspace

APP_PATH = Path(__file__).resolve().parents[2] / "app.py"


@pytest.fixture
def project(workspace_path, tmp_path):
    for index in range(16):
        grade = ["good", "bad"][index % 2]
        directory = tmp_path / ("labelled/" + grade if index < 8 else "unlabelled")
        save_synthetic_image(
            directory / f"{index}.png", generate_colony_field(grade, index, (96, 128)).pixels
        )
    project = Workspace().create_project("Lab", recipe="texture", groups="none")
    import_images(project, paths=[tmp_path / "labelled"], author="Ann")
    import_images(project, paths=[tmp_path / "unlabelled"], author="Ann", with_labels=False)
    LabelingSession(project, "Bo").label_samples({int(ensure_pool(project).sample_ids[0]): None})
    run_round(project, author="Ann")
    return project


def open_view(name):
    app = AppTest.from_file(APP_PATH, default_timeout=60).run().switch_page("pages/label.py")
    app.query_params["view"] = name
    app.run()
    assert not app.exception and not app.error
    return app


def click_button(app, label_prefix):
    next(button for button in app.button if button.label.startswith(label_prefix)).click().run()
    assert not app.exception and not app.error


def get_label_origins(project):
    return {label.origin for label in project.labels.get_current().values()}


def test_label_page_accepts_and_rolls_back_machine_labels(project):
    app = open_view("machine")
    click_button(app, "Accept all")
    assert "accepted" in get_label_origins(project)
    click_button(app, "Roll back round 1")
    assert get_label_origins(project) == {"person"}


def test_label_page_renders_people_map_check_and_classes_views(project):
    assert open_view("people").subheader[0].value == "1 disagreement"
    assert "Draw around a cluster" in open_view("map").info[0].value
    check_project_labels(project)
    assert "Conflicting duplicates: 0" in open_view("audit").markdown[0].value
    app = open_view("classes")
    next(text_input for text_input in app.text_input if text_input.label == "To").set_value("*poor*")
    click_button(app, "Rename class")
    assert "*poor*" in project.classes.list_names()


def test_label_page_does_not_write_when_rendered(project):
    def get_data_version():
        return project.database.query("PRAGMA data_version")[0][0]

    # The first visit assigns the user a queue.
    open_view("queue")
    data_version = get_data_version()
    for name in ("queue", "classes", "audit", "machine", "people"):
        open_view(name)
        assert get_data_version() == data_version, name
