"""Cross-validation and fitting of the specimen classifiers, on the folds of the field classifier."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.classification.dataset import Dataset
from cellqc.classification.input_quality import fit_quality_thresholds
from cellqc.classification.predictions import Predictions, concatenate_predictions
from cellqc.classification.specimen_dataset import SpecimenDataset, SpecimenSamples
from cellqc.classification.specimen_model import (
    CalibratedClassifier,
    SpecimenModel,
    get_texture_kernel,
    predict_specimens,
)
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.features.specimen import Specimen
from cellqc.registry import Recipe

if TYPE_CHECKING:
    from cellqc.estimators.specimen_ridge import TextureKernel

# Tuning time is cubic in the row count.
MAX_TRAINING_ROWS = 1000


@dataclass(frozen=True, eq=False)
class SpecimenValidation:
    """The fitted classifiers, and the out-of-fold predictions of whichever one each specimen is given to."""

    model: SpecimenModel
    # The specimen of each row of `by_specimen`.
    specimens: list[Specimen]
    by_specimen: OutOfFoldPredictions
    # In the order of the data set's scored rows. Each image has the prediction of its specimen.
    by_image: OutOfFoldPredictions


def cross_validate_specimens(
    dataset: Dataset,
    specimen_dataset: SpecimenDataset,
    recipe: Recipe,
    field_out_of_fold: OutOfFoldPredictions,
    progress: ProgressCallback = ignore_progress,
) -> SpecimenValidation:
    """`field_out_of_fold` is the cross-validation of `dataset`, which supplies the fold of each group."""
    texture_kernel = get_texture_kernel(recipe, dataset.features.blocks)
    assert texture_kernel
    specimens, fields = specimen_dataset.specimens, specimen_dataset.fields
    progress("Testing on held-out colonies", 0, 2)
    is_tested = specimens.is_scored & ~specimens.is_lone_field
    colony_classifier = _fit_classifier(texture_kernel, specimens, is_tested, field_out_of_fold)
    progress("Testing on held-out colonies", 1, 2)
    lone_classifier = _fit_classifier(texture_kernel, fields, fields.is_scored, field_out_of_fold)
    progress("Testing on held-out colonies", 2, 2)

    scored_fields = [fields.specimens[row].layout.members[0] for row in np.flatnonzero(fields.is_scored)]
    lone_row_of_image = {image: row for row, image in enumerate(scored_fields)}
    colonies = [specimens.specimens[row] for row in np.flatnonzero(is_tested)]
    lone_fields = [specimens.specimens[row] for row in np.flatnonzero(specimens.is_scored & ~is_tested)]
    lone_rows = np.array(
        [
            next(lone_row_of_image[image] for image in specimen.layout.members if image in lone_row_of_image)
            for specimen in lone_fields
        ],
        int,
    )
    by_specimen = _concatenate_out_of_fold(
        _select_calibrated_rows(colony_classifier, np.arange(len(colonies))),
        _select_calibrated_rows(lone_classifier, lone_rows),
    )
    tested_specimens = [*colonies, *lone_fields]
    row_of_image = {
        image: row for row, specimen in enumerate(tested_specimens) for image in specimen.layout.members
    }
    scored_images = np.flatnonzero((dataset.origins == "person") & dataset.is_labeled).tolist()
    image_rows = np.array([row_of_image[image] for image in scored_images])
    lone_counts = np.bincount(lone_rows, minlength=len(scored_fields))
    return SpecimenValidation(
        SpecimenModel(
            colony_classifier,
            replace(lone_classifier, field_counts=lone_counts),
            by_specimen.scores[image_rows],
        ),
        tested_specimens,
        by_specimen,
        replace(field_out_of_fold, **by_specimen.to_arrays(image_rows)),
    )


def _fit_classifier(
    texture_kernel: "TextureKernel",
    samples: SpecimenSamples,
    is_tested: np.ndarray,
    field_out_of_fold: OutOfFoldPredictions,
) -> CalibratedClassifier:
    fold_of_group = dict(
        zip(field_out_of_fold.groups.tolist(), field_out_of_fold.folds.tolist(), strict=True)
    )
    # A group with no scored label is in every training set.
    folds = np.array([fold_of_group.get(group, -1) for group in samples.groups.tolist()])
    class_count = field_out_of_fold.scores.shape[1]

    # They import scikit-learn, which would slow the start of every command.
    from cellqc.estimators.kernel_ridge import sample_balanced_rows
    from cellqc.estimators.specimen_ridge import SpecimenRidge, compute_balanced_weights

    def fit_estimator(rows: np.ndarray) -> SpecimenRidge:
        rows = rows[sample_balanced_rows(samples.labels[rows], MAX_TRAINING_ROWS, 0)]
        labels, groups = samples.labels[rows], samples.groups[rows]
        weights = compute_balanced_weights(labels, groups, samples.field_counts[rows])
        return SpecimenRidge.fit(texture_kernel, samples.values[rows], labels, class_count, groups, weights)

    predictions = concatenate_predictions(
        [
            predict_specimens(
                fit_estimator(np.flatnonzero(folds != fold)), samples.values[is_tested & (folds == fold)]
            )
            for fold in np.unique(folds[is_tested])
        ]
    )
    out_of_fold = OutOfFoldPredictions(
        **predictions.to_arrays(np.argsort(np.argsort(folds[is_tested], kind="stable"))),
        y_true=samples.labels[is_tested],
        groups=samples.groups[is_tested],
        folds=folds[is_tested],
        is_random_check=np.zeros(is_tested.sum(), bool),
    )
    return CalibratedClassifier(
        fit_estimator(np.arange(len(folds))),
        out_of_fold,
        samples.field_counts[is_tested],
        out_of_fold.fit_inverse_temperature(),
        fit_quality_thresholds([], out_of_fold.distances).max_distance,
    )


def _select_calibrated_rows(classifier: CalibratedClassifier, rows: np.ndarray) -> OutOfFoldPredictions:
    """Return these `rows` with their scores scaled to logits, so that the two classifiers can be ranked
    together.
    """
    out_of_fold = classifier.out_of_fold
    predictions = Predictions(**out_of_fold.to_arrays(rows))
    return OutOfFoldPredictions(
        **predictions.to_arrays() | {"scores": predictions.scores * classifier.inverse_temperature},
        y_true=out_of_fold.y_true[rows],
        groups=out_of_fold.groups[rows],
        folds=out_of_fold.folds[rows],
        is_random_check=out_of_fold.is_random_check[rows],
    )


def _concatenate_out_of_fold(
    first: OutOfFoldPredictions, second: OutOfFoldPredictions
) -> OutOfFoldPredictions:
    return OutOfFoldPredictions(
        **{name: np.concatenate([array, vars(second)[name]]) for name, array in vars(first).items()}
    )
