"""The optional capabilities of a classifier, which it declares by implementing a protocol.

Optional inputs are declared as in scikit-learn, by parameter name: `blocks` and `random_state` in the
constructor, and `groups`, `label_weights` and `rows` in `fit`. `factory` passes those that are accepted.
"""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np


@runtime_checkable
class RestorableClassifier(Protocol):
    """A classifier whose fitted state is stored in a model file. Others are refitted on loading."""

    def get_fitted_state(self) -> dict[str, np.ndarray]: ...

    def restore(self, X: np.ndarray, y: np.ndarray, state: dict[str, np.ndarray]) -> Any:
        """Restore the fit from the training data and the `state` from `get_fitted_state`."""


@runtime_checkable
class DistanceClassifier(Protocol):
    """A classifier that scores samples by their distances to training rows, which novelty detection
    reuses.
    """

    classes_: np.ndarray
    # For each training row, the mean squared distance to its nearest neighbors.
    spacings_: np.ndarray

    def iter_distance_chunks(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """Yield samples × training rows squared distances, in consecutive chunks of samples."""

    def score_distances(self, distances: np.ndarray, /) -> np.ndarray:
        """Return samples × `classes_` scores for one chunk of `distances`."""
