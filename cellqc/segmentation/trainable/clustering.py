"""Unsupervised clustering of a field's patches, so that a user can start annotating by naming clusters."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from cellqc.encoders.field_tokens import FieldTokens
from cellqc.encoders.precision import to_float32
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.segmentation.trainable.tile_pattern import build_pattern_basis, fit_tile_pattern

COMPONENT_COUNT, MAX_SAMPLE_COUNT, SMOOTHING_SIGMA_PATCHES = 16, 3000, 1.2
# The weight of the pretrained probabilities relative to a unit-length token, which separates background from
# cells.
PRETRAINED_WEIGHT = 0.2
# Even in a small image, the tile pattern would dominate the clusters if it were fitted with a lower degree.
MIN_PATTERN_DEGREE, MIN_PATCH_COUNT = 4, 100
# A cluster with a smaller fraction of interior patches is speckle or an edge, and is dropped.
MIN_INTERIOR_FRACTION = 0.3
# Closer clusters are merged, so a uniform field has fewer.
MIN_CENTER_DISTANCE = 0.28


def cluster_patches(tokens: FieldTokens, max_cluster_count: int = 4) -> np.ndarray:
    """Return up to `max_cluster_count` clusters as uint8 on the token grid: 1 is the largest, and 0 is not
    culture.
    """
    visible = tokens.visible
    if visible.sum() < MIN_PATCH_COUNT:
        return visible.astype(np.uint8)
    pretrained_features = PRETRAINED_WEIGHT * load_pretrained_segmenter().predict_logits(tokens).probabilities
    points = cv2.GaussianBlur(
        np.dstack([_compute_principal_components(tokens), pretrained_features]),
        (0, 0),
        SMOOTHING_SIGMA_PATCHES,
    )[visible]
    sample = np.unique(points[:: -(-len(points) // MAX_SAMPLE_COUNT)], axis=0)
    # Edges take a cluster or two of their own, which are dropped again.
    kmeans = KMeans(min(max_cluster_count + 2, len(sample)), n_init=3, random_state=0)
    # For so few points, threads spend far longer waiting on one another than working.
    with threadpool_limits(1, "openmp"):
        centers = kmeans.fit(sample).cluster_centers_
    cluster_labels = np.zeros(visible.shape, np.uint8)
    while True:
        cluster_labels[visible] = 1 + cdist(points, centers).argmin(axis=1)
        areas = np.bincount(cluster_labels[visible], minlength=len(centers) + 1)[1:]
        interior_areas = [
            cv2.erode((cluster_labels == index + 1).view(np.uint8), np.ones((3, 3))).sum()
            for index in range(len(centers))
        ]
        interior_fractions = interior_areas / np.maximum(areas, 1)
        center_distances = cdist(centers, centers) + np.diag([np.inf] * len(centers))
        if interior_fractions.min() < MIN_INTERIOR_FRACTION and len(centers) > 1:
            centers = np.delete(centers, interior_fractions.argmin(), axis=0)
        elif len(centers) > max_cluster_count or center_distances.min() < MIN_CENTER_DISTANCE:
            closest_pair = list(np.unravel_index(center_distances.argmin(), center_distances.shape))
            merged_center = np.average(centers[closest_pair], axis=0, weights=areas[closest_pair])
            centers = np.vstack([np.delete(centers, closest_pair, axis=0), merged_center])
        else:
            return np.r_[0, 1 + np.argsort(np.argsort(-areas))].astype(np.uint8)[cluster_labels]


def _compute_principal_components(tokens: FieldTokens) -> np.ndarray:
    """Return the principal components of the standardized tokens, minus the tile pattern."""
    basis = build_pattern_basis(tokens.visible.shape, MIN_PATTERN_DEGREE)
    coefficients = fit_tile_pattern(tokens.values, basis)
    sample_indices = tuple(
        np.random.default_rng(0).permutation(np.argwhere(tokens.visible))[:MAX_SAMPLE_COUNT].T
    )
    sample = tokens.values[sample_indices].astype(np.float32)
    scales = 1 / ((sample.std(axis=0) + 1e-3) * np.float32(np.sqrt(sample.shape[1])))
    sample -= sample.mean(axis=0) + basis[sample_indices] @ coefficients
    projection = (randomized_svd(sample * scales, COMPONENT_COUNT, n_iter=2, random_state=0)[2] * scales).T
    return np.stack([to_float32(row) @ projection for row in tokens.values]) - basis @ (
        coefficients @ projection
    )


def create_cluster_mask(cluster_labels: np.ndarray, cluster_id: int, shape: tuple[int, int]) -> np.ndarray:
    """Return a mask of `shape` to annotate for `cluster_id`, excluding the cluster's edges."""
    membership = cv2.GaussianBlur((cluster_labels == cluster_id).astype(np.float32), (0, 0), 0.8)
    return (
        cv2.resize(cv2.convertScaleAbs(membership, alpha=255 / max(membership.max(), 1e-6)), shape[::-1])
        > 190
    )
