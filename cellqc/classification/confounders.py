"""Detection of confounders: properties such as image size or brightness that predict the class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtrc

from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.extraction.cached_image import ImageProperties

ConfounderKind = Literal["size", "brightness", "marks", "field_count", "photographed_area"]
CONFOUNDER_DESCRIPTIONS: dict[ConfounderKind, str] = {
    "size": "the images' size in pixels",
    "brightness": "the images' brightness",
    "marks": "which images bear a scale bar, stamp or banner",
    "field_count": "the number of fields in each colony",
    "photographed_area": "the area that was photographed of each colony",
}
# A confounder is reported if it achieves this fraction of the model's accuracy gain over chance.
MIN_RELATIVE_GAIN = 0.85
# With fewer independent samples, one chance hit could reach that fraction, so it must equal the model.
MIN_SAMPLES_FOR_RELATIVE_GAIN = 20
# The maximum p-value of a reported confounder's accuracy against chance.
SIGNIFICANCE_LEVEL = 0.02
# A date or plate is a confounder if it covers this fraction of a class, and that class covers this fraction
# of it.
MIN_OVERLAP_FRACTION = 0.9
_MIN_OVERLAP_COUNT = 3
_MAX_EXAMPLE_COUNT = 4


@dataclass(frozen=True)
class ImageConfounder:
    """An image property that predicts the class. Both accuracies are balanced and out-of-fold."""

    kind: ConfounderKind
    accuracy: float
    model_accuracy: float
    # By class, the median of the long side in pixels, the gray level, the fraction under overlays, the field
    # count, or the area in patches.
    class_medians: list[float]
    # By class, the training rows nearest to that median, for display.
    example_rows: list[list[int]]


@dataclass(frozen=True)
class MetadataConfounder:
    """Nearly all images of `class_name`, and almost no others, have this `value` for `metadata_key`."""

    class_name: str
    metadata_key: str
    value: str


def find_image_confounders(
    image_properties: Sequence[ImageProperties], rows: np.ndarray, out_of_fold: OutOfFoldPredictions
) -> list[ImageConfounder]:
    """Test size, brightness and overlays on the folds of `out_of_fold`.

    `image_properties` and the training `rows` have an entry for each row of `out_of_fold`.
    """
    candidates: dict[ConfounderKind, np.ndarray] = {
        "size": np.array([sorted(properties.shape, reverse=True) for properties in image_properties]),
        "brightness": np.array([[properties.quality.brightness] for properties in image_properties]),
        "marks": np.array([[properties.quality.overlay_fraction] for properties in image_properties]),
    }
    return select_predictive_confounders(candidates, rows, out_of_fold)


def select_predictive_confounders(
    candidates: Mapping[ConfounderKind, np.ndarray], rows: np.ndarray, out_of_fold: OutOfFoldPredictions
) -> list[ImageConfounder]:
    """Return the `candidates` that predict the class about as well as the model.

    Each candidate is a matrix with a row for each row of `out_of_fold`.
    """
    present_classes, independent_count = (
        np.unique(out_of_fold.y_true),
        len(set(zip(out_of_fold.groups, out_of_fold.y_true, strict=True))),
    )
    min_relative_gain = MIN_RELATIVE_GAIN if independent_count >= MIN_SAMPLES_FOR_RELATIVE_GAIN else 1 - 1e-9
    chance_accuracy, model_accuracy = (
        1 / len(present_classes),
        compute_balanced_accuracy(out_of_fold.y_true, out_of_fold.predicted),
    )
    confounders = []
    for kind, values in candidates.items():
        accuracy = compute_balanced_accuracy(out_of_fold.y_true, predict_from_confounder(values, out_of_fold))
        is_significant = (
            bdtrc(round(accuracy * independent_count) - 1, independent_count, chance_accuracy)
            < SIGNIFICANCE_LEVEL
        )
        if is_significant and accuracy - chance_accuracy >= min_relative_gain * (
            model_accuracy - chance_accuracy
        ):
            class_medians, example_rows = [], []
            for class_index in range(out_of_fold.scores.shape[1]):
                class_rows = np.flatnonzero(out_of_fold.y_true == class_index)
                class_medians.append(float(np.median(values[class_rows, 0])) if len(class_rows) else 0.0)
                nearest_to_median = np.argsort(
                    np.abs(values[class_rows, 0] - class_medians[-1]), kind="stable"
                )
                example_rows.append(rows[class_rows[nearest_to_median[:_MAX_EXAMPLE_COUNT]]].tolist())
            confounders.append(ImageConfounder(kind, accuracy, model_accuracy, class_medians, example_rows))
    return confounders


def predict_from_confounder(values: np.ndarray, out_of_fold: OutOfFoldPredictions) -> np.ndarray:
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    leaf_count = len(np.unique(out_of_fold.y_true))
    tree = DecisionTreeClassifier(max_leaf_nodes=leaf_count, class_weight="balanced", random_state=0)
    return cross_val_predict(tree, values, out_of_fold.y_true, cv=PredefinedSplit(out_of_fold.folds))


def compute_balanced_accuracy(y_true: np.ndarray, predicted: np.ndarray) -> float:
    return float(
        np.mean(
            [np.mean(predicted[y_true == class_index] == class_index) for class_index in np.unique(y_true)]
        )
    )


def find_metadata_confounders(
    labels: Sequence[str], metadata: Mapping[str, Sequence[str]]
) -> list[MetadataConfounder]:
    """Return the metadata values that coincide with a class. `metadata` has each image's value by key, or
    "" if unknown.
    """
    import pandas as pd

    confounders = []
    for metadata_key, values in metadata.items():
        counts = pd.crosstab(np.array(labels), np.array(values))
        class_fractions = counts.div(counts.sum(axis=1), axis=0)
        for class_name in counts.index:
            # Select the values that are specific to this class, and report them if together they cover nearly
            # all of it.
            is_class_specific = (counts.loc[class_name] / counts.sum() >= MIN_OVERLAP_FRACTION) & (
                counts.loc[class_name] >= _MIN_OVERLAP_COUNT
            )
            is_class_specific = is_class_specific.drop("", errors="ignore")
            if (
                class_fractions.loc[class_name, is_class_specific.index[is_class_specific]].sum()
                >= MIN_OVERLAP_FRACTION
                and is_class_specific.sum() <= _MAX_EXAMPLE_COUNT
            ):
                confounders.append(
                    MetadataConfounder(
                        str(class_name), metadata_key, ", ".join(is_class_specific.index[is_class_specific])
                    )
                )
    return confounders
