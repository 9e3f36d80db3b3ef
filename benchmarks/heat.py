"""Localization accuracy and speed of saliency maps on synthetic colonies. About a minute."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.common import report_result
from cellqc import api
from cellqc.classification.saliency import compute_saliency_map
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.segmentation.classical.colonies import find_colonies

IMAGE_SHAPE = (400, 520)
# The saliency maps were developed on seeds below 1,000.
TRAINING_SEEDS, TEST_SEEDS = range(70_000, 70_024), range(71_000, 71_008)


def measure_saliency(model, seed):
    """Return the mean saliency on patches, colony and background, whether it peaks on a patch, and CPU
    seconds.
    """
    field = generate_colony_field("bad", seed, IMAGE_SHAPE, has_feeders=False)
    image = ImageData.from_array(field.pixels)
    region = Region(image, find_colonies(image)[0] if model.recipe.regions else None)
    box = region.object_mask.box if region.object_mask else np.s_[:, :]
    start = time.process_time()
    saliency = cv2.resize(compute_saliency_map(model, region, "bad"), region.image.shape[::-1])
    seconds = time.process_time() - start
    patch_mask, colony_mask = field.differentiated_mask[box], field.labels[box] > 0
    region_masks = patch_mask, colony_mask & ~patch_mask, ~colony_mask
    return *(saliency[mask].mean() for mask in region_masks), patch_mask.flat[saliency.argmax()], seconds


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        for seed in TRAINING_SEEDS:
            grade = ("good", "bad")[seed % 2]
            pixels = generate_colony_field(grade, seed, IMAGE_SHAPE, has_feeders=False).pixels
            save_synthetic_image(Path(directory, grade, f"{chr(97 + seed % 26)}.png"), pixels)
        for recipe in ("default", "texture"):
            for region_kind in (None, "colonies"):
                model = api.train(directory, recipe, find=region_kind)
                patch_saliency, colony_saliency, background_saliency, peak_hit_rate, seconds = np.mean(
                    [measure_saliency(model, test_seed) for test_seed in TEST_SEEDS], axis=0
                )
                report_result(
                    f"{recipe}, {region_kind or 'whole fields'}: heat on the patches",
                    float(patch_saliency),
                    f"rest of the colony {colony_saliency:.2f}, ground {background_saliency:.2f}, peak on a patch {peak_hit_rate:.0%}, {seconds:.1f} s",
                )
