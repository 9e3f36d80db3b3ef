"""Multi-threshold quinary patterns: four codes for each pair of thresholds."""

from collections.abc import Iterator

import numpy as np

from cellqc.features.texture.banks import FilterBank
from cellqc.features.texture.engine import compute_ternary_codes
from cellqc.features.texture.histograms import CodeImages
from cellqc.features.texture.loci import build_neighborhoods
from cellqc.features.texture.mappings import build_u2_mapping

THRESHOLD_PAIRS = [(low, low + gap) for low in (1, 3, 5, 7, 9) for gap in (2, 4, 6, 8, 10)]
THRESHOLDS = sorted({level for pair in THRESHOLD_PAIRS for level in pair})


def iter_quinary_codes(image: np.ndarray, bank: FilterBank) -> Iterator[np.ndarray]:
    """Yield, for each of `THRESHOLD_PAIRS`, the codes of d ≥ τ2; τ1 ≤ d < τ2; −τ2 < d ≤ −τ1; d ≤ −τ2."""
    above, below = (
        dict(zip(THRESHOLDS, code_images, strict=True))
        for code_images in compute_ternary_codes(image, bank, THRESHOLDS)
    )
    for low, high in THRESHOLD_PAIRS:
        yield from (above[high], above[low] ^ above[high], below[low] ^ below[high], below[high])


def list_member_names(neighborhood: str) -> list[str]:
    """Return the member name of each code image that `iter_quinary_codes` yields."""
    return [f"{neighborhood}, τ {low} and {high}" for low, high in THRESHOLD_PAIRS for _ in range(4)]


def encode_mlqp(image: np.ndarray, loci: bool = False) -> Iterator[CodeImages]:
    for name, banks in build_neighborhoods(loci).items():
        for bank in banks:
            for member, codes in zip(list_member_names(name), iter_quinary_codes(image, bank), strict=True):
                yield CodeImages([codes], build_u2_mapping(len(bank.gains)), member)
