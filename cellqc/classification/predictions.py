"""A fitted classifier's scores for samples, with their distances to its training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from cellqc.classification.similarity import SimilarityIndex
from cellqc.estimators.capabilities import DistanceClassifier
from cellqc.estimators.factory import compute_class_scores, pad_absent_classes

# Duplicate images have zero spacing, so each spacing is at least this fraction of the median.
_MIN_SPACING_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each array has a row for each sample."""

    scores: np.ndarray
    predicted: np.ndarray
    # The distance to the nearest training row.
    distances: np.ndarray
    # The log of the mean squared distance to the nearest training rows, divided by those rows' mean spacing.
    relative_distances: np.ndarray

    def to_arrays(self, rows: Any = np.s_[:]) -> dict[str, np.ndarray]:
        """Return the four arrays of `Predictions` by field name, indexed by `rows`."""
        return {field.name: getattr(self, field.name)[rows] for field in fields(Predictions)}


def concatenate_predictions(parts: Sequence[Predictions]) -> Predictions:
    part_arrays = [part.to_arrays() for part in parts]
    return Predictions(
        **{name: np.concatenate([arrays[name] for arrays in part_arrays]) for name in part_arrays[0]}
    )


def predict_with_distances(
    estimator: Any, values: np.ndarray, class_count: int, get_similarity: Callable[[], SimilarityIndex]
) -> Predictions:
    """Predict `values`. A kernel classifier supplies its own distances. For any other, `get_similarity` is
    called.
    """
    if not isinstance(estimator, DistanceClassifier):
        similarity_index = get_similarity()
        distances = np.hstack(
            [
                compute_neighbor_distances(chunk, similarity_index.spacings)
                for chunk in similarity_index.iter_distance_chunks(values)
            ]
        )
        return Predictions(
            compute_class_scores(estimator, values, class_count), estimator.predict(values), *distances
        )
    parts = []
    for chunk in estimator.iter_distance_chunks(values):
        present_class_scores = estimator.score_distances(chunk)
        predicted = estimator.classes_[present_class_scores.argmax(axis=1)]
        if present_class_scores.shape[1] == 2:
            present_class_scores = np.column_stack([-present_class_scores[:, 1], present_class_scores[:, 1]])
        scores = pad_absent_classes(present_class_scores, estimator.classes_, class_count)
        parts.append(Predictions(scores, predicted, *compute_neighbor_distances(chunk, estimator.spacings_)))
    return concatenate_predictions(parts)


def compute_neighbor_distances(squared_distances: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    """Return `distances` and `relative_distances`, from the samples' `squared_distances` to the training
    rows.
    """
    from cellqc.estimators.block_scaling import NEIGHBOR_COUNT

    neighbor_count = min(NEIGHBOR_COUNT, squared_distances.shape[1])
    neighbor_indices = np.argpartition(squared_distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
    neighbor_distances, min_spacing = (
        np.take_along_axis(squared_distances, neighbor_indices, 1),
        max(_MIN_SPACING_FRACTION * np.median(spacings), 1e-9),
    )
    relative_distances = np.log(
        np.maximum(neighbor_distances.mean(axis=1), min_spacing)
        / np.maximum(spacings[neighbor_indices].mean(axis=1), min_spacing)
    )
    return np.stack([np.sqrt(neighbor_distances.min(axis=1)), relative_distances])
