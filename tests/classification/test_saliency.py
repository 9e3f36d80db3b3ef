import cv2
import numpy as np
import pytest

from cellqc import api
from cellqc.classification import saliency
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.segmentation.classical.colonies import find_colonies

FIELD_SHAPE = (400, 520)


def train_on_synthetic_colonies(directory, recipe, find=None, field_count=24):
    for seed in range(field_count):
        grade = ("good", "bad")[seed % 2]
        pixels = generate_colony_field(grade, seed, FIELD_SHAPE, has_feeders=False).pixels
        save_synthetic_image(directory / grade / f"{chr(97 + seed)}.png", pixels)
    return api.train(directory, recipe, find=find)


def compute_mean_saliency(model, seed):
    """Return the mean saliency on the differentiated patches, on the rest of the colony, and on the
    background.
    """
    field = generate_colony_field("bad", seed, FIELD_SHAPE, has_feeders=False)
    image = ImageData.from_array(field.pixels)
    region = Region(image, find_colonies(image)[0] if model.recipe.regions else None)
    box = region.object_mask.box if region.object_mask else np.s_[:, :]
    saliency_map = cv2.resize(saliency.compute_saliency_map(model, region, "bad"), region.image.shape[::-1])
    patches, colony = field.differentiated_mask[box], field.labels[box] > 0
    return [saliency_map[mask].mean() for mask in (patches, colony & ~patches, ~colony)]


@pytest.mark.parametrize(
    ("recipe", "find"), [("default", "colonies"), ("texture", "colonies"), ("texture", None)]
)
@pytest.mark.slow
def test_compute_saliency_map_highlights_differentiated_patches(recipe, find, tmp_path, request):
    if recipe == "default":
        request.getfixturevalue("encoder")
    model = train_on_synthetic_colonies(tmp_path, recipe, find, 8 if recipe == "default" else 24)
    patches, healthy, background = np.mean(
        [compute_mean_saliency(model, seed) for seed in (201, 202)], axis=0
    )
    assert patches > 1.5 * healthy
    assert patches > 3 * background


def test_compute_saliency_map_uses_coarsest_grid_when_over_time_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(saliency, "_TIME_BUDGET_SECONDS", 0)
    monkeypatch.setattr(saliency, "_MAX_SECONDS_PER_WINDOW", 0)
    region = Region(ImageData.from_array(generate_colony_field("bad", 201, FIELD_SHAPE).pixels))
    saliency_map = saliency.compute_saliency_map(
        train_on_synthetic_colonies(tmp_path, "texture", field_count=6), region, "bad"
    )
    assert (saliency_map.shape, saliency_map.max()) == ((4, 5), 1)
