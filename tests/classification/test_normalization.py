"""The default recipe on edited copies of a field, and on fields with an anomalous area."""

import gc
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from cellqc import api, registry
from cellqc.core.cache import DiskCache
from cellqc.demo.synthetic.cultures import DIFFERENTIATED, generate_culture_field
from cellqc.encoders import field_tokens
from cellqc.encoders.precision import to_float16, to_float32
from cellqc.encoders.view import compute_token_grid
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.extractor import extract_image_features
from cellqc.features.matrix import run_descriptor
from cellqc.features.normalization import (
    can_rescale,
    compute_rescaling_settings,
    normalize_region,
    rescale_descriptors,
)
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, Region
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.pipeline.measurement import MeasurementConfig
from cellqc.registry import Part
from cellqc.registry.types import TrainingScale
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from tests.image_edits import add_scale_bar

DEFAULT_RECIPE = registry.get_recipe("default")
FIELD_SHAPE = (600, 800)
ONE_MICRON_RECIPE = replace(DEFAULT_RECIPE, scale=TrainingScale(1.0, FIELD_SHAPE))


def extract_vector(pixels, pixel_size_um=None):
    region = Region(ImageData.from_array(pixels, pixel_size_um))
    parts = rescale_descriptors(ONE_MICRON_RECIPE, region.field.shape, pixel_size_um)
    return np.concatenate([run_descriptor(region, part)[0] for part in parts[:2]])


@pytest.mark.slow
def test_default_features_of_edited_field_are_nearest_to_original(encoder):
    pixels, other_pixels = (generate_culture_field(seed, FIELD_SHAPE).pixels for seed in (0, 1))
    original_vector, banner_pixels = extract_vector(pixels), pixels.copy()
    banner_pixels[-40:] = 0
    edited_vectors = [
        extract_vector(cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX)),
        extract_vector(banner_pixels),
        extract_vector(cv2.resize(pixels, None, None, 2, 2, cv2.INTER_CUBIC), 0.5),
    ]
    assert np.linalg.norm(edited_vectors - original_vector, axis=1).max() < 0.8 * np.linalg.norm(
        extract_vector(other_pixels) - original_vector
    )


def test_encoder_runs_once_for_grading_and_segmentation(encoder, monkeypatch):
    calls, encode = [], field_tokens.encode_view
    monkeypatch.setattr(field_tokens, "encode_view", lambda *args: calls.append(1) or encode(*args))
    region = Region(ImageData.from_array(generate_culture_field(0, FIELD_SHAPE).pixels))
    blocks = [run_descriptor(region, part)[1] for part in DEFAULT_RECIPE.descriptors]
    field_tokens.get_field_tokens(region.field, get_pretrained_encoder())
    small = Region(region.field.crop(np.s_[:90], np.s_[:90]))
    assert len(calls) == 1 and blocks == [
        run_descriptor(small, part)[1] for part in DEFAULT_RECIPE.descriptors
    ]


@pytest.mark.parametrize("add_overlay", [np.copy, add_scale_bar])
def test_cached_image_is_freed_without_garbage_collection(encoder, tmp_path, add_overlay):
    Image.fromarray(add_overlay(generate_culture_field(1, (560, 820)).pixels)).save(tmp_path / "field.png")
    load_settings = LoadSettings()
    gc.disable()
    try:
        with CachedImage(
            ImageSource("field.png", tmp_path / "field.png"), load_settings, DiskCache(tmp_path)
        ) as cached_image:
            assert extract_image_features(cached_image, registry.get_recipe("default")).features
            assert (
                MeasurementConfig.create(Part("colonies"), load_settings)
                .measure_image(cached_image)
                .confluence
            )
            image_reference = weakref.ref(cached_image.image)
        assert image_reference() is None
    finally:
        gc.enable()


