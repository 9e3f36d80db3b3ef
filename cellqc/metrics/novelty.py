"""Detect images of a class that was absent from training, even if they lie near a known class."""

from dataclasses import dataclass

import numpy as np

# Few samples underestimate the variation, so the threshold is raised by this value divided by the sample
# count.
_SMALL_SAMPLE_MARGIN = 20.0


@dataclass(frozen=True)
class NoveltyDetector:
    """Combines a sample's distance to its nearest training samples with its highest class score."""

    distance_scale: float
    score_scale: float
    threshold: float = np.inf

    def score_samples(self, scores: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return distances / self.distance_scale - scores.max(axis=1) / self.score_scale

    def is_novel(self, scores: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return self.score_samples(scores, distances) > self.threshold


def fit_novelty_detector(
    scores: np.ndarray, distances: np.ndarray, false_positive_rate: float, sample_size: float
) -> NoveltyDetector:
    """Fit on out-of-fold samples. Each of the two terms is scaled by its standard deviation.

    `false_positive_rate` is the fraction of a large sample that is flagged. `sample_size` counts independent samples.
    """
    # Among near-duplicates the standard deviation is only noise, so each scale has a lower bound.
    scales = (
        max(float(distances.std()), 0.1),
        max(float(scores.max(axis=1).std()), _compute_mean_score_range(scores) / 20),
    )
    novelty_scores = NoveltyDetector(*scales).score_samples(scores, distances)
    return NoveltyDetector(
        *scales,
        float(np.quantile(novelty_scores, 1 - false_positive_rate)) + _SMALL_SAMPLE_MARGIN / sample_size,
    )


def _compute_mean_score_range(scores: np.ndarray) -> float:
    return float(np.ptp(scores, axis=1).mean()) or 1.0
