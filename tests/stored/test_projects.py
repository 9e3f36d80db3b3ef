"""Stored projects with every kind of record and job, compared with the output of the release that wrote
them.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from cellqc.core.errors import InvalidParameterError, LimitExceededError
from cellqc.cultures.criteria import CultureCriteria
from cellqc.evaluation.labeling_round import SemiSupervisedMethod, decode_method
from cellqc.jobs.runner import run_job
from cellqc.reports.comparison.page import render_comparison_report
from cellqc.services.comparison.ensembles import load_member_scores
from cellqc.services.comparison.runs import list_runs, open_run
from cellqc.services.cultures.records import build_record_draft, list_record_versions
from cellqc.services.cultures.well_summaries import get_lab_criteria
from cellqc.services.labeling.round_history import list_rounds
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.measurement.project import MeasurementService, export_fields_csv, export_objects_csv
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.segmenters.anomaly_reference import compute_reference_digest, get_fitted_reference_digest
from cellqc.services.training.models import open_model
from cellqc.storage.schemas.jobs import JOB_SCHEMAS
from cellqc.storage.schemas.records import RECORD_SCHEMAS

STORED_DIRECTORY = Path(__file__).parent
LATEST_RELEASE_DIRECTORY = STORED_DIRECTORY / "0.2.0"


def parse_rows(table):
    return list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))


def assert_table_matches(table, expected_name):
    """Columns that a later release added are ignored."""
    expected_rows = parse_rows((LATEST_RELEASE_DIRECTORY / expected_name).read_bytes())
    assert [
        {column: row[column] for column in expected_rows[0]} for row in parse_rows(table)
    ] == expected_rows


def list_ids(project, table):
    return [row[0] for row in project.database.query(f"SELECT id FROM {table}")]


@pytest.fixture
def records_project(open_stored_project):
    return open_stored_project("0.2.0", "synthetic-records")


@pytest.fixture
def cultures_project(open_stored_project):
    return open_stored_project("0.2.0", "synthetic-cultures")


@pytest.mark.parametrize(
    "archive",
    sorted(STORED_DIRECTORY.glob("*/*.cellqc-project")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_project_reads_every_stored_document(archive, open_stored_project):
    project = open_stored_project(archive.parent.name, archive.stem)
    settings = project.settings
    project.update_settings()
    assert project.settings == settings
    for record_id, body_json in project.database.query("SELECT id, body FROM records"):
        body = project.records.get_body(record_id)
        assert archive.parent.name == "0.1.0" or body == json.loads(body_json)
    assert all(project.jobs.get(job_id).kind in JOB_SCHEMAS for job_id in list_ids(project, "jobs"))
    assert all(open_model(project, model_record).classes for model_record in project.models.list_all())


def test_records_fixture_covers_released_kinds(records_project):
    def list_kinds(table):
        return {row[0] for row in records_project.database.query(f"SELECT kind FROM {table}")}

    record_kinds = {
        "folder question" if kind.startswith("folder") else kind for kind in list_kinds("records")
    }
    assert len(record_kinds) == 11 and record_kinds <= RECORD_SCHEMAS.keys()
    assert len(list_kinds("jobs")) == 17


def test_settings_keep_their_values(records_project):
    settings = records_project.settings
    assert (settings.recipe, settings.groups, settings.users) == ("texture", "none", ["Cy"])
    assert (settings.critical_class_ids, settings.max_critical_error_rate) == ([2, 1], 0.2)
    assert (settings.bad_class_ids, settings.max_bad_fraction) == ([2], 0.25)
    assert decode_method(settings.labeling_method) == SemiSupervisedMethod(
        "yatsi", "sigdel-smo", 0.8, True, 20
    )


def test_labeling_session_undoes_stored_steps(records_project):
    session = LabelingSession(records_project, "Ada")
    assert (
        session.load_state().skipped_ids == [26] and {20, 25} <= records_project.labels.get_answers().keys()
    )
    undone_steps = [session.undo_step() for _ in range(3)]
    assert [(step.sample_ids, step.description) for step in undone_steps] == [
        ([20], "marked unusable"),
        ([26], "skipped"),
        ([25], "marked good"),
    ]
    assert not session.can_undo() and not {20, 25} & records_project.labels.get_answers().keys()
    assert [entry["sample"] for entry in session.load_state().pending_entries[:3]] == [25, 26, 20]


def test_rounds_keep_method_and_rollback(records_project):
    assert [
        (labeling_round.number, labeling_round.method["kind"], labeling_round.is_rolled_back)
        for labeling_round in list_rounds(records_project)
    ] == [
        (2, "self-training", True),
        (1, "default", False),
    ]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_comparisons_and_member_scores_open(release, open_stored_project):
    project = open_stored_project(release, "synthetic-records")
    for run in *list_runs(project), *list_runs(project, "model-comparison"):
        comparison = open_run(project, run.id)
        assert comparison.summary["results"][0]["row"] in render_comparison_report(comparison)
    scores = load_member_scores(project, project.records.list_by_kind("members")[0].id)
    assert [member.name for member in scores.members] == ["lbp", "haralick"]


def test_job_keeps_its_error_class(records_project):
    job = records_project.jobs.get_latest("comparison")
    assert job.has_failed_with(InvalidParameterError) and not job.has_failed_with(LimitExceededError)


@pytest.mark.parametrize("kind", ["classify", "regrade"])
def test_run_job_completes_interrupted_batch(kind, records_project, encoder, tmp_path, monkeypatch):
    project, job = records_project, records_project.jobs.get_latest(kind)
    assert job.state == "dead"
    # The job names its input directory by a relative path.
    monkeypatch.chdir(tmp_path)
    Path("unlabelled").mkdir()
    for image_record in project.samples.list_images(project.results.list_image_ids(1)):
        shutil.copy(project.get_file_path(image_record.content_hash), Path("unlabelled", image_record.name))
    run_job(project, resumed_id := project.jobs.add(job.kind, job.arguments))
    assert project.jobs.get(resumed_id).result == {"batch": job.arguments["batch"]}
    rows = parse_rows(export_batch_csv(project, project.results.get_batch(job.arguments["batch"])))
    expected_rows = parse_rows((LATEST_RELEASE_DIRECTORY / "records-batch.csv").read_bytes())
    for column in "file", "status", "grade", "cause":
        assert [row[column] for row in rows] == [row[column] for row in expected_rows]


@pytest.mark.parametrize(("release", "kind"), [("0.2.0", "train"), ("0.1.0", "measure")])
def test_run_job_resumes_interrupted_job(release, kind, open_stored_project):
    project = open_stored_project(release, "synthetic-records")
    job = project.jobs.get_latest(kind)
    run_job(project, resumed_id := project.jobs.add(job.kind, job.arguments))
    assert (job.state, project.jobs.get(resumed_id).state) == ("dead", "done")


def test_stored_measurements_read_as_they_did(cultures_project):
    project = cultures_project
    assert (
        not MeasurementService(project).get_outdated_image_ids()
        and compute_reference_digest(project) == get_fitted_reference_digest(project) != ""
    )
    assert_table_matches(export_batch_csv(project, project.results.list_batches()[0]), "cultures-batch.csv")
    assert_table_matches(export_fields_csv(project), "cultures-fields.csv")
    assert_table_matches(export_objects_csv(project), "cultures-objects.csv")


def test_project_pixel_classifier_measures_as_release_did(cultures_project, encoder):
    """The measurements depend on the pixel classifier, the anomaly reference, the calibration and an
    edited mask.
    """
    image_ids = list_ids(cultures_project, "images")
    cultures_project.measurements.invalidate(image_ids)
    MeasurementService(cultures_project).measure_and_store(image_ids)
    rows = parse_rows(export_fields_csv(cultures_project))
    for row, expected in zip(
        rows, parse_rows((LATEST_RELEASE_DIRECTORY / "cultures-fields.csv").read_bytes()), strict=True
    ):
        for column in "file", "count", "unit", "pixel_size_um", "settings":
            assert row[column] == expected[column]
        for column in "confluence", "colony_share", "differentiated", "unusual":
            assert float(row[column]) == pytest.approx(float(expected[column]), abs=0.01)


def test_project_keeps_criteria_and_signed_record(cultures_project):
    criteria = get_lab_criteria(cultures_project)
    assert criteria.get_for_line("H9") == CultureCriteria(0.6, 0.02, 0.5, 48, 5)
    assert criteria.get_for_line("other") == CultureCriteria(cleanup_threshold=0.05, discard_threshold=0.4)
    (signed_record,) = list_record_versions(cultures_project, "H9", "31")
    assert (signed_record.approver, signed_record.note) == ("Cy", "Checked")
    # Otherwise the record would be reported as changed since it was approved.
    assert build_record_draft(cultures_project, "H9", "31").digest == signed_record.digest
