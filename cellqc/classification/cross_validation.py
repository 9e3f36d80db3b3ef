"""Grouped cross-validation: each scored row is predicted by a model that was not trained on its group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.classification.predictions import Predictions, concatenate_predictions, predict_with_distances
from cellqc.classification.similarity import SimilarityIndex
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.estimators import UNLABELED
from cellqc.estimators.factory import build_estimator, fit_estimator
from cellqc.metrics.calibration import fit_inverse_temperature
from cellqc.metrics.classification import ClassificationScores, score_predictions
from cellqc.metrics.folds import make_grouped_folds
from cellqc.metrics.score_curves import normalize_scores
from cellqc.registry import Recipe

MACHINE_LABEL_WEIGHT = 0.2
# A smaller unlabeled pool is uninformative, and a larger one only adds time.
MIN_POOL_SIZE, MAX_POOL_SIZE = 20, 1500
# Each fold refits the embedding, so it uses fewer landmarks than a labeling round.
_LANDMARK_COUNT = 600

# Takes the training rows and the test rows, and returns the predictions for the test rows.
FoldPredictor = Callable[[np.ndarray, np.ndarray], Predictions]


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions(Predictions):
    """Out-of-fold predictions for the rows that a person labeled without accepting a suggestion."""

    y_true: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    # True for the rows that were drawn at random.
    is_random_check: np.ndarray

    def fit_inverse_temperature(self) -> float:
        return fit_inverse_temperature(self.scores, self.y_true)

    def compute_scores(self) -> ClassificationScores:
        return score_predictions(self.y_true, normalize_scores(self.scores), self.groups, self.predicted)


def predict_out_of_fold(
    dataset: Dataset,
    recipe: Recipe,
    fold_count: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> OutOfFoldPredictions:
    """Return the out-of-fold predictions for human labels. See `cross_validate`."""
    return cross_validate(dataset, recipe, fold_count, seed, progress)[0]


def cross_validate(
    dataset: Dataset,
    recipe: Recipe,
    fold_count: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> tuple[OutOfFoldPredictions, Predictions | None]:
    """Return the out-of-fold predictions for human labels, and those for the pool of rows with no human
    label.

    Stored machine labels were derived from the labels under test, so each fold recomputes them.
    """
    dataset.validate_for_scoring()
    origins, values, blocks = dataset.origins, dataset.features.values, dataset.features.blocks
    labels = np.where(origins == "machine", UNLABELED, dataset.labels)
    uses_self_training = bool((origins == "machine").any())

    def predict_fold(train_rows: np.ndarray, test_rows: np.ndarray) -> Predictions:
        train_labels = labels[train_rows]
        if uses_self_training and (train_labels == UNLABELED).any():
            train_labels = _add_pseudo_labels(recipe, dataset, train_rows, train_labels, seed)
        train_rows, train_labels = (
            train_rows[train_labels != UNLABELED],
            train_labels[train_labels != UNLABELED],
        )
        sample_weights = np.where(labels[train_rows] == UNLABELED, MACHINE_LABEL_WEIGHT, 1)
        estimator = build_estimator(recipe, blocks, seed)
        fit_estimator(
            estimator,
            values,
            train_labels,
            dataset.groups[train_rows],
            sample_weights,
            train_rows,
            dataset.stack_nuisance_shifts(train_rows),
        )
        return predict_with_distances(
            estimator,
            values[test_rows],
            len(dataset.classes),
            lambda: SimilarityIndex(values[train_rows], blocks, recipe),
        )

    is_scored = (origins == "person") & dataset.is_labeled
    is_random_check = np.array([row.is_random_check for row in dataset.rows])
    return run_folds(
        predict_fold, labels, dataset.groups, is_scored, is_random_check, fold_count, seed, progress
    )


def run_folds(
    predict_fold: FoldPredictor,
    labels: np.ndarray,
    groups: np.ndarray,
    is_scored: np.ndarray,
    is_random_check: np.ndarray,
    fold_count: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    max_pool_size: int = MAX_POOL_SIZE,
) -> tuple[OutOfFoldPredictions, Predictions | None]:
    """Predict the `is_scored` rows and a random sample of the unlabeled rows, each in the fold of its
    group.
    """
    rng = np.random.default_rng(seed)
    pool_rows = rng.permutation(np.flatnonzero(labels == UNLABELED))[:max_pool_size]
    is_in_pool = np.isin(np.arange(len(labels)), pool_rows if len(pool_rows) >= MIN_POOL_SIZE else [])
    splits = make_grouped_folds(labels[is_scored], groups[is_scored], fold_count, seed)
    group_of_row = np.unique(groups, return_inverse=True)[1]
    fold_of_group = rng.permutation(group_of_row.max() + 1) % len(splits)
    # A group that has accepted labels but no scored label is in every training set.
    fold_of_group[group_of_row[labels != UNLABELED]] = -1
    for fold, (_, test_indices) in enumerate(splits):
        fold_of_group[group_of_row[is_scored][test_indices]] = fold
    fold_of_row, test_rows, fold_predictions = fold_of_group[group_of_row], [], []
    for fold in range(len(splits)):
        progress("Testing on held-out images", fold, len(splits))
        test_rows.append(np.flatnonzero((fold_of_row == fold) & (is_scored | is_in_pool)))
        fold_predictions.append(
            predict_fold(
                np.flatnonzero((fold_of_row != fold) & ((labels != UNLABELED) | is_in_pool)), test_rows[-1]
            )
        )
    progress("Testing on held-out images", len(splits), len(splits))
    rows, predictions = np.concatenate(test_rows), concatenate_predictions(fold_predictions)
    order = np.argsort(rows)
    out_of_fold = OutOfFoldPredictions(
        **predictions.to_arrays(order[is_scored[rows[order]]]),
        y_true=labels[is_scored],
        groups=groups[is_scored],
        folds=fold_of_row[is_scored],
        is_random_check=is_random_check[is_scored],
    )
    return out_of_fold, Predictions(**predictions.to_arrays(is_in_pool[rows])) if is_in_pool[
        rows
    ].any() else None


def _add_pseudo_labels(
    recipe: Recipe, dataset: Dataset, rows: np.ndarray, labels: np.ndarray, seed: int
) -> np.ndarray:
    """Return the `labels` of `rows`, with the pseudo-labels that a labeling round would add."""
    from cellqc.estimators.balanced import add_pseudo_labels
    from cellqc.estimators.embedding import create_embedder

    embedder = create_embedder(recipe, dataset.features.blocks, seed).set_params(landmarks=_LANDMARK_COUNT)
    return add_pseudo_labels(embedder.fit_transform(dataset.features.values[rows]), labels)
