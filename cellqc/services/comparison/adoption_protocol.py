"""How an adopted method is cross-validated, so that its card agrees with the comparison that scored it.

On a few dozen groups, another division into folds can move a method's accuracy by ten points or more. The
card therefore uses the comparison's own folds.
"""

from typing import Any, NamedTuple

import numpy as np

from cellqc.classification.model import Model
from cellqc.classification.suite import Suite, load_suite
from cellqc.evaluation.comparison.plan import derive_repeat_seeds
from cellqc.evaluation.comparison.record import ComparisonSummary
from cellqc.services.comparison.options import decode_options

# Training refits the method in every fold. With this many, each fit has 98% of the groups.
_MAX_FOLD_COUNT = 50


class CardProtocol(NamedTuple):
    fold_count: int
    seed: int
    # A user-facing sentence on how it relates to the comparison's protocol.
    description: str


def select_card_protocol(summary: ComparisonSummary, result: dict[str, Any]) -> CardProtocol:
    """A model has one division into folds, so select the repeat whose accuracy is nearest to the mean."""
    suite, seed = load_suite(summary["suite"], summary["classes"]), summary["seed"]
    assert isinstance(suite, Suite)
    protocol = decode_options(summary["options"]).resolve_protocol(suite, summary["samples"])
    if protocol.kind == "loo":
        unit = "one group" if summary["groups"] <= _MAX_FOLD_COUNT else f"one of {_MAX_FOLD_COUNT} folds"
        return CardProtocol(
            _MAX_FOLD_COUNT, seed, f"It left out one group at a time, and this card leaves out {unit}."
        )
    if protocol.kind == "splits":
        return CardProtocol(
            max(2, round(1 / protocol.test_fraction)),
            seed,
            "It used random splits, and this card uses folds of the same size.",
        )
    accuracies = np.array(result.get("repeat_accuracies") or [result["accuracy"]])
    repeat_index = int(np.abs(accuracies - result["accuracy"]).round(9).argmin())
    description = (
        f"That is the mean of {len(accuracies)} divisions into folds, which gave {accuracies.min():.0%} to "
        f"{accuracies.max():.0%}. This card uses the one nearest to the mean."
        if len(accuracies) > 1
        else "This card uses its first division into folds."
    )
    return CardProtocol(protocol.folds, derive_repeat_seeds(seed, len(accuracies))[repeat_index], description)


def describe_adoption(
    summary: ComparisonSummary,
    result: dict[str, Any],
    protocol: CardProtocol,
    model: Model,
    is_outdated: bool,
) -> str:
    """Return the card's note on the comparison's score, and on every known reason for a different one."""
    sentences = [f"Compare scored this method at {result['accuracy']:.1%}.", protocol.description]
    if result.get("frozen_scaling"):
        sentences.append(
            "Compare scaled the features once on all images, and this card scales them in each fold, which can "
            "change what tuning selects."
        )
    if is_outdated:
        sentences.append("The labels have changed since that comparison.")
    elif len(model.labels) != summary["samples"]:
        sentences.append(
            f"Compare used {summary['samples']:,} labels, and this model learnt from {len(model.labels):,}."
        )
    if model.specimen_model:
        sentences.append("Compare graded each field alone, and this model grades whole colonies.")
    if (nested_result := summary["pick_the_winner"]) and result["name"] == summary["best"]:
        sentences.append(
            f"The top score of many methods is partly luck, so expect about {nested_result['accuracy']:.0%} on new images."
        )
    return " ".join(sentences)
