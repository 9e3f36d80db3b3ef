"""Training a model on a labeled data set."""

from typing import Any

import numpy as np

from cellqc.classification.card import ModelCard
from cellqc.classification.confounders import find_image_confounders
from cellqc.classification.cross_validation import MACHINE_LABEL_WEIGHT, cross_validate
from cellqc.classification.dataset import Dataset
from cellqc.classification.input_quality import fit_quality_thresholds
from cellqc.classification.model import Model, TrainingExamples
from cellqc.classification.review_policy import fit_review_policy
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.estimators.factory import build_estimator, fit_estimator
from cellqc.features.matrix import FeatureMatrix
from cellqc.metrics.thresholds import Aims
from cellqc.registry import Recipe


def compute_sample_weights(origins: list[str]) -> np.ndarray:
    return np.where(np.array(origins) == "machine", MACHINE_LABEL_WEIGHT, 1.0)


def fit_final_estimator(
    recipe: Recipe,
    features: FeatureMatrix,
    labels: np.ndarray,
    groups: np.ndarray,
    origins: list[str],
    seed: int,
    nuisance_shifts: np.ndarray | None = None,
) -> Any:
    estimator = build_estimator(recipe, features.blocks, seed)
    return fit_estimator(
        estimator,
        features.values,
        labels,
        groups,
        compute_sample_weights(origins),
        nuisance_shifts=nuisance_shifts,
    )


def train_model(
    dataset: Dataset,
    recipe: Recipe,
    *,
    seed: int = 0,
    fold_count: int = 5,
    targets: Aims | None = None,
    thumbnails: dict[int, bytes] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Cross-validate for the card, the calibration and the review policy, then fit on every labeled row.

    Unlabeled rows form the pool, which represents the images that the model will grade.
    """
    out_of_fold, pool_predictions = cross_validate(dataset, recipe, fold_count, seed, progress)
    dataset = dataset.select_rows(dataset.is_labeled)
    image_properties, origins = (
        [row.properties for row in dataset.rows if row.properties],
        dataset.origins.tolist(),
    )
    progress("Fitting the model", 0, 1)
    nuisance_shifts = dataset.stack_nuisance_shifts(range(len(dataset.rows)))
    estimator = fit_final_estimator(
        recipe, dataset.features, dataset.labels, dataset.groups, origins, seed, nuisance_shifts
    )
    progress("Fitting the model", 1, 1)
    scored_rows = np.flatnonzero(dataset.origins == "person")
    has_all_properties = len(image_properties) == len(dataset.rows)
    policy = fit_review_policy(
        out_of_fold, pool_predictions, dataset.classes, targets or Aims(), "machine" in origins
    )
    return Model(
        recipe=recipe,
        load_settings=dataset.load_settings,
        classes=dataset.classes,
        columns=dataset.columns,
        synthetic=any(properties.is_synthetic for properties in image_properties),
        targets=policy.targets,
        inverse_temperature=policy.inverse_temperature,
        review_policy_type=type(policy),
        quality_thresholds=fit_quality_thresholds(
            image_properties, policy.reference_predictions.distances, policy.effective_sample_size
        ),
        card=ModelCard(
            scores=out_of_fold.compute_scores(),
            fold_count=len(np.unique(out_of_fold.folds)),
            seed=seed,
            class_counts=dict(zip(dataset.classes, np.bincount(dataset.labels).tolist(), strict=True)),
            machine_label_count=origins.count("machine"),
            group_count=len(np.unique(out_of_fold.groups)),
            grouping=dataset.grouping,
            notes=dataset.notes,
            created=get_utc_timestamp(),
            image_confounders=find_image_confounders(
                [image_properties[row] for row in scored_rows], scored_rows, out_of_fold
            )
            if has_all_properties
            else [],
        ),
        examples=TrainingExamples(
            dataset.names,
            [row.properties.fingerprint if row.properties else "" for row in dataset.rows],
            origins,
        ),
        features=dataset.features,
        labels=dataset.labels,
        groups=dataset.groups,
        out_of_fold=out_of_fold,
        estimator=estimator,
        thumbnails=thumbnails or {},
        pool_predictions=pool_predictions,
    )
