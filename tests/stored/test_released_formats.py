"""Files saved by each release must load completely. Add a directory for a new format, and never regenerate
an old one.
"""

import csv
import io
import shutil
from pathlib import Path

import pytest

from cellqc import api
from cellqc.reports.comparison.page import render_comparison_report
from cellqc.services.comparison.runs import list_runs, open_run
from cellqc.services.cultures.records import list_record_versions
from cellqc.services.grading.classify import create_batch, regrade_batch
from cellqc.services.labeling.round_history import list_rounds
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.placement.synchronization import get_image_locations
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.segmenters.pixel_classifiers import load_active_segmenter
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.archive import restore_project
from cellqc.storage.workspace import Workspace

STORED_DIRECTORY = Path(__file__).parent
parametrize_releases = pytest.mark.parametrize(
    "release", sorted(STORED_DIRECTORY.glob("[0-9]*")), ids=lambda directory: directory.name
)


def parse_rows(csv_bytes):
    return list(csv.DictReader(io.StringIO(csv_bytes.decode())))


@pytest.fixture(params=["workspace", "export"])
def project(request, release, workspace_path):
    archive_path = release / "synthetic.cellqc-project"
    if request.param == "export":
        return restore_project(Workspace(), archive_path)
    shutil.unpack_archive(archive_path, workspace_path / "projects" / "1", "zip")
    return Workspace().resolve_project()


@parametrize_releases
def test_batch_reads_and_regrades_as_release_did(release, project, encoder):
    (batch,), expected_rows = project.results.list_batches(), parse_rows((release / "batch.csv").read_bytes())
    actual_rows = parse_rows(export_batch_csv(project, batch))
    assert [{column: row[column] for column in expected_rows[0]} for row in actual_rows] == expected_rows
    regraded_batch = create_batch(project, "Again", "Ada")
    regrade_batch(project, batch=regraded_batch.id, earlier=batch.id)
    actual_rows = parse_rows(export_batch_csv(project, regraded_batch))
    assert [row["grade"] for row in actual_rows] == [row["grade"] for row in expected_rows]
    score_column = "p_good" if "p_good" in expected_rows[0] else "differentiated"
    assert [float(row[score_column]) for row in actual_rows] == pytest.approx(
        [float(row[score_column]) for row in expected_rows], abs=0.01
    )


@pytest.mark.parametrize("release", [STORED_DIRECTORY / "0.1.0"], ids=["0.1.0"])
def test_project_keeps_labels_rounds_and_comparisons(project):
    assert (project.name, project.classes.list_names()) == ("Synthetic colonies", ["good", "poor"])
    assert [label.origin for label in project.labels.get_history()] == ["person"] * 9 + ["machine"] * 2
    assert len(list_rounds(project)) == 1 and LabelingSession(project, "Ada").load_state().queue
    assert "LS-SVM" in render_comparison_report(open_run(project, list_runs(project)[0].id))


@pytest.mark.parametrize("release", [STORED_DIRECTORY / "0.2.0"], ids=["0.2.0"])
def test_project_keeps_annotations_pixel_classifiers_cultures_and_records(project):
    assert len(AnnotationRepository(project.database).list_newest_image_ids(9)) == 2
    assert load_active_segmenter(project).name == "Synthetic map"
    assert {
        (location.well, location.line, location.passage) for location in get_image_locations(project).values()
    } == {
        ("A03", "H9", "31"),
        ("B02", "H9", "31"),
    }
    assert [record.approver for record in list_record_versions(project, "H9", "31")] == ["Cy"]


@parametrize_releases
def test_default_model_reproduces_probabilities_of_training_image(release, encoder):
    model, image_path = api.load_model(release / "synthetic-default.cellqc"), release / "synthetic1.png"
    (row,) = api.classify(model, image_path)
    stored_vector = model.features.values[[model.examples.names.index("bad/synthetic1.png")]]
    assert row["in_training"] and row["grade"] == "bad"
    assert list(model.predict_probabilities(stored_vector)[0]) == pytest.approx(
        [row["p_good"], row["p_bad"]], abs=0.02
    )
