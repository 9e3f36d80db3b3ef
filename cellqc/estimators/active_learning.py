"""Active learning: select the images that a person should label next."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances, pairwise_distances_argmin_min

from cellqc.estimators.embedding import Embedding

QueryReason = Literal["typical", "uncertain", "unusual", "check", "starter"]

QUEUE_SIZE = 20
# One in this many images is drawn at random for evaluation.
CHECK_INTERVAL = 5
MAX_CHECKS = 200
# The number of images considered per batch, so that the cost does not grow with the project.
MAX_CANDIDATES = 2000
MAX_DIMENSIONS = 48


@dataclass(frozen=True)
class LabelQuery:
    row: int
    reason: QueryReason


def compute_margin_uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Return 1 minus the margin between the two most probable classes."""
    sorted_probabilities = np.sort(probabilities, axis=1)
    return 1 - sorted_probabilities[:, -1] + sorted_probabilities[:, -2]


def select_check_rows(check_order: np.ndarray) -> np.ndarray:
    """Return the rows reserved as a random check sample. They are never queried, which would bias the
    sample.
    """
    return check_order[: min(len(check_order) // CHECK_INTERVAL, MAX_CHECKS)]


def select_query_batch(
    embedding: Embedding,
    seen_rows: np.ndarray,
    available_rows: np.ndarray,
    check_rows: np.ndarray,
    uncertainties: np.ndarray | None = None,
    batch_size: int = QUEUE_SIZE,
    seed: int = 0,
) -> list[LabelQuery]:
    """Select queries from `available_rows`, and interleave the first of `check_rows`.

    Each query best represents the images that `seen_rows` do not yet cover, weighted by `uncertainties`.
    One query is the least similar to any seen row, to discover rare classes. If `uncertainties` is None,
    the selection uses no labels.
    """
    query_count = min(batch_size - min(batch_size // CHECK_INTERVAL, len(check_rows)), len(available_rows))
    queries: list[LabelQuery] = []
    if query_count:
        points = embedding.points[:, :MAX_DIMENSIONS]
        candidate_rows = np.random.default_rng([seed, len(seen_rows)]).permutation(available_rows)[
            : max(MAX_CANDIDATES, batch_size)
        ]
        selected_rows = _select_representatives(
            points, seen_rows, candidate_rows, uncertainties, max(query_count - 1, 1)
        )
        queries = [
            LabelQuery(row, "typical" if uncertainties is None else "uncertain") for row in selected_rows
        ]
        if query_count > 1:
            remaining_rows = np.setdiff1d(available_rows, selected_rows)
            queries.append(
                LabelQuery(
                    _find_most_novel_row(
                        points, embedding.neighbor_indices, np.r_[seen_rows, selected_rows], remaining_rows
                    ),
                    "unusual",
                )
            )
    for position, row in enumerate(check_rows[: batch_size - query_count], 1):
        queries.insert(position * CHECK_INTERVAL - 1, LabelQuery(int(row), "check"))
    return queries


def _select_representatives(
    points: np.ndarray,
    seen_rows: np.ndarray,
    candidate_rows: np.ndarray,
    uncertainties: np.ndarray | None,
    count: int,
) -> list[int]:
    """Greedy facility location: each step maximizes the gain in similarity to the nearest selected row."""
    similarity = _compute_similarity(euclidean_distances(points[candidate_rows], squared=True))
    coverage = _compute_similarity(
        _compute_nearest_squared_distances(points[candidate_rows], points[seen_rows])
    )
    weights = (
        np.ones_like(coverage)
        if uncertainties is None
        else (uncertainties[candidate_rows] + 0.02).astype(coverage.dtype)
    )
    gains = np.maximum(similarity - coverage, 0) @ weights
    selected_rows = []
    for _ in range(count):
        best_index = np.argmax(gains)
        selected_rows.append(int(candidate_rows[best_index]))
        improved_indices = np.flatnonzero(similarity[best_index] > coverage)
        old_coverage, new_coverage = (
            coverage[improved_indices, None],
            similarity[best_index, improved_indices, None],
        )
        gains -= weights[improved_indices] @ (
            np.clip(similarity[improved_indices], old_coverage, new_coverage) - old_coverage
        )
        gains[best_index], coverage[improved_indices] = -np.inf, new_coverage[:, 0]
    return selected_rows


def _find_most_novel_row(
    points: np.ndarray, neighbor_indices: np.ndarray, seen_rows: np.ndarray, candidate_rows: np.ndarray
) -> int:
    """Return a row far from all `seen_rows` but close to its neighbors: a small class, not an outlier."""
    neighbor_distances = np.sum(
        (points[neighbor_indices[candidate_rows, :3]] - points[candidate_rows, None]) ** 2, axis=2
    ).mean(axis=1)
    return int(
        candidate_rows[
            np.argmax(
                _compute_nearest_squared_distances(points[candidate_rows], points[seen_rows])
                - neighbor_distances
            )
        ]
    )


def _compute_nearest_squared_distances(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the squared distance from each of `queries` to the nearest of `references`."""
    if not len(references):
        return np.full(len(queries), np.inf, np.float32)
    return pairwise_distances_argmin_min(queries, references, metric="sqeuclidean")[1].astype(np.float32)


def _compute_similarity(squared_distances: np.ndarray) -> np.ndarray:
    return np.exp(-2 * squared_distances)
