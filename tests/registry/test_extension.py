"""A new encoder or segmenter works through `cellqc.api` with only its own file and its registry entry."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from cellqc import api, registry
from cellqc.classification.saliency import compute_saliency_map
from cellqc.core.errors import IncompatibleModelError, InvalidParameterError
from cellqc.encoders.base import get_default_encoder
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.segmentation.dispatch import list_adjustable_parameters, select_semantic_segmenter
from cellqc.segmentation.semantic.result import SegmentationClass
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from tests.conftest import write_stripes
from tests.registry.contracts import assert_encoder_contract, assert_segmenter_contract
from tests.registry.toy_methods import TOKEN_WIDTH, ToyEncoder

SEGMENTER_NAMES = ["toy-threshold", "toy-tokens", "toy-semantic"]
DISC_CENTERS = [(50, 45), (140, 105)]


@pytest.fixture(autouse=True)
def toy_registry(monkeypatch, workspace_path):
    """Add `toy_entries` to the registry package, and fail on any use of the default encoder's weights."""
    monkeypatch.setattr(
        registry, "__path__", [*registry.__path__, str(Path(__file__).with_name("toy_entries"))]
    )
    encoder_type = type(get_default_encoder())
    monkeypatch.setattr(encoder_type, "is_installed", lambda self: False)
    for method_name in "install", "encode":
        monkeypatch.setattr(
            encoder_type, method_name, lambda *_, **__: pytest.fail("The default encoder ran.")
        )
    registry._load_entries.cache_clear()
    yield
    registry._load_entries.cache_clear()


def write_discs(path, radius, seed=0):
    pixels = np.random.default_rng(seed).normal(60, 3, (150, 200)).astype(np.uint8)
    for center in DISC_CENTERS:
        cv2.circle(pixels, center, radius, 200, cv2.FILLED)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def test_toy_encoder_satisfies_contract():
    assert_encoder_contract("toy")


@pytest.mark.parametrize("name", SEGMENTER_NAMES)
def test_toy_segmenter_satisfies_contract(name):
    assert_segmenter_contract(name)


def test_recipes_and_install_encoder_accept_registered_methods():
    assert {"encoder-toy", "steady-encoder-toy"} <= set(api.recipes()["descriptors"])
    assert set(SEGMENTER_NAMES) <= set(api.recipes()["finders"])
    assert api.install_encoder(size="toy").name == "toy_methods.py"


@pytest.mark.parametrize("descriptor", ["encoder-toy", "steady-encoder-toy"])
@pytest.mark.parametrize("shape", [(61, 75), (600, 850)], ids=["whole", "tiled"])
def test_features_have_width_of_registered_encoder(descriptor, shape, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, shape, np.uint8)).save(tmp_path / "noise.png")
    [row] = api.features(tmp_path / "noise.png", descriptor)
    mean_columns = [column for column in row if column.startswith(f"{descriptor}/mean_")]
    assert len(mean_columns) == ToyEncoder.layer_count * TOKEN_WIDTH


def test_model_with_registered_encoder_survives_save_and_load(stripes, tmp_path, monkeypatch):
    recipe = api.Recipe("toy", "", (api.Part("steady-encoder-toy"),), api.Part("kernel-ridge"))
    model = api.train(stripes, recipe, groups="none", folds=2)
    api.save_model(model, tmp_path / "toy.cellqc")
    new_directory = write_stripes(tmp_path / "new", count=2, seed=1)
    rows = api.classify(tmp_path / "toy.cellqc", new_directory)
    assert rows == api.classify(model, new_directory)
    assert [row["grade"] for row in rows] == ["coarse", "coarse", "fine", "fine"]
    pixels = np.asarray(Image.open(next(new_directory.glob("fine/*"))))
    assert compute_saliency_map(model, Region(ImageData.from_array(pixels)), "fine").max() == 1
    monkeypatch.setattr(ToyEncoder, "provenance", {"toy": "other weights"})
    with pytest.raises(IncompatibleModelError, match="encoder “toy”"):
        api.load_model(tmp_path / "toy.cellqc")


@pytest.mark.parametrize("name", SEGMENTER_NAMES)
def test_measure_reports_objects_of_registered_segmenter(name, tmp_path):
    rows = api.measure(write_discs(tmp_path / "discs.png", radius=20), name)
    assert [(row["x"], row["y"]) for row in rows] == [
        pytest.approx(center, abs=1.5) for center in DISC_CENTERS
    ]
    assert [row["area"] for row in rows] == pytest.approx([np.pi * 20**2] * 2, rel=0.2)


def test_measure_fields_writes_registered_semantic_segmentation(tmp_path):
    path = write_discs(tmp_path / "images" / "discs.png", radius=20)
    [field] = api.measure_fields(path, "toy-semantic", regions=tmp_path / "regions", smallest=100)
    labels = np.asarray(Image.open(tmp_path / "regions" / "discs.png"))
    assert field.field_measurements.confluence == pytest.approx(np.mean(labels == 2)) != 0
    assert not field.object_rows() and "Toy segmentation" in field.settings_description
    with pytest.raises(InvalidParameterError, match="no setting called sensitivity"):
        api.measure_fields(path, "toy-semantic", sensitivity=0.5)


@pytest.mark.parametrize("name", SEGMENTER_NAMES)
def test_model_with_registered_segmenter_grades_each_object(name, tmp_path):
    for seed in range(8):
        class_name, radius = [("small", 14), ("large", 26)][seed % 2]
        write_discs(tmp_path / "data" / class_name / f"{seed}.png", radius + seed // 2, seed)
    recipe = api.Recipe("toy", "", (api.Part("shape"),), api.Part("kernel-ridge"))
    api.save_model(
        api.train(tmp_path / "data", recipe, find=name, groups="none", folds=2), tmp_path / "model"
    )
    rows = api.classify(tmp_path / "model", write_discs(tmp_path / "new.png", radius=27, seed=9))
    assert [row["grade"] for row in rows] == ["large", "large"]


def test_pixel_classifier_replaces_only_segmenters_that_accept_one():
    pixel_classifier = fit_pixel_classifier(
        [], [SegmentationClass("ground", "ground"), SegmentationClass("colony", "colony")]
    )
    default_segmenter, toy_segmenter = api.Part(registry.DEFAULT_SEGMENTER), api.Part("toy-semantic")
    assert select_semantic_segmenter(default_segmenter, pixel_classifier) is pixel_classifier
    assert select_semantic_segmenter(toy_segmenter, pixel_classifier).title == "Toy segmentation"
    assert select_semantic_segmenter(api.Part("toy-threshold"), pixel_classifier) is None
    assert [
        parameter.name for parameter in list_adjustable_parameters(default_segmenter, pixel_classifier)
    ] == ["smallest"]
    assert [parameter.name for parameter in list_adjustable_parameters(toy_segmenter, pixel_classifier)] == [
        "threshold"
    ]


def test_registry_rejects_duplicate_name(monkeypatch):
    duplicate = replace(registry.get_segmenter("toy-tokens"), name=registry.DEFAULT_SEGMENTER)
    monkeypatch.setattr("cellqc.registry.toy.FINDERS", (duplicate,))
    registry._load_entries.cache_clear()
    with pytest.raises(ValueError, match="registered twice"):
        registry.list_segmenters()
