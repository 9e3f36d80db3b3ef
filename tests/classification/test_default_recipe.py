import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc import api
from cellqc.classification.saliency import compute_saliency_map
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.encoders.base import get_default_encoder
from cellqc.encoders.tiling import TILE_SIDE_PX, create_views
from cellqc.features.embeddings import describe_embedding
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.io.synthetic_marker import save_synthetic_image
from tests.monolayers import create_monolayer_field

FIELD_SHAPE = (1024, 1024)


@given(st.integers(541, 2200), st.integers(541, 2200))
def test_tiles_cover_entire_large_field(height, width):
    views = create_views(Region(ImageData.from_array(np.zeros((height, width), np.uint8))), 4, 14)
    for axis, length in enumerate((height, width)):
        centers = np.unique([view.patch_centers[..., axis] * length for view in views])
        assert np.diff([0, *centers, length]).max() < 1.01 * TILE_SIDE_PX / 16


def test_encoder_features_are_invariant_to_exposure(encoder):
    pixels = generate_colony_field("good", 0, (200, 260)).pixels
    bright_features, dim_features = (
        describe_embedding(Region(ImageData.from_array(exposed_pixels)), encoder=get_default_encoder())[
            "mean"
        ]
        for exposed_pixels in (pixels, pixels / 16)
    )
    np.testing.assert_allclose(bright_features, dim_features, atol=0.02)


@pytest.mark.parametrize("recipe", ["default", "texture"])
@pytest.mark.slow
def test_recipe_detects_small_patch_and_saliency_locates_it(recipe, tmp_path, request):
    if recipe == "default":
        request.getfixturevalue("encoder")
    # Both classes have the same confluence, and no field is in both.
    for seed in range(24):
        name = f"{'new' if seed >= 18 else 'known'}/{seed}_{('good', 'bad')[seed % 2]}.png"
        save_synthetic_image(
            tmp_path / name, create_monolayer_field(seed, FIELD_SHAPE, has_flat_patch=bool(seed % 2)).pixels
        )
    model = api.train(tmp_path / "known", recipe)
    rows = api.classify(model, tmp_path / "new")
    if recipe == "default":
        assert [row["grade"] for row in rows] == ["good", "bad"] * 3
    assert np.mean([row["p_bad"] for row in rows[1::2]]) > max(row["p_bad"] for row in rows[::2])
    for seed in (19, 21)[: 1 + (recipe == "default")]:
        field = create_monolayer_field(seed, FIELD_SHAPE, has_flat_patch=True)
        saliency = cv2.resize(
            compute_saliency_map(model, Region(ImageData.from_array(field.pixels)), "bad"), FIELD_SHAPE
        )
        assert saliency[field.differentiated_mask].mean() > max(
            0.4, 4 * saliency[~field.differentiated_mask].mean()
        )
