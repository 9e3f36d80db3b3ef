"""Nucleus masks against Coelho's ground truth, compared with a basic scikit-image pipeline.

The segmenter was developed on the first five fields of each collection.
"""

import time

import cv2
import numpy as np
from scipy import ndimage
from skimage import feature, filters, morphology, segmentation

from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from cellqc.segmentation.classical.nuclei import label_nuclei

TARGET_F1 = {"gnf": 0.94, "ic100": 0.87}


def segment_with_otsu_watershed(stain):
    """Segment `stain` with the standard pipeline, tuned to the size of these nuclei."""
    smoothed = filters.gaussian(stain, 2)
    mask = ndimage.binary_fill_holes(smoothed > filters.threshold_otsu(smoothed))
    mask = morphology.remove_small_objects(mask, max_size=500)
    distances = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(
        distances, min_distance=40, labels=ndimage.label(mask)[0], exclude_border=False
    )
    markers = np.zeros(mask.shape, int)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distances, markers, mask=mask)


def count_matches(true_labels, predicted_labels):
    """Return (pairs with IoU above 0.5, true objects + predicted objects). No object is in two such pairs."""
    shape = int(true_labels.max()) + 1, int(predicted_labels.max()) + 1
    intersections = np.bincount(
        np.ravel_multi_index((true_labels, predicted_labels), shape).ravel(), minlength=np.prod(shape)
    )
    intersections = intersections.reshape(shape)
    true_areas, predicted_areas = intersections.sum(axis=1)[1:], intersections.sum(axis=0)[1:]
    union = true_areas[:, None] + predicted_areas - intersections[1:, 1:]
    return (2 * intersections[1:, 1:] > union).sum(), np.count_nonzero(true_areas) + np.count_nonzero(
        predicted_areas
    )


def compute_f1(counts):
    match_count, object_count = np.sum(counts, axis=0)
    return float(2 * match_count / object_count)


def iter_labeled_fields(collection_name):
    directory = DATA_DIRECTORY / "nuclei-masks-coelho"
    for path in sorted((directory / collection_name).glob("*.png")):
        true_labels = cv2.imread(directory / f"{collection_name}-masks" / path.name, cv2.IMREAD_GRAYSCALE)
        yield cv2.imread(path, cv2.IMREAD_GRAYSCALE).astype(np.float32), true_labels


def main():
    cv2.setNumThreads(1)
    for collection_name, target in TARGET_F1.items():
        examples = list(iter_labeled_fields(collection_name))
        seconds = {}
        for name, method in {"CellQC": label_nuclei, "scikit-image": segment_with_otsu_watershed}.items():
            counts = [count_matches(true_labels, method(stain)) for stain, true_labels in examples]
            durations = [
                measure_min_time(lambda stain=stain, method=method: method(stain), 2, time.process_time)
                for stain, _ in examples
            ]
            seconds[name] = float(np.mean(durations))
            is_cellqc = name == "CellQC"
            report_result(
                f"{collection_name}, {name}: object F1", compute_f1(counts), target if is_cellqc else ""
            )
            report_result(
                f"{collection_name}, {name}: seconds a field", seconds[name], "under 0.5" if is_cellqc else ""
            )
        report_result(f"{collection_name}: times faster", seconds["scikit-image"] / seconds["CellQC"], "2")


if __name__ == "__main__":
    main()
