"""The shortlist of image pairs, each with the translations that its matching keypoints vote for."""

from collections.abc import Sequence

import numpy as np

from cellqc.registration.keypoint_index import find_descriptor_matches

_KEY_BIT_COUNT = 32
_NEIGHBOR_COUNT = 16
_MIN_VOTE_COUNT = 2
# In texture pixels.
_VOTE_RADIUS = 3
# Dust votes for no translation, so the true one may come second.
_MAX_TRANSLATION_COUNT = 2
MAX_COUNTED_MATCHES = 300

Translation = tuple[float, float]


def find_candidates(keypoints: Sequence[np.ndarray]) -> dict[tuple[int, int], list[Translation]]:
    """For pairs of indices into `keypoints`, the likely (x, y) of the second texture's origin in the first.

    The hash functions are fixed and no ranking is applied, so other images do not change a pair's votes,
    except where more than `_NEIGHBOR_COUNT` keypoints share a bucket.
    """
    owners = np.repeat(np.arange(len(keypoints)), [len(points) for points in keypoints])
    if not len(owners):
        return {}
    descriptors = np.concatenate([points["descriptor"] for points in keypoints])
    positions = np.concatenate([points["position"] for points in keypoints])
    matches = find_descriptor_matches(descriptors, _KEY_BIT_COUNT, _NEIGHBOR_COUNT)
    matches = matches[owners[matches[:, 0]] != owners[matches[:, 1]]]
    pair_ids = owners[matches] @ [len(keypoints), 1]
    order = np.lexsort((matches[:, 1], matches[:, 0], pair_ids))
    votes = positions[matches[order, 0]] - positions[matches[order, 1]]
    pair_ids, starts, counts = np.unique(pair_ids[order], return_index=True, return_counts=True)
    is_supported = counts >= _MIN_VOTE_COUNT
    return {
        divmod(pair_id, len(keypoints)): translations
        for pair_id, start, count in np.column_stack([pair_ids, starts, counts])[is_supported].tolist()
        if (translations := cluster_votes(votes[start : start + count][:MAX_COUNTED_MATCHES]))
    }


def cluster_votes(votes: np.ndarray) -> list[Translation]:
    translations: list[Translation] = []
    while len(votes) >= _MIN_VOTE_COUNT and len(translations) < _MAX_TRANSLATION_COUNT:
        agrees = (np.abs(votes[:, None] - votes) <= _VOTE_RADIUS).all(axis=2)
        in_cluster = agrees[agrees.sum(axis=1).argmax()]
        if in_cluster.sum() < _MIN_VOTE_COUNT:
            break
        x, y = np.median(votes[in_cluster], axis=0).tolist()
        translations.append((x, y))
        votes = votes[~in_cluster]
    return translations
