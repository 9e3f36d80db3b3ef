"""A two-dimensional projection in which similar images are close together."""

import numpy as np
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsRegressor

# t-SNE embeds at most this many samples; the others are interpolated from their nearest neighbors.
MAX_TSNE_SAMPLES = 1500


def project_to_2d(points: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return an (x, y) for each row of principal components in `points`."""
    points = np.pad(points[:, :48], ((0, 0), (0, 1)))
    if len(np.unique(points, axis=0)) < 10:
        return points[:, :2] if points.shape[1] > 1 else np.zeros((len(points), 2))
    tsne_rows = np.random.default_rng(seed).permutation(len(points))[:MAX_TSNE_SAMPLES]
    tsne_coordinates = TSNE(
        perplexity=min(30, len(tsne_rows) / 4), max_iter=400, random_state=seed
    ).fit_transform(points[tsne_rows])
    coordinates = (
        KNeighborsRegressor(3, weights=lambda distances: (distances + 1e-3) ** -4)
        .fit(points[tsne_rows], tsne_coordinates)
        .predict(points)
    )
    coordinates[tsne_rows] = tsne_coordinates
    return coordinates
