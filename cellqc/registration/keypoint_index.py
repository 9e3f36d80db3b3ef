"""Locality-sensitive hashing of 256-bit keypoint descriptors, which avoids comparing all pairs."""

import numpy as np

MAX_HAMMING_DISTANCE = 50
_TABLE_COUNT = 40


def list_key_columns() -> list[np.ndarray]:
    """For each hash table, the four bytes of a descriptor that form its key."""
    generator = np.random.default_rng(0)
    return [generator.choice(32, 4, replace=False) for _ in range(_TABLE_COUNT)]


def find_descriptor_matches(descriptors: np.ndarray, key_bit_count: int, neighbor_count: int) -> np.ndarray:
    """Distinct pairs of row indices, the smaller first, of the n x 32 uint8 `descriptors` that are similar.

    A descriptor is compared with at most `neighbor_count` later ones in its bucket, which bounds the cost
    of a mark that every image has. `key_bit_count` is at most 32.
    """
    words = descriptors.view(np.uint64)
    matches = [np.empty(0, np.uint64)]
    for columns in list_key_columns():
        keys = np.take(descriptors, columns, axis=1).view(np.uint32)[:, 0] >> (32 - key_bit_count)
        entries = np.sort(keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64))
        keys, order = entries >> 32, entries.astype(np.uint32)
        starts = np.flatnonzero(keys[1:] == keys[:-1])
        for step in range(1, neighbor_count + 1):
            starts = starts[starts + step < len(keys)]
            starts = starts[keys[starts + step] == keys[starts]]
            first, second = order[starts], order[starts + step]
            is_similar = np.bitwise_count(words[first] ^ words[second]).sum(axis=1) <= MAX_HAMMING_DISTANCE
            matches.append(first[is_similar].astype(np.uint64) << 32 | second[is_similar])
    packed = np.concatenate(matches)
    # The order of discovery is kept, because it breaks ties between equally supported image pairs.
    packed = packed[np.sort(np.unique(packed, return_index=True)[1])]
    return np.column_stack([packed >> 32, packed.astype(np.uint32)]).astype(np.int64)
