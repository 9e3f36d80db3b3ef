"""From image files to grades by specimen, in a directory and in a project."""

import shutil

import pytest

from cellqc import api
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.review import (
    count_final_grades,
    create_review_session,
    get_review_page,
    submit_review,
)
from cellqc.services.grading.specimen_corrections import detach_field, undo_correction
from cellqc.services.inputs.importing import import_images
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.reporting.batch_report import render_batch_report
from cellqc.services.training.models import open_model, store_model
from cellqc.services.training.train import train_project


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    """Four synthetic colonies of two overlapping fields each. The names show no groups."""
    directory, names = (
        tmp_path_factory.mktemp("colonies"),
        iter(["ash", "fig", "oak", "yew", "elm", "bay", "fir", "box"]),
    )
    for seed, grade in enumerate(["good", "good", "bad", "bad"]):
        pixels = generate_colony_field(grade, seed, (600, 1100), has_feeders=False).pixels
        for left in (0, 280):
            save_synthetic_image(directory / grade / f"{next(names)}.png", pixels[:, left : left + 820])
    return directory


@pytest.fixture(scope="module")
def model(training_directory, encoder):
    return api.train(training_directory)


@pytest.fixture
def renamed_directory(training_directory, tmp_path):
    """Two colonies whose fields alternate in name order, and a damaged file."""
    (directory := tmp_path / "images").mkdir()
    for name, original in {"a": "bad/bay", "b": "good/fig", "d": "bad/elm", "e": "good/ash"}.items():
        shutil.copy(training_directory / f"{original}.png", directory / f"{name}.png")
    (directory / "c.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    return directory


def test_train_finds_the_mosaics_from_pixels(model):
    assert (model.card.specimens.mosaic_count, model.card.group_count) == (4, 4)


def test_classify_gives_the_same_specimen_grades_under_other_names(
    model, training_directory, renamed_directory
):
    expected = {row.pop("file"): row for row in api.classify(model, training_directory)}
    rows = {row.pop("file"): row for row in api.classify(model, renamed_directory)}
    assert list(rows) == [f"{name}.png" for name in "abcde"]
    assert rows["a.png"] == rows["d.png"] == expected["bad/elm.png"]
    assert rows["b.png"] == rows["e.png"] == expected["good/ash.png"]
    assert (rows["a.png"]["grade"], rows["b.png"]["grade"], rows["c.png"]["status"]) == (
        "bad",
        "good",
        "unreadable",
    )
    assert len({row["specimen"] for row in expected.values()}) == 4


def test_classify_batch_updates_a_field_when_the_rest_of_its_colony_arrives(model, renamed_directory):
    project = create_project_from_template(get_template("colonies"), "Ada")
    store_model(project, model, "Colonies", "Ada", True)
    batch = create_batch(project, "Monday", "Ada")
    classify_batch(project, batch=batch.id, paths=[renamed_directory / "a.png"])
    (first_result,) = project.results.list_for_batch(batch.id)
    classify_batch(project, batch=batch.id, paths=[renamed_directory])
    results = project.results.list_for_batch(batch.id)
    assert (results[0].id, results[0].sample_id) == (first_result.id, first_result.sample_id)
    assert results[0].specimen != first_result.specimen
    assert [
        (result.file, result.status, result.specimen, result.confidence and round(result.confidence, 6))
        for result in results
    ] == [
        (row["file"], row["status"], row["specimen"], row["confidence"])
        for row in api.classify(model, renamed_directory)
    ]


def test_train_project_finds_the_same_specimens_as_a_directory(model, training_directory):
    project = create_project_from_template(get_template("colonies"), "Ada")
    import_images(project, paths=[training_directory], author="Ada")
    saved = project.models.get(train_project(project, author="Ada")["model"])
    summary = open_model(project, saved).card.specimens
    assert (summary.class_counts, summary.mosaic_count) == (model.card.specimens.class_counts, 4)


def create_graded_project(model, *path_lists):
    """Return a project with a batch for each list of paths, and those batches."""
    project = create_project_from_template(get_template("colonies"), "Ada")
    store_model(project, model, "Colonies", "Ada", True)
    batches = [create_batch(project, "Batch", "Ada") for _ in path_lists]
    for batch, paths in zip(batches, path_lists, strict=True):
        classify_batch(project, batch=batch.id, paths=paths)
    return project, batches


def test_grades_follow_a_field_from_another_batch_a_detachment_and_its_undo(model, renamed_directory):
    first_path, second_path = renamed_directory / "a.png", renamed_directory / "d.png"
    project, batches = create_graded_project(model, [first_path], [second_path])

    def get_specimens():
        results = [result for batch in batches for result in project.results.list_for_batch(batch.id)]
        return [(result.specimen, round(result.confidence, 6)) for result in results]

    def classify_paths(*paths):
        return [(row["specimen"], row["confidence"]) for row in api.classify(model, paths)]

    assert get_specimens() == classify_paths(first_path, second_path)
    detach_field(project, 2, "Ben")
    assert get_specimens() == classify_paths(first_path) + classify_paths(second_path)
    undo_correction(project, 1, "Ada")
    assert get_specimens() == classify_paths(first_path, second_path)


def test_review_takes_one_answer_for_a_mosaic_unless_its_labels_differ(model, renamed_directory):
    project, (batch,) = create_graded_project(model, [renamed_directory])

    def list_answers():
        page = get_review_page(project, batch, 0, 9)
        assert sum(count_final_grades(project, batch).values()) == len(page) + 1
        return len(page), sorted(label.name for label in project.labels.get_answers().values())

    assert list_answers() == (2, [])
    final_grade = get_review_page(project, batch, 0, 1)[0]
    submit_review(project, final_grade, "good", "Ada")
    assert list_answers() == (2, ["good", "good"])
    report = render_batch_report(project, batch)
    assert report.count('(colony of 2 fields)"') == 2 and report.count("<td>Ada</td>") == 1
    create_review_session(project, "Ben").label_samples({final_grade.result.sample_id: "bad"})
    assert list_answers() == (3, ["bad", "good"])
    for author in ("Ben", "Ada"):
        create_review_session(project, author).undo_step()
    assert list_answers() == (2, [])


def test_ungraded_batch_lists_each_colony_once(training_directory, model):
    project = create_project_from_template(get_template("colonies"), "Ada")
    batch = create_batch(project, "Batch", "Ada")
    classify_batch(project, batch=batch.id, paths=[training_directory / "good"])
    assert [grade.result.field_count for grade in get_review_page(project, batch, 0, 9)] == [2, 2]
    detach_field(project, 1, "Ada")
    assert sorted(grade.result.field_count for grade in get_review_page(project, batch, 0, 9)) == [1, 1, 2]
