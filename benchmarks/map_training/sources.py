"""The labeled fields that the pretrained segmenter is trained on. LIVECell is never among them.

A label is a bit mask of the classes that a pixel may have, since many pixels are only partially labeled.
`drawn.json` holds model-labelled polygons, in percent of each image's width and height.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import DATA_DIRECTORY
from cellqc.demo.synthetic import colonies, cultures
from cellqc.demo.synthetic.spread import CellMorphology
from cellqc.encoders.view import get_field_view, resize_pixels
from cellqc.io.image_data import ImageData
from cellqc.preprocessing.morphology import apply_morphology, create_disk, remove_small_objects
from cellqc.preprocessing.overlay_removal import remove_artifacts
from cellqc.segmentation.classical.colonies import find_colonies
from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur
from cellqc.segmentation.semantic.edge_refinement import VIEW_PATCH_SIZE
from tests.image_loading import load_first_field

BACKGROUND, COLONY, OTHER = 1, 2, 4
CELLS, UNKNOWN = COLONY | OTHER, BACKGROUND | COLONY | OTHER
CLASS_BITS = {"ground": BACKGROUND, "colony": COLONY, "other": OTHER, "cells": CELLS, "unknown": UNKNOWN}
FOLD_COUNT = 3
OUT_OF_DOMAIN_DATASETS = ("nuclei-masks-coelho", "pap-herlev", "marco-tiny")
POLYGON_ANNOTATIONS = json.loads(Path(__file__).with_name("drawn.json").read_text())


@dataclass(frozen=True, eq=False)
class LabeledField:
    """A training field. `scale_range` bounds the magnification at which it is sampled."""

    pixels: np.ndarray
    labels: np.ndarray
    scale_range: tuple[float, float]
    unreadable: bool = False
    defocused: bool = False


def get_folds_by_source():
    """Return the paths of each source, with the fold in which each is held out."""
    ucsd_paths = sorted(DATA_DIRECTORY.glob("ucsd-ipsc-monolayer/*/*.jpg"))
    sources = {
        "nist": sorted(DATA_DIRECTORY.glob("nist-colony-masks/images/*.tif")),
        "allen": sorted(DATA_DIRECTORY.glob("allen-ipsc-colonies/*/*.jpg")),
        "drawn": [DATA_DIRECTORY / name for name in POLYGON_ANNOTATIONS],
    }
    folds = {
        name: {path: index % FOLD_COUNT for index, path in enumerate(paths)}
        for name, paths in sources.items()
    }
    # A site in the flask is in the same fold on all three days.
    return folds | {"ucsd": {path: int(path.name.split("VIEW")[1][0]) % FOLD_COUNT for path in ucsd_paths}}


def iter_out_of_domain_fields(dataset_name, field_count=45):
    """Yield images that are not transmitted-light cultures, which the segmenter should flag as uncertain."""
    paths = sorted(
        path for path in (DATA_DIRECTORY / dataset_name).glob("*/**/*.*") if "masks" not in path.parent.name
    )
    for path in np.random.default_rng(0).choice(paths, field_count):
        image = load_first_field(path)
        scale = len(get_field_view(image, VIEW_PATCH_SIZE).gray) / image.shape[0]
        labels = np.full(image.shape, UNKNOWN, np.uint8)
        yield LabeledField(image.pixels, labels, (0.7 * scale, 1.4 * scale), unreadable=True)


def load_true_mask(path):
    return cv2.imread(str(next((path.parents[1] / "masks").glob(f"{path.stem}*"))), cv2.IMREAD_UNCHANGED) > 0


def compute_texture_mask(image):
    mask = np.zeros(image.shape, bool)
    for object_mask in find_colonies(image):
        mask[object_mask.box] |= object_mask.mask
    return mask


def load_real_field(source, path):
    image = load_first_field(path)
    cleaned_image, visible_mask = remove_artifacts(image)
    if source == "nist":
        return LabeledField(cleaned_image.pixels, _compute_nist_labels(path, image), (0.6, 2.8))
    annotation = (
        POLYGON_ANNOTATIONS[path.relative_to(DATA_DIRECTORY).as_posix()]
        if source == "drawn"
        else {"rest": "finder", "areas": []}
    )
    labels = _rasterize_annotations(image, **annotation)
    scale = len(labels) / image.shape[0]
    labels = cv2.resize(labels, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    labels[~visible_mask] = UNKNOWN
    # Large cells are also downscaled, to simulate a lower-magnification objective.
    min_scale = 0.3 if source == "drawn" and ("rpe" in str(path) or "mamaeva" in path.name) else 0.55
    return LabeledField(
        cleaned_image.pixels, labels, (min_scale * scale, (1.5 if source == "drawn" else 2.4) * scale)
    )


def _compute_nist_labels(path, image):
    """Return labels from NIST's mask. It counts single cells as background, so those are labeled unknown."""
    mask = load_true_mask(path)
    high_contrast_mask = apply_gaussian_blur(
        np.abs(image.gray - apply_gaussian_blur(image.gray, 6)), 3
    ) > 0.12 * np.median(image.gray)
    single_cell_mask = apply_morphology(
        high_contrast_mask & ~apply_morphology(mask, cv2.MORPH_DILATE, create_disk(12)),
        cv2.MORPH_DILATE,
        create_disk(4),
    )
    return np.where(mask, COLONY, np.where(single_cell_mask, UNKNOWN, BACKGROUND)).astype(np.uint8)


