import csv
import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from cellqc import api
from cellqc.cli import app
from cellqc.core.errors import InsufficientLabelsError, InvalidParameterError
from cellqc.reports.comparison import conclusions, table
from cellqc.services.comparison.files import compare
from cellqc.services.comparison.runs import (
    adopt_method,
    compare_project_methods,
    compare_project_models,
    open_run,
)
from cellqc.services.inputs.importing import import_images
from cellqc.services.training.models import open_model
from tests.conftest import write_stripes

MARKUP_CLASS_NAME = "=</script><b>x"


def write_feature_table(path, signal=3, seed=0):
    rng, class_names = np.random.default_rng(seed), ["bad", "good", MARKUP_CLASS_NAME]
    with path.open("w", newline="") as file:
        rows = [
            [
                class_names[row_index % 3],
                row_index // 2,
                *(rng.normal(size=4) + signal * np.eye(4)[row_index % 3]),
            ]
            for row_index in range(36)
        ]
        csv.writer(file).writerows([["label", "group", *"abcd"], *rows])
    return path


def test_compare_command_prints_and_exports_85_results(tmp_path):
    csv_path, html_path = tmp_path / "out.csv", tmp_path / "out.html"
    arguments = [
        "compare",
        write_feature_table(tmp_path / "t.csv"),
        "--repeats",
        "1",
        "--json",
        "--out",
        csv_path,
        "--html",
        html_path,
    ]
    summary = json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)
    assert (len(summary["results"]), summary["groups"], summary["feared"]) == (85, 18, ["bad", "good"])
    assert all(set(result["tpr"]) == {"bad", "good", MARKUP_CLASS_NAME} for result in summary["results"])
    assert summary["pick_the_winner"]["accuracy"] > 0.8
    assert summary["verdict"].startswith("Use ")
    rows = list(csv.DictReader(csv_path.read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["name"]) == (86, summary["best"])
    assert MARKUP_CLASS_NAME not in html_path.read_text("utf-8")


def test_text_table_of_study_has_layout_of_paper():
    cells = [
        {"row": row, "column": f"{percentage}%", "accuracy": percentage / 10}
        for row in ("NB", "SMO")
        for percentage in (1, 5)
    ]
    lines = table.format_text_table({"results": cells, "column_title": "Labelled"})
    assert [line.split()[-3:] for line in lines] == [
        ["labelled", "1%", "5%"],
        ["NB", "10.0%", "50.0%"],
        ["SMO", "10.0%", "50.0%"],
    ]


def test_compare_recommends_no_method_on_noise(tmp_path):
    summary = compare(
        write_feature_table(tmp_path / "t.csv", signal=0), repeats=1, versus_rest="GOOD"
    ).summary
    assert (len(summary["results"]), summary["classes"], summary["feared"]) == (
        36,
        ["good", "not good"],
        ["not good", "good"],
    )
    assert conclusions.describe_conclusions(summary)[0].startswith("Rely on none")


@pytest.mark.parametrize(
    "options",
    [
        {"suite": "descriptors"},
        {"descriptor": "lbp"},
        {"versus_rest": "fine"},
        {"suite": "sigdel", "protocol": "loo"},
        {"repeats": 0},
    ],
)
def test_compare_rejects_invalid_options(tmp_path, options):
    with pytest.raises(InvalidParameterError):
        compare(write_feature_table(tmp_path / "t.csv"), **options)


def test_compare_scores_descriptors_on_same_images(workspace_path, stripes, monkeypatch):
    monkeypatch.setattr("cellqc.services.comparison.suites.MAX_IN_MEMORY_BYTES", 1_500_000)
    Image.new("L", (64, 64), 90).save(stripes / "fine" / "blank.png")
    summary = compare(stripes, "descriptors", folds=2, repeats=1, reference=None).summary
    assert (summary["samples"], len(summary["results"])) == (12, 48)
    assert any("blank.png was left out: SIFT finds no keypoints" in note for note in summary["notes"])
    assert {result["name"]: result["accuracy"] for result in summary["results"]}["dense-sift-bag-knn"] == 1


def test_adopt_method_activates_model_without_changing_project_classes(trained_project, tmp_path):
    project = trained_project
    import_images(
        project, paths=[write_stripes(tmp_path / "third", ["fine", "coarse", "wide"], seed=1)], author="Ada"
    )
    run_id = compare_project_methods(
        project, author="Ada", descriptor="dense-sift", versus_rest="fine", folds=2, repeats=1, seed=4
    )
    comparison = open_run(project, run_id)
    assert (
        comparison.summary["seed"],
        comparison.summary["reference"]["name"],
        len(comparison.predictions.names),
    ) == (
        4,
        "recipe-texture",
        30,
    )

    first_model = project.models.get_active()
    adopt_method(project, run_id=run_id, method_name="ls-svm-binary-rbf", author="Ada")
    model = open_model(project, project.models.get_active())
    assert (model.recipe.learner.name, sorted(model.classes)) == ("ls-svm", ["fine", "not fine"])
    graded_rows = list(api.classify(model, write_stripes(tmp_path / "new", count=2, seed=2)))
    assert [row["grade"] for row in graded_rows] == ["not fine"] * 2 + ["fine"] * 2

    assert project.classes.list_names() == ["coarse", "fine", "wide"]
    summary = open_run(
        project, compare_project_models(project, author="Ada", model_ids=[first_model.id])
    ).summary
    assert (summary["samples"], summary["results"][0]["tpr"]) == (30, {"coarse": 1, "fine": 1, "wide": 0})
    two_model_run_id = compare_project_models(
        project, author="Ada", model_ids=[first_model.id, project.models.get_active().id]
    )
    assert open_run(project, two_model_run_id).summary["counts"] == {"fine": 12, "not fine": 18}
    with pytest.raises(InsufficientLabelsError):
        compare_project_models(
            project, author="Ada", model_ids=[first_model.id], directory=str(tmp_path / "stripes")
        )


def test_compare_excludes_training_rows_and_their_groups_for_table_model(tmp_path):
    training_path, test_path = (
        write_feature_table(tmp_path / "seen.csv"),
        write_feature_table(tmp_path / "fresh.csv", seed=1),
    )
    api.save_model(api.train(training_path), tmp_path / "one.cellqc")
    test_path.write_text(test_path.read_text() + training_path.read_text().splitlines()[1])
    summary = compare(test_path, models=[tmp_path / "one.cellqc"]).summary
    assert (summary["samples"], summary["results"][0]["accuracy"] > 0.8) == (34, True)
