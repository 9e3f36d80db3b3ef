"""Pixel classifiers and anomaly detection on real fields, compared with a random forest on pixel features.

Name sections to run only those: splices, livecell, unusual, speed. Every third Allen field was used to
tune the parameters, so none of those is scored.
"""

import sys
import time

import cv2
import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks import splices
from benchmarks.common import DATA_DIRECTORY, measure_min_time, report_result
from benchmarks.splices import FOREIGN
from cellqc.anomaly.detector import fit_anomaly_detector
from cellqc.encoders.field_tokens import get_field_tokens
from cellqc.io.image_data import ImageData
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder, load_pretrained_segmenter
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.training_patches import sample_training_patches
from tests.image_loading import load_first_field
from tests.map_classes import DEFAULT_CLASSES

ALLEN_PATHS = sorted(DATA_DIRECTORY.glob("allen-ipsc-colonies/*/*.jpg"))
TEST_PATHS = [path for index, path in enumerate(ALLEN_PATHS) if index % 3]
LIVECELL_PATHS = sorted(DATA_DIRECTORY.glob("livecell-masks/images/*.tif"))
# The most confluent fields of the two flat cell lines, which most resemble differentiated cells.
DONOR_PATHS = [path for path in LIVECELL_PATHS if path.name.startswith(("A172_Phase_C7_2", "SKOV3_Phase_E4"))]
SPLIT_COUNT = 3


def load_grayscale(path):
    return load_first_field(path).gray.round().astype(np.uint8)


def compute_pixel_features(pixels):
    return multiscale_basic_features(pixels, sigma_min=1, sigma_max=16, workers=1).astype(np.float32)


def fit_forest(feature_rows, class_ids):
    """Fit a random forest with the parameters of scikit-image's trainable segmentation example."""
    forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, random_state=0)
    return forest.fit(np.concatenate(feature_rows), np.concatenate(class_ids))


def predict_forest_labels(forest, features):
    return forest.predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:2])


def iter_split_predictions(fields, true_masks, classes, rng):
    """Yield each method's labels and the true masks of the test fields, for random sets of four training
    fields.

    The masks are subsampled to every third row and column, which saves most of the forest's prediction
    time.
    """
    images = [ImageData.from_array(field) for field in fields]
    annotations = [splices.simulate_annotations(true_mask, rng) for true_mask in true_masks]
    training_patches = [
        sample_training_patches(get_field_tokens(image, get_pretrained_encoder()), annotation)
        for image, annotation in zip(images, annotations, strict=True)
    ]
    feature_rows, subsampled_features, subsample = [], [], np.s_[::3, ::3]
    for field, annotation in zip(fields, annotations, strict=True):
        features = compute_pixel_features(field)
        feature_rows.append(features[annotation > 0])
        subsampled_features.append(features[subsample].copy())
    for _ in range(SPLIT_COUNT):
        train_indices, test_indices = np.split(rng.permutation(len(fields)), [4])
        pixel_classifier = fit_pixel_classifier([training_patches[i] for i in train_indices], classes)
        forest = fit_forest(
            [feature_rows[i] for i in train_indices],
            [annotations[i][annotations[i] > 0] for i in train_indices],
        )
        labels = {
            "CellQC": [pixel_classifier.segment(images[i]).labels[subsample] for i in test_indices],
            "forest": [predict_forest_labels(forest, subsampled_features[i]) for i in test_indices],
            "built-in map": [
                load_pretrained_segmenter().segment(images[i]).labels[subsample].clip(0, 2)
                for i in test_indices
            ],
        }
        yield labels, [true_masks[i][subsample] for i in test_indices]


def compute_pooled_iou(predicted, expected, class_id):
    predicted, expected = (
        np.concatenate([mask.ravel() for mask in masks]) == class_id for masks in (predicted, expected)
    )
    return (predicted & expected).sum() / (predicted | expected).sum()


def report_splits(title, splits, methods, class_id, compute_fraction):
    for method in methods:
        ious = [compute_pooled_iou(labels[method], true_masks, class_id) for labels, true_masks in splits]
        errors = [
            abs(compute_fraction(predicted_mask) - compute_fraction(true_mask))
            for labels, true_masks in splits
            for predicted_mask, true_mask in zip(labels[method], true_masks, strict=True)
        ]
        report_result(f"{title}, {method}: IoU", float(np.mean(ious)), f"draws: {np.round(ious, 2)}")
        report_result(f"{title}, {method}: points off in the share", float(100 * np.mean(errors)))


def splice_foreign_cells(field, patch, donor_index, rng):
    cells = splices.sample_foreign_cells(
        load_grayscale(DONOR_PATHS[donor_index % len(DONOR_PATHS)]), field.shape, rng
    )
    return splices.splice_cells(field, patch, cells)


