"""Lookup tables from binary codes to histogram bins."""

from functools import cache
from typing import NamedTuple

import numpy as np


class CodeMapping(NamedTuple):
    table: np.ndarray
    bin_count: int


def _build_mapping_from_keys(keys: np.ndarray) -> CodeMapping:
    """Assign one bin to each distinct key, in ascending key order."""
    distinct_keys, table = np.unique(keys, return_inverse=True)
    return CodeMapping(table.astype(np.uint16), len(distinct_keys))


def _rotate_bits(codes: np.ndarray, point_count: int, shift: int = 1) -> np.ndarray:
    return (codes << shift | codes >> (point_count - shift)) & (2**point_count - 1)


def _count_ones_and_transitions(codes: np.ndarray, point_count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.bitwise_count(codes).astype(int), np.bitwise_count(
        codes ^ _rotate_bits(codes, point_count)
    ).astype(int)


@cache
def build_identity_mapping(bin_count: int) -> CodeMapping:
    return _build_mapping_from_keys(np.arange(bin_count))


@cache
def build_u2_mapping(point_count: int) -> CodeMapping:
    """Map to these bins: no ones; each run of ones, by length and then first bit; all ones; non-uniform
    codes.
    """
    codes = np.arange(2**point_count)
    one_counts, transition_counts = _count_ones_and_transitions(codes, point_count)
    run_starts = np.log2(np.maximum(codes & ~_rotate_bits(codes, point_count), 1)).astype(int)
    return _build_mapping_from_keys(
        np.where(transition_counts <= 2, one_counts * point_count + run_starts, point_count**2 + 1)
    )


@cache
def build_riu2_mapping(point_count: int) -> CodeMapping:
    """Map uniform codes by their number of ones, and all other codes to one last bin."""
    one_counts, transition_counts = _count_ones_and_transitions(np.arange(2**point_count), point_count)
    return _build_mapping_from_keys(np.where(transition_counts <= 2, one_counts, point_count + 1))


@cache
def build_noise_tolerant_mapping(point_count: int) -> CodeMapping:
    """Apply a majority filter to adjacent bits, then map codes by their ones and transitions.

    Codes with up to 2 transitions, and those with 4, are binned by their number of ones; the rest by
    transition count.
    """
    codes = np.arange(2**point_count)
    previous_bits, next_bits = (
        _rotate_bits(codes, point_count),
        _rotate_bits(codes, point_count, point_count - 1),
    )
    one_counts, transition_counts = _count_ones_and_transitions(
        codes & previous_bits | codes & next_bits | previous_bits & next_bits, point_count
    )
    table = np.select(
        [transition_counts <= 2, transition_counts == 4],
        [one_counts, point_count - 1 + one_counts],
        2 * point_count - 5 + transition_counts // 2,
    )
    return CodeMapping(table.astype(np.uint16), 2 * point_count - 4 + point_count // 2)


@cache
def build_unordered_pair_mapping() -> CodeMapping:
    """Map pairs of 4-bit codes, 16·A + B, merging each with the same pair rotated by 180°."""
    first, second = np.divmod(np.arange(256), 16)
    return _build_mapping_from_keys(
        np.minimum(16 * first + second, 16 * _rotate_bits(second, 4, 2) + _rotate_bits(first, 4, 2))
    )


@cache
def build_mirrored_pair_mapping() -> CodeMapping:
    """Like `build_unordered_pair_mapping`, but also merge reflections about the pair's axis."""
    pairs = np.arange(256)
    mirrored = pairs & 0x55 | (pairs & 0x22) << 2 | (pairs & 0x88) >> 2
    table = build_unordered_pair_mapping().table
    return _build_mapping_from_keys(np.minimum(table, table[mirrored]))


def build_uniform_mapping(point_count: int, is_rotation_invariant: bool) -> CodeMapping:
    return build_riu2_mapping(point_count) if is_rotation_invariant else build_u2_mapping(point_count)
