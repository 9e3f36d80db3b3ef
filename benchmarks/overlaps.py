"""Grouping by image overlap: its matches in the public datasets, and how its time scales.

Name "real" or "scale" to run one section.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.common import DATA_DIRECTORY, report_result
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE
from cellqc.registration import overlap
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.overlaps import find_overlapping_rows

DATASET_NAMES = (
    "virus-kylberg",
    "pap-herlev",
    "ucsd-ipsc-monolayer",
    "allen-ipsc-colonies",
    "nist-colony-masks/images",
)
TRUE_PAIR_COUNT = 200


def measure_public_datasets():
    for name in DATASET_NAMES:
        image_dataset = open_image_dataset(DATA_DIRECTORY / name, grouping_rule="none", keep_unlabeled=True)
        dataset = image_dataset.build_dataset(PROPERTIES_ONLY_RECIPE)
        pairs = find_overlapping_rows(dataset.rows, dataset.load_settings, image_dataset.cache)
        cross_directory_count = sum(
            Path(dataset.names[i]).parent != Path(dataset.names[j]).parent for i, j in pairs
        )
        report_result(
            f"{name}: {len(dataset.rows):,} images; pairs ({cross_directory_count} across folders)",
            len(pairs),
        )
        report_result(f"{name}: groups by pixels alone", len(set(dataset.groups)))


def generate_image(index):
    """Return a synthetic texture. In the first `TRUE_PAIR_COUNT` pairs, the odd image overlaps half of the
    even one.
    """
    specimen, shift = (index // 2 * 2, index % 2 * 64) if index < 2 * TRUE_PAIR_COUNT else (index, 0)
    texture = cv2.GaussianBlur(
        np.random.default_rng(specimen).standard_normal((128, 192), np.float32), (0, 0), 1.5
    )
    noise = np.random.default_rng([1, index]).standard_normal((128, 128), np.float32)
    return 120 + 150 * texture[:, shift : shift + 128] + 4 * noise


def measure_scaling():
    landmarks = []
    for image_count in (2_000, 20_000):
        landmarks += [
            overlap.detect_keypoints(generate_image(index)) for index in range(len(landmarks), image_count)
        ]
        start = time.process_time()
        matched_pairs = {
            (i, j)
            for i, j in overlap.find_candidate_pairs(landmarks)
            if overlap.has_overlap(
                landmarks[i], landmarks[j], lambda i=i, j=j: (generate_image(i), generate_image(j))
            )
        }
        true_pairs = {(index, index + 1) for index in range(0, 2 * TRUE_PAIR_COUNT, 2)}
        report_result(
            f"{image_count:,} synthetic images: processor seconds to search", time.process_time() - start
        )
        report_result(
            f"{image_count:,} synthetic images: planted pairs found, of {TRUE_PAIR_COUNT}",
            len(matched_pairs & true_pairs),
        )
        report_result(
            f"{image_count:,} synthetic images: other pairs joined", len(matched_pairs - true_pairs)
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with TemporaryDirectory() as temporary_directory:
        os.environ["CELLQC_WORKSPACE"] = temporary_directory
        for section_name, run_section in {"real": measure_public_datasets, "scale": measure_scaling}.items():
            if section_name in sys.argv[1:] or not sys.argv[1:]:
                run_section()
