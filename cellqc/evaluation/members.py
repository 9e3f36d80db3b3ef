"""Score each member of an ensemble alone, and the gain from fusing them."""

from dataclasses import dataclass, replace

import numpy as np

from cellqc import registry
from cellqc.classification.dataset import Dataset
from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.estimators.factory import build_component, fit_estimator
from cellqc.estimators.fusion.sum_rule import SumRuleClassifier, compute_member_weights, get_ensemble_name
from cellqc.metrics.classification import compute_macro_auc
from cellqc.metrics.folds import make_grouped_folds
from cellqc.registry import Part, Recipe


@dataclass(frozen=True)
class MemberScore:
    """Out-of-fold scores, as fractions. For an ensemble, `auc_added` is the fused AUC lost without it."""

    name: str
    ensemble: str
    members: int
    accuracy: float
    auc: float
    auc_added: float | None = None


@dataclass(frozen=True)
class MemberScores:
    recipe: str
    samples: int
    folds: int
    fused: MemberScore
    ensembles: list[MemberScore]
    members: list[MemberScore]

    @property
    def best_member(self) -> MemberScore:
        return max(self.members, key=lambda member: member.auc)


def score_members(
    dataset: Dataset,
    recipe: Recipe,
    fold_count: int = 5,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> MemberScores:
    """Cross-validate one classifier per feature block of `recipe`, and their fusion by the sum rule."""
    block_names = [name for name, _ in dataset.features.blocks]
    if len(block_names) < 2:
        raise InvalidParameterError(
            f"The recipe {recipe.name!r} has only one member. Choose an ensemble, such as nanni-f."
        )
    dataset.validate_for_scoring()
    dataset = dataset.select_rows(dataset.origins == "person")
    X, labels, groups = dataset.features.values, dataset.labels, dataset.groups
    classifier = (
        recipe.learner if registry.get_classifier(recipe.learner.name).fuses_all_blocks else Part("sum-rule")
    )

    probabilities = np.zeros((len(block_names), len(labels), len(dataset.classes)), np.float32)
    splits = make_grouped_folds(labels, groups, fold_count, seed)
    for fold, (train, test) in enumerate(splits):
        progress("Testing each member", fold, len(splits))
        ensemble: SumRuleClassifier = build_component("learner", classifier, dataset.features.blocks, seed)
        fit_estimator(ensemble, X[train], labels[train], groups[train])
        probabilities[:, test[:, None], ensemble.classes_] = ensemble.predict_member_proba(X[test])
    progress("Testing each member", len(splits), len(splits))

    weights, ensemble_names = (
        compute_member_weights(block_names),
        np.array([get_ensemble_name(name) for name in block_names]),
    )

    def score_subset(name: str, selection: np.ndarray) -> MemberScore:
        fused_probabilities = np.tensordot(weights[selection], probabilities[selection], 1)
        accuracy = float(np.mean(fused_probabilities.argmax(axis=1) == labels))
        return MemberScore(
            name,
            get_ensemble_name(name),
            len(weights[selection]),
            accuracy,
            compute_macro_auc(labels, fused_probabilities) or 0.0,
        )

    fused_score = score_subset(recipe.name, np.arange(len(block_names)))
    ensembles = []
    for name in dict.fromkeys(ensemble_names.tolist()):
        is_other_ensemble = ensemble_names != name
        auc_added = (
            fused_score.auc - score_subset(name, is_other_ensemble).auc if is_other_ensemble.any() else None
        )
        ensembles.append(replace(score_subset(name, ~is_other_ensemble), ensemble=name, auc_added=auc_added))
    members = [score_subset(name, np.array([index])) for index, name in enumerate(block_names)]
    return MemberScores(recipe.name, len(labels), len(splits), fused_score, ensembles, members)
