from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from cellqc import registry
from cellqc.cli import app
from cellqc.core.errors import InvalidParameterError
from cellqc.core.resources import get_dashboard_directory
from cellqc.demo import projects
from cellqc.extraction.recipes import list_required_encoders
from cellqc.io.synthetic_marker import is_synthetic
from cellqc.services.grading.classify import classify_paths
from cellqc.services.inputs.importing import import_images
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.projects.classes import get_bad_classes
from cellqc.services.projects.settings import get_project_recipe, get_project_targets, get_segmenter_key
from cellqc.services.projects.templates import (
    TEMPLATES,
    create_project_from_template,
    get_template,
    replace_template_classes,
)
from cellqc.services.training.models import open_model
from cellqc.storage.model_file import load_model

parametrize_templates = pytest.mark.parametrize("template", TEMPLATES, ids=lambda template: template.name)


@parametrize_templates
def test_create_project_from_template_applies_settings(template, workspace_path):
    project = create_project_from_template(template, "Ada")
    assert project.name == template.title
    assert project.classes.list_names() == list(template.classes)
    assert get_segmenter_key(get_project_recipe(project)) == (template.segmenter_name or "")
    assert get_project_targets(project).feared == template.critical_error
    assert set(template.critical_error or ()) <= set(template.classes)
    assert not list_required_encoders(registry.get_recipe(template.demo.recipe))


@pytest.mark.parametrize(("name", "expected_bad_classes"), [("colonies", ("bad",)), ("crystallisation", ())])
def test_get_bad_classes_is_empty_only_for_screen_template(name, expected_bad_classes, workspace_path):
    assert (
        tuple(get_bad_classes(create_project_from_template(get_template(name), "Ada")))
        == expected_bad_classes
    )


def test_replace_template_classes_drops_references_to_removed_class():
    template = get_template("crystallisation-two-class")
    assert replace_template_classes(template, [*template.classes, " "]) == template
    modified_template = replace_template_classes(template, ["non-crystals", "salt"])
    assert (modified_template.classes, modified_template.critical_error, modified_template.class_aliases) == (
        ("non-crystals", "salt"),
        None,
        {},
    )


def test_replace_template_classes_keeps_alias_entered_as_class(workspace_path):
    template = get_template("crystallisation-two-class")
    project = create_project_from_template(
        replace_template_classes(template, [*template.classes, "Crystals"]), "Ada"
    )
    assert project.classes.list_names() == ["non-crystals", "crystals or leads", "Crystals"]


def test_get_template_error_lists_valid_names():
    with pytest.raises(InvalidParameterError, match="localisation"):
        get_template("crystal")


@pytest.mark.parametrize("name", ["rpe", "localisation", "crystallisation-two-class"])
def test_populate_demo_project_trains_and_grades_idempotently(name, workspace_path, monkeypatch):
    template = get_template(name)
    template = replace(template, demo=replace(template.demo, labeled_per_class=4, well_count=2))
    monkeypatch.setattr(projects, "get_template", lambda name: template)
    project = projects.get_or_create_demo_project(template, "Ada")
    batch_id = projects.populate_demo_project(project)["batch"]
    model = open_model(project, project.models.get_active())
    assert model.synthetic and model.classes == list(template.classes)
    results = project.results.list_for_batch(batch_id)
    assert len({result.file for result in results}) == 2
    assert all(result.grade and not result.in_training for result in results)

    contents_before = (
        project.samples.count_images(),
        project.labels.get_revision(),
        project.models.list_all(),
        results,
    )
    reopened_project = projects.get_or_create_demo_project(template, "Ada")
    assert (
        projects.populate_demo_project(reopened_project)["batch"] == batch_id
        and reopened_project.id == project.id
    )
    assert contents_before == (
        reopened_project.samples.count_images(),
        reopened_project.labels.get_revision(),
        reopened_project.models.list_all(),
        reopened_project.results.list_for_batch(batch_id),
    )


@pytest.mark.slow
def test_bundled_model_is_current_and_grades_most_of_demo_plate(workspace_path, tmp_path):
    projects.write_demo_images(TEMPLATES[0].demo, tmp_path / "images")
    project = create_project_from_template(TEMPLATES[0], "Ada", recipe=TEMPLATES[0].demo.recipe)
    import_images(project, paths=[tmp_path / "images" / projects.LABELED_DIRECTORY], author="Ada")
    model = load_model(get_dashboard_directory() / "models" / TEMPLATES[0].demo.model_file_name)
    graded_rows = [
        row
        for row in classify_paths(model, [tmp_path / "images" / projects.PLATE_DIRECTORY])
        if row["status"] == "graded"
    ]
    assert len(graded_rows) >= 16 and {row["grade"] for row in graded_rows} == set(TEMPLATES[0].classes)
    current_dataset = build_project_dataset(project, get_project_recipe(project))
    row_indices = [current_dataset.names.index(name) for name in model.examples.names]
    assert model.synthetic and model.targets == get_project_targets(project)
    stale_model_message = "Rebuild models/synthetic-colonies.cellqc as docs/templates.md says."
    assert model.features.blocks == current_dataset.features.blocks, stale_model_message
    assert np.abs(model.features.values - current_dataset.features.values[row_indices]).mean() < 1e-3, (
        stale_model_message
    )


def test_demo_command_marks_images_and_rejects_nonempty_directory(tmp_path):
    arguments = ["demo", "localisation", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    files = list(tmp_path.rglob("*.png"))
    assert len(files) == 2 * (3 * 6 + 12) and all(map(is_synthetic, files))
    assert "not empty" in str(CliRunner().invoke(app, arguments).exception)
