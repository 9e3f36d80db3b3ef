"""Find duplicate images, and labels that are inconsistent with the other labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellqc.estimators.embedding import Embedding
from cellqc.estimators.ridge import LeaveOneOutRidge
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.metrics.calibration import compute_probabilities, fit_inverse_temperature
from cellqc.metrics.folds import make_grouped_folds

# A label is suspect where another class is this many times as likely.
MIN_SUSPECT_ODDS = 2.0


@dataclass(frozen=True)
class SuspectLabel:
    row: int
    suggested_class: int
    suggested_probability: float
    label_probability: float


def find_exact_duplicates(keys: Sequence[Hashable]) -> list[list[int]]:
    """Return the row indices of each key that occurs more than once."""
    rows_by_key = (
        pd.Series(range(len(keys))).groupby(pd.factorize(pd.Series(keys, dtype=object))[0]).agg(list)
    )
    return [rows for rows in rows_by_key if len(rows) > 1]


def find_conflicting_duplicates(duplicates: list[list[int]], labels: np.ndarray) -> list[list[int]]:
    return [rows for rows in duplicates if len(set(labels[rows]) - {UNLABELED}) > 1]


def find_suspect_labels(
    embedding: Embedding, labels: np.ndarray, groups: np.ndarray, seed: int = 0
) -> list[SuspectLabel]:
    """Return the suspect labels, most suspect first.

    Each label is predicted without its group. A second pass also excludes the first pass's suspects from
    training.
    """
    labeled_rows = np.flatnonzero(labels != UNLABELED)
    classes, class_indices = np.unique(labels[labeled_rows], return_inverse=True)
    if len(classes) < 2:
        return []
    kernel, targets = (
        embedding.kernel_features[labeled_rows],
        np.eye(len(classes), dtype=np.float32)[class_indices],
    )
    splits = make_grouped_folds(
        class_indices, groups[labeled_rows] if len(set(groups[labeled_rows])) >= 5 else None, 10, seed
    )
    is_trusted, is_evaluable = np.ones(len(labeled_rows), bool), np.zeros(len(labeled_rows), bool)
    scores = np.zeros_like(targets)
    for train, test in splits:
        # A class with no label outside this fold cannot be predicted, which is no evidence against its
        # labels.
        is_evaluable[test] = np.isin(class_indices[test], class_indices[train])
    if not is_evaluable.any():
        return []
    for _ in range(2):
        for train, test in splits:
            trusted_rows = train[is_trusted[train]]
            ridge = LeaveOneOutRidge(kernel[trusted_rows], np.ones(len(trusted_rows), np.float32), 0.1)
            scores[test] = kernel[test] @ ridge.solve(targets[trusted_rows])[0]
        probabilities = compute_probabilities(
            scores, fit_inverse_temperature(scores[is_evaluable], class_indices[is_evaluable])
        )
        label_probabilities = probabilities[np.arange(len(labeled_rows)), class_indices]
        is_trusted = ~is_evaluable | (probabilities.max(axis=1) < MIN_SUSPECT_ODDS * label_probabilities)
    suspicion_order = np.argsort(label_probabilities / probabilities.max(axis=1), kind="stable")
    return [
        SuspectLabel(
            int(labeled_rows[index]),
            int(classes[probabilities[index].argmax()]),
            float(probabilities[index].max()),
            float(label_probabilities[index]),
        )
        for index in suspicion_order[~is_trusted[suspicion_order]]
    ]
