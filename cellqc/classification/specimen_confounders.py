"""Whether the way in which colonies were photographed tells the classes apart."""

from collections.abc import Sequence

import numpy as np

from cellqc.classification.confounders import (
    ConfounderKind,
    ImageConfounder,
    compute_balanced_accuracy,
    predict_from_confounder,
    select_predictive_confounders,
)
from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.features.specimen import Specimen

# The fraction of its accuracy gain over chance that a model must keep on single fields, to show that it uses
# cell features.
_MIN_RETAINED_GAIN = 0.5


def check_sampling_confounders(
    specimens: Sequence[Specimen],
    example_rows: np.ndarray,
    out_of_fold: OutOfFoldPredictions,
    single_field_out_of_fold: OutOfFoldPredictions,
) -> tuple[float, list[ImageConfounder]]:
    """Return the balanced accuracy of the better of field count and photographed area, and any
    confounders.

    Bad colonies may really be larger. A property that predicts as well as the model is therefore a
    confounder only if the model also fails on single fields, where both properties are constant.
    `out_of_fold` has a row for each specimen.
    """
    candidates: dict[ConfounderKind, np.ndarray] = {
        "field_count": np.array([[specimen.field_count] for specimen in specimens]),
        "photographed_area": np.array([[specimen.photographed_area] for specimen in specimens]),
    }
    confounder_accuracy = max(
        compute_balanced_accuracy(out_of_fold.y_true, predict_from_confounder(values, out_of_fold))
        for values in candidates.values()
    )
    chance_accuracy = 1 / len(np.unique(out_of_fold.y_true))
    gain, single_field_gain = (
        compute_balanced_accuracy(predictions.y_true, predictions.predicted) - chance_accuracy
        for predictions in (out_of_fold, single_field_out_of_fold)
    )
    if gain > 0 and single_field_gain >= _MIN_RETAINED_GAIN * gain:
        return confounder_accuracy, []
    return confounder_accuracy, select_predictive_confounders(candidates, example_rows, out_of_fold)
