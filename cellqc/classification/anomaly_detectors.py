"""An anomaly detector for each class, fitted on the patches of that class's training fields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.core.errors import InsufficientLabelsError
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.features import patch_features
from cellqc.metrics.thresholds import compute_min_sample_count

if TYPE_CHECKING:
    from cellqc.anomaly.detector import AnomalyDetector

# A smaller image shows a single object, which is graded as a whole.
MIN_FIELD_SIDE_PX = 400
MAX_FIELD_COUNT, MAX_PATCH_COUNT = 30, 6000


def get_anomaly_provenance() -> dict[str, int]:
    """Return the versions of the methods, apart from the encoder, that determine which areas are
    anomalous.
    """
    from cellqc.anomaly import detector

    return {"patches": patch_features.VERSION, "unusual": detector.VERSION}


def restore_anomaly_detector(arrays: Mapping[str, Any]) -> "AnomalyDetector":
    from cellqc.anomaly.detector import AnomalyDetector

    return AnomalyDetector.from_arrays(arrays)


def can_detect_anomalies(dataset: Dataset) -> bool:
    """Return whether the samples are whole fields that are large enough to have local anomalies."""
    short_sides = [
        min(row.properties.shape) for row in dataset.rows if row.properties and not row.object_number
    ]
    return len(short_sides) == len(dataset.rows) and bool(np.median(short_sides) >= MIN_FIELD_SIDE_PX)


def fit_anomaly_detectors(
    dataset: Dataset,
    get_patch_tokens: Callable[[Sequence[int]], Iterable[FieldTokens]],
    fields_per_specimen: float = 1,
) -> dict[int, "AnomalyDetector"]:
    """Return a detector by class index, for each class with enough fields. `get_patch_tokens` takes row
    indices.

    The fields of a specimen share one false alarm rate (Bonferroni correction). A class with too few fields to
    verify that rate has a proportionally lower one, since its fields understate the variation.
    """
    from cellqc.anomaly.detector import FALSE_ALARM_RATE, MIN_FIELD_COUNT, fit_anomaly_detector

    detectors = {}
    for class_index in range(len(dataset.classes)):
        class_rows = np.flatnonzero((dataset.labels == class_index) & (dataset.origins != "machine"))
        rows = class_rows[
            np.linspace(0, len(class_rows) - 1, min(len(class_rows), MAX_FIELD_COUNT)).astype(int)
        ]
        groups = dataset.groups[rows].tolist()
        if len(set(groups)) >= MIN_FIELD_COUNT:
            sample_size_factor = min(1, len(rows) / compute_min_sample_count(FALSE_ALARM_RATE))
            # Duplicate fields count once, which may leave too few.
            with suppress(InsufficientLabelsError):
                detectors[class_index] = fit_anomaly_detector(
                    get_patch_tokens(rows.tolist()),
                    groups,
                    MAX_PATCH_COUNT,
                    sample_size_factor * FALSE_ALARM_RATE / fields_per_specimen,
                )
    return detectors
