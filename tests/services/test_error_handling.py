"""Services under concurrent deletion, corrupt files, invalid arguments and revised labels."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cellqc import api
from cellqc.classification.training import train_model
from cellqc.core.errors import IncompatibleModelError, InvalidParameterError, WorkspaceError
from cellqc.core.types import GradingResult
from cellqc.extraction.recipes import validate_recipe_limits
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.papers.kavitha.vcnn import VectorCNN
from cellqc.registry import Part, get_recipe, get_recipes
from cellqc.reports.outputs import check_outputs, write_table
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.watch import DirectoryWatcher
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.importing import import_images, save_uploads
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.jobs import dismiss_job
from cellqc.services.projects.settings import get_project_targets
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.training.models import change_model_targets
from cellqc.storage.workspace import Workspace


@pytest.fixture
def project(workspace_path):
    return Workspace().create_project("Mine", ["good", "bad"])


def get_labels_by_file_name(project):
    return {
        project.samples.get(sample_id).name: label.name
        for sample_id, label in project.labels.get_current().items()
    }


def test_project_write_raises_after_project_or_batch_is_deleted(project):
    batch = create_batch(project, "Monday", "Ada")
    project.results.delete_batch(batch.id)
    with pytest.raises(WorkspaceError, match="deleted"):
        project.results.add(batch.id, [GradingResult("a.png", "skipped")])
    Workspace().delete_project(Workspace().resolve_project())
    with pytest.raises(WorkspaceError, match="deleted"):
        create_batch(project, "Tuesday", "Ada")
    assert not project.directory.exists()


def test_list_projects_reports_corrupt_project_and_lists_others(project):
    corrupt_project = Workspace().create_project("Other")
    corrupt_project.database.close()
    corrupt_project.database.path.write_bytes(b"not a database" * 100)
    summaries, problems = Workspace().list_projects()
    assert [summary.name for summary in summaries] == ["Mine"] and str(corrupt_project.directory) in problems[
        0
    ]
    assert Workspace().resolve_project("Mine").id == project.id
    with pytest.raises(WorkspaceError):
        Workspace().resolve_project()


def test_workspace_cleanup_keeps_user_files_and_recent_uploads(project, stripes):
    dismissed_upload, abandoned_upload, recent_upload = (
        save_uploads(project, [("a.png", io.BytesIO(b"x"))], "Ada") for _ in range(3)
    )
    job_id = project.jobs.add("import", {"paths": [str(dismissed_upload), str(stripes)], "author": "Ada"})
    dismiss_job(project, project.jobs.get(job_id), "Ada")
    stored_path = project.get_file_path(project.store_file(stripes / "fine" / "img0.png"))
    partial_path = shutil.copy(stored_path, stored_path.with_name(".0.partial"))
    for path in (abandoned_upload.parent, stored_path, partial_path):
        os.utime(path, (1, 1))
    Workspace().remove_stale_files()
    assert [removed_path.exists() for removed_path in (dismissed_upload, abandoned_upload, partial_path)] == [
        False
    ] * 3
    assert recent_upload.exists() and stored_path.exists() and stripes.exists()


def test_import_images_applies_later_table_to_unambiguous_names(project, stripes, tmp_path):
    import_images(project, paths=[stripes / "fine"], author="Ada")
    same_name_path = shutil.copy(stripes / "coarse" / "img6.png", tmp_path / "img2.png")
    import_images(project, paths=[same_name_path], author="Ada")
    (tmp_path / "grades.csv").write_text("file,label\nimg0.png,good\nimg1,Bad\nimg2.png,bad\nimg99.png,bad\n")
    import_result = import_images(project, paths=[tmp_path / "grades.csv"], author="Ada")
    assert get_labels_by_file_name(project) == {"img0.png": "good", "img1.png": "bad"}
    assert "img99.png" in import_result["notes"][0] and "img2.png" in import_result["notes"][-1]


def test_import_images_finds_label_table_and_reports_unused_one(project, stripes):
    (stripes / "fine" / "grades.csv").write_text("file,label\nimg0.png,good\nimg1.png,bad\n")
    (stripes / "fine" / "readme.txt").write_text("Taken on Monday.")
    import_images(project, paths=[stripes / "fine"], author="Ada")
    assert get_labels_by_file_name(project) == {"img0.png": "good", "img1.png": "bad"}
    assert "grades.csv says otherwise" in import_images(project, paths=[stripes], author="Ada")["notes"][-1]


def test_import_images_treats_single_grade_directory_as_class(project, stripes):
    for directory, grade in (("fine", "Good"), ("coarse", "bad")):
        import_images(project, paths=[(stripes / directory).rename(stripes / grade)], author="Ada")
    assert list(get_labels_by_file_name(project).values()) == ["good"] * 6 + ["bad"] * 6


def test_class_rename_applies_to_final_grades_and_critical_error(trained_project, stripes):
    project = trained_project
    batch = create_batch(project, "Monday", "Ada")
    classify_batch(project, batch=batch.id, paths=[stripes])
    change_model_targets(
        project, project.models.get_active(), api.Aims(feared=("coarse", "fine"), feared_error=0.01), "Ada"
    )
    project.classes.rename("fine", "review")
    rows = list(csv.DictReader(io.StringIO(export_batch_csv(project, batch).decode())))
    assert {row["final_grade"] for row in rows if row["status"] == "graded"} == {"coarse", "review"}
    assert get_project_targets(project) == api.Aims(feared=("coarse", "review"), feared_error=0.01)


def test_build_project_dataset_marks_bulk_accepted_labels_as_machine(project, stripes):
    import_images(project, paths=[stripes], author="Ada", with_labels=False)
    project.labels.add({1: "good", 2: "good", 7: "bad", 8: "bad", 3: "rare"}, "Ada")
    project.labels.add({4: "rare"}, "Ada", "accepted", confidences={4: 0.9})
    dataset = build_project_dataset(project, get_recipe("texture"))
    assert [row.sample_id for row in dataset.rows if row.origin == "machine"] == [4]
    assert train_model(dataset, get_recipe("texture")).card.class_counts == {"good": 2, "bad": 2, "rare": 2}


@pytest.mark.parametrize("modules", ["cellqc.ui.classify.batch, cellqc.ui.classify.intake", "cellqc.api"])
def test_entry_points_do_not_import_slow_libraries(modules):
    code = f"import sys, {modules}; print({{'sklearn', 'pandas', 'numba'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_watcher_waits_for_remaining_channels_of_field(trained_project, stripes, tmp_path):
    (directory := tmp_path / "imager").mkdir()
    watcher = DirectoryWatcher(trained_project, directory, "Imager", 0, 0)
    shutil.copy(stripes / "fine" / "img0.png", directory / "A01_DAPI.png")
    assert watcher.poll_directory() == 0
    shutil.copy(stripes / "fine" / "img1.png", directory / "A01_Phase.png")
    watcher.process_existing_files()
    results = trained_project.results.list_for_batch(trained_project.results.list_batches()[0].id)
    assert {result.file: bool(result.grade) for result in results} == {
        "A01_DAPI.png": False,
        "A01_Phase.png": True,
    }


def test_check_outputs_and_train_reject_bad_arguments_before_starting(stripes):
    with pytest.raises(InvalidParameterError):
        check_outputs(stripes, table=stripes / "fine" / "img0.png")
    progress_calls = []
    with pytest.raises(InvalidParameterError, match="coarse, fine"):
        api.train(
            stripes,
            "texture",
            aims=api.Aims(feared=("bad", "fine")),
            progress=lambda *arguments: progress_calls.append(arguments),
        )
    assert not progress_calls


def test_train_rejects_mix_of_real_and_synthetic_images(stripes):
    save_synthetic_image(
        stripes / "fine" / "drawn.png", np.asarray(Image.open(stripes / "fine" / "img0.png")).T
    )
    with pytest.raises(InvalidParameterError, match="synthetic, such as fine/drawn.png"):
        api.train(stripes, "texture")


def test_open_image_dataset_labels_feature_table_and_groups_rows_by_file(tmp_path):
    file_names = [f"{label}/{name}.png" for label in ("good", "bad") for name in ("ant", "bee")]
    rows = [
        {"file": file_name, "region": region, "size": 10 * file_index + region}
        for file_index, file_name in enumerate(file_names)
        for region in (1, 2)
    ]
    write_table(tmp_path / "features.csv", rows)
    table = open_image_dataset(tmp_path / "features.csv", grouping_rule="none").feature_table
    assert (table.columns, table.classes) == (("size",), ["good", "bad"])
    assert table.groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    write_table(
        tmp_path / "labels.csv", [{"file": file_name, "label": file_name[-7:-4]} for file_name in file_names]
    )
    assert open_image_dataset(tmp_path / "features.csv", tmp_path / "labels.csv").feature_table.classes == [
        "ant",
        "bee",
    ]


def test_load_model_with_steps_does_not_refit_classifier(stripes, tmp_path, monkeypatch):
    model = api.train(
        stripes, replace(get_recipe("kavitha"), descriptors=(Part("intensity-histogram"),)), folds=2
    )
    api.save_model(model, tmp_path / "model")
    monkeypatch.setattr(VectorCNN, "fit", None)
    values = model.features.values
    assert np.array_equal(
        api.load_model(tmp_path / "model").predict_probabilities(values), model.predict_probabilities(values)
    )


@pytest.mark.parametrize(
    ("edit_header", "message"),
    [
        (lambda header: header["identity"][-1].update(version=0), "another version"),
        (lambda header: header["loading"].update(reading=99), "newer CellQC"),
        (
            lambda header: header["recipe"]["descriptors"].append(
                {"name": "bsif", "settings": {"sizes": [9999]}}
            ),
            "limit",
        ),
        (
            lambda header: header["recipe"].update(
                learner={"name": "sigdel-rf", "settings": {"trees": 10**9}}
            ),
            "limit",
        ),
        (
            lambda header: header["recipe"].update(
                regions={"name": "subwindows", "settings": {"grid": 10**5}}
            ),
            "limit",
        ),
    ],
)
def test_load_model_explains_incompatibility(stripes, tmp_path, edit_header, message):
    api.save_model(api.train(stripes, "texture", folds=2), tmp_path / "model")
    with (
        zipfile.ZipFile(tmp_path / "model") as original_archive,
        zipfile.ZipFile(tmp_path / "changed", "w") as edited_archive,
    ):
        edit_header(header := json.loads(original_archive.read("model.json")))
        for name in original_archive.namelist():
            edited_archive.writestr(
                name, json.dumps(header) if name == "model.json" else original_archive.read(name)
            )
    with pytest.raises(IncompatibleModelError, match=message):
        api.load_model(tmp_path / "changed")


def test_validate_recipe_limits_accepts_every_registered_recipe():
    assert [validate_recipe_limits(named_recipe) for named_recipe in get_recipes().values()] == [None] * len(
        get_recipes()
    )
