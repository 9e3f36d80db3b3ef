"""Every view of a batch must match a reference replay of the users' operations."""

import csv
import io
import itertools
import random
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc.core.errors import InvalidParameterError
from cellqc.core.types import GradingResult
from cellqc.io.region import ObjectMask
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.overlays import get_sample_grades
from cellqc.services.grading.review import (
    count_final_grades,
    create_review_session,
    get_review_page,
    submit_review,
)
from cellqc.services.labeling.agreement import export_labels_csv
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.projects.classes import (
    delete_unused_template_classes,
    get_bad_classes,
    get_critical_error,
    rename_class,
)
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.reporting.batch_report import render_batch_report
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.storage.workspace import Workspace

CLASSES = ["good", "semigood", "bad"]
# Fields 0 and 1 have the same pixels, and field 3 has two colonies. Samples are (field, region).
PREDICTIONS = {
    (0, 0): ("graded", 0),
    (1, 0): ("graded", 0),
    (2, 0): ("review", 1),
    (3, 1): ("graded", 2),
    (3, 2): ("review", 0),
    (4, 0): ("spot check", 1),
}
SQUARE_MASKS = [ObjectMask(0, left, np.ones((2, 2), bool)).to_bytes() for left in (0, 5)]
SAMPLE_KEYS = [*PREDICTIONS, (3, 0)]
workspace_counter = itertools.count()


def parse_csv(csv_bytes):
    return list(csv.DictReader(io.StringIO(csv_bytes.decode("utf-8-sig"))))


def create_graded_project(directory):
    project = Workspace(directory / str(next(workspace_counter))).create_project("Lab", CLASSES)
    model = project.models.add("Model", "0", "Ada", {name: project.classes.get_id(name) for name in CLASSES})
    batch, sample_ids = project.results.add_batch("Monday", model.id, "Ada"), {}
    for field_index in range(5):
        image_id, sample_ids[field_index, 0] = project.samples.add_image(
            f"{field_index}.png", f"content{max(field_index, 1)}"
        )
        if field_index == 3:
            sample_ids |= {
                (3, sample.object_number): sample.id
                for sample in project.samples.add_objects(image_id, "colonies", SQUARE_MASKS)
            }
    results = [
        GradingResult(
            f"{field_index}.png",
            "review" if status == "review" else "graded",
            CLASSES[class_index],
            0.9,
            spot_check=status == "spot check",
            image_id=field_index + 1,
            sample_id=sample_ids[field_index, region],
        )
        for (field_index, region), (status, class_index) in PREDICTIONS.items()
    ]
    project.results.add(batch.id, results)
    return project, batch, sample_ids


class ReferenceHistory:
    """A reference implementation of final grades, without SQL. Classes are identified by their initial
    index.
    """

    def __init__(self):
        self.class_names, self.merge_targets, self.steps = list(CLASSES), [0, 1, 2], []

    def undo_step(self, author, view):
        if step_indices := [index for index, step in enumerate(self.steps) if step[:2] == (author, view)]:
            del self.steps[step_indices[-1]]

    def find_latest_label(self, sample_key):
        duplicate_keys = [(0, 0), (1, 0)] if sample_key in [(0, 0), (1, 0)] else [sample_key]
        return next(([step[3]] for step in reversed(self.steps) if step[2] in duplicate_keys), None)

    def get_expected_grade(self, sample_key):
        label = (
            [None]
            if self.find_latest_label((sample_key[0], 0)) == [None]
            else self.find_latest_label(sample_key)
        )
        if label:
            return "unusable" if label == [None] else self.class_names[self.merge_targets[label[0]]]
        status, class_index = PREDICTIONS[sample_key]
        return self.class_names[self.merge_targets[class_index]] if status == "graded" else "waiting"


authors, views, class_indices = (
    st.sampled_from(["Ada", "Ben"]),
    st.sampled_from(["review", "classes"]),
    st.integers(0, 2),
)
operations = st.one_of(
    st.tuples(st.just("label"), authors, views, st.sampled_from(SAMPLE_KEYS), st.none() | class_indices),
    st.tuples(st.just("label"), authors, views, st.sampled_from(SAMPLE_KEYS), class_indices),
    st.tuples(st.just("undo"), authors, views),
    st.tuples(st.just("rename"), class_indices),
    st.tuples(st.just("merge"), class_indices, class_indices),
    st.tuples(st.just("reuse"), class_indices),
)


