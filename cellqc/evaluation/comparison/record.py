"""The stored result of a comparison: a JSON summary, and each method's predictions for each sample."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cellqc.core.errors import WorkspaceError

FORMAT_VERSION = 1
ComparisonSummary = dict[str, Any]


@dataclass(frozen=True, eq=False)
class ComparisonPredictions:
    names: list[str]
    # The id of each sample in the project, or None.
    sample_ids: list[int | None]
    y_true: np.ndarray
    groups: np.ndarray
    # By method, samples × classes: the fraction of tests that predicted each class, and the scores from the
    # first test.
    predicted_fractions: dict[str, np.ndarray]
    scores: dict[str, np.ndarray]

    def compute_correctness(self, name: str) -> np.ndarray:
        return self.predicted_fractions[name][np.arange(len(self.y_true)), self.y_true].astype(float)

    def compute_majority_classes(self, name: str) -> np.ndarray:
        """Return each sample's most frequently predicted class. Ties go to an incorrect class."""
        is_true_class = self.y_true[:, None] == np.arange(self.predicted_fractions[name].shape[1])
        return (self.predicted_fractions[name] - 1e-6 * is_true_class).argmax(axis=1)

    def save(self, path: Path) -> None:
        header = {
            "format": FORMAT_VERSION,
            "names": self.names,
            "samples": self.sample_ids,
            "order": list(self.predicted_fractions),
        }
        with path.open("wb") as file:
            np.savez_compressed(
                file,
                listed=np.frombuffer(json.dumps(header).encode(), np.uint8),
                truth=self.y_true,
                groups=self.groups,
                answers=np.array(list(self.predicted_fractions.values())),
                scores=np.array(list(self.scores.values())),
            )

    @classmethod
    def load(cls, path: Path) -> "ComparisonPredictions":
        with np.load(path) as arrays:
            header = json.loads(arrays["listed"].tobytes())
            if header["format"] > FORMAT_VERSION:
                raise WorkspaceError("This comparison was made by a newer CellQC. Upgrade to open it.")
            predicted_fractions, scores = (
                dict(zip(header["order"], arrays[key], strict=True)) for key in ("answers", "scores")
            )
            return cls(
                header["names"],
                header["samples"],
                arrays["truth"],
                arrays["groups"],
                predicted_fractions,
                scores,
            )


@dataclass(frozen=True, eq=False)
class Comparison:
    """A comparison, whose `summary` is what `cellqc compare --json` prints. A study has no `predictions`."""

    summary: ComparisonSummary
    predictions: ComparisonPredictions | None = None


def list_results(summary: ComparisonSummary) -> list[dict[str, Any]]:
    """Return the suite's results, followed by the reference recipe's if there is one."""
    return [*summary["results"], *filter(None, [summary.get("reference")])]


def rename_summary_classes(summary: ComparisonSummary, new_names: Mapping[str, str]) -> ComparisonSummary:
    """Return `summary` with its classes mapped through `new_names`, which must keep them distinct."""

    def rename_classes(value: Any) -> Any:
        if isinstance(value, dict):
            return {new_names.get(key, key): item for key, item in value.items()}
        return (
            [new_names.get(item, item) for item in value]
            if isinstance(value, list)
            else new_names.get(value, value)
        )

    def rename_in_keys(section: dict[str, Any], *keys: str) -> dict[str, Any]:
        return section | {key: rename_classes(section[key]) for key in keys if key in section}

    per_class_keys = ("tp", "tpr", "tpr_intervals")
    results = {"results": [rename_in_keys(result, *per_class_keys) for result in summary["results"]]}
    reference = (
        {"reference": rename_in_keys(summary["reference"], *per_class_keys)}
        if summary.get("reference")
        else {}
    )
    return rename_in_keys(summary, "classes", "counts", "commonest", "feared") | results | reference


def rename_models(comparison: Comparison, titles: Mapping[int, str]) -> Comparison:
    """Return `comparison` with each saved model named by its entry in `titles`, which is keyed by model id."""
    summary, predictions = comparison.summary, comparison.predictions
    new_names = {
        result["name"]: titles.get(result.get("model"), result["name"]) for result in summary["results"]
    }
    if predictions is None or all(old_name == new_name for old_name, new_name in new_names.items()):
        return comparison
    results = [
        result | dict.fromkeys(("name", "title", "row"), new_names[result["name"]])
        for result in summary["results"]
    ]
    return Comparison(
        summary | {"results": results, "best": new_names[summary["best"]]},
        replace(
            predictions,
            predicted_fractions={
                new_names[name]: array for name, array in predictions.predicted_fractions.items()
            },
            scores={new_names[name]: array for name, array in predictions.scores.items()},
        ),
    )


def rank_results(summary: ComparisonSummary) -> list[dict[str, Any]]:
    """Return the successful results, best first."""
    successful_results = [result for result in list_results(summary) if result["accuracy"] is not None]
    return sorted(
        successful_results, key=lambda result: (result["name"] != summary.get("best"), -result["accuracy"])
    )
