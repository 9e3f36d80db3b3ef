"""Build an estimator from a recipe, and fit and score any estimator in a uniform way."""

from inspect import signature
from typing import Any

import numpy as np

from cellqc import registry
from cellqc.features.matrix import Blocks
from cellqc.registry import Part, Recipe

# Keeps the log of a zero probability finite, so that it can be calibrated.
MIN_PROBABILITY = 1e-4


def build_component(kind: registry.Kind, part: Part, blocks: Blocks | None = None, seed: int = 0) -> Any:
    """Instantiate a classifier or pipeline step, passing `blocks` and `seed` if its constructor accepts
    them.
    """
    factory, settings = registry.resolve_part(kind, part)
    optional_arguments = {"blocks": blocks, "random_state": seed}
    parameters = signature(factory).parameters
    return factory(
        **{name: value for name, value in optional_arguments.items() if name in parameters} | settings
    )


def build_estimator(recipe: Recipe, blocks: Blocks | None, seed: int = 0) -> Any:
    from sklearn.pipeline import make_pipeline

    if not recipe.steps:
        return build_component("learner", recipe.learner, blocks, seed)
    # Steps change the columns, so only the first one receives `blocks`.
    steps = [
        build_component("step", step, None if index else blocks, seed)
        for index, step in enumerate(recipe.steps)
    ]
    return make_pipeline(*steps, build_component("learner", recipe.learner, None, seed))


def accepts_nuisance_shifts(estimator: Any) -> bool:
    """Return whether `estimator.fit` takes `nuisance_shifts`. A pipeline does not, since steps change the columns."""
    return "nuisance_shifts" in signature(estimator.fit).parameters


def fit_estimator(
    estimator: Any,
    X: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    label_weights: np.ndarray | None = None,
    rows: np.ndarray | None = None,
    nuisance_shifts: np.ndarray | None = None,
) -> Any:
    """Fit `estimator`, passing `groups` and `label_weights` to each step whose `fit` accepts them.

    If `rows` is given, only those rows of `X` are used, and `y`, `groups` and `label_weights` refer to
    them.
    """
    from sklearn.utils.validation import has_fit_parameter

    optional_arguments = {"groups": groups, "label_weights": label_weights}
    steps = (
        [(f"{name}__", step) for name, step in estimator.steps]
        if hasattr(estimator, "steps")
        else [("", estimator)]
    )
    fit_params = {
        prefix + key: value
        for prefix, step in steps
        for key, value in optional_arguments.items()
        if has_fit_parameter(step, key)
    }
    if accepts_nuisance_shifts(estimator):
        fit_params["nuisance_shifts"] = nuisance_shifts
    if rows is not None and has_fit_parameter(estimator, "rows"):
        return estimator.fit(X, y, rows=rows, **fit_params)
    return estimator.fit(X if rows is None else X[rows], y, **fit_params)


def compute_class_scores(estimator: Any, X: np.ndarray, class_count: int) -> np.ndarray:
    """Return samples × classes scores from an estimator that was fitted on class indices.

    Higher is more probable. A class that was absent from training scores below all others.
    """
    if hasattr(estimator, "decision_function"):
        present_scores = estimator.decision_function(X)
        present_scores = (
            np.column_stack([-present_scores, present_scores]) if present_scores.ndim == 1 else present_scores
        )
    else:
        present_scores = np.log(np.maximum(estimator.predict_proba(X), MIN_PROBABILITY))
    return pad_absent_classes(present_scores, estimator.classes_, class_count)


def pad_absent_classes(
    present_scores: np.ndarray, present_classes: np.ndarray, class_count: int
) -> np.ndarray:
    scores = np.repeat(present_scores.min(axis=1, keepdims=True) - 1.0, class_count, axis=1)
    scores[:, present_classes] = present_scores
    return scores
