"""Co-occurrence of adjacent local binary patterns (Nosaka et al. 2011 and 2012)."""

from collections.abc import Iterator, Sequence

import numpy as np

from cellqc.features.texture.banks import build_circular_bank
from cellqc.features.texture.engine import compute_binary_codes
from cellqc.features.texture.histograms import CodeImages
from cellqc.features.texture.mappings import build_identity_mapping, build_unordered_pair_mapping


def _combine_code_pairs(codes: np.ndarray, right_offset: int, up_offset: int) -> np.ndarray:
    """Return 16·A + B for each code A and the code B at the given offset, located at their midpoint."""
    height, width = max(codes.shape[0] - up_offset, 0), max(codes.shape[1] - abs(right_offset), 0)
    first_codes = codes[up_offset : up_offset + height, max(-right_offset, 0) :][:, :width]
    second_codes = codes[:height, max(right_offset, 0) :][:, :width]
    return first_codes * np.uint8(16) + second_codes


def compute_rotated_pair_codes(image: np.ndarray, radius: float, threshold: float = 0.0) -> list[np.ndarray]:
    """Return pair codes along 0°, 45°, 90° and 135°, with each code's bits starting at that direction."""
    pair_codes = []
    for degrees, offset in ((0, round(2 * radius)), (45, round(2 * radius / np.sqrt(2)))):
        codes = compute_binary_codes(image, build_circular_bank(radius, 4, degrees), [threshold])[0]
        rotated_codes = codes >> 1 | (codes & 1) * np.uint8(8)
        up_offset = offset if degrees else 0
        pair_codes += [
            _combine_code_pairs(codes, offset, up_offset),
            _combine_code_pairs(rotated_codes, -up_offset, offset),
        ]
    return pair_codes


def encode_coalbp(image: np.ndarray, radii: Sequence[int] = (1, 2, 4)) -> Iterator[CodeImages]:
    for radius in radii:
        codes, offset = compute_binary_codes(image, build_circular_bank(radius, 4), [0])[0], 2 * radius
        for right_offset, up_offset in ((offset, 0), (offset, offset), (0, offset), (-offset, offset)):
            yield CodeImages(
                [_combine_code_pairs(codes, right_offset, up_offset)], build_identity_mapping(256)
            )


def encode_riclbp(image: np.ndarray, radii: Sequence[int] = (1, 2, 4)) -> Iterator[CodeImages]:
    for radius in radii:
        yield CodeImages(compute_rotated_pair_codes(image, radius), build_unordered_pair_mapping())