@given(st.lists(operations, min_size=4, max_size=25))
def test_final_grades_match_reference_in_every_view(tmp_path, history):
    project, batch, sample_ids = create_graded_project(tmp_path)
    reference = ReferenceHistory()
    for step_index, (operation, *arguments) in enumerate(history):
        if operation == "label":
            author, view, target, class_index = arguments
            class_name = (
                None if class_index is None else reference.class_names[reference.merge_targets[class_index]]
            )
            final_grade = next(
                (
                    final_grade
                    for final_grade in project.grades.list_for_batch(batch.id)
                    if final_grade.result.sample_id == sample_ids[target]
                ),
                None,
            )
            if view == "review" and final_grade:
                submit_review(project, final_grade, class_name, author)
            else:
                LabelingSession(project, author, view).label_samples({sample_ids[target]: class_name})
            reference.steps.append((author, view, target, class_index))
        elif operation == "undo":
            LabelingSession(project, *arguments).undo_step()
            reference.undo_step(*arguments)
        elif operation == "rename":
            class_index = reference.merge_targets[arguments[0]]
            rename_class(project, reference.class_names[class_index], f"class {step_index}", "Ada")
            reference.class_names[class_index] = f"class {step_index}"
        elif operation == "reuse":
            project.classes.add(CLASSES[arguments[0]])
        elif (source := reference.merge_targets[arguments[0]]) != (
            target := reference.merge_targets[arguments[1]]
        ):
            project.classes.merge(reference.class_names[source], reference.class_names[target])
            reference.merge_targets = [
                target if merge_target == source else merge_target for merge_target in reference.merge_targets
            ]

    expected = [reference.get_expected_grade(target) for target in PREDICTIONS]
    assert [final_grade.class_or_state for final_grade in project.grades.list_for_batch(batch.id)] == expected
    assert [final_grade.class_or_state for final_grade in project.grades.list_latest()] == expected
    counts = count_final_grades(project, batch)
    assert {grade or state: count for (state, grade), count in counts.items()} == Counter(expected)
    for (state, grade), count in counts.items():
        page = get_review_page(project, batch, 0, 99, state, grade or None)
        assert [final_grade.class_or_state for final_grade in page] == [grade or state] * count
    assert [
        row["final_grade"] or "waiting" for row in parse_csv(export_batch_csv(project, batch))
    ] == expected
    sample_grades = [
        sample_grade
        for image_id in range(1, 6)
        for sample_grade in get_sample_grades(project, batch, image_id)
    ]
    assert [
        "waiting" if sample_grade.is_waiting else sample_grade.grade for sample_grade in sample_grades
    ] == expected


@given(st.integers(0, 999))
def test_grades_page_matches_slice_of_sorted_batch(tmp_path_factory, seed):
    rng = random.Random(seed)
    project = Workspace(tmp_path_factory.mktemp("pages")).create_project("Pages")
    project.classes.add("good")
    batch, results = project.results.add_batch("Plate", None, "Ada"), []
    with project.database.transaction():
        for index in range(40):
            image_id, sample_id = project.samples.add_image(f"{index}.png", f"pixels {index % 35}")
            prediction = (
                rng.choice(["graded", "review"]),
                rng.choice(CLASSES),
                rng.choice([None, 0.4, 0.6, 0.9]),
            )
            prediction_set = rng.choice([(), ("good",), ("good", "bad")])
            result_fields = {"image_id": image_id, "sample_id": sample_id, "spot_check": rng.random() < 0.2}
            results.append(
                GradingResult(f"{index}.png", *prediction, prediction_set=prediction_set, **result_fields)
            )
        project.results.add(batch.id, [*results, GradingResult("notes.txt", "skipped")])
    project.labels.add({result.sample_id: "good" for result in rng.sample(results, 6)}, "Ada")

    def get_sort_key(final_grade):
        result, is_waiting = final_grade.result, final_grade.state == "waiting"
        is_safe = is_waiting and result.prediction_set == ("good",)
        return not is_waiting, result.status != "review", is_safe, result.confidence or 0, result.id

    final_grades = project.grades.list_for_batch(batch.id)
    assert project.grades.count_by_state_and_grade(batch.id) == Counter(
        (final_grade.state, final_grade.grade) for final_grade in final_grades
    )
    for state, grade in [(None, None), ("waiting", None), (None, "good")]:
        matching_grades = [
            final_grade
            for final_grade in final_grades[:-1]
            if state in (None, final_grade.state) and grade in (None, final_grade.grade)
        ]
        offset, page_size = rng.randrange(8), rng.randrange(1, 4)
        page = project.grades.get_page(batch.id, offset, page_size, state, grade, ["bad"])
        assert page == sorted(matching_grades, key=get_sort_key)[offset : offset + page_size]


