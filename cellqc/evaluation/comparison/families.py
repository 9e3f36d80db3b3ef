"""Families of classifiers that are evaluated together because they share expensive computations.

LS-SVMs with the same kernel share its decompositions, k-NNs with the same metric share their neighbors,
and ensembles share their common members. Any other classifier forms a family of one. Every family returns
the same results as fitting its estimators separately.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import thread_time
from typing import Any

import numpy as np
from sklearn.base import clone

from cellqc.estimators.factory import MIN_PROBABILITY, compute_class_scores, fit_estimator, pad_absent_classes
from cellqc.estimators.fusion.sum_rule import SumRuleClassifier, compute_member_weights
from cellqc.estimators.lssvm.classifier import LSSVM
from cellqc.estimators.lssvm.kernels import Kernel, PairwiseMatrices
from cellqc.estimators.lssvm.search import check_row_count, run_nested_leave_one_out, tune_hyperparameters
from cellqc.estimators.neighbors import (
    K_GRID,
    TunedKNeighborsClassifier,
    compute_vote_fractions,
    find_neighbors,
    select_best_k,
)
from cellqc.estimators.training_data import encode_groups, fit_scaler
from cellqc.features.matrix import compute_block_slices

# Maps a member's split and features to its test probabilities and its CPU seconds per row.
MemberCache = dict[Hashable, tuple[np.ndarray, float]]


@dataclass(frozen=True, eq=False)
class SplitResult:
    """One classifier's output on the test rows of one split."""

    scores: np.ndarray
    predicted: np.ndarray
    settings: dict[str, Any] = field(default_factory=dict)
    # CPU time to predict one row, if it was measured.
    seconds: float | None = None


