"""Cached detection of images that show the same view."""

import json
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from joblib import parallel_config

from cellqc.classification.dataset import DatasetRow
from cellqc.core.cache import DiskCache, build_cache_key
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.source import LoadSettings
from cellqc.registration import overlap

_PROGRESS_STAGE = "Looking for repeated views"


def find_overlapping_rows(
    rows: Sequence[DatasetRow],
    load_settings: LoadSettings,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> list[tuple[int, int]]:
    """Return the index pairs of `rows` whose fields are near duplicates or overlap.

    Exact copies are represented by their first row.
    """
    first_row_by_fingerprint = {
        row.properties.fingerprint: row_index
        for row_index, row in reversed(list(enumerate(rows)))
        if row.properties
    }
    # Sorting makes the result independent of the order of the rows.
    fingerprints = sorted(first_row_by_fingerprint)
    row_indices = [first_row_by_fingerprint[fingerprint] for fingerprint in fingerprints]
    key = build_cache_key("overlaps", overlap.VERSION, fingerprints)
    if (cached_json := cache.get(key)) is None:
        cached_json = json.dumps(
            _compute_overlapping_pairs(
                [rows[row_index] for row_index in row_indices], load_settings, cache, progress
            )
        ).encode()
        cache.put(key, cached_json)
    pairs = (sorted((row_indices[i], row_indices[j])) for i, j in json.loads(cached_json))
    return sorted((i, j) for i, j in pairs)


def _compute_overlapping_pairs(
    rows: list[DatasetRow], load_settings: LoadSettings, cache: DiskCache, progress: ProgressCallback
) -> list[tuple[int, int]]:
    def open_cached_image(row_index: int) -> CachedImage:
        source = rows[row_index].source
        assert source
        return CachedImage(source, load_settings, cache)

    @lru_cache(256)
    def load_grayscale(row_index: int) -> np.ndarray:
        properties = rows[row_index].properties
        preview = cv2.imdecode(
            np.frombuffer(open_cached_image(row_index).get_thumbnail(), np.uint8), cv2.IMREAD_GRAYSCALE
        )
        assert properties and preview is not None
        return overlap.resize_for_comparison(preview, properties.shape)

    def load_landmarks(row_index: int) -> np.ndarray:
        landmark_bytes = open_cached_image(row_index).get_or_compute(
            lambda: overlap.detect_keypoints(load_grayscale(row_index)).tobytes(),
            "landmarks",
            overlap.VERSION,
        )
        return np.frombuffer(landmark_bytes, overlap.KEYPOINT_DTYPE)

    # The work is too light to send to a cluster.
    with parallel_config("threading"):
        row_landmarks = list(map_parallel(load_landmarks, range(len(rows)), _PROGRESS_STAGE, progress))
        pairs = overlap.find_candidate_pairs(row_landmarks)
        match_results = map_parallel(
            lambda pair: overlap.has_overlap(
                row_landmarks[pair[0]],
                row_landmarks[pair[1]],
                lambda: (load_grayscale(pair[0]), load_grayscale(pair[1])),
            ),
            pairs,
            _PROGRESS_STAGE,
            progress,
        )
        return [pair for pair, is_match in zip(pairs, list(match_results), strict=True) if is_match]
