"""Screening of many earlier fields against a few new ones, without comparing the earlier ones to each other."""

from collections.abc import Sequence

import numpy as np

from cellqc.registration.candidates import MAX_COUNTED_MATCHES, cluster_votes
from cellqc.registration.keypoint_index import MAX_HAMMING_DISTANCE, list_key_columns

# A table of flags, indexed by this many bits of a key, rejects most keys before the binary search.
_FILTER_BIT_COUNT = 24
_HASH_MULTIPLIER = np.uint32(2654435761)


class OverlapScreen:
    """Accepts every field that `find_candidates` would pair with one of the indexed fields."""

    def __init__(self, keypoints: Sequence[np.ndarray]) -> None:
        self._key_columns = np.transpose(list_key_columns())
        self._keypoints = np.concatenate(keypoints)
        self._owners = np.repeat(np.arange(len(keypoints)), [len(points) for points in keypoints])
        keys = self._compute_keys(self._keypoints)
        order = np.argsort(keys, axis=None)
        self._sorted_keys, self._rows = keys.ravel()[order], order % max(1, keys.shape[1])
        self._has_prefix = np.zeros(1 << _FILTER_BIT_COUNT, bool)
        self._has_prefix[self._sorted_keys >> (32 - _FILTER_BIT_COUNT)] = True

    def may_overlap(self, keypoints: np.ndarray) -> bool:
        keys = self._compute_keys(keypoints)
        entries = np.flatnonzero(self._has_prefix.take(keys >> (32 - _FILTER_BIT_COUNT)))
        starts, stops = (
            np.searchsorted(self._sorted_keys, keys.take(entries), side) for side in ("left", "right")
        )
        counts = stops - starts
        # Expands each range of equal keys into its positions.
        positions = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        pair_ids = self._rows[positions] * len(keypoints) + np.repeat(
            entries % max(1, len(keypoints)), counts
        )
        indexed_rows, rows = np.divmod(np.unique(pair_ids), max(1, len(keypoints)))
        indexed, screened = self._keypoints[indexed_rows], keypoints[rows]
        distances = np.bitwise_count(indexed["descriptor"] ^ screened["descriptor"]).sum(axis=1)
        is_similar = distances <= MAX_HAMMING_DISTANCE
        votes, owners = (
            (indexed["position"] - screened["position"])[is_similar],
            self._owners[indexed_rows[is_similar]],
        )
        return any(
            len(owner_votes) > MAX_COUNTED_MATCHES or cluster_votes(owner_votes)
            for owner_votes in np.split(votes, np.flatnonzero(np.diff(owners)) + 1)
        )

    def _compute_keys(self, keypoints: np.ndarray) -> np.ndarray:
        """A uint32 hash, of the table's index and its key, for each hash table (row) and keypoint (column)."""
        # Whole rows of the transpose are gathered several times faster than columns.
        key_bytes = keypoints["descriptor"].T.astype(np.uint32, order="C")
        keys: np.ndarray = np.arange(self._key_columns.shape[1], dtype=np.uint32)[:, None] << 8
        for columns in self._key_columns:
            keys = (keys + key_bytes[columns]) * _HASH_MULTIPLIER
        return keys