@dataclass(frozen=True, eq=False)
class TrainingData:
    X: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    class_count: int

    def encode_labels_and_groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the classes present, and the labels and groups as contiguous indices from 0."""
        present_classes, labels = np.unique(self.labels, return_inverse=True)
        return present_classes, labels, encode_groups(self.groups, len(labels))

    def make_result(
        self, present_scores: np.ndarray, settings: dict[str, Any], seconds: float | None = None
    ) -> SplitResult:
        """Build a result over all classes from the scores of the classes present in training."""
        scores = pad_absent_classes(present_scores, np.unique(self.labels), self.class_count)
        return SplitResult(scores, scores.argmax(axis=1), settings, seconds)


class EstimatorFamily:
    """A family of one arbitrary estimator, which is refitted for each split."""

    def __init__(self, estimators: Sequence[Any]) -> None:
        self.estimators = estimators

    def fit_and_predict(self, training_data: TrainingData, queries: np.ndarray) -> list[SplitResult]:
        (estimator,) = self.estimators
        fitted = fit_estimator(clone(estimator), training_data.X, training_data.labels, training_data.groups)
        start = thread_time()
        scores = compute_class_scores(fitted, queries, training_data.class_count)
        seconds = (thread_time() - start) / len(queries)
        return [SplitResult(scores, fitted.predict(queries), getattr(fitted, "best_params_", {}), seconds)]


class ClosedFormFamily(EstimatorFamily):
    def _scale(self, training_data: TrainingData, *query_matrices: np.ndarray) -> np.ndarray:
        X = np.concatenate([training_data.X, *query_matrices], dtype=np.float64)
        return fit_scaler(X[: len(training_data.X)], self.estimators[0].scaling).transform(X)

    def run_leave_one_out(self, training_data: TrainingData) -> list[list[SplitResult]]:
        """Return estimators × groups results of nested leave-one-out, with the scaler fitted once."""
        raise NotImplementedError


class SharedKernelFamily(ClosedFormFamily):
    @property
    def _kernel(self) -> Kernel:
        return Kernel(self.estimators[0].kernel, self.estimators[0].degree)

    def fit_and_predict(self, training_data: TrainingData, queries: np.ndarray) -> list[SplitResult]:
        present_classes, labels, groups = training_data.encode_labels_and_groups()
        check_row_count(len(labels))
        scaled = self._scale(training_data, queries)
        X_train, schemes = (
            scaled[: len(labels)],
            [estimator.build_scheme(present_classes) for estimator in self.estimators],
        )
        search_results = tune_hyperparameters(
            PairwiseMatrices(scaled, X_train), labels, groups, self._kernel, schemes
        )
        start, pairwise = thread_time(), PairwiseMatrices(scaled[len(labels) :], X_train)
        self._kernel.list_candidates()[0].compute_matrix(pairwise)
        seconds = (thread_time() - start) / len(queries)
        return [
            training_data.make_result(search_result.scores, search_result.get_best_params(), seconds)
            for search_result in search_results
        ]

    def run_leave_one_out(self, training_data: TrainingData) -> list[list[SplitResult]]:
        present_classes, labels, groups = training_data.encode_labels_and_groups()
        order = np.argsort(groups, kind="stable")
        X_train, schemes = (
            self._scale(training_data)[order],
            [estimator.build_scheme(present_classes) for estimator in self.estimators],
        )
        search_results = run_nested_leave_one_out(
            PairwiseMatrices(X_train, X_train), labels[order], groups[order], self._kernel, schemes
        )
        group_masks = [groups[order] == group for group in range(groups.max() + 1)]
        return [
            [
                training_data.make_result(
                    search_result.scores[group_mask], search_result.get_best_params(group)
                )
                for group, group_mask in enumerate(group_masks)
            ]
            for search_result in search_results
        ]


class SharedNeighborsFamily(ClosedFormFamily):
    def fit_and_predict(self, training_data: TrainingData, queries: np.ndarray) -> list[SplitResult]:
        present_classes, labels, groups = training_data.encode_labels_and_groups()
        scaled, metric = self._scale(training_data, queries), self.estimators[0].metric
        X_train = scaled[: len(labels)]
        inner_neighbors = find_neighbors(X_train, X_train, metric, K_GRID[-1], groups)
        start = thread_time()
        outer_neighbors = find_neighbors(scaled[len(labels) :], X_train, metric, K_GRID[-1])
        seconds, split_results = (thread_time() - start) / len(queries), []
        for estimator in self.estimators:
            k = select_best_k(
                compute_vote_fractions(
                    inner_neighbors, labels, len(present_classes), estimator.weights, K_GRID
                ),
                labels,
            )
            probabilities = compute_vote_fractions(
                outer_neighbors, labels, len(present_classes), estimator.weights, [k]
            )[0]
            split_results.append(
                training_data.make_result(_compute_log_probabilities(probabilities), {"k": k}, seconds)
            )
        return split_results

    def run_leave_one_out(self, training_data: TrainingData) -> list[list[SplitResult]]:
        present_classes, labels, groups = training_data.encode_labels_and_groups()
        X_train, max_group_size = self._scale(training_data), np.bincount(groups).max()
        neighbors = find_neighbors(
            X_train, X_train, self.estimators[0].metric, K_GRID[-1] + max_group_size, groups
        )

        def predict_held_out(is_held_out: np.ndarray, weights: str) -> SplitResult:
            probabilities = compute_vote_fractions(
                neighbors, labels, len(present_classes), weights, K_GRID, is_held_out
            )
            k = select_best_k(probabilities[:, ~is_held_out], labels[~is_held_out])
            return training_data.make_result(
                _compute_log_probabilities(probabilities[K_GRID.index(k), is_held_out]), {"k": k}
            )

        return [
            [predict_held_out(groups == group, estimator.weights) for group in range(groups.max() + 1)]
            for estimator in self.estimators
        ]


class SharedMembersFamily(EstimatorFamily):
    """An ensemble whose members are fitted once per comparison, however many ensembles contain them."""

    def __init__(self, estimators: Sequence[Any], member_cache: MemberCache) -> None:
        self.estimators, self.member_cache = estimators, member_cache

    def fit_and_predict(self, training_data: TrainingData, queries: np.ndarray) -> list[SplitResult]:
        (ensemble,) = self.estimators
        blocks = ensemble.blocks or (("all", queries.shape[1]),)
        member = clone(ensemble).set_params(blocks=None)
        split_key = repr(member), _hash_arrays(training_data.labels, training_data.groups)
        member_results = []
        for columns in compute_block_slices(blocks):
            X_train, X_test = (np.ascontiguousarray(X[:, columns]) for X in (training_data.X, queries))
            if (key := (split_key, _hash_arrays(X_train, X_test))) not in self.member_cache:
                member.fit(X_train, training_data.labels, training_data.groups)
                start = thread_time()
                self.member_cache[key] = (
                    member.predict_member_proba(X_test)[0],
                    (thread_time() - start) / len(X_test),
                )
            member_results.append(self.member_cache[key])
        probabilities, seconds = zip(*member_results, strict=True)
        fused_probabilities = np.average(
            probabilities, axis=0, weights=compute_member_weights([name for name, _ in blocks])
        )
        return [training_data.make_result(_compute_log_probabilities(fused_probabilities), {}, sum(seconds))]


def _hash_arrays(*arrays: np.ndarray) -> bytes:
    return b"".join(hashlib.sha256(np.ascontiguousarray(array).data).digest() for array in arrays)


def _compute_log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, MIN_PROBABILITY))


def _get_family_key(name: str, estimator: Any) -> tuple[type[EstimatorFamily], Hashable]:
    if type(estimator) is LSSVM and estimator.scaling != "refit" and estimator.C is estimator.sigma is None:
        return SharedKernelFamily, (estimator.kernel, estimator.degree, estimator.scaling)
    if type(estimator) is TunedKNeighborsClassifier and estimator.scaling != "refit" and estimator.k is None:
        return SharedNeighborsFamily, (estimator.metric, estimator.scaling)
    return EstimatorFamily, name


def group_into_families(
    estimators: dict[str, Any], member_cache: MemberCache | None = None
) -> dict[tuple[str, ...], EstimatorFamily]:
    """Return the families, keyed by their estimators' names. Ensembles read and update `member_cache`."""
    names_by_family: dict[tuple[Callable[[Sequence[Any]], EstimatorFamily], Hashable], list[str]] = {}
    create_ensemble_family = partial(
        SharedMembersFamily, member_cache={} if member_cache is None else member_cache
    )
    for name, estimator in estimators.items():
        family_key = (
            (create_ensemble_family, name)
            if type(estimator) is SumRuleClassifier
            else _get_family_key(name, estimator)
        )
        names_by_family.setdefault(family_key, []).append(name)
    return {
        tuple(names): create_family([estimators[name] for name in names])
        for (create_family, _), names in names_by_family.items()
    }
