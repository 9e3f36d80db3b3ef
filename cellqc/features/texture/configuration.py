"""Local configuration patterns (Guo et al. 2011): per pattern, the regression of the center on its
neighbors.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from cellqc.features.texture.banks import FilterBank
from cellqc.features.texture.engine import accumulate_products_by_bin, compute_binary_codes
from cellqc.features.texture.histograms import normalize_counts
from cellqc.features.texture.loci import build_neighborhoods
from cellqc.features.texture.mappings import build_uniform_mapping
from cellqc.features.texture.quinary import THRESHOLD_PAIRS, iter_quinary_codes, list_member_names

CodeFunction = Callable[[np.ndarray, FilterBank], Iterable[np.ndarray]]

# MLCP has 100 code images, so they are computed in strips to limit memory.
STRIP_ROWS = 64
# Relative to the system's trace. It selects the minimum-norm weights if the system is singular.
RIDGE = 1e-12


def _compute_configurations(
    image: np.ndarray,
    bank: FilterBank,
    encode: CodeFunction,
    code_image_count: int,
    is_rotation_invariant: bool = True,
) -> np.ndarray:
    """Return one row per code image: for each uniform pattern, its DFT magnitudes and then its frequency."""
    point_count, overlap = len(bank.gains), 2 * bank.margin
    table, bin_count = build_uniform_mapping(point_count, is_rotation_invariant)
    lower_rows, lower_columns = np.tril_indices(point_count + 1)
    sums = np.zeros((code_image_count, bin_count, len(lower_rows) + 1))
    for top in range(0, len(image) - overlap, STRIP_ROWS):
        strip = np.ascontiguousarray(image[top : top + STRIP_ROWS + overlap], np.float32)
        accumulate_products_by_bin(strip, bank, np.stack([*encode(strip, bank)]), table, sums)

    counts = sums[..., -1]
    is_solvable = counts > point_count
    triangle_index = np.empty((point_count + 1, point_count + 1), int)
    triangle_index[lower_rows, lower_columns] = triangle_index[lower_columns, lower_rows] = np.arange(
        len(lower_rows)
    )
    products = sums[is_solvable][:, triangle_index]
    system, target = products[:, :-1, :-1], products[:, :-1, -1:]
    system += RIDGE * (np.trace(system, axis1=1, axis2=2)[:, None, None] + 1) * np.eye(point_count)
    magnitudes = np.zeros((code_image_count, bin_count, point_count))
    magnitudes[is_solvable] = np.abs(np.fft.fft(np.linalg.solve(system, target)[..., 0]))
    return np.dstack([magnitudes, normalize_counts(counts)])[:, :-1].reshape(code_image_count, -1)


def compute_lcp(image: np.ndarray, ri: bool = True) -> np.ndarray:
    def encode_signs(strip: np.ndarray, bank: FilterBank) -> np.ndarray:
        return compute_binary_codes(strip, bank, [0])

    return np.hstack(
        [
            _compute_configurations(image, bank, encode_signs, 1, ri)[0]
            for bank in build_neighborhoods(False)["circle"]
        ]
    )


def compute_mlcp(image: np.ndarray, loci: bool = False) -> dict[str, np.ndarray]:
    vectors_by_member = defaultdict(list)
    for name, banks in build_neighborhoods(loci).items():
        for bank in banks:
            rows = _compute_configurations(image, bank, iter_quinary_codes, 4 * len(THRESHOLD_PAIRS))
            for member, row in zip(list_member_names(name), rows, strict=True):
                vectors_by_member[member].append(row)
    return {member: np.concatenate(rows) for member, rows in vectors_by_member.items()}
