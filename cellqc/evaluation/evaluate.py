"""One recipe's cross-validated scores."""

from dataclasses import asdict
from typing import Any

import numpy as np

from cellqc.classification.cross_validation import predict_out_of_fold
from cellqc.classification.dataset import Dataset
from cellqc.classification.specimen_dataset import SpecimenDataset
from cellqc.classification.specimen_validation import cross_validate_specimens
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.registry import Recipe


def evaluate_recipe(
    dataset: Dataset,
    recipe: Recipe,
    fold_count: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    specimen_dataset: SpecimenDataset | None = None,
) -> dict[str, Any]:
    """Cross-validate `recipe` and return a JSON-serializable dict. Scores are fractions.

    If `specimen_dataset` is None, each sample counts as one specimen.
    """
    out_of_fold = specimen_out_of_fold = predict_out_of_fold(dataset, recipe, fold_count, seed, progress)
    if specimen_dataset:
        validation = cross_validate_specimens(dataset, specimen_dataset, recipe, out_of_fold, progress)
        out_of_fold, specimen_out_of_fold = validation.by_image, validation.by_specimen
    scores = out_of_fold.compute_scores()
    specimen_scores = specimen_out_of_fold.compute_scores() if specimen_dataset else scores
    return asdict(scores) | {
        "tpr": dict(zip(dataset.classes, scores.tpr, strict=True)),
        "tpr_intervals": dict(zip(dataset.classes, scores.tpr_intervals, strict=True)),
        "classes": dataset.classes,
        "samples": len(out_of_fold.y_true),
        "specimens": len(specimen_out_of_fold.y_true),
        "specimen_accuracy": specimen_scores.accuracy,
        "specimen_accuracy_interval": specimen_scores.accuracy_interval,
        "groups": len(np.unique(out_of_fold.groups)),
        "grouping": dataset.grouping,
        "folds": len(np.unique(out_of_fold.folds)),
        "recipe": recipe.name,
        "seed": seed,
        "notes": dataset.notes,
    }
