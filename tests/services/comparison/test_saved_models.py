import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cellqc.core.record_types import FieldMeasurements
from cellqc.metrics.paired_tests import compute_paired_difference
from cellqc.reports.card import describe_model_card
from cellqc.reports.comparison import conclusions
from cellqc.services.comparison.runs import (
    RULE_ID,
    adopt_method,
    compare_project_methods,
    compare_project_models,
    is_run_outdated,
    list_runs,
    open_run,
)
from cellqc.services.grading.threshold_rule import ThresholdRule
from cellqc.services.inputs.importing import import_images
from cellqc.services.projects.classes import rename_class
from cellqc.services.training.card import apply_current_class_names, describe_outdated_card
from cellqc.services.training.models import (
    decline_model,
    get_pending_model,
    import_model,
    open_model,
    rename_model,
)
from cellqc.services.training.preview import build_training_preview
from cellqc.services.training.train import train_project
from cellqc.storage.workspace import Workspace
from tests.conftest import write_stripes


def run_model_comparison(project, *model_ids, **options):
    return open_run(
        project, compare_project_models(project, author="Ada", model_ids=list(model_ids), **options)
    )


@pytest.fixture
def three_class_project(workspace_path, tmp_path):
    project = Workspace().create_project("Stripes", ["fine", "coarse", "wide"], recipe="texture")
    import_images(
        project, paths=[write_stripes(tmp_path / "set", project.classes.list_names())], author="Ada"
    )
    project.update_settings(
        critical_class_ids=[project.classes.get_id("wide"), project.classes.get_id("fine")]
    )
    train_project(project, author="Ada")
    return project


def test_compare_project_models_follows_class_renames_swaps_and_merges(three_class_project, tmp_path):
    project, model = three_class_project, three_class_project.models.get_active()
    result_before = run_model_comparison(project, model.id).summary["results"][0]
    assert result_before["accuracy"] == open_model(project, model).card.scores.accuracy
    for old_name, new_name in [("fine", "x"), ("wide", "fine"), ("x", "wide")]:
        rename_class(project, old_name, new_name, "Ada")
    summary_after = run_model_comparison(project, model.id).summary
    assert (summary_after["results"][0]["confusion"], summary_after["feared"]) == (
        result_before["confusion"],
        ["fine", "wide"],
    )
    assert open_run(project, list_runs(project, "model-comparison")[-1].id).summary["feared"] == [
        "fine",
        "wide",
    ]

    project.classes.merge("coarse", "wide")
    merged_summary = run_model_comparison(project, model.id).summary
    assert (
        merged_summary["counts"] == {"wide": 12, "fine": 6}
        and merged_summary["results"][0]["accuracy"] >= result_before["accuracy"]
    )
    directory = write_stripes(tmp_path / "former names", ("x", "coarse", "fine"), count=2, seed=3)
    assert run_model_comparison(project, model.id, directory=str(directory)).summary["counts"] == {
        "wide": 4,
        "fine": 2,
    }


def test_card_and_run_follow_renames_and_are_outdated_by_labels_and_merges(three_class_project):
    project, saved_model = three_class_project, three_class_project.models.get_active()
    model = open_model(project, saved_model)
    run_id = compare_project_models(project, author="Ada", model_ids=[saved_model.id])
    rename_class(project, "fine", "narrow", "Ada")
    rename_model(project, saved_model.id, "March", "Ada")
    comparison, renamed_model = (
        open_run(project, run_id),
        apply_current_class_names(project, saved_model.id, model),
    )
    assert conclusions.recommend_model(comparison.summary, None)[1][0] == "Use March."
    assert list(comparison.predictions.scores) == ["March"]
    assert renamed_model.targets.feared == ("wide", "narrow")
    assert "fine" not in " ".join(describe_model_card(renamed_model))
    assert not is_run_outdated(project, run_id) and not describe_outdated_card(project, saved_model, model)

    original_name = project.labels.get_answers([1])[1].name
    project.labels.add({1: "wide"}, "Bo")
    assert is_run_outdated(project, run_id)
    older_model = replace(model, card=replace(model.card, created="2020-01-01T00:00:00+00:00"))
    assert "18 labels" in describe_outdated_card(project, saved_model, older_model)
    project.labels.add({1: original_name}, "Bo")
    assert not is_run_outdated(project, run_id)

    project.classes.merge("coarse", "wide")
    assert is_run_outdated(project, run_id) and "merged" in describe_outdated_card(
        project, saved_model, model
    )
    assert apply_current_class_names(project, saved_model.id, model).classes == [
        "narrow",
        "coarse (now wide)",
        "wide",
    ]


@pytest.mark.parametrize("options", [{"protocol": "loo"}, {"folds": 2, "repeats": 3, "versus_rest": "fine"}])
def test_adopt_method_card_reproduces_score_of_comparison(workspace_path, tmp_path, options):
    # The labels are unrelated to the pixels, so that accuracy depends strongly on the folds.
    rng = np.random.default_rng(0)
    for index, name in enumerate(["fine", "coarse"] * 6):
        (tmp_path / "noise" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (32, 32), np.uint8)).save(
            tmp_path / "noise" / name / f"img{index}.png"
        )
    project = Workspace().create_project("Noise", recipe="texture")
    import_images(project, paths=[tmp_path / "noise"], author="Ada")
    run_id = compare_project_methods(project, author="Ada", descriptor="lbp", reference=None, **options)
    results = {result["name"]: result for result in open_run(project, run_id).summary["results"]}
    for name in ("ls-svm-binary-linear", "ls-svm-binary-poly2", "knn-euclidean-uniform", "naive-bayes"):
        adopt_method(project, run_id=run_id, method_name=name, author="Ada")
        card, result = open_model(project, project.models.get_active()).card, results[name]
        smallest_gap = min(abs(accuracy - result["accuracy"]) for accuracy in result["repeat_accuracies"])
        assert abs(card.scores.accuracy - result["accuracy"]) == pytest.approx(smallest_gap)
        assert f"{result['accuracy']:.1%}" in card.notes[0]


