"""Render cells in phase contrast. Contrast values are fractions of the background intensity."""

import cv2
import numpy as np

Shape = tuple[int, int]


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32, copy=False), (0, 0), sigma)


def generate_smooth_noise(rng: np.random.Generator, shape: Shape, feature_size: float) -> np.ndarray:
    """Return noise with a standard deviation near 1 and features about `feature_size` pixels wide."""
    coarse = rng.standard_normal(
        (int(shape[0] / feature_size) + 2, int(shape[1] / feature_size) + 2), dtype=np.float32
    )
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _sample_jittered_grid(rng: np.random.Generator, shape: Shape, spacing: float) -> np.ndarray:
    """Return a mask of points on a jittered grid, which models the centers of packed cells."""
    grid = np.mgrid[0 : shape[0] : spacing, 0 : shape[1] : spacing]
    rows, columns = (grid + rng.uniform(0, spacing, grid.shape)).astype(int)
    points = np.zeros(shape, bool)
    points[rows % shape[0], columns % shape[1]] = True
    return points


def render_cell_sheet(
    rng: np.random.Generator, differentiated_mask: np.ndarray, spacing: float
) -> np.ndarray:
    """Render dark cells with bright borders, larger and paler inside `differentiated_mask`."""
    shape = differentiated_mask.shape
    centers = np.where(
        differentiated_mask,
        _sample_jittered_grid(rng, shape, spacing * 2.4),
        _sample_jittered_grid(rng, shape, spacing),
    )
    distance = cv2.distanceTransform((~centers).view(np.uint8), cv2.DIST_L2, 5)
    # Two cells meet along a ridge of the distance to the nearest centre.
    borders = np.clip(-cv2.Laplacian(blur(distance, 0.7), cv2.CV_32F), 0, 1)
    borders *= np.clip(0.9 + 0.7 * generate_smooth_noise(rng, shape, spacing * 0.7), 0.1, None)
    flatness = blur(differentiated_mask, 3)
    nuclei = np.clip(1.3 - distance / (1.4 + 2.6 * flatness), 0, 1)
    granules = generate_smooth_noise(rng, shape, 2.2)
    return borders * (0.8 - 0.2 * flatness) - 0.2 * nuclei + 0.075 * granules - 0.1 - 0.04 * flatness


def render_halo(mask: np.ndarray) -> np.ndarray:
    """Render the bright rim outside a thick object, and the darker band inside it."""
    rim = blur(mask, 3.5) - blur(mask, 0.8)
    return np.where(rim > 0, 1.5 * rim, 0.5 * rim)


def render_feeder_layer(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Render thin, spindle-shaped cells that are roughly aligned with their neighbors."""
    bodies = np.zeros(shape, np.uint8)
    orientation = 1.1 * generate_smooth_noise(rng, shape, 160)
    axial_positions = np.linspace(-1, 1, 11)
    for _ in range(int(shape[0] * shape[1] * rng.uniform(4e-4, 8e-4))):
        row, column = rng.integers(shape)
        length, width, bend = rng.uniform(25, 60), rng.uniform(2, 6), rng.normal(0, 7)
        centerline, half_width = (
            length * axial_positions + 1j * bend * axial_positions**2,
            1j * width * np.exp(-4 * axial_positions**2),
        )
        rotation = np.exp(1j * (orientation[row, column] + rng.normal(0, 0.35)))
        contour = np.concatenate(
            [centerline + half_width, (centerline - half_width)[::-1]]
        ) * rotation + complex(column, row)
        corners = (np.column_stack([contour.real, contour.imag]) * 16).astype(np.int32)
        cv2.fillPoly(bodies, [corners], int(rng.integers(90, 255)), cv2.LINE_AA, 4)
    thickness = bodies.astype(np.float32) / 255
    return 0.36 * blur(thickness, 2.5) - thickness * (0.48 + 0.04 * generate_smooth_noise(rng, shape, 3))


def draw_bubbles(contrast: np.ndarray, centers: np.ndarray, radii: np.ndarray) -> None:
    """Draw bright disks with dark rings at (row, column) `centers`: vacuoles and floating dead cells."""
    for (row, column), radius in zip(centers.tolist(), radii.tolist(), strict=True):
        cv2.circle(contrast, (column, row), radius + 1, -0.25, -1)
        cv2.circle(contrast, (column, row), radius, 0.55, -1)


def simulate_camera(rng: np.random.Generator, contrast: np.ndarray) -> np.ndarray:
    """Convert `contrast` to a uint8 image with defocus, uneven illumination and sensor noise."""
    height, width = contrast.shape
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, width, dtype=np.float32)[None]
    illumination = 1 + rng.uniform(-0.13, 0.13) * x + rng.uniform(-0.13, 0.13) * y
    illumination = rng.uniform(105, 165) * (illumination - rng.uniform(0.02, 0.14) * (x**2 + y**2))
    image = illumination * (1 + rng.uniform(0.7, 1.15) * blur(contrast, rng.uniform(0.5, 0.85)))
    image += rng.uniform(1, 2.5) * rng.standard_normal(contrast.shape, dtype=np.float32)
    return np.clip(image, 0, 255).astype(np.uint8)
