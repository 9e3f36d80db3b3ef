"""The migration from format 1 preserves the meaning of everything that format 2 stores differently."""

import csv
import io
import shutil
from pathlib import Path

import pytest

from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.synchronization import get_image_locations
from cellqc.services.projects.classes import get_bad_classes, get_critical_error
from cellqc.services.projects.settings import get_project_recipe
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.workspace import open_project_by_name
from cellqc.storage.archive import export_project, restore_project
from cellqc.storage.workspace import Workspace

RELEASE_DIRECTORY = Path(__file__).parent / "0.1.0"


def parse_rows(csv_bytes):
    return list(csv.DictReader(io.StringIO(csv_bytes.decode("utf-8-sig"))))


@pytest.fixture
def project(workspace_path):
    shutil.unpack_archive(
        RELEASE_DIRECTORY / "synthetic-colonies.cellqc-project", workspace_path / "projects" / "1", "zip"
    )
    return open_project_by_name(None)


def test_migration_preserves_settings_jobs_and_studies(project, tmp_path):
    assert (get_bad_classes(project), get_critical_error(project)) == (["poor"], ("poor", "good"))
    assert project.models.get_current_class_names(project.models.get_active().id) == {
        "good": "good",
        "bad": "poor",
    }
    segmenter = get_project_recipe(project).regions
    assert (segmenter.name, segmenter.settings) == ("texture-colonies", {"smallest": 12})
    failed_job = project.jobs.get_latest("train")
    assert (failed_job.error_code, failed_job.dismissed) == ("BadSetting", True)
    export_project(project, tmp_path / "export")
    assert restore_project(Workspace(), tmp_path / "export").records.get_latest_body("audit")["images"] == 12


def test_migration_preserves_results_locations_and_pixel_size(project):
    (batch,), expected_rows = (
        project.results.list_batches(),
        parse_rows((RELEASE_DIRECTORY / "colonies.csv").read_bytes()),
    )
    assert [
        {column: row[column] for column in expected_rows[0]}
        for row in parse_rows(export_batch_csv(project, batch))
    ] == expected_rows
    final_grades = project.grades.list_for_batch(batch.id)
    assert [(final_grade.class_or_state, final_grade.result.cause) for final_grade in final_grades[:2]] == [
        ("poor", ""),
        ("waiting", "uncertain"),
    ]
    image_id = final_grades[0].result.image_id
    location = get_image_locations(project)[image_id]
    assert (location.plate, location.well, location.line, location.passage) == ("Run7", "B02", "H9", "31")
    (measurement_service := MeasurementService(project)).measure_and_store([image_id])
    assert measurement_service.load_results([image_id])[image_id].pixel_size_um == 2


def test_classify_batch_reproduces_objects_and_grades_of_format_1_model(project, tmp_path):
    for image_record in project.samples.list_images(project.results.list_image_ids(1)):
        shutil.copy(project.get_file_path(image_record.content_hash), tmp_path / f"again-{image_record.name}")
    batch = create_batch(project, "Again", "Ada")
    classify_batch(project, batch=batch.id, paths=sorted(tmp_path.glob("again-*")))
    actual_rows, expected_rows = (
        parse_rows(export_batch_csv(project, batch)),
        parse_rows((RELEASE_DIRECTORY / "colonies.csv").read_bytes()),
    )
    columns = "region", "x", "y", "area", "status", "grade", "final_grade"
    assert [[row[column] for column in columns] for row in actual_rows] == [
        [row[column] for column in columns] for row in expected_rows
    ]
    assert [float(row["p_good"]) for row in actual_rows] == pytest.approx(
        [float(row["p_good"]) for row in expected_rows], abs=1e-3
    )
