import logging

import pytest

from cellqc import api
from cellqc.core.errors import InvalidParameterError
from cellqc.services.measurement.project import set_colony_segmenter
from cellqc.services.projects.classes import get_class_names, rename_class
from cellqc.services.writes import get_active_write_service, write_service
from tests.culture_project import create_test_project
from tests.write_tracking import record_write_services


def test_write_service_requires_an_author_parameter():
    with pytest.raises(TypeError, match="`author`"):
        write_service(lambda project: None)


def test_write_service_rejects_a_blank_author_before_writing(workspace_path):
    project = create_test_project()
    with pytest.raises(InvalidParameterError, match="author"):
        rename_class(project, "bad", "poor", " ")
    assert get_class_names(project) == ["good", "bad"]


def test_write_service_logs_nested_services_once(workspace_path, caplog):
    project = create_test_project()
    with caplog.at_level(logging.INFO, "cellqc"):
        rename_class(project, "bad", "poor", "Ada")  # It calls set_bad_classes.
    assert caplog.messages == [f"rename_class by 'Ada', project '{project.id}'"]


def test_write_service_is_inactive_after_an_error(workspace_path):
    with pytest.raises(InvalidParameterError):
        rename_class(create_test_project(), "missing", "poor", "Ada")
    assert get_active_write_service() is None


def test_api_writes_only_through_write_services(trained_project, stripes, tmp_path):
    set_colony_segmenter(trained_project, "texture-colonies", "Ada")
    with record_write_services() as service_names:
        api.add(stripes / "fine" / "img0.png")
        api.export_project(tmp_path / "export.cellqc-project")
        api.restore_project(tmp_path / "export.cellqc-project")
    assert service_names == {"add_to_project", "restore_project"}