def test_adopt_method_remaps_tree_order_after_classes_change(three_class_project, tmp_path):
    project = three_class_project
    run_id = compare_project_methods(
        project, author="Ada", descriptor="lbp", folds=2, repeats=1, reference=None
    )
    rename_class(project, "fine", "narrow", "Ada")
    import_images(
        project,
        paths=[write_stripes(tmp_path / "new", ("x", "y", "z", "broad"), 3, 1)],
        author="Ada",
        table="broad",
    )
    project.classes.merge("coarse", "wide")
    adopt_method(project, run_id=run_id, method_name="ls-svm-tree5-linear", author="Ada")
    model = open_model(project, project.models.get_active())
    assert model.classes == project.classes.list_names() == ["narrow", "wide", "broad"]
    assert (model.recipe.learner.settings["order"], model.targets.feared) == ([0, 1, 2], ("wide", "narrow"))


def test_open_run_of_format_1_follows_class_rename(workspace_path):
    archive_path = Path(__file__).parents[2] / "stored" / "0.1.0" / "synthetic.cellqc-project"
    shutil.unpack_archive(archive_path, workspace_path / "projects" / "1", "zip")
    project = Workspace().resolve_project("Synthetic colonies")
    rename_class(project, "poor", "discard", "Ada")
    run_id = list_runs(project)[0].id
    assert open_run(project, run_id).summary["classes"] == ["good", "discard"]
    adopt_method(project, run_id=run_id, method_name="lda", author="Ada")
    assert open_model(project, project.models.get_active()).classes == ["good", "discard"]


def test_get_pending_model_returns_worse_model_until_declined(three_class_project):
    project, first_model = three_class_project, three_class_project.models.get_active()
    sample_ids = [sample.id for sample in project.samples.list_by_segmenter()]
    correct_labels = {sample: label.name for sample, label in project.labels.get_answers().items()}
    shuffled_labels = np.random.default_rng(0).permutation(list(correct_labels.values())).tolist()
    project.labels.add(dict(zip(sample_ids, shuffled_labels, strict=True)), "Ada")
    second_model_id = train_project(project, author="Ada", name=first_model.name)["model"]
    project.labels.add(correct_labels, "Ada")
    assert (project.models.get_active(), get_pending_model(project).id) == (first_model, second_model_id)

    comparison = run_model_comparison(project, second_model_id, first_model.id)
    new_name, old_name = (result["name"] for result in comparison.summary["results"])
    difference = compute_paired_difference(
        comparison.predictions.compute_correctness(new_name),
        comparison.predictions.compute_correctness(old_name),
        comparison.predictions.groups,
    )
    assert (
        conclusions.compare_with_previous_model(new_name, old_name, comparison.summary, difference)[0]
        == "worse"
    )
    assert (
        conclusions.recommend_model(comparison.summary, comparison.summary["results"][0])[0]["model"]
        == first_model.id
    )
    decline_model(project, second_model_id, "Ada")
    assert get_pending_model(project) is None
    import_model(project, project.get_file_path(first_model.content_hash), "Ada", activate=False)
    assert project.models.get_active() == first_model and get_pending_model(project)


def test_compare_project_models_excludes_groups_split_across_training_folds(three_class_project):
    project = three_class_project
    for image_record in project.samples.list_images()[:6]:
        project.samples.update_metadata(image_record.id, {"group": "one colony"})
    assert run_model_comparison(project, project.models.get_active().id).summary["samples"] == 12
    preview = build_training_preview(project)
    assert list(preview.label_counts.values()) == [6, 6, 6] and [
        size for size, _ in preview.group_examples
    ] == [6]


def test_compare_project_models_scores_threshold_rule_with_model(three_class_project, monkeypatch):
    project, rule = three_class_project, ThresholdRule(("fine", "coarse", "wide"))
    fractions = [0.0] * 6 + [0.2] * 5 + [0.5] * 6 + [None]
    image_records = sorted(
        project.samples.list_images(), key=lambda image_record: int(image_record.name.split("img")[1][:-4])
    )
    results = {
        image_record.id: rule.grade_field(image_record.name, FieldMeasurements(0.5, 0.5, fraction))
        for image_record, fraction in zip(image_records, fractions, strict=True)
    }
    monkeypatch.setattr("cellqc.services.comparison.runs.get_project_rule", lambda project: rule)
    monkeypatch.setattr("cellqc.services.comparison.runs.compute_rule_results", lambda *arguments: results)
    for model_ids in ([RULE_ID], [RULE_ID, project.models.get_active().id]):
        summary = run_model_comparison(project, *model_ids).summary
        rule_result = summary["results"][-1]
        assert (summary["samples"], rule_result["model"]) == (17, RULE_ID)
        assert rule_result["confusion"] == [[6, 0, 0], [0, 5, 1], [0, 0, 5]]
