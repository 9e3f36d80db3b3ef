import numpy as np
from scipy.ndimage import distance_transform_edt

from cellqc.segmentation.classical.fluorescence import compute_distance_transform


def test_compute_distance_transform_is_exact_at_any_memory_alignment():
    mask = np.pad(np.ones((50, 46), bool), 4)
    mask[20:25, 20:30] = False
    expected = distance_transform_edt(mask).astype(np.float32)
    allocations = [
        (np.empty(7 * size + 1, np.uint8), compute_distance_transform(mask)) for size in range(100)
    ]
    assert all(np.array_equal(distances, expected) for _, distances in allocations)
