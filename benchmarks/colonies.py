"""The texture segmenter's accuracy on synthetic masks and real fields, and its speed. About 40 s."""

import re
import time

import cv2
import mahotas
import numpy as np

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc.demo.synthetic.colonies import GRADES, generate_colony_field, generate_mixed_field
from cellqc.features.haralick import compute_haralick_features
from cellqc.features.measurements import measure_field
from cellqc.io.image_data import ImageData
from cellqc.papers.kavitha.thresholds import segment_by_thresholds
from cellqc.segmentation.classical.colonies import find_colonies
from cellqc.services.measurement.files import render_label_image
from tests.image_loading import load_first_field

# The segmenter was developed on seeds below 100.
SEEDS = range(50_000, 50_030)
PUBLISHED_CONFLUENCE = {"day2": (0.09, 0.23), "day3": (0.31, 0.65), "day4": (0.62, 0.92)}


def compute_colony_mask(pixels, segment=find_colonies):
    return render_label_image(segment(ImageData.from_array(pixels)), pixels.shape[:2]) > 0


def compute_iou(first_mask, second_mask):
    return float((first_mask & second_mask).sum() / max((first_mask | second_mask).sum(), 1))


def list_jpeg_files(dataset_name):
    return sorted(
        path for path in (DATA_DIRECTORY / dataset_name).rglob("*") if path.suffix.lower() == ".jpg"
    )


def measure_synthetic_accuracy():
    for feeders, target in [(False, 0.9), (True, 0.8)]:
        background = "with feeders" if feeders else "no feeders"
        fields = [
            generate_colony_field(GRADES[seed % 3], seed, colony_count=1 + seed % 4, has_feeders=feeders)
            for seed in SEEDS
        ]
        for name, segment, target_text in [
            ("texture-colonies", find_colonies, f"target {target}"),
            ("kavitha-threshold", segment_by_thresholds, ""),
        ]:
            ious = [
                compute_iou(compute_colony_mask(field.pixels, segment), field.labels > 0) for field in fields
            ]
            report_result(f"Synthetic, {background}, {name}: mean IoU", float(np.mean(ious)), target_text)
        false_positive_count = sum(
            compute_colony_mask(generate_mixed_field([], seed, has_feeders=feeders).pixels).any()
            for seed in SEEDS
        )
        report_result(
            f"Synthetic empty fields, {background}, in which a colony is found",
            false_positive_count,
            f"of {len(SEEDS)}; target 0",
        )


def measure_confluence():
    confluence_by_view = {}
    for path in list_jpeg_files("ucsd-ipsc-monolayer"):
        image = load_first_field(path)
        confluence = measure_field(image, find_colonies(image)).confluence
        confluence_by_view.setdefault(re.search(r"VIEW\d+", path.name)[0], {})[path.parent.name] = confluence
    for day, (low, high) in PUBLISHED_CONFLUENCE.items():
        confluences = [view[day] for view in confluence_by_view.values()]
        report_result(
            f"Monolayer confluence, {day}",
            f"{min(confluences):.2f}-{max(confluences):.2f}",
            f"{low}-{high}, give or take 0.1",
        )
    rising_count = sum(view["day2"] < view["day3"] < view["day4"] for view in confluence_by_view.values())
    report_result("Views whose confluence rises every day", rising_count, f"of {len(confluence_by_view)}")


def measure_robustness():
    paths = [*list_jpeg_files("allen-ipsc-colonies"), *list_jpeg_files("colony-examples-zhuang")]
    ious_by_perturbation = {}
    for path in paths + list_jpeg_files("ucsd-ipsc-monolayer")[::3]:
        gray = load_first_field(path).gray
        reference_mask = compute_colony_mask(gray)
        perturbed_masks = {
            "turned 90°": np.rot90(compute_colony_mask(np.rot90(gray)), -1),
            "dimmed to half, in 8 bits": compute_colony_mask(np.rint(gray / 2).astype(np.uint8)),
            "lit from 55% to 100% across": compute_colony_mask(
                np.rint(gray * np.linspace(0.55, 1, gray.shape[1])).astype(np.uint8)
            ),
            "with stray light from 0 to 60 levels across": compute_colony_mask(
                np.rint(0.75 * gray + np.linspace(0, 60, gray.shape[1])).astype(np.uint8)
            ),
        }
        for perturbation, mask in perturbed_masks.items():
            ious_by_perturbation.setdefault(perturbation, []).append(compute_iou(reference_mask, mask))
    for perturbation, ious in ious_by_perturbation.items():
        report_result(
            f"{len(ious)} real fields {perturbation}: mean IoU",
            float(np.mean(ious)),
            f"least {min(ious):.3f}; target 0.9",
        )


def measure_speed():
    images = [
        image
        for image in map(load_first_field, list_jpeg_files("allen-ipsc-colonies"))
        if image.shape == (1040, 1392)
    ]

    def segment_and_measure(loaded_image):
        image = ImageData(loaded_image.pixels, loaded_image.kind)
        measure_field(image, find_colonies(image))

    durations = [
        measure_min_time(lambda image=image: segment_and_measure(image), 2, time.process_time)
        for image in images
    ]
    report_result(
        "Segment and measure 1392×1040, one core: median s",
        float(np.median(durations)),
        f"most {max(durations):.3f}; target 0.3",
    )
    gray_levels = np.rint(images[0].gray).astype(np.uint8)
    cellqc_seconds = measure_min_time(lambda: compute_haralick_features(gray_levels), 7, time.process_time)
    mahotas_seconds = measure_min_time(
        lambda: mahotas.features.haralick(gray_levels, return_mean=True), 7, time.process_time
    )
    report_result(
        "Haralick, times as fast as mahotas",
        mahotas_seconds / cellqc_seconds,
        f"{cellqc_seconds * 1e3:.1f} and {mahotas_seconds * 1e3:.1f} ms; target 2",
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    measure_synthetic_accuracy()
    measure_confluence()
    measure_robustness()
    measure_speed()