def measure_spliced_fields():
    rng, fields, true_masks = np.random.default_rng(1), [], []
    for index, field in enumerate(map(load_grayscale, TEST_PATHS)):
        colony_mask = splices.compute_colony_mask(field)
        patch = splices.sample_patch_mask(colony_mask, colony_mask.mean() * rng.uniform(0.1, 0.3), rng)
        fields.append(splice_foreign_cells(field, patch, index, rng))
        true_masks.append(1 + colony_mask.view(np.uint8) + patch)
    splits = list(iter_split_predictions(fields, true_masks, DEFAULT_CLASSES[:3], rng))

    def compute_foreign_fraction(labels):
        return (labels == FOREIGN).sum() / max((labels > 1).sum(), 1)

    report_splits("Spliced cells", splits, ["CellQC", "forest"], FOREIGN, compute_foreign_fraction)


def measure_livecell():
    masks = [cv2.imread(str(path.parents[1] / "masks" / f"{path.stem}.png"), 0) for path in LIVECELL_PATHS]
    true_masks = [1 + (mask > 0).view(np.uint8) for mask in masks]
    splits = list(
        iter_split_predictions(
            list(map(load_grayscale, LIVECELL_PATHS)),
            true_masks,
            DEFAULT_CLASSES[:2],
            np.random.default_rng(2),
        )
    )
    report_splits(
        "LIVECell", splits, ["CellQC", "forest", "built-in map"], 2, lambda labels: (labels == 2).mean()
    )


def measure_anomaly_detection():
    rng = np.random.default_rng(3)
    tokens_by_path = {
        path: get_field_tokens(ImageData.from_array(load_grayscale(path)), get_pretrained_encoder())
        for path in ALLEN_PATHS
    }
    flags_by_condition = {"foreign cells on 2%": [], "own cells on 2%": [], "plain": []}
    for test_paths in TEST_PATHS[::2], TEST_PATHS[1::2]:
        anomaly_detector = fit_anomaly_detector(
            tokens for path, tokens in tokens_by_path.items() if path not in test_paths
        )
        for path in test_paths:
            field = load_grayscale(path)
            colony_mask = splices.compute_colony_mask(field)
            flags_by_condition["plain"].append(
                anomaly_detector.detect_anomalies(tokens_by_path[path]).anomalous_fraction > 0
            )
            for donor_index in range(len(DONOR_PATHS)):
                patch = splices.sample_patch_mask(colony_mask, 0.02, rng)
                foreign_image = ImageData.from_array(splice_foreign_cells(field, patch, donor_index, rng))
                anomaly_mask = anomaly_detector.detect_anomalies(
                    get_field_tokens(foreign_image, get_pretrained_encoder())
                ).to_mask()
                flags_by_condition["foreign cells on 2%"].append(anomaly_mask[patch].any())
            control_pixels = splices.splice_cells(
                field, patch, splices.sample_same_field_cells(field, colony_mask, patch, rng)
            )
            flags_by_condition["own cells on 2%"].append(
                anomaly_detector.detect_anomalies(
                    get_field_tokens(ImageData.from_array(control_pixels), get_pretrained_encoder())
                ).anomalous_fraction
                > 0
            )
    for condition, flags in flags_by_condition.items():
        report_result(f"Unusual areas, {condition}: fields flagged", f"{sum(flags)} of {len(flags)}")


def measure_speed():
    """Time the update from a finished stroke to new labels. Both methods have precomputed features of
    every field.
    """
    rng, training_patches, feature_rows, class_ids = np.random.default_rng(4), [], [], []
    for path in sorted(DATA_DIRECTORY.glob("ucsd-ipsc-monolayer/day[34]/*.jpg"))[:10]:
        image = load_first_field(path)
        true_mask = load_pretrained_segmenter().segment(image).labels.clip(0, 2)
        true_mask[splices.sample_patch_mask(true_mask == 2, 0.1, rng)] = FOREIGN
        annotations, features = (
            splices.simulate_annotations(true_mask, rng),
            compute_pixel_features(image.gray / 255),
        )
        training_patches.append(
            sample_training_patches(get_field_tokens(image, get_pretrained_encoder()), annotations)
        )
        feature_rows.append(features[annotations > 0])
        class_ids.append(annotations[annotations > 0])

    def refit_and_segment():
        training_patches[-1] = sample_training_patches(
            get_field_tokens(image, get_pretrained_encoder()), annotations
        )
        fit_pixel_classifier(training_patches, DEFAULT_CLASSES).segment(image)

    cellqc_seconds = measure_min_time(refit_and_segment, 5, time.process_time)
    forest_seconds = measure_min_time(
        lambda: predict_forest_labels(fit_forest(feature_rows, class_ids), features), 1, time.process_time
    )
    report_result("A stroke, ten fields of 2048 x 1536 painted, CellQC: processor seconds", cellqc_seconds)
    report_result(
        "The same, forest: processor seconds",
        forest_seconds,
        f"{forest_seconds / cellqc_seconds:.0f} times as long",
    )


if __name__ == "__main__":
    sections = {
        "splices": measure_spliced_fields,
        "livecell": measure_livecell,
        "unusual": measure_anomaly_detection,
        "speed": measure_speed,
    }
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for section_name in sys.argv[1:] or sections:
            sections[section_name]()
