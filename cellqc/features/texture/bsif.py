"""Binarized statistical image features (Kannala and Rahtu 2012), with the filters from `bsif_learning`."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.features.texture.banks import FilterBank, build_window_bank
from cellqc.features.texture.engine import compute_binary_codes, make_exclusive
from cellqc.features.texture.histograms import CodeImages
from cellqc.features.texture.mappings import build_identity_mapping

FILTER_SIZES = (3, 5, 7, 9, 11)
FILTER_PATH = Path(__file__).with_name("bsif_filters.npz")


def load_filters(size: int) -> np.ndarray:
    if size not in FILTER_SIZES:
        raise InvalidParameterError(
            f"BSIF has no filters of size {size}. Choose from: {', '.join(map(str, FILTER_SIZES))}."
        )
    with np.load(FILTER_PATH) as archive:
        return archive[str(size)]


@cache
def _build_bank(size: int) -> FilterBank:
    return build_window_bank(load_filters(size))


def encode_bsif(
    image: np.ndarray, sizes: Sequence[int] = (7,), thresholds: Sequence[float] = (0,)
) -> Iterator[CodeImages]:
    for size in sizes:
        code_images = compute_binary_codes(image, _build_bank(size), make_exclusive(list(thresholds)))
        for threshold, codes in zip(thresholds, code_images, strict=True):
            member = f"size {size}, threshold {threshold}" if len(sizes) * len(thresholds) > 1 else ""
            yield CodeImages([codes], build_identity_mapping(256), member)