def _rasterize_annotations(image, rest, areas, smoothest=None):
    """Return labels from the polygons in `areas`, with the class `rest` outside them.

    `smoothest` holds two quantiles of texture energy: outside the polygons, pixels below the first are
    background, and pixels below the second may be.
    """
    gray = get_field_view(image, VIEW_PATCH_SIZE).gray
    texture_energy = apply_gaussian_blur(
        np.abs(apply_gaussian_blur(gray, 0.8) - apply_gaussian_blur(gray, 2.5)), 2.5
    )
    labels = np.full(gray.shape, CLASS_BITS.get(rest, UNKNOWN), np.uint8)
    if rest == "finder":
        texture_mask = resize_pixels(compute_texture_mask(image).astype(np.float32), gray.shape) > 0.5
        # The texture segmenter includes debris, both isolated and touching a colony.
        colony_mask = remove_small_objects(
            apply_morphology(texture_mask, cv2.MORPH_OPEN, create_disk(6)), 300
        )
        labels = np.where(colony_mask, COLONY, np.where(texture_mask, UNKNOWN, BACKGROUND)).astype(np.uint8)
        # It also misses single cells.
        outside_mask = ~apply_morphology(texture_mask, cv2.MORPH_DILATE, create_disk(7))
        labels[
            remove_small_objects(
                outside_mask & (texture_energy > 0.5 * np.median(texture_energy[colony_mask])), 250
            )
        ] = UNKNOWN
    elif smoothest:
        background_threshold, cell_threshold = np.quantile(texture_energy, smoothest)
        labels |= BACKGROUND
        labels[remove_small_objects(texture_energy < background_threshold, 60)] = BACKGROUND
        labels[remove_small_objects(texture_energy > cell_threshold, 900)] = CLASS_BITS[rest]
    for class_name, vertices in areas:
        cv2.fillPoly(
            labels,
            [np.rint(np.multiply(vertices, gray.shape[::-1]) / 100).astype(np.int32)],
            CLASS_BITS[class_name],
        )
    # These boundaries are inexact, so a pixel next to one may have the class of either side.
    return sum(cv2.dilate(labels & bit, create_disk(2)) for bit in (BACKGROUND, COLONY, OTHER))


def generate_synthetic_field(seed, shape=(336, 336)):
    rng = np.random.default_rng([seed, 1])
    scene = rng.choice(["cells", "colonies", "feeders", "empty", "graded"], p=[0.5, 0.14, 0.1, 0.14, 0.12])
    if scene == "graded":
        field = colonies.generate_colony_field(rng.choice(colonies.GRADES), seed, (450, 450))
        background_bits = OTHER | BACKGROUND if field.has_feeders else BACKGROUND
        labels = np.where(
            field.differentiated_mask, CELLS, np.where(field.labels > 0, COLONY, background_bits)
        )
        return LabeledField(field.pixels, labels.astype(np.uint8), (0.6, 1.6))
    cell_kind = _sample_cell_kind(rng)
    field = cultures.generate_culture_field(
        seed,
        shape,
        confluence=min(rng.uniform(0.05, 1.2), 1) if scene in ("colonies", "feeders") else 0,
        differentiated_fraction=rng.choice([0, rng.uniform(0, 0.7)]),
        feeder_density=rng.choice([rng.uniform(0.08, 1), rng.uniform(0.5, 2.6)])
        * (scene in ("cells", "feeders")),
        colony_spacing=rng.uniform(90, 330),
        cell_spacing=rng.uniform(5, 11),
        flat_morphology=CellMorphology(rng.uniform(12, 24), rng.uniform(1.2, 3), 0.2, rng.uniform(0.1, 0.3)),
        feeder_morphology=cell_kind,
        illumination=rng.choice(["phase", "brightfield", "oblique"], p=[0.76, 0.14, 0.1]),
        color=rng.random() < 0.2,
        artifact_level=rng.uniform(0, 1),
    )
    # A cluster of small round cells may also count as a colony.
    single_cell_bits = CELLS if cell_kind.radius < 13 and cell_kind.elongation < 2 else OTHER
    labels = np.array([0, BACKGROUND, COLONY, OTHER, single_cell_bits], np.uint8)[field.class_labels]
    return LabeledField(ImageData.from_array(field.pixels).pixels, labels, (0.75, 1.5))


def _sample_cell_kind(rng):
    radius = np.exp(rng.uniform(np.log(7), np.log(42)))
    # A cell that spreads further is thinner.
    thickness_factor = (14 / radius) ** 0.6
    return CellMorphology(
        float(radius),
        elongation=float(np.exp(rng.uniform(0, 1.4) ** 2)),
        raggedness=rng.uniform(0.05, 0.3),
        edge_thickness=float(thickness_factor * rng.uniform(0.06, 0.4)),
        body_thickness=float(thickness_factor * rng.uniform(0.25, 0.95)),
        mitotic_fraction=float(rng.choice([0.01, 0.05, 0.3], p=[0.5, 0.4, 0.1])),
    )
