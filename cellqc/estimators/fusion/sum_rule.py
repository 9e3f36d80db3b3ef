"""The sum rule: a classifier for each block, and the mean of their class probabilities."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cellqc.core.errors import LimitExceededError
from cellqc.core.parallel import map_parallel
from cellqc.estimators.fusion.members import LeastSquaresMember, SupportVectorMember
from cellqc.estimators.kernel_ridge import sample_balanced_rows
from cellqc.estimators.training_data import check_choice, encode_groups
from cellqc.features.matrix import Blocks, compute_block_slices

MEMBER_CLASSES: dict[str, Any] = {"ls-svm": LeastSquaresMember, "svm": SupportVectorMember}
# Each member solves a linear system with one equation per row.
MAX_ROWS = 10_000
INVERSE_TEMPERATURE_RANGE = (0.5, 8.0)


def get_ensemble_name(block_name: str) -> str:
    return block_name.rpartition("/")[0] or block_name


def compute_member_weights(block_names: Sequence[str]) -> np.ndarray:
    """Return a weight per block, such that all ensembles have equal weight regardless of their size."""
    ensemble_sizes = Counter(map(get_ensemble_name, block_names))
    return np.array(
        [1 / (len(ensemble_sizes) * ensemble_sizes[get_ensemble_name(name)]) for name in block_names]
    )


class SumRuleClassifier(ClassifierMixin, BaseEstimator):
    """Averages within each ensemble (blocks whose names match up to the last "/"), then across ensembles.

    `member` is "ls-svm", or "svm" as in Nanni 2016. Each member is tuned and calibrated by grouped
    cross-validation on up to `tuning_rows` training rows. `weights_` holds the weight of each block.
    """

    def __init__(
        self,
        blocks: Blocks | None = None,
        member: str = "ls-svm",
        tuning_rows: int = 500,
        random_state: int = 0,
    ) -> None:
        self.blocks = blocks
        self.member = member
        self.tuning_rows = tuning_rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> "SumRuleClassifier":
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        check_choice("member", self.member, MEMBER_CLASSES)
        if len(X) > MAX_ROWS:
            raise LimitExceededError(
                f"An ensemble learns from at most {MAX_ROWS:,} images or regions, and there are {len(X):,}. "
                "Choose the default or the texture recipe."
            )
        labels = np.unique(y, return_inverse=True)[1]
        tuning_indices = sample_balanced_rows(labels, self.tuning_rows, self.random_state)
        tuning_groups = encode_groups(
            None if groups is None else np.asarray(groups)[tuning_indices], len(tuning_indices)
        )

        def tune_member(columns: slice) -> tuple[tuple[float, ...], float, np.ndarray]:
            member_hyperparameters, scores = MEMBER_CLASSES[self.member].tune(
                X[tuning_indices, columns], labels[tuning_indices], tuning_groups, self.random_state
            )
            inverse_temperature = _fit_inverse_temperature(scores, labels[tuning_indices])
            return member_hyperparameters, inverse_temperature, softmax(inverse_temperature * scores, axis=1)

        hyperparameters, inverse_temperatures, out_of_fold_probabilities = map(
            np.array, zip(*map_parallel(tune_member, compute_block_slices(self._get_blocks())), strict=True)
        )
        weights = self._compute_weights(out_of_fold_probabilities, labels[tuning_indices])
        return self.restore(
            X, y, {"choices": hyperparameters, "sharpness": inverse_temperatures, "weights": weights}
        )

    def get_fitted_state(self) -> dict[str, np.ndarray]:
        return {
            "choices": self.hyperparameters_,
            "sharpness": self.inverse_temperatures_,
            "weights": self.weights_,
        }

    def restore(self, X: np.ndarray, y: np.ndarray, state: dict[str, np.ndarray]) -> "SumRuleClassifier":
        """Refit the members on the training data with the `state` from `get_fitted_state`, without tuning."""
        X = validate_data(self, X, dtype=np.float32)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.hyperparameters_, self.inverse_temperatures_, self.weights_ = (
            state["choices"],
            state["sharpness"],
            state["weights"],
        )
        column_slices, active_indices = (
            compute_block_slices(self._get_blocks()),
            np.flatnonzero(self.weights_).tolist(),
        )
        fitted_members = map_parallel(
            lambda index: MEMBER_CLASSES[self.member](
                X[:, column_slices[index]], labels, self.hyperparameters_[index]
            ),
            active_indices,
        )
        self.members_ = dict(zip(active_indices, fitted_members, strict=True))
        return self

    def predict_member_proba(self, X: Any) -> np.ndarray:
        """Return members × samples × classes probabilities, for the blocks with nonzero weight."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        column_slices = compute_block_slices(self._get_blocks())
        scores = [
            self.inverse_temperatures_[index] * member.compute_scores(X[:, column_slices[index]])
            for index, member in self.members_.items()
        ]
        return softmax(np.array(scores), axis=2)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.average(self.predict_member_proba(X), axis=0, weights=self.weights_[list(self.members_)])

    def predict(self, X: Any) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _get_blocks(self) -> Blocks:
        return self.blocks or (("all", self.n_features_in_),)

    def _compute_weights(self, out_of_fold_probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return compute_member_weights([name for name, _ in self._get_blocks()])


def _fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the inverse temperature that maximizes the likelihood of `labels` under out-of-fold `scores`."""

    def compute_log_loss(inverse_temperature: float) -> float:
        return -log_softmax(inverse_temperature * scores, axis=1)[np.arange(len(labels)), labels].mean()

    return minimize_scalar(compute_log_loss, bounds=INVERSE_TEMPERATURE_RANGE, options={"xatol": 0.05}).x
