"""Compare the non-histogram descriptors and the derived images with reference libraries."""

import numpy as np
import pytest
import pywt
from scipy import ndimage, stats
from scipy.spatial import ConvexHull
from skimage import feature, filters, measure

from cellqc.features.texture import derived, splits
from cellqc.features.texture.color import compute_color_features
from cellqc.features.texture.configuration import compute_lcp, compute_mlcp
from cellqc.features.texture.gradient import compute_hog
from cellqc.features.texture.mappings import build_riu2_mapping
from cellqc.features.texture.morphology import compute_morphology_features
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region


@pytest.fixture
def image():
    smoothed = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 60)), 1)
    return (120 + 60 * smoothed).astype(np.float32)


@pytest.mark.parametrize(
    ("describe", "binarize"),
    [
        (compute_lcp, lambda d: d >= 0),
        (lambda image: compute_mlcp(image)["circle, τ 3 and 7"], lambda d: d >= 7),
    ],
)
def test_compute_lcp_weights_match_least_squares(image, describe, binarize):
    coordinates = np.mgrid[1:89, 1:59].reshape(2, -1)
    angles = 2 * np.pi * np.arange(8) / 8
    offsets = np.round([-np.sin(angles), np.cos(angles)], 5).T
    neighbor_values = np.array(
        [
            ndimage.map_coordinates(image.astype(float), coordinates + offset[:, None], order=1)
            for offset in offsets
        ]
    ).T
    centers = image[tuple(coordinates)]
    labels = build_riu2_mapping(8).table[binarize(neighbor_values - centers[:, None]) @ 2 ** np.arange(8)]
    for label, actual in enumerate(describe(image)[:81].reshape(9, 9)):
        has_label = labels == label
        weights = np.linalg.lstsq(neighbor_values[has_label], centers[has_label])[0] * (has_label.sum() > 8)
        assert actual == pytest.approx([*np.abs(np.fft.fft(weights)), has_label.mean()], abs=1e-3)


def test_compute_hog_matches_scikit_image(image):
    expected = feature.hog(image, 9, pixels_per_cell=(18, 10), cells_per_block=(1, 1), block_norm="L2")
    assert compute_hog(image) == pytest.approx(expected, abs=1e-4)


def test_compute_morphology_features_matches_scikit_image(image):
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    thresholds = np.linspace(image.min(), image.max(), 22)[1:-1]
    for threshold, actual in zip(
        thresholds[::3], compute_morphology_features(image).reshape(20, 6)[::3], strict=True
    ):
        mask = image > threshold
        objects = measure.regionprops(measure.label(mask))
        convex_area = sum(
            ConvexHull((component.coords[:, None] + corners).reshape(-1, 2)).volume for component in objects
        )
        perimeter = sum(np.diff(np.pad(mask, 1), axis=axis).sum() for axis in (0, 1))
        eccentricity = np.mean([component.eccentricity for component in objects])
        expected = [
            len(objects),
            mask.sum(),
            convex_area,
            eccentricity,
            measure.euler_number(mask),
            perimeter,
        ]
        assert actual == pytest.approx(expected, abs=1e-4)


def test_compute_color_features_matches_scipy():
    pixels = np.random.default_rng(0).integers(0, [256, 100, 30], (20, 30, 3)).astype(np.uint8)
    for channel, actual in zip(
        pixels.reshape(-1, 3).T,
        compute_color_features(Region(ImageData.from_array(pixels))).reshape(3, 14),
        strict=True,
    ):
        values = channel / 255
        homogeneity = np.mean(channel == channel[:, None])
        bins = np.histogram(channel, 8, (0, 256))[0] / 600
        assert actual == pytest.approx(
            [values.mean(), homogeneity, values.std(), *stats.moment(values, [3, 4, 5]), *bins]
        )


def approximate_stretched(image):
    return pytest.approx(255 * (image - image.min()) / np.ptp(image), abs=0.1)


def test_iter_wavelet_bands_matches_pywavelets(image):
    approximation, second, first = pywt.wavedec2(image, "db4", level=2)
    expected = [pywt.dwt2(image, "db4")[0], *first, approximation, *second]
    for (_, actual), band in zip(derived.PREPROCESSINGS["wah"](image), expected, strict=True):
        assert actual == approximate_stretched(band)


def test_iter_gabor_responses_matches_full_kernel(image):
    responses = dict(derived.iter_gabor_responses(image))
    for degrees in (0, 45, 90, 135):
        sigma, angle = 0.56 / 0.125, np.radians(degrees)
        y, x = np.mgrid[-14:15, -14:15]
        kernel = np.exp(-(x**2 + y**2) / (2 * sigma**2)) * np.cos(
            2 * np.pi * 0.125 * (x * np.cos(angle) + y * np.sin(angle))
        )
        assert responses[f"Gabor 3 at {degrees}°"] == approximate_stretched(
            ndimage.correlate(image, kernel, mode="mirror")
        )


def test_iter_orientation_planes_assigns_gradient_to_nearest_orientations():
    ramp = np.tile(np.arange(20, dtype=np.float32) ** 2, (20, 1))
    assert [plane.any() for _, plane in derived.iter_orientation_planes(ramp)] == [True, False, False]
    assert [plane.any() for _, plane in derived.iter_orientation_planes(ramp[:, ::-1].copy())] == [
        False,
        True,
        True,
    ]


def test_split_by_edges_matches_scikit_image(image):
    squared_gradient = filters.sobel(image, mode="mirror") ** 2
    assert np.array_equal(
        next(splits.split_by_edges(image))[1], squared_gradient > 4 * squared_gradient.mean()
    )


@pytest.mark.parametrize(
    "split_image",
    [splits.split_by_saliency, splits.split_by_wavelet_details, splits.split_by_difference_of_gaussians],
)
def test_region_methods_center_mask_on_textured_patch(split_image):
    image = np.zeros((64, 64), np.float32)
    image[16:24, 40:48] = np.random.default_rng(0).uniform(0, 255, (8, 8))
    for _, mask in split_image(image):
        smaller_side = mask if mask.mean() < 0.5 else ~mask
        assert ndimage.center_of_mass(smaller_side) == pytest.approx((19.5, 43.5), abs=2.5)
