"""A directory, its report and a project must give the same results for the same images and model."""

from dataclasses import replace

import numpy as np
import pytest

from cellqc import api
from cellqc.core.errors import WeightsUnavailableError
from cellqc.demo.synthetic.demos import generate_colony_close_up
from cellqc.demo.synthetic.drops import generate_drop_field
from cellqc.encoders.dinov2.network import Dinov2Encoder
from cellqc.io.previews import encode_jpeg
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.pipeline.graders import create_model_grader
from cellqc.registry import Part
from cellqc.segmentation.semantic.pretrained import PretrainedSegmenter
from cellqc.services.grading.classify import classify_batch, create_batch, regrade_batch
from cellqc.services.grading.config import build_batch_config, build_directory_config
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.reporting import batch_report
from cellqc.services.training.models import import_model, list_bundled_models, store_model

UNCERTAIN_FILE = "bad.png"


@pytest.fixture(scope="module")
def model_path():
    """A texture model of whole synthetic fields, which needs no download."""
    return list_bundled_models()[0]


@pytest.fixture(scope="module")
def colony_images():
    return {f"{grade}.png": generate_colony_close_up(grade, seed=7).pixels for grade in ("bad", "good")}


@pytest.fixture
def image_directory(tmp_path, colony_images):
    for name, pixels in colony_images.items():
        save_synthetic_image(tmp_path / "images" / name, pixels)
    (tmp_path / "images" / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    return tmp_path / "images"


@pytest.fixture
def one_uncertain_segmentation(encoder, monkeypatch, colony_images):
    shapes = {name: pixels.shape[:2] for name, pixels in colony_images.items()}
    assert len(set(shapes.values())) == len(shapes)
    draw = PretrainedSegmenter.decode_logits

    def draw_uncertain(segmenter, image, logits):
        return replace(draw(segmenter, image, logits), is_uncertain=image.shape == shapes[UNCERTAIN_FILE])

    monkeypatch.setattr(PretrainedSegmenter, "decode_logits", draw_uncertain)


def create_project(model_path, template="colonies"):
    project = create_project_from_template(get_template(template), "Ada")
    import_model(project, model_path, "Ada")
    return project


def summarize_results(results):
    return {
        result.file: (
            result.status,
            result.grade,
            result.confidence and round(result.confidence, 6),
            result.cause,
        )
        for result in results
    }


def run_every_route(model_path, directory, template, monkeypatch):
    """Return the results of `classify`, after asserting that every other route gives the same."""
    expected = {
        row["file"]: (row["status"], row["grade"], row["confidence"], row["cause"])
        for row in api.classify(model_path, directory)
    }
    monkeypatch.setattr(batch_report, "render_report", lambda report: report)
    report = api.report(directory, model_path)
    report_grades = [final_grade for field in report.fields for final_grade in field.final_grades]
    assert summarize_results(final_grade.result for final_grade in report_grades) == expected

    project = create_project(model_path, template)
    added_batch_id = api.add(directory, project.name)["batch"]
    regrade_batch(project, batch=create_batch(project, "Again", "Ada").id, earlier=added_batch_id)
    api.watch(directory, project.name, once=True, spot_checks=0, settle=0)
    assert len(project.results.list_batches()) == 3
    for batch in project.results.list_batches():
        final_grades = project.grades.list_for_batch(batch.id)
        assert summarize_results(final_grade.result for final_grade in final_grades) == expected
        assert {
            final_grade.result.file: (final_grade.state, final_grade.grade) for final_grade in final_grades
        } == {
            final_grade.result.file: (final_grade.state, final_grade.grade) for final_grade in report_grades
        }
    assert list(project.measurements.get_by_image().values()) == [
        field.measurements for field in report.fields if field.measurements
    ]
    return expected


@pytest.mark.parametrize("template", ["colonies", "own"])
def test_pipeline_reviews_uncertain_segmentation_on_every_route(
    one_uncertain_segmentation, workspace_path, model_path, image_directory, template, monkeypatch
):
    results = run_every_route(model_path, image_directory, template, monkeypatch)
    assert {name: (status, grade, cause) for name, (status, grade, _, cause) in results.items()} == {
        "bad.png": ("review", "bad", "unsure_map"),
        "broken.png": ("unreadable", "", ""),
        "good.png": ("graded", "good", ""),
    }


def test_pipeline_ignores_segmentation_for_model_of_other_images(
    one_uncertain_segmentation, workspace_path, model_path, image_directory, tmp_path, monkeypatch
):
    thumbnails = {seed: encode_jpeg(generate_drop_field("crystals", seed, (120, 160))) for seed in range(3)}
    api.save_model(replace(api.load_model(model_path), thumbnails=thumbnails), tmp_path / "drops.cellqc")
    results = run_every_route(tmp_path / "drops.cellqc", image_directory, "colonies", monkeypatch)
    assert results[UNCERTAIN_FILE][0] == "graded"


def test_pipeline_never_downloads_for_model_that_needs_no_encoder(
    workspace_path, model_path, image_directory, monkeypatch
):
    monkeypatch.setattr(Dinov2Encoder, "is_installed", lambda *args: False)
    monkeypatch.setattr(
        Dinov2Encoder, "install", lambda *args, **kwargs: pytest.fail("A download was started.")
    )
    results = run_every_route(model_path, image_directory, "colonies", monkeypatch)
    assert [status for status, *_ in results.values()] == ["graded", "unreadable", "graded"]
    assert "not installed" in api.report(image_directory, model_path).notices[0]
    assert "not installed" in api.batch_report().notices[0]


def test_report_without_model_requires_encoder(workspace_path, image_directory, monkeypatch):
    def fail_download(*args, **kwargs):
        raise WeightsUnavailableError("Offline.")

    monkeypatch.setattr(Dinov2Encoder, "install", fail_download)
    with pytest.raises(WeightsUnavailableError):
        api.report(image_directory)


@pytest.mark.parametrize(
    "segmenter",
    [
        None,
        Part("colonies", {"sensitivity": 0.5}),
        Part("texture-colonies"),
        Part("cells"),
        Part("subwindows"),
    ],
)
@pytest.mark.parametrize("reader_version", [1, 2])
def test_build_directory_config_measures_like_new_project(
    workspace_path, model_path, segmenter, reader_version
):
    project, model = create_project_from_template(get_template("colonies"), "Ada"), api.load_model(model_path)
    saved_model = store_model(project, model, "Model", "Ada")
    model = replace(
        model,
        recipe=replace(model.recipe, regions=segmenter),
        load_settings=replace(model.load_settings, reader_version=reader_version),
    )
    assert store_model(project, model, "Other", "Ada", activate=True) != saved_model
    project_config = build_batch_config(project, create_batch(project, "Batch", "Ada")).measurement_config
    assert build_directory_config(model).measurement_config.provenance == project_config.provenance


def test_classify_batch_checks_segmentation_after_another_model_is_activated(
    one_uncertain_segmentation, workspace_path, model_path, image_directory
):
    project, model = create_project(model_path), api.load_model(model_path)
    batch = create_batch(project, "Batch", "Ada")
    store_model(
        project, replace(model, load_settings=replace(model.load_settings, depth="max")), "Other", "Ada", True
    )
    classify_batch(project, batch=batch.id, paths=[image_directory])
    assert summarize_results(project.results.list_for_batch(batch.id))[UNCERTAIN_FILE][3] == "unsure_map"
    assert project.measurements.get_by_image() == {}


def test_table_model_grades_same_rows_on_every_route(workspace_path, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = [f"{'ab'[index % 2]},{rng.normal(5 * (index % 2))},{rng.normal()}" for index in range(20)]
    table_path, model_path = tmp_path / "features.csv", tmp_path / "table.cellqc"
    table_path.write_text("\n".join(["label,size,shape", *rows]))
    api.save_model(model := api.train(table_path), model_path)
    assert not create_model_grader(model).reads_images
    expected = [(row["file"], row["grade"]) for row in api.classify(model, table_path)]
    assert len(expected) == len(rows)

    monkeypatch.setattr(batch_report, "render_report", lambda report: report)
    assert [
        (field.name, field.final_grades[0].suggestion) for field in api.report(table_path, model_path).fields
    ] == expected
    project = create_project(model_path)
    batch = create_batch(project, "Table", "Ada")
    for _ in range(2):
        classify_batch(project, batch=batch.id, paths=[table_path])
    assert [(result.file, result.grade) for result in project.results.list_for_batch(batch.id)] == expected
