import csv
import errno
import io
import shutil

import pytest

from cellqc import api
from cellqc.core.errors import JobCanceledError, format_error_message
from cellqc.services.grading.classify import classify_batch, create_batch, regrade_batch
from cellqc.services.grading.review import count_final_grades, submit_review
from cellqc.services.inputs.importing import import_images, save_uploads
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.training.models import open_model
from cellqc.services.training.train import train_project
from cellqc.storage.workspace import Workspace
from tests.conftest import write_stripes


@pytest.fixture
def new_image_directory(tmp_path):
    directory = write_stripes(tmp_path / "new", count=2, seed=1)
    (directory / "notes.txt").write_text("fed on Monday")
    (directory / "cut.png").write_bytes((directory / "fine" / "img1000.png").read_bytes()[:900])
    return directory


def grade_batch(project, *paths, **arguments):
    batch = create_batch(project, "Batch", "Ada")
    classify_batch(project, batch=batch.id, paths=paths, **arguments)
    return batch


def read_batch_rows(project, batch):
    return list(csv.DictReader(io.StringIO(export_batch_csv(project, batch).decode("utf-8-sig"))))


def test_classify_batch_matches_api_with_one_row_per_input(trained_project, new_image_directory):
    rows = read_batch_rows(trained_project, grade_batch(trained_project, new_image_directory))
    expected_rows = api.classify(
        open_model(trained_project, trained_project.models.get_active()), new_image_directory
    )
    assert [(row["file"], row["status"], row["reason"], row["p_fine"]) for row in rows] == [
        (row["file"], row["status"], row["reason"], str(row.get("p_fine", ""))) for row in expected_rows
    ]
    assert {row["file"]: row["status"] for row in rows if not row["grade"]} == {
        "cut.png": "unreadable",
        "notes.txt": "skipped",
    }
    assert trained_project.samples.count_images() == 12 + 4


def test_save_uploads_deduplicates_names_and_blocks_path_traversal(trained_project, stripes):
    first_bytes, second_bytes = (path.read_bytes() for path in sorted((stripes / "fine").iterdir())[:2])
    names = ["=a.png", "=a.png", "../../../../b.png"]
    directory = save_uploads(
        trained_project,
        zip(names, map(io.BytesIO, (first_bytes, second_bytes, first_bytes)), strict=True),
        "Ada",
    )
    assert [
        row["file"] for row in read_batch_rows(trained_project, grade_batch(trained_project, directory))
    ] == [
        "'=a (2).png",
        "'=a.png",
        "b.png",
    ]
    assert not directory.exists()


def test_classify_batch_resumes_without_duplicates(trained_project, new_image_directory):
    def cancel_halfway(stage, done_count, total_count):
        if done_count == 3:
            raise JobCanceledError

    with pytest.raises(JobCanceledError):
        grade_batch(trained_project, new_image_directory, progress=cancel_halfway)
    batch = trained_project.results.list_batches()[0]
    assert len(trained_project.results.list_for_batch(batch.id)) == 3
    classify_batch(trained_project, batch=batch.id, paths=[new_image_directory])
    assert (
        len(trained_project.results.list_for_batch(batch.id))
        == len(trained_project.results.get_file_names(batch.id))
        == 6
    )


def test_submit_review_stores_labels_and_excludes_a_partial_review_from_scoring(
    trained_project, new_image_directory
):
    batch = grade_batch(trained_project, new_image_directory)
    accepted_grade, corrected_grade = [
        final_grade
        for final_grade in trained_project.grades.list_for_batch(batch.id)
        if final_grade.suggestion == "fine"
    ]
    submit_review(trained_project, accepted_grade, "fine", "Ben")
    submit_review(trained_project, corrected_grade, "coarse", "Ben")
    row = next(
        row for row in read_batch_rows(trained_project, batch) if row["file"] == corrected_grade.result.file
    )
    assert (row["grade"], row["final_grade"], row["reviewed_by"]) == ("fine", "coarse", "Ben")
    assert count_final_grades(trained_project, batch)[None, "fine"] == 1
    train_project(trained_project, author="Ben")
    model = open_model(trained_project, trained_project.models.list_all()[0])
    assert (len(model.labels), len(model.out_of_fold.y_true)) == (14, 12)
    assert [activation.author for activation in trained_project.models.list_activations()] == ["Ada"]


def test_import_images_is_idempotent_and_keeps_corrections(trained_project, stripes):
    trained_project.labels.add({1: "fine"}, "Ada")
    import_images(trained_project, paths=[stripes], author="Ada")
    names = [label.name for label in trained_project.labels.get_human_labels().values()]
    assert (names.count("coarse"), names.count("fine")) == (5, 7)


def test_regrade_batch_works_after_source_directory_is_deleted(workspace_path, stripes, new_image_directory):
    project = Workspace().create_project("Moved", recipe="texture")
    import_images(project, paths=[stripes], author="Ada")
    source_batch = grade_batch(project, new_image_directory)
    for directory in (stripes, new_image_directory, workspace_path / "cache"):
        shutil.rmtree(directory)
    train_project(project, author="Ada")
    batch = create_batch(project, "Again", "Ada")
    regrade_batch(project, batch=batch.id, earlier=source_batch.id)
    assert sorted(result.grade for result in project.results.list_for_batch(batch.id)) == [
        "",
        "",
        "coarse",
        "coarse",
        "fine",
        "fine",
    ]


def test_classify_batch_reports_each_file_of_disconnected_directory(trained_project, tmp_path):
    directory = write_stripes(tmp_path / "stick", count=40, seed=2)
    batch = grade_batch(
        trained_project, directory, progress=lambda *_: shutil.rmtree(directory, ignore_errors=True)
    )
    unreadable_results = [
        result for result in trained_project.results.list_for_batch(batch.id) if result.status == "unreadable"
    ]
    assert 0 < len(unreadable_results) < 80 and trained_project.results.count_finished_inputs(batch.id) == 80


def test_save_model_keeps_previous_model_when_disk_is_full(trained_project, tmp_path, monkeypatch):
    model = open_model(trained_project, trained_project.models.get_active())
    api.save_model(model, tmp_path / "out" / "model")
    original_bytes = (tmp_path / "out" / "model").read_bytes()

    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    for save in (
        lambda: api.save_model(model, tmp_path / "out" / "model"),
        lambda: train_project(trained_project, author="Ada"),
    ):
        with pytest.raises(OSError) as exception_info:
            save()
        assert "free space" in format_error_message(exception_info.value)
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [original_bytes]
    assert len(trained_project.models.list_all()) == 1
