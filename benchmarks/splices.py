"""Real fields with real foreign cells spliced in, and simulated annotations of them."""

import cv2
import numpy as np

from cellqc.io.image_data import ImageData
from cellqc.registry import Part
from cellqc.segmentation.dispatch import segment_objects

BACKGROUND, COLONY, FOREIGN = 1, 2, 3


def compute_colony_mask(pixels):
    """Return the texture segmenter's colony mask, a ground truth independent of the pretrained segmenter."""
    colony_mask = np.zeros(pixels.shape, bool)
    for object_mask in segment_objects(ImageData.from_array(pixels), Part("texture-colonies")):
        colony_mask[object_mask.box] |= object_mask.mask
    return colony_mask


def compute_distance_transform(mask):
    return cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def sample_patch_mask(colony_mask, area_fraction, rng):
    """Return an irregular patch of `area_fraction` of the field, as far inside `colony_mask` as it fits."""
    distances, area = compute_distance_transform(colony_mask), area_fraction * colony_mask.size
    row, column = rng.choice(np.argwhere(distances >= min(np.sqrt(area / np.pi), 0.8 * distances.max())))
    rows, columns = np.indices(colony_mask.shape, np.float32)
    angles = np.arctan2(rows - row, columns - column)
    radius_factors = 1 + sum(
        0.1 * np.cos(lobe_count * angles + rng.uniform(0, 7)) for lobe_count in (2, 3, 5)
    )
    scaled_distances = np.hypot(rows - row, columns - column) / radius_factors
    return colony_mask & (
        scaled_distances <= np.quantile(scaled_distances[colony_mask], min(area / colony_mask.sum(), 1))
    )


def splice_cells(pixels, patch_mask, cells):
    """Blend `cells` into `patch_mask`, matching the replaced brightness and contrast so that neither is a
    cue.
    """
    cells = cells.astype(np.float32)
    cells = (cells - cells[patch_mask].mean()) / cells[patch_mask].std() * pixels[patch_mask].std() + pixels[
        patch_mask
    ].mean()
    alpha = cv2.GaussianBlur(patch_mask.astype(np.float32), (0, 0), 3)
    return np.clip(alpha * cells + (1 - alpha) * pixels, 0, 255).round().astype(np.uint8)


def sample_foreign_cells(donor, shape, rng):
    """Return a field of `shape` filled from `donor`, which is rotated, shifted and mirrored at its edges."""
    donor = np.rot90(donor, rng.integers(4))
    offsets = rng.integers(0, donor.shape)
    padded = np.pad(donor, list(zip(offsets, shape, strict=True)), "symmetric")
    return padded[: shape[0], : shape[1]]


def sample_same_field_cells(pixels, colony_mask, patch_mask, rng):
    """Return `pixels` rotated by 180° and shifted so that a colony's center lies under `patch_mask`."""
    distances = compute_distance_transform(colony_mask[::-1, ::-1].copy())
    source_position = rng.choice(np.argwhere(distances >= 0.9 * distances.max()))
    return np.roll(
        pixels[::-1, ::-1], np.argwhere(patch_mask).mean(axis=0).astype(int) - source_position, (0, 1)
    )


def simulate_annotations(true_mask, rng, stroke_count=3):
    """Draw `stroke_count` random-walk strokes in each class of `true_mask`, each up to a fifth of the
    field long.
    """
    annotations, side = np.zeros_like(true_mask), np.sqrt(true_mask.size)
    width = max(3, round(side / 130))
    for class_id in np.unique(true_mask[true_mask > 0]):
        interior = compute_distance_transform(true_mask == class_id) > width * 0.75
        positions = np.argwhere(interior)
        for _ in range(stroke_count * interior.any()):
            path, heading = [rng.choice(positions)], rng.uniform(0, 7)
            for _ in range(round(side / 5 / width)):
                heading += rng.normal(0, 0.25)
                next_point = (
                    (path[-1] + width * np.array([np.sin(heading), np.cos(heading)])).round().astype(int)
                )
                if (next_point >= 0).all() and (next_point < true_mask.shape).all() and interior[*next_point]:
                    path.append(next_point)
                else:
                    heading += rng.uniform(1.5, 4.5)
            cv2.polylines(annotations, [np.int32([path[0], *path])[:, ::-1]], False, int(class_id), width)
    return annotations
