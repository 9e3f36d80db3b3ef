"""Multiclass schemes, which combine binary classifiers into one prediction."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

SCHEMES = ("ova", "ovo", "dag", "tree")
# An output this close to 0 is a tie and counts as negative, so that rounding error cannot decide it.
TIE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class BinaryProblem:
    """Separates `positive_class` from the other `classes`."""

    positive_class: int
    classes: tuple[int, ...]

    def encode_targets(self, labels: np.ndarray) -> np.ndarray:
        """Return +1 and −1, and 0 for rows whose label is not in `classes`."""
        return np.where(labels == self.positive_class, 1.0, -1.0) * np.isin(labels, self.classes)


OutputsByProblem = dict[BinaryProblem, np.ndarray]


def _make_pair_problem(first_class: int, second_class: int) -> BinaryProblem:
    return BinaryProblem(
        min(first_class, second_class), (min(first_class, second_class), max(first_class, second_class))
    )


def _evaluate_dag(order: tuple[int, ...], is_positive: OutputsByProblem) -> np.ndarray:
    predictions = np.full(is_positive[_make_pair_problem(*order[:2])].shape, order[0], dtype=np.int16)
    for position, next_class in enumerate(order[1:], 1):
        is_eliminated = np.zeros(predictions.shape, dtype=bool)
        for current_class in order[:position]:
            is_eliminated |= (predictions == current_class) & (
                is_positive[_make_pair_problem(current_class, next_class)] == (next_class < current_class)
            )
        predictions += is_eliminated * (next_class - predictions)
    return predictions


@dataclass(frozen=True)
class MulticlassScheme:
    """`order` holds every class once.

    A "dag" compares the first two classes, and then the winner with each next class. A "tree" separates
    the first class from the rest, which are then compared as in a DAG. With two classes, every scheme is
    the same single binary problem.
    """

    kind: str
    order: tuple[int, ...]

    @cached_property
    def problems(self) -> list[BinaryProblem]:
        classes = tuple(sorted(self.order))
        if self.kind in ("ovo", "dag") or len(classes) == 2:
            return [_make_pair_problem(*pair) for pair in combinations(classes, 2)]
        if self.kind == "ova":
            return [BinaryProblem(label, classes) for label in classes]
        return [
            BinaryProblem(self.order[0], classes),
            *(_make_pair_problem(*pair) for pair in combinations(self.order[1:], 2)),
        ]

    def predict(self, outputs: OutputsByProblem, proximity_ranks: np.ndarray) -> np.ndarray:
        """Return the class for `outputs` of any shape. `proximity_ranks[c]` breaks tied votes."""
        is_positive = {problem: outputs[problem] > TIE_TOLERANCE for problem in self.problems}
        if self.kind == "dag" or len(self.order) == 2:
            return _evaluate_dag(self.order, is_positive)
        if self.kind == "tree":
            dag_predictions = _evaluate_dag(self.order[1:], is_positive)
            return dag_predictions + is_positive[self.problems[0]] * (self.order[0] - dag_predictions)
        votes = np.zeros((len(self.order), *is_positive[self.problems[0]].shape), dtype=np.int32)
        for problem, is_positive_vote in is_positive.items():
            votes[problem.positive_class] += is_positive_vote
            if self.kind == "ovo":
                votes[problem.classes[1]] += ~is_positive_vote
        # Pack votes, proximity rank and class into one integer, since a maximum is faster than an argmax.
        base = 1 << len(self.order).bit_length()
        for label in range(len(votes)):
            votes[label] = (votes[label] * base + proximity_ranks[label]) * base + label
        return votes.max(axis=0) & (base - 1)

    def compute_scores(self, outputs: OutputsByProblem, proximity_ranks: np.ndarray) -> np.ndarray:
        """Return samples × classes scores: each class's smallest margin, with the predicted class raised
        to the top.
        """
        predictions = self.predict(outputs, proximity_ranks)
        scores = np.full((len(predictions), len(self.order)), np.inf)
        for problem in self.problems:
            scored_classes = (
                problem.classes if self.kind != "ova" or len(self.order) == 2 else [problem.positive_class]
            )
            for label in scored_classes:
                margin = outputs[problem] if label == problem.positive_class else -outputs[problem]
                scores[:, label] = np.minimum(scores[:, label], margin)
        rows, max_scores = np.arange(len(predictions)), scores.max(axis=1)
        scores[rows, predictions] = max_scores + 1e-9 * (1 + np.abs(max_scores))
        return scores


def rank_classes_by_proximity(
    squared_distances: np.ndarray, labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Return classes × queries ranks, highest for the class of the nearest row: the 1-NN tie-breaking
    rule.
    """
    min_distances = [
        squared_distances[:, labels == label].min(axis=1, initial=np.inf) for label in range(class_count)
    ]
    order = np.array(min_distances, dtype=np.float32).argsort(axis=0, kind="stable")
    return (class_count - 1 - order.argsort(axis=0)).astype(np.int32)
