import io
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cellqc import api
from cellqc.core.errors import InvalidParameterError, JobCanceledError, WeightsUnavailableError
from cellqc.demo.synthetic.cultures import CLASS_NAMES, DIFFERENTIATED, generate_culture_field
from cellqc.encoders import field_tokens
from cellqc.io.image_data import ImageData
from cellqc.registry import Part
from cellqc.segmentation.semantic.pretrained import PretrainedSegmenter, get_pretrained_encoder
from cellqc.segmentation.trainable.classes import parse_classes
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.training_patches import sample_training_patches
from cellqc.services.grading.classify import classify_batch, create_batch
from cellqc.services.grading.threshold_rule import (
    ThresholdRule,
    activate_rule,
    compute_rule_results,
    get_active_rule,
)
from cellqc.services.measurement.calibrations import apply_calibration, compute_pixel_size, save_calibration
from cellqc.services.measurement.project import (
    MeasurementService,
    export_fields_csv,
    get_outdated_image_ids,
    measure_images,
    save_segmenter_settings,
    set_colony_segmenter,
)
from cellqc.services.measurement.summary import summarize_measurements
from cellqc.services.projects.classes import rename_class
from cellqc.services.projects.templates import create_project_from_template, get_template
from cellqc.services.reporting.batch_report import measure_batch, render_batch_report
from cellqc.services.reporting.batch_table import export_batch_csv
from cellqc.services.segmenters.pixel_classifiers import activate_pixel_classifier, store_pixel_classifier
from tests.conftest import write_stripes

SHAPE = (168, 224)
DIFFERENTIATED_BY_FILE = {"clean.png": 0, "spoilt.png": 0.6}


@cache
def generate_culture(seed, fraction):
    return generate_culture_field(
        seed, SHAPE, confluence=0.55, differentiated_fraction=fraction, colony_spacing=130
    )


@pytest.fixture(scope="module")
def pixel_classifier(encoder):
    fields = [
        generate_culture(seed, fraction) for seed, fraction in enumerate(DIFFERENTIATED_BY_FILE.values())
    ]
    training_patches = [
        sample_training_patches(
            field_tokens.get_field_tokens(ImageData.from_array(field.pixels), get_pretrained_encoder()),
            field.class_labels,
        )
        for field in fields
    ]
    return fit_pixel_classifier(training_patches, parse_classes(CLASS_NAMES))


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "day").mkdir()
    for seed, (name, fraction) in enumerate(DIFFERENTIATED_BY_FILE.items()):
        Image.fromarray(generate_culture(seed, fraction).pixels).save(tmp_path / "day" / name)
    return tmp_path / "day"


@pytest.fixture
def project(workspace_path):
    return create_project_from_template(get_template("colonies"), "Ada")


@pytest.fixture
def encoder_calls(monkeypatch):
    """A list that grows by one for each field that goes through the encoder."""
    calls, encode = [], field_tokens.encode_view
    monkeypatch.setattr(field_tokens, "encode_view", lambda *args: calls.append(1) or encode(*args))
    return calls


def add_batch(project, directory, **options):
    batch = create_batch(project, directory.name, "Ada")
    classify_batch(project, batch=batch.id, paths=[directory], **options)
    return batch


def parse_csv(csv_bytes):
    return pd.read_csv(io.BytesIO(csv_bytes), index_col="file")


def test_classify_batch_measures_like_measure_fields_and_encodes_once(
    encoder, project, image_directory, encoder_calls
):
    batch = add_batch(project, image_directory)
    assert (get_outdated_image_ids(project), len(encoder_calls)) == ([], 2)
    shutil.rmtree(project.workspace_directory / "cache")
    stored_rows = [field.field_row() for field in MeasurementService(project).load_results().values()]
    assert stored_rows == [field.field_row() for field in api.measure_fields(image_directory)]
    assert [row["confluence"] for row in stored_rows] == pytest.approx([0.55, 0.55], abs=0.15)
    assert [row["differentiated"] for row in stored_rows] == [None, None]
    assert project.measurements.summarize(batch) == pytest.approx(
        summarize_measurements(project.measurements.get_by_image().values())
    )


