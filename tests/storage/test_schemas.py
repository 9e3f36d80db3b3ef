import ast
import json
import re
from pathlib import Path

import pytest

import cellqc.metadata.labels  # noqa: F401  It defines an error class.
from cellqc import storage
from cellqc.core.annotation_types import Annotation
from cellqc.core.errors import CellQCError, InvalidDocumentError
from cellqc.jobs.runner import JOB_HANDLERS
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.cultures import CultureRepository
from cellqc.storage.schemas.jobs import ERROR_CODES, JOB_SCHEMAS
from cellqc.storage.workspace import Workspace

STORAGE_DIRECTORY = Path(storage.__file__).parent
SESSION = {"queue": [], "answered": [], "skipped": [], "trail": []}


@pytest.fixture
def project(workspace_path):
    return Workspace().create_project("Lab")


@pytest.mark.parametrize(
    ("body", "location"),
    [
        (SESSION | {"undo_stack": []}, "undo_stack"),
        ({"queue": [], "answered": [], "skipped": []}, "trail"),
        (SESSION | {"queue": [{"sample": 1, "reason": "check", "surplus": 1}]}, "queue.0.surplus"),
        (SESSION | {"skipped": ["one"]}, "skipped.0"),
    ],
)
def test_records_reject_invalid_body_on_write_and_read(project, body, location):
    record_id = project.records.add("labelling desk", "Ada", SESSION)
    with pytest.raises(InvalidDocumentError, match=location):
        project.records.add("labelling desk", "Ben", body)
    with pytest.raises(InvalidDocumentError, match=location):
        project.records.update_body(record_id, body)
    assert project.records.get_latest_body("labelling desk") == SESSION
    project.database.execute("UPDATE records SET body = ?", (json.dumps(body),))
    with pytest.raises(InvalidDocumentError, match=location):
        project.records.get_body(record_id)


def test_settings_reject_each_missing_key(project):
    stored = json.loads(project.database.query("SELECT settings FROM project")[0][0])
    for key in stored:
        incomplete = {name: value for name, value in stored.items() if name != key}
        project.database.execute("UPDATE project SET settings = ?", (json.dumps(incomplete),))
        with pytest.raises(InvalidDocumentError, match=key):
            _ = project.settings


@pytest.mark.parametrize(
    "write",
    [
        lambda project: project.update_settings(depth="deepest"),
        lambda project: project.records.add("unknown kind", "", {}),
        lambda project: project.jobs.add("unknown kind", {}),
        lambda project: project.jobs.add("classify", {"batch_id": 1, "paths": []}),
        lambda project: project.jobs.finish(project.jobs.add("export", {}), "done", result={"file": ""}),
        lambda project: CultureRepository(project.database).set_criteria("H9", {"passage_at": 0.5}, "Ada"),
        lambda project: AnnotationRepository(project.database).add(
            1, "a", "Ada", [Annotation("paint", 1, {"radius": 1})]
        ),
    ],
)
def test_repositories_reject_invalid_document(project, write):
    with pytest.raises(InvalidDocumentError):
        write(project)


def test_update_settings_rejects_unknown_name(project):
    with pytest.raises(TypeError, match="unknown_key"):
        project.update_settings(unknown_key=1)


def test_jobs_keep_path_that_is_not_valid_unicode(project):
    arguments = {"batch": 1, "paths": ["caf\udce9.png"]}
    assert project.jobs.get(project.jobs.add("classify", arguments)).arguments == arguments


def test_job_schemas_cover_every_handler():
    assert JOB_SCHEMAS.keys() == JOB_HANDLERS.keys()


def test_error_codes_each_belong_to_one_class():
    error_types = [CellQCError]
    for error_type in error_types:
        error_types += error_type.__subclasses__()
    codes = [vars(error_type).get("code") for error_type in error_types]
    assert [code for code in ERROR_CODES if codes.count(code) != 1] == []


def test_schemas_import_no_domain_class():
    modules = {
        node.module
        for path in (STORAGE_DIRECTORY / "schemas").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("cellqc")
    }
    assert {module for module in modules if not module.startswith("cellqc.storage.schemas")} == {
        "cellqc.core.errors"
    }


def test_storage_derives_no_key_from_an_attribute_name():
    reflection_pattern = re.compile(
        r"\b(asdict|astuple|_asdict|_fields|__dict__|__annotations__)\b|import .*\bfields\b"
    )
    assert [
        path.name
        for path in STORAGE_DIRECTORY.rglob("*.py")
        if reflection_pattern.search(path.read_text("utf-8"))
    ] == []
