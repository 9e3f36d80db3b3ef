"""Learn the BSIF filters. `python -m cellqc.features.texture.bsif_learning` rewrites the filter file.

The training images ship with scikit-image and are CC0 or in the public domain. None shows cells, so the
filters are independent of all evaluation images. New filters require a new version of the BSIF
descriptors.
"""

import numpy as np
from skimage import data
from sklearn.decomposition import FastICA

from cellqc.features.texture.bsif import FILTER_PATH, FILTER_SIZES
from cellqc.features.texture.phase import normalize_filter_signs
from cellqc.io.image_data import ImageData

TRAINING_IMAGE_NAMES = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")
PATCH_COUNT = 50_000
FILTER_COUNT = 8
RESPONSE_STD = 10


def sample_training_patches(size: int) -> np.ndarray:
    """Return random mean-centered patches, one per row."""
    rng = np.random.default_rng(size)
    patches_per_image = []
    for name in TRAINING_IMAGE_NAMES:
        gray = ImageData.from_array(getattr(data, name)()).gray.astype(float)
        windows = np.lib.stride_tricks.sliding_window_view(gray, (size, size))
        rows, columns = rng.integers(windows.shape[:2], size=(PATCH_COUNT // len(TRAINING_IMAGE_NAMES), 2)).T
        patches_per_image.append(windows[rows, columns].reshape(-1, size * size))
    patches = np.concatenate(patches_per_image)
    return patches - patches.mean(axis=1, keepdims=True)


def learn_filters(size: int) -> np.ndarray:
    patches = sample_training_patches(size)
    filters = FastICA(FILTER_COUNT, max_iter=2000, tol=1e-6, random_state=0).fit(patches).components_
    filters *= RESPONSE_STD / (patches @ filters.T).std(axis=0)[:, None]
    return normalize_filter_signs(filters).reshape(FILTER_COUNT, size, size)


if __name__ == "__main__":
    np.savez(FILTER_PATH, allow_pickle=False, **{str(size): learn_filters(size) for size in FILTER_SIZES})
