"""Contract tests that run for every registered descriptor, classifier and recipe."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tifffile
from sklearn.datasets import make_blobs

from cellqc import api, registry
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.training import train_model
from cellqc.core.errors import UnusableImageError
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.demo.synthetic.demos import generate_stained_cell_channels
from cellqc.extraction.recipes import encode_recipe, list_required_encoders, resolve_recipe
from cellqc.features.matrix import FeatureMatrix, run_descriptor
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.registry import Part, Recipe
from cellqc.segmentation.dispatch import segment_objects
from cellqc.storage.model_file import load_model, save_model


def require_encoders(recipe, request):
    for encoder in list_required_encoders(recipe):
        request.getfixturevalue("encoder")
        if not encoder.is_installed():
            pytest.skip(f"{encoder} is a large download: install it with `cellqc weights --size`")


@cache
def make_colony_pixels(seed):
    return generate_colony_field(
        ("good", "bad")[seed % 2], seed, (150, 200 - 8 * (seed % 2)), colony_count=1, has_feeders=False
    ).pixels


@cache
def make_stained_pixels(seed):
    nuclei, protein = generate_stained_cell_channels(("membrane", "diffuse")[seed % 2], seed, True)
    return np.dstack([nuclei, protein])[:200, :200]


def make_region_for_descriptor(descriptor, seed):
    if descriptor in ("compartments", "rate-histograms"):
        image = ImageData(make_stained_pixels(seed), "pair")
        return Region(image, segment_objects(image, Part("cells"))[0])
    gray = make_colony_pixels(seed)
    return Region(
        ImageData.from_array(np.dstack([gray, gray // 2, 255 - gray]) if descriptor == "colors" else gray)
    )


@pytest.mark.parametrize("name", registry.get_entries("descriptor"))
def test_descriptor_yields_finite_fixed_width_vectors_that_depend_on_image(name, request):
    require_encoders(Recipe(name, "", (Part(name),), Part("")), request)
    (first_vector, blocks), (second_vector, second_blocks) = (
        run_descriptor(make_region_for_descriptor(name, seed), Part(name)) for seed in (0, 1)
    )
    assert (
        blocks == second_blocks
        and np.isfinite([first_vector, second_vector]).all()
        and not np.array_equal(first_vector, second_vector)
    )
    for pixels in (np.zeros((40, 40), np.uint8), np.dstack([make_colony_pixels(0)[:3, :5]] * 3)):
        with suppress(UnusableImageError):
            vector, edge_case_blocks = run_descriptor(Region(ImageData.from_array(pixels)), Part(name))
            assert edge_case_blocks == blocks and np.isfinite(vector).all()


@pytest.mark.parametrize("name", registry.get_entries("learner"))
def test_classifier_fits_and_grades_identically_after_saving(name, tmp_path):
    values, labels = make_blobs(36, 4, centers=3, cluster_std=0.7, random_state=3)
    features = FeatureMatrix(values.astype(np.float32), (("a", 2), ("b", 2)))
    rows = [DatasetRow(f"row {index}", index) for index in range(36)]
    dataset = Dataset(rows, features, labels, ["x", "y", "z"], np.arange(36) // 2, columns=tuple("abcd"))
    model = train_model(dataset, Recipe(name, "", (), Part(name)), fold_count=2)
    assert model.card.scores.accuracy > 0.6
    save_model(model, tmp_path / "model")
    new_values = features.values[:9] + 0.3
    assert load_model(tmp_path / "model").grade_vectors(["n"] * 9, new_values) == model.grade_vectors(
        ["n"] * 9, new_values
    )


@pytest.mark.parametrize("recipe", registry.get_recipes().values(), ids=registry.get_recipes())
def test_recipe_trains_saves_loads_and_grades(recipe, request, workspace_path, tmp_path):
    require_encoders(recipe, request)
    assert resolve_recipe(encode_recipe(replace(recipe, title="mine"))) == replace(recipe, title="mine")
    is_two_channel = recipe.regions == Part("cells")
    for seed in range(8):
        directory = tmp_path / ("new" if seed >= 6 else f"data/{'xy'[seed % 2]}")
        directory.mkdir(parents=True, exist_ok=True)
        planes = make_stained_pixels(seed).transpose(2, 0, 1) if is_two_channel else make_colony_pixels(seed)
        tifffile.imwrite(directory / f"{seed}.tif", planes, imagej=True)
    load_settings = api.LoadSettings(nucleus="1", protein="2") if is_two_channel else api.LoadSettings()
    model = api.train(tmp_path / "data", recipe, groups="none", loading=load_settings, folds=2)
    api.save_model(model, tmp_path / "model")
    rows = api.classify(tmp_path / "model", tmp_path / "new")
    assert rows == api.classify(model, tmp_path / "new")
    assert {row["file"] for row in rows} == {"6.tif", "7.tif"}
    assert all(row["grade"] in ("x", "y") and row["p_x"] + row["p_y"] == pytest.approx(1) for row in rows)