def test_measure_fields_reports_differentiated_fractions_with_pixel_classifier(
    pixel_classifier, workspace_path, image_directory, tmp_path
):
    api.save_map(pixel_classifier, tmp_path / "lab.cellqcmap")
    fields = api.measure_fields(
        image_directory, map=tmp_path / "lab.cellqcmap", regions=tmp_path / "r", masks=tmp_path / "m"
    )
    for field, fraction in zip(fields, DIFFERENTIATED_BY_FILE.values(), strict=True):
        segmentation, masks = (
            np.asarray(Image.open(tmp_path / subdirectory / field.file)) for subdirectory in "rm"
        )
        row, cell_mask = field.field_row(), np.isin(segmentation, (2, DIFFERENTIATED))
        assert row["differentiated"] == pytest.approx(fraction, abs=0.12)
        assert row["differentiated"] == pytest.approx(
            (segmentation[cell_mask] == DIFFERENTIATED).mean(), abs=1e-3
        )
        assert row["confluence"] == pytest.approx((segmentation[segmentation > 0] > 1).mean(), abs=1e-3)
        for colony in field.object_rows():
            colony_labels = segmentation[cell_mask & (masks == colony["object"])]
            assert colony["differentiated"] == pytest.approx(
                (colony_labels == DIFFERENTIATED).mean(), abs=1e-3
            )
    with pytest.raises(InvalidParameterError):
        api.measure(image_directory, map=pixel_classifier, sensitivity=0.5)


def test_activate_rule_grades_batch_and_reports_rule_and_classifier(
    pixel_classifier, project, image_directory
):
    with pytest.raises(InvalidParameterError):
        activate_rule(project, ThresholdRule(), "Ada")
    activate_pixel_classifier(
        project, store_pixel_classifier(project, pixel_classifier, "Ada", "Ours"), "Ada"
    )
    activate_rule(project, ThresholdRule(), "Ada")
    batch = add_batch(project, image_directory)
    rename_class(project, "bad", "discard", "Ada")
    rows = parse_csv(export_batch_csv(project, batch))
    assert (rows.grade.tolist(), rows.final_grade.tolist()) == (["good", "bad"], ["good", "discard"])
    assert rows.differentiated["spoilt.png"] > 0.3
    assert "Ours, version 1" in rows.model.iloc[0] and ThresholdRule().description in rows.model.iloc[0]
    assert [final_grade.grade for final_grade in project.grades.list_latest()] == ["good", "discard"]
    assert get_active_rule(project).grades[-1] == "discard"
    assert ThresholdRule().description in render_batch_report(project, batch)
    activate_rule(project, None, "Ada")
    assert create_batch(project, "Later", "Ada").rule_id is None


@given(st.floats(0, 1))
def test_threshold_rule_defaults_to_10_and_30_percent(fraction):
    for value in (fraction, 0.1, 0.3):
        assert ThresholdRule().grade_fraction(value) == (
            "good" if value < 0.1 else "semigood" if value <= 0.3 else "bad"
        )


@pytest.mark.parametrize(
    "rule",
    [
        ThresholdRule(thresholds=(0.3, 0.1)),
        ThresholdRule(thresholds=(0, 0.3)),
        ThresholdRule(("a", "A"), (0.1,)),
        ThresholdRule(("a", "b")),
    ],
)
def test_threshold_rule_rejects_invalid_grades_or_thresholds(rule):
    with pytest.raises(InvalidParameterError):
        rule.validate()


def test_classify_batch_sends_uncertain_segmentation_to_review(
    encoder, project, image_directory, monkeypatch
):
    draw = PretrainedSegmenter.decode_logits
    monkeypatch.setattr(
        PretrainedSegmenter, "decode_logits", lambda *args: replace(draw(*args), is_uncertain=True)
    )
    batch = add_batch(project, image_directory)
    assert {
        (final_grade.state, final_grade.result.cause)
        for final_grade in project.grades.list_for_batch(batch.id)
    } == {("waiting", "unsure_map")}
    assert {field.status for field in api.measure_fields(image_directory)} == {"review"}


def test_classify_batch_without_encoder_adds_images_and_keeps_segmenter(
    project, image_directory, monkeypatch
):
    def raise_unavailable(*args, **kwargs):
        raise WeightsUnavailableError("Offline.")

    monkeypatch.setattr(type(get_pretrained_encoder()), "install", raise_unavailable)
    monkeypatch.setattr(type(get_pretrained_encoder()), "is_installed", lambda *args: False)
    batch = add_batch(project, image_directory)
    assert (project.results.count_finished_inputs(batch.id), project.measurements.get_by_image()) == (2, {})
    measure_batch(project, batch, "Ada")
    assert "clean.png" in render_batch_report(project, batch)
    for measure in (lambda: measure_images(project), lambda: api.measure(image_directory)):
        with pytest.raises(WeightsUnavailableError):
            measure()
    set_colony_segmenter(project, "texture-colonies", "Ada")
    measure_images(project)
    assert set(parse_csv(export_fields_csv(project)).settings) == {"finder texture-colonies"}


