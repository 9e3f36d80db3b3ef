"""One labeling round: train with and without the unlabeled images, and evaluate both on the check sample."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cellqc import registry
from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.estimators.balanced import BalancedSelfTraining
from cellqc.estimators.embedding import Embedding
from cellqc.estimators.factory import build_component
from cellqc.estimators.self_training import SelfTraining
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.estimators.yatsi import Yatsi
from cellqc.metrics.folds import make_grouped_folds
from cellqc.registry import Part

CHECK_FOLD_COUNT = 3


@dataclass(frozen=True)
class SemiSupervisedMethod:
    """Balanced self-training ("default"), or a wrapper from Sigdel 2014 around any registered classifier."""

    kind: Literal["default", "self-training", "yatsi"] = "default"
    classifier_name: str = "sigdel-smo"
    threshold: float = 0.9
    is_repeated: bool = False
    neighbor_count: int = 10

    def __post_init__(self) -> None:
        if self.kind not in ("default", "self-training", "yatsi"):
            raise InvalidParameterError(
                f"The method must be default, self-training or yatsi, not {self.kind!r}."
            )

    @property
    def title(self) -> str:
        if self.kind == "default":
            return "Balanced self-training"
        classifier_title = registry.get_entry("learner", self.classifier_name).title
        if self.kind == "yatsi":
            return f"YATSI, K = {self.neighbor_count}, {classifier_title}"
        return f"{'Repeated self' if self.is_repeated else 'Self'}-training, c = {self.threshold}, {classifier_title}"

    def build_wrapper(self, seed: int) -> Any:
        """Build the unfitted self-training or YATSI estimator."""
        classifier = build_component("learner", Part(self.classifier_name), seed=seed)
        if self.kind == "yatsi":
            return Yatsi(classifier, self.neighbor_count)
        return SelfTraining(classifier, self.threshold, None if self.is_repeated else 1)

    def get_features(self, embedding: Embedding) -> np.ndarray:
        return embedding.kernel_features if self.kind == "default" else embedding.compact_features

    def fit(self, embedding: Embedding, labels: np.ndarray, seed: int = 0) -> tuple[Any, Any]:
        """Return the fitted supervised and semi-supervised estimators."""
        if self.kind == "default":
            supervised = BalancedSelfTraining(passes=0).fit(embedding.kernel_features, labels)
            return supervised, BalancedSelfTraining().fit(
                embedding.kernel_features, labels, embedding.neighbor_indices
            )
        wrapper = self.build_wrapper(seed).fit(embedding.compact_features, labels)
        return wrapper.supervised_, wrapper


@dataclass(frozen=True, eq=False)
class CheckResult:
    """For each check row, whether each estimator predicted it correctly without the labels of its group."""

    rows: np.ndarray
    supervised_correct: np.ndarray
    semi_supervised_correct: np.ndarray

    @property
    def is_supervised_better(self) -> bool:
        """Whether its lead exceeds the standard error of the paired difference.

        With few labels, self-training usually gains much, so one chance result must not disable it.
        """
        lead = int(self.supervised_correct.sum()) - int(self.semi_supervised_correct.sum())
        return bool(lead > np.count_nonzero(self.supervised_correct != self.semi_supervised_correct) ** 0.5)


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """`estimator` is the semi-supervised one, unless the default method's supervised one scored better."""

    estimator: Any
    check_result: CheckResult
    probabilities: np.ndarray


def evaluate_on_check_rows(
    method: SemiSupervisedMethod,
    embedding: Embedding,
    labels: np.ndarray,
    groups: np.ndarray,
    check_rows: np.ndarray,
    *,
    training_mask: np.ndarray | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> CheckResult:
    """Cross-validate on `check_rows`, so that their labels can also be used for training.

    Only labels within `training_mask` are trained on. The result is empty if all check rows are in one
    group.
    """
    if len(np.unique(groups[check_rows])) < 2:
        return CheckResult(check_rows[:0], np.zeros(0, bool), np.zeros(0, bool))
    training_mask = labels != UNLABELED if training_mask is None else training_mask
    is_correct = np.zeros((2, len(check_rows)), bool)
    splits = make_grouped_folds(np.zeros(len(check_rows)), groups[check_rows], CHECK_FOLD_COUNT, seed)
    for fold, (_, test) in enumerate(splits):
        progress("Checking", fold, len(splits))
        rows = check_rows[test]
        fold_labels = np.where(training_mask & ~np.isin(groups, groups[rows]), labels, UNLABELED)
        present_classes = np.unique(fold_labels[fold_labels != UNLABELED])
        if len(present_classes) < 2:
            is_correct[:, test] = np.isin(labels[rows], present_classes)
            continue
        supervised, semi_supervised = method.fit(embedding, fold_labels, seed)
        is_correct[0, test] = supervised.predict(method.get_features(embedding)[rows]) == labels[rows]
        is_correct[1, test] = semi_supervised.transduction_[rows] == labels[rows]
    return CheckResult(check_rows, *is_correct)


def train_round(
    method: SemiSupervisedMethod,
    embedding: Embedding,
    labels: np.ndarray,
    groups: np.ndarray,
    check_rows: np.ndarray,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    training_mask: np.ndarray | None = None,
) -> TrainingResult:
    """Train on all `labels`. The evaluation on `check_rows` trains only on labels within `training_mask`."""
    supervised, semi_supervised = method.fit(embedding, labels, seed)
    check_result = evaluate_on_check_rows(
        method,
        embedding,
        labels,
        groups,
        check_rows,
        training_mask=training_mask,
        seed=seed,
        progress=progress,
    )
    selected_estimator = (
        supervised if check_result.is_supervised_better and method.kind == "default" else semi_supervised
    )
    return TrainingResult(
        selected_estimator, check_result, selected_estimator.predict_proba(method.get_features(embedding))
    )


def encode_method(method: SemiSupervisedMethod) -> dict[str, Any]:
    """Return the stored form of `method`, as used in settings, jobs and rounds."""
    return {
        "kind": method.kind,
        "learner": method.classifier_name,
        "threshold": method.threshold,
        "repeated": method.is_repeated,
        "neighbours": method.neighbor_count,
    }


def decode_method(stored_method: dict[str, Any] | None) -> SemiSupervisedMethod:
    """Return the method for `stored_method`, or the default method if it is empty."""
    if not stored_method:
        return SemiSupervisedMethod()
    return SemiSupervisedMethod(
        kind=stored_method["kind"],
        classifier_name=stored_method["learner"],
        threshold=stored_method["threshold"],
        is_repeated=stored_method["repeated"],
        neighbor_count=stored_method["neighbours"],
    )