def test_rename_class_frees_old_name_and_keeps_existing_grades(tmp_path):
    project, batch, _ = create_graded_project(tmp_path)
    rename_class(project, "bad", "discard it", "Ada")
    assert project.classes.find_id("bad") == project.classes.get_id("discard it")
    project.classes.add("bad")
    assert project.classes.list_names() == ["good", "semigood", "discard it", "bad"]
    assert count_final_grades(project, batch)[None, "discard it"] == 1
    assert get_bad_classes(project) == ["discard it"]


def test_label_samples_restores_scoring_when_repeated_without_suggestion(tmp_path):
    project, _, sample_ids = create_graded_project(tmp_path)
    sample_id, session = sample_ids[2, 0], LabelingSession(project, "Ada", "audit")
    project.labels.add({sample_id: "good"}, "Ada", blind=True, round_id=1)

    def get_exported_label():
        matching_row = next(
            csv_row for csv_row in parse_csv(export_labels_csv(project)) if csv_row["file"] == "2.png"
        )
        return matching_row["label"], matching_row["check"]

    session.label_samples({sample_id: "good"}, {sample_id: "good"})
    assert get_exported_label() == ("good", "yes")
    session.label_samples({sample_id: "bad"}, {sample_id: "bad"})
    assert get_exported_label() == ("", "yes")
    LabelingSession(project, "Ada", "classes").label_samples({sample_id: "bad"})
    assert get_exported_label() == ("bad", "yes")


def test_undo_step_restores_original_label_and_describes_step(tmp_path):
    project, _, sample_ids = create_graded_project(tmp_path)
    LabelingSession(project, "Ada", "classes").label_samples({sample_ids[2, 0]: "good"})
    labels_before = project.labels.get_answers()
    assert LabelingSession(project, "Ada", "audit").undo_step() is None
    LabelingSession(project, "Ada", "audit").label_samples({sample_ids[2, 0]: "bad"})
    assert LabelingSession(project, "Ada", "audit").undo_step().description == "marked bad"
    assert project.labels.get_answers() == labels_before


def test_delete_class_deletes_only_unlabeled_classes(workspace_path):
    project = create_project_from_template(get_template("colonies"), "Ada")
    assert get_critical_error(project) == ("bad", "good")
    sample_ids = [project.samples.add_image(f"{index}.png", f"content{index}")[1] for index in range(2)]
    project.labels.add(dict(zip(sample_ids, ["keep", "discard"], strict=True)), "Ada")
    assert delete_unused_template_classes(project) == CLASSES
    assert (project.classes.list_names(), get_critical_error(project)) == (["keep", "discard"], None)
    with pytest.raises(InvalidParameterError, match="merge"):
        project.labels.delete_class("keep")


def test_submit_review_applies_to_duplicate_file_in_zip(trained_project, stripes, tmp_path):
    first_batch = create_batch(trained_project, "First", "Ada")
    classify_batch(trained_project, batch=first_batch.id, paths=[stripes / "fine" / "img0.png"])
    (final_grade,) = trained_project.grades.list_for_batch(first_batch.id)
    assert re.search("training label", render_batch_report(trained_project, first_batch))
    submit_review(trained_project, final_grade, "coarse", "Ben")
    second_batch = create_batch(trained_project, "Again", "Ada")
    classify_batch(
        trained_project,
        batch=second_batch.id,
        paths=[shutil.make_archive(tmp_path / "z", "zip", tmp_path, "stripes")],
    )
    duplicate_grade = next(
        final_grade
        for final_grade in trained_project.grades.list_for_batch(second_batch.id)
        if final_grade.result.file.endswith("img0.png")
    )
    assert (duplicate_grade.suggestion, duplicate_grade.grade, duplicate_grade.answer.author) == (
        "fine",
        "coarse",
        "Ben",
    )
    create_review_session(trained_project, "Ben").undo_step()
    assert trained_project.grades.get(duplicate_grade.result.id).grade == "fine"