def test_save_segmenter_settings_outdates_measurements(project, image_directory):
    set_colony_segmenter(project, "texture-colonies", "Ada")
    add_batch(project, image_directory)
    csv_before = export_fields_csv(project)
    save_segmenter_settings(project, Part("texture-colonies", {"smallest": 390}), "Ada")
    assert (len(get_outdated_image_ids(project)), export_fields_csv(project)) == (2, csv_before)
    assert measure_images(project) == {"measured": 2} and measure_images(project) == {"measured": 0}
    table_after = parse_csv(export_fields_csv(project))
    assert table_after["count"].sum() == 0 and table_after.settings.str.contains("smallest 390").all()


def test_render_batch_report_and_compute_rule_results_store_no_measurements(project, image_directory):
    set_colony_segmenter(project, "texture-colonies", "Ada")
    batch = add_batch(project, image_directory)
    save_segmenter_settings(project, Part("texture-colonies", {"smallest": 10}), "Ada")
    outdated_ids = get_outdated_image_ids(project)
    assert "not measured" in render_batch_report(project, batch)
    assert (
        sorted(compute_rule_results(project, ThresholdRule(), outdated_ids)) == sorted(outdated_ids) == [1, 2]
    )
    assert get_outdated_image_ids(project) == outdated_ids
    measure_batch(project, batch, "Ada")
    assert get_outdated_image_ids(project) == []
    assert "not measured" not in render_batch_report(project, batch)


def test_classify_batch_does_not_measure_non_culture_project(workspace_path, image_directory):
    project = create_project_from_template(get_template("crystallisation"), "Ada")
    assert "confluence" not in parse_csv(export_batch_csv(project, add_batch(project, image_directory)))


def test_save_calibration_applies_to_batch_and_later_images_of_same_width(project, image_directory, tmp_path):
    set_colony_segmenter(project, "texture-colonies", "Ada")
    add_batch(project, write_stripes(tmp_path / "earlier", ("a",), 1))
    image_ids = project.results.list_image_ids(add_batch(project, image_directory).id)
    areas_px = parse_csv(export_fields_csv(project)).median_area
    for _ in range(2):
        save_calibration(project, " EVOS  4× ", compute_pixel_size(200, 100), image_ids, "Ada", SHAPE[1])
    later_directory = write_stripes(tmp_path / "later", ("b",), 1, seed=1)
    Image.fromarray(generate_culture(5, 0).pixels).save(later_directory / "next.png")
    add_batch(project, later_directory)
    rows = parse_csv(export_fields_csv(project))
    assert rows.unit.to_dict() == {"a/img0.png": "px", "b/img1000.png": "px"} | dict.fromkeys(
        [*DIFFERENTIATED_BY_FILE, "next.png"], "um"
    )
    np.testing.assert_allclose(
        rows.median_area[list(DIFFERENTIATED_BY_FILE)], areas_px[list(DIFFERENTIATED_BY_FILE)] / 4, atol=0.01
    )
    assert "EVOS 4×" in rows.settings["next.png"] and len(project.calibrations.list_current()) == 1
    apply_calibration(project, None, image_ids, "Ada")
    assert parse_csv(export_fields_csv(project)).unit[["clean.png", "next.png"]].tolist() == ["px", "um"]
    with pytest.raises(InvalidParameterError):
        compute_pixel_size(3, 100)


def test_export_batch_csv_and_report_flag_incomplete_batch(project, tmp_path):
    def cancel_after_three(stage, done_count, total_count):
        if done_count == 3:
            raise JobCanceledError

    set_colony_segmenter(project, "texture-colonies", "Ada")
    with pytest.raises(JobCanceledError):
        add_batch(project, write_stripes(tmp_path / "many", count=6), progress=cancel_after_three)
    batch = project.results.list_batches()[0]
    last_row = pd.read_csv(io.BytesIO(export_batch_csv(project, batch))).iloc[-1]
    assert last_row.status == "unfinished" and "3 of 12" in last_row.reason
    assert "3 of 12" in render_batch_report(project, batch)
