"""The pretrained segmenter on images outside its training data. About five minutes.

First run `python -m benchmarks.fit_map --held-out`, since a field in the shipped weights' training data is
segmented with out-of-fold weights. Name sections to run only those.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from benchmarks.fit_map import CACHE_DIRECTORY, load_out_of_fold_segmenter
from benchmarks.map_training.hard_cases import find_background_square
from benchmarks.map_training.sources import compute_texture_mask, get_folds_by_source, load_true_mask
from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.io.image_data import ImageData
from cellqc.segmentation.classical.colonies import find_colonies
from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur
from cellqc.segmentation.semantic.instances import extract_colonies
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.segmentation.semantic.result import CELL_ROLES
from tests import image_edits
from tests.image_loading import load_first_field

PATHS_BY_SOURCE = {name: list(paths) for name, paths in get_folds_by_source().items()}
PATHS_BY_SOURCE["livecell"] = sorted(DATA_DIRECTORY.glob("livecell-masks/images/*.tif"))
FOLD_BY_PATH = {path: fold for paths in get_folds_by_source().values() for path, fold in paths.items()}
PERTURBATIONS = {
    "contrast stretched": image_edits.stretch_contrast,
    "JPEG quality 40": image_edits.compress_as_jpeg,
    "half size": image_edits.halve_size,
    "double size": image_edits.double_size,
    "a scale bar": image_edits.add_scale_bar,
    "a banner": image_edits.add_banner,
}


class OutOfFoldSegmenter:
    """Segments a file, or pixels derived from it, with weights that were not trained on that file."""

    def __init__(self, cache_directory):
        self._load_segmenter = cache(lambda fold: load_out_of_fold_segmenter(fold, cache_directory))
        self._segmentation_cache = {}

    def __call__(self, path, pixels=None):
        segmenter = (
            self._load_segmenter(FOLD_BY_PATH[path]) if path in FOLD_BY_PATH else load_pretrained_segmenter()
        )
        if pixels is not None:
            return segmenter.segment(ImageData.from_array(pixels))
        if path not in self._segmentation_cache:
            self._segmentation_cache[path] = segmenter.segment(load_first_field(path))
        return self._segmentation_cache[path]


def load_pixels(path):
    return np.rint(load_first_field(path).pixels.squeeze()).astype(np.uint8)


def report_agreement(name, predicted_masks, expected_masks):
    pairs = list(zip(predicted_masks, expected_masks, strict=True))
    percent_errors = [100 * (predicted.mean() - expected.mean()) for predicted, expected in pairs]
    error_summary = f"most {np.abs(percent_errors).max():.1f}, bias {np.mean(percent_errors):+.1f}"
    report_result(f"{name}: mean points off", float(np.abs(percent_errors).mean()), error_summary)
    report_result(
        f"{name}: pooled IoU",
        float(
            sum((predicted & expected).sum() for predicted, expected in pairs)
            / sum((predicted | expected).sum() for predicted, expected in pairs)
        ),
    )


def measure_mask_accuracy(segment):
    for source in ("nist", "livecell"):
        paths = PATHS_BY_SOURCE[source]
        true_masks = [load_true_mask(path) for path in paths]
        report_agreement(
            f"{source}, map", [segment(path).get_role_mask(*CELL_ROLES) for path in paths], true_masks
        )
        report_agreement(
            f"{source}, texture finder",
            [compute_texture_mask(load_first_field(path)) for path in paths],
            true_masks,
        )
    for path in PATHS_BY_SOURCE["livecell"]:
        report_result(path.stem, segment(path).confluence, f"truly {load_true_mask(path).mean():.3f}")


def measure_colony_agreement(segment):
    for source in ("allen", "ucsd"):
        paths = PATHS_BY_SOURCE[source]
        predicted_masks = [segment(path).get_role_mask(*CELL_ROLES) for path in paths]
        report_agreement(
            f"{source}, map against texture finder",
            predicted_masks,
            [compute_texture_mask(load_first_field(path)) for path in paths],
        )
        count_ratios = [
            len(extract_colonies(image, segment(path))) / len(find_colonies(image))
            for path, image in zip(paths, map(load_first_field, paths), strict=True)
        ]
        report_result(
            f"{source}: colonies, over the texture finder's, median", float(np.median(count_ratios))
        )
    confluences = np.reshape([segment(path).confluence for path in PATHS_BY_SOURCE["ucsd"]], (3, -1))
    for day, day_confluences in enumerate(confluences, 2):
        report_result(
            f"ucsd, confluence on day {day}", f"{day_confluences.min():.2f}-{day_confluences.max():.2f}"
        )
    report_result(
        "Views whose confluence rises every day", int((np.diff(confluences, axis=0) > 0).all(axis=0).sum())
    )


def measure_extreme_confluence(segment):
    for path in PATHS_BY_SOURCE["drawn"]:
        if "afountain-09" in path.name or "75C" in path.name:
            report_result(f"Full: {path.stem}", segment(path).confluence)
        elif "rpe" in str(path):
            report_result(
                f"Middle of {path.parent.name} RPE",
                segment(path, load_pixels(path)[480:1440, 640:1920]).confluence,
            )
    background_segmentations = []
    for path in PATHS_BY_SOURCE["allen"] + PATHS_BY_SOURCE["ucsd"]:
        # Background according to the texture segmenter, with any remaining debris.
        if square := find_background_square(~compute_texture_mask(load_first_field(path)), 170):
            (top, left), side = square
            background_segmentations.append(
                segment(path, load_pixels(path)[top + 12 : top + side - 12, left + 12 : left + side - 12])
            )
    empty_segmentations = [
        segment(
            None,
            generate_culture_field(
                seed, (450, 600), confluence=0, artifact_level=seed % 4 / 3, illumination=lighting
            ).pixels,
        )
        for seed, lighting in enumerate(["phase", "brightfield", "oblique"] * 4, 50_000)
    ]
    for name, segmentations in (
        ("real crops of bare ground", background_segmentations),
        ("synthetic empty fields", empty_segmentations),
    ):
        confluences, uncertain_count = (
            [segmentation.confluence for segmentation in segmentations],
            sum(segmentation.is_uncertain for segmentation in segmentations),
        )
        false_positive_count = sum(confluence > 0.03 for confluence in confluences)
        report_result(
            f"{len(segmentations)} {name}: highest confluence",
            max(confluences),
            f"{false_positive_count} over 0.03, {uncertain_count} unsure",
        )


def measure_robustness(segment):
    rows = []
    for path in (
        PATHS_BY_SOURCE["allen"][::3]
        + PATHS_BY_SOURCE["ucsd"][::4]
        + PATHS_BY_SOURCE["drawn"]
        + PATHS_BY_SOURCE["livecell"]
    ):
        pixels = load_pixels(path)
        for name, perturb in PERTURBATIONS.items():
            perturbed_segmentation = segment(path, perturb(pixels))
            percent_change = 100 * abs(perturbed_segmentation.confluence - segment(path).confluence)
            rows.append(
                {
                    "file": path.name,
                    "change": name,
                    "points": percent_change,
                    "unsure": perturbed_segmentation.is_uncertain,
                }
            )
    table = pd.DataFrame(rows)
    for name, percent_change in table.groupby("change", sort=False).points:
        report_result(
            f"{len(percent_change)} fields, {name}: mean points moved",
            float(percent_change.mean()),
            f"most {percent_change.max():.1f}",
        )
    print(table[table.points > 5].to_string(index=False))


def measure_uncertainty_flags(segment):
    paths = [path for paths in PATHS_BY_SOURCE.values() for path in paths]
    uncertain_names = [path.name for path in paths if segment(path).is_uncertain]
    report_result(f"Unsure, of {len(paths)} real fields", len(uncertain_names), " ".join(uncertain_names))
    sampled_paths = PATHS_BY_SOURCE["allen"][::4] + PATHS_BY_SOURCE["ucsd"][::4]
    blurred_segmentations = [
        segment(path, apply_gaussian_blur(pixels := load_pixels(path), len(pixels) / 120))
        for path in sampled_paths
    ]
    report_result(
        f"Unsure, of {len(sampled_paths)} fields far out of focus",
        sum(segmentation.is_uncertain for segmentation in blurred_segmentations),
    )
    for dataset_name in ("bbbc013-gfp-controls", "embryo-grades", "virus-kylberg"):
        other_paths = sorted((DATA_DIRECTORY / dataset_name).glob("*/**/*.*"))
        other_paths = other_paths[:: len(other_paths) // 8][:8]
        report_result(
            f"Unsure, of {len(other_paths)} pictures in {dataset_name}",
            sum(segment(path).is_uncertain for path in other_paths),
        )


def _segment_colonies(pixels):
    image = ImageData.from_array(pixels)
    segmentation = load_pretrained_segmenter().segment(image)
    extract_colonies(image, segmentation)
    return segmentation


def _measure_stitched_well():
    cv2.setNumThreads(1)
    field = load_pixels(PATHS_BY_SOURCE["ucsd"][7])
    well = np.pad(field, ((0, 10_000 - 1536), (0, 10_000 - 2048), (0, 0)), mode="symmetric")
    start = time.process_time()
    confluences = _segment_colonies(well).confluence, _segment_colonies(field).confluence
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, confluences


def measure_speed(_):
    fields = [load_pixels(path) for path in PATHS_BY_SOURCE["ucsd"][::3]]
    for name, segment in (
        ("Map and outlines", _segment_colonies),
        ("Texture finder", lambda pixels: find_colonies(ImageData.from_array(pixels))),
    ):
        durations = [
            measure_min_time(lambda pixels=pixels, segment=segment: segment(pixels), 3, time.process_time)
            for pixels in fields
        ]
        report_result(
            f"{name}, 2048×1536: median processor s",
            float(np.median(durations)),
            f"most {max(durations):.2f}",
        )
    with ProcessPoolExecutor(1, get_context("forkserver")) as executor:
        seconds, peak_gb, confluences = executor.submit(_measure_stitched_well).result()
    report_result("A 100-megapixel colour well: peak GB", peak_gb, f"{seconds:.0f} s")
    report_result("Its confluence", confluences[0], f"{confluences[1]:.3f} for the field that it repeats")


SECTIONS = {
    "speed": measure_speed,
    "masks": measure_mask_accuracy,
    "colonies": measure_colony_agreement,
    "extremes": measure_extreme_confluence,
    "doubt": measure_uncertainty_flags,
    "steadiness": measure_robustness,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--cache", type=Path, default=CACHE_DIRECTORY)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    out_of_fold_segmenter = OutOfFoldSegmenter(options.cache)
    for name in options.sections:
        SECTIONS[name](out_of_fold_segmenter)