def test_normalization_removes_color_tint():
    pixels = np.random.default_rng(0).uniform(60, 220, (50, 70, 3))
    plain, tinted = (
        normalize_region(Region(ImageData.from_array(variant))).image.pixels
        for variant in (pixels, pixels * [1, 0.85, 0.75])
    )
    np.testing.assert_allclose(plain / plain.mean(), tinted / tinted.mean(), 1e-4)


def test_normalization_keeps_plain_gray_crop():
    region = Region(ImageData.from_array(np.random.default_rng(0).integers(60, 220, (41, 41), np.uint8)))
    assert normalize_region(region) is region


def test_rescaling_applies_only_to_different_pixel_size():
    assert not compute_rescaling_settings(
        ONE_MICRON_RECIPE, FIELD_SHAPE, 1.05
    ) and not compute_rescaling_settings(ONE_MICRON_RECIPE, FIELD_SHAPE, None)
    # At half the magnification, the same frame holds twice as many patches along each axis.
    rescale_settings = compute_rescaling_settings(ONE_MICRON_RECIPE, FIELD_SHAPE, 2.0)
    assert rescale_settings["grid"] == pytest.approx(2 * np.array(compute_token_grid(FIELD_SHAPE, 14)), abs=2)
    assert not can_rescale(ONE_MICRON_RECIPE, FIELD_SHAPE, 10.0)
    assert not can_rescale(
        replace(registry.get_recipe("texture"), scale=ONE_MICRON_RECIPE.scale), FIELD_SHAPE, 2.0
    )


def test_normalization_rescales_mask_with_field():
    pixels = np.full((101, 101), 50, np.uint8)
    pixels[70:, 60:] = 200
    region = normalize_region(
        Region(ImageData.from_array(pixels), ObjectMask(70, 60, np.ones((31, 41), bool))), 0.5
    )
    assert (
        region.image.shape == region.object_mask.mask.shape == (16, 20)
        and np.median(region.image.pixels) == 200
    )


@pytest.mark.parametrize("shape", [(0, 3), (1,), (4, 1), (5,), (5, 1), (3, 5, 700)])
def test_precision_conversions_match_numpy(shape):
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=shape) * 10 ** rng.uniform(-9, 4, shape)).astype(np.float32)
    for view in (floats, floats.T):
        halves = view.astype(np.float16)
        assert to_float16(view).tobytes() == halves.tobytes()
        assert to_float32(halves).tobytes() == halves.astype(np.float32).tobytes()


@pytest.mark.slow
def test_model_reviews_anomalous_field_and_returns_mask(encoder, tmp_path):
    from cellqc.extraction.extractor import iter_extracted_features
    from cellqc.io.discovery import discover_images
    from cellqc.services.inputs.image_dataset import get_feature_cache

    for seed in range(10):
        label, confluence = ("full", 0.7) if seed < 8 else ("sparse", 0.15)
        save_synthetic_image(
            tmp_path / "known" / label / f"{seed}.png",
            generate_culture_field(seed, FIELD_SHAPE, confluence=confluence).pixels,
        )
    field = generate_culture_field(20, FIELD_SHAPE, confluence=0.7, differentiated_fraction=0.06)
    save_synthetic_image(tmp_path / "new" / "patch.png", field.pixels)
    api.save_model(api.train(tmp_path / "known", allow_shortcuts=True), tmp_path / "model")
    model = api.load_model(tmp_path / "model")
    (extracted_features,) = iter_extracted_features(
        discover_images([tmp_path / "new"]), model.recipe, model.load_settings, get_feature_cache()
    )
    (result,) = model.grade_field(extracted_features)
    assert (result.status, result.cause, result.grade) == ("review", "unusual_area", "full")
    anomaly_mask = np.zeros(FIELD_SHAPE, bool)
    for object_mask in map(ObjectMask.from_bytes, result.anomaly_masks):
        anomaly_mask[object_mask.box] |= object_mask.mask
    # The foreign cells are under 5% of the field.
    assert (field.class_labels == DIFFERENTIATED)[anomaly_mask].mean() > 0.4
