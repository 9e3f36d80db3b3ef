"""Input validation and scaling for the self-tuning classifiers."""

from typing import Any, Literal

import numpy as np
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from cellqc.core.errors import InvalidParameterError

# "once" standardizes on the training rows and reuses that during tuning, which allows the closed forms.
# "refit" standardizes again for every binary problem and inner fold, as in Joutsijoki 2016.
Scaling = Literal["once", "refit", "none"]


def validate_training_data(estimator: Any, X: Any, y: Any, groups: Any) -> tuple[np.ndarray, ...]:
    """Return float64 features, class indices and group indices, and set `estimator.classes_`."""
    X_checked, y = validate_data(estimator, X, y, dtype=np.float64)
    check_classification_targets(y)
    check_consistent_length(y, groups)
    estimator.classes_, class_indices = np.unique(y, return_inverse=True)
    if len(estimator.classes_) < 2:
        raise ValueError("The training images are all of one class; two or more are needed.")
    return X_checked, class_indices, encode_groups(groups, len(class_indices))


def validate_queries(estimator: Any, X: Any) -> np.ndarray:
    check_is_fitted(estimator)
    return validate_data(estimator, X, dtype=np.float64, reset=False)


def encode_groups(groups: Any, sample_count: int) -> np.ndarray:
    """Return group indices from 0. A single group cannot be held out, so each row then forms its own
    group.
    """
    group_indices = np.arange(sample_count) if groups is None else np.unique(groups, return_inverse=True)[1]
    return group_indices if group_indices.any() else np.arange(sample_count)


def check_choice(parameter_name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise InvalidParameterError(
            f"There is no {parameter_name} called {value!r}. Choose from: {', '.join(choices)}."
        )


def fit_scaler(X: np.ndarray, scaling: Scaling) -> Any:
    check_choice("scaling", scaling, ("once", "refit", "none"))
    return (FunctionTransformer() if scaling == "none" else StandardScaler()).fit(X)
