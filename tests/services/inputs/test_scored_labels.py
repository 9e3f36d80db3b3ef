import numpy as np
import pytest

from cellqc.services.comparison.runs import compare_project_models, open_run
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.review import submit_review
from cellqc.services.inputs.importing import import_images
from cellqc.services.inputs.scored_labels import select_scored_labels
from cellqc.services.labeling.pool import ensure_pool
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.training.models import open_model
from cellqc.services.training.train import train_project
from tests.conftest import write_stripes


def grade_new_images(project, directory):
    """Return (final grade, true class) pairs for 20 images. The model is right on 8 of them."""
    batch = create_batch(project, "New", "Ada")
    classify_batch(project, batch=batch.id, paths=[write_stripes(directory, count=10, seed=1)])
    final_grades = project.grades.list_for_batch(batch.id)
    other_class = {"fine": "coarse", "coarse": "fine"}
    return [
        (grade, grade.suggestion if index % 5 < 2 else other_class[grade.suggestion])
        for index, grade in enumerate(final_grades)
    ]


@pytest.mark.parametrize("reviews_agreements", [True, False])
def test_compare_project_models_scores_corrections_only_with_agreements(
    trained_project, tmp_path, reviews_agreements
):
    project, old_model = trained_project, trained_project.models.get_active()
    for grade, true_class in grade_new_images(project, tmp_path / "new"):
        if reviews_agreements or not grade.result.spot_check and true_class != grade.suggestion:
            submit_review(project, grade, true_class, "Ada")
    new_model_id = train_project(project, author="Ada")["model"]
    run_id = compare_project_models(project, author="Ada", model_ids=[new_model_id, old_model.id])
    summary, card = (
        open_run(project, run_id).summary,
        open_model(project, project.models.get(new_model_id)).card,
    )
    expected_count, expected_accuracy = (32, 20 / 32) if reviews_agreements else (12, 1)
    assert (summary["samples"], summary["results"][1]["accuracy"]) == (expected_count, expected_accuracy)
    assert (np.sum(card.scores.confusion), card.scores.accuracy) == (
        expected_count,
        summary["results"][0]["accuracy"],
    )
    assert sum(card.class_counts.values()) > 20


def test_train_project_scores_partial_reviews_if_class_has_no_other_labels(trained_project, tmp_path):
    project = trained_project
    visible_grades = [
        grade for grade, _ in grade_new_images(project, tmp_path / "new") if not grade.result.spot_check
    ]
    for grade in visible_grades[:3]:
        submit_review(project, grade, "wide", "Ada")
    card = open_model(project, project.models.get(train_project(project, author="Ada")["model"])).card
    assert np.sum(card.scores.confusion) == 15 and "not a random sample" in card.notes[0]


def test_select_scored_labels_scores_whole_queue_and_no_machine_overrides(trained_project, tmp_path):
    project, session = trained_project, LabelingSession(trained_project, "Ada")
    import_images(
        project, paths=[write_stripes(tmp_path / "new", count=15, seed=1)], author="Ada", with_labels=False
    )
    entries = [entry for entry in session.build_queue(ensure_pool(project)).queue if "suggestion" in entry]
    agreed_id, corrected_id = entries[0]["sample"], entries[1]["sample"]
    cluster_id, overridden_id = sorted(set(range(13, 43)) - {agreed_id, corrected_id})[:2]
    session.label_samples({agreed_id: "fine"}, {agreed_id: "fine"})
    session.label_samples({corrected_id: "coarse"}, {corrected_id: "fine"})
    project.labels.add({overridden_id: "fine"}, "CellQC", "machine", round_id=1)
    LabelingSession(project, "Ada", "map").label_samples(
        {cluster_id: "fine", overridden_id: "coarse"}, {cluster_id: "fine", overridden_id: "fine"}
    )
    labels = select_scored_labels(project).by_sample
    assert [
        labels[sample_id].origin for sample_id in (agreed_id, corrected_id, cluster_id, overridden_id)
    ] == ["person", "person", "accepted", "accepted"]
