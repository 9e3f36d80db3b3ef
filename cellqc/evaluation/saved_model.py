"""Train the model that the Label page would save from a subset of labels, and evaluate its grading."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.classification.model import Model
from cellqc.classification.training import train_model
from cellqc.core.errors import InsufficientLabelsError
from cellqc.estimators import UNLABELED
from cellqc.evaluation.labeling_round import TrainingResult
from cellqc.registry import Recipe


class GradingCounts(NamedTuple):
    """The counts of images, of those graded without review, and of those graded correctly without review."""

    image_count: int
    graded_count: int
    correct_count: int


def train_simulated_model(
    pool: Dataset,
    recipe: Recipe,
    queried_rows: np.ndarray,
    check_rows: np.ndarray,
    training_result: TrainingResult | None,
    seed: int = 0,
) -> Model | None:
    """Train on the labels of `queried_rows` and the pseudo-labels in `training_result`.

    Return None if there are too few labels.
    """
    labels, row_indices = np.full(len(pool.rows), UNLABELED), np.arange(len(pool.rows))
    if training_result and not training_result.check_result.is_supervised_better:
        labels = np.where(
            np.isin(row_indices, check_rows), UNLABELED, training_result.estimator.pseudo_labels_
        )
    labels[queried_rows] = pool.labels[queried_rows]
    is_pseudo_labeled, is_check = (
        (labels != UNLABELED) & ~np.isin(row_indices, queried_rows),
        np.isin(row_indices, check_rows),
    )
    rows = [
        replace(
            row,
            origin="machine" if is_pseudo_labeled[index] else "person",
            is_random_check=bool(is_check[index]),
        )
        for index, row in enumerate(pool.rows)
    ]
    present_classes = np.unique(pool.labels[queried_rows])
    labels = np.where(labels == UNLABELED, UNLABELED, np.searchsorted(present_classes, labels))
    try:
        training_dataset = replace(
            pool, rows=rows, labels=labels, classes=[pool.classes[index] for index in present_classes]
        )
        return train_model(training_dataset, recipe, seed=seed)
    except InsufficientLabelsError:
        return None


def count_automatic_grades(model: Model | None, test_dataset: Dataset) -> GradingCounts:
    """Grade `test_dataset` by the review policy alone, without the image quality and area checks."""
    results = model.grade_vectors(test_dataset.names, test_dataset.features.values) if model else []
    is_correct = [
        result.grade == test_dataset.classes[label]
        for result, label in zip(results, test_dataset.labels, strict=False)
        if result.status == "graded"
    ]
    return GradingCounts(len(test_dataset.rows), len(is_correct), sum(is_correct))
