import mahotas
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.measure import regionprops

from cellqc.core.errors import UnusableImageError
from cellqc.features import haralick, shape
from cellqc.io.region import extract_object_masks

SEEDS = st.integers(0, 10_000)


def create_blob_mask(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(37, 52)), 2)
    return noise > np.quantile(noise, 0.7)


@given(SEEDS)
def test_compute_shape_features_matches_regionprops(seed):
    labels = create_blob_mask(seed).astype(int)
    actual = shape.compute_shape_features(extract_object_masks(labels)[0], labels.shape)
    reference = regionprops(labels)[0]
    offset = np.hypot(*np.subtract(reference.centroid, (18, 25.5))) / np.hypot(37, 52)
    expected = [reference.area, reference.perimeter, offset, reference.equivalent_diameter_area]
    expected += [reference.axis_major_length, reference.axis_minor_length, reference.eccentricity]
    np.testing.assert_allclose(
        actual, [*expected, reference.orientation, reference.solidity, reference.extent]
    )


@pytest.mark.parametrize("size", [(1, 1), (1, 6), (4, 7)])
def test_compute_shape_features_of_rectangle(size):
    features = shape.compute_shape_features(extract_object_masks(np.ones(size, int))[0], size)
    features_by_name = dict(zip(shape.FEATURE_NAMES, features, strict=True))
    assert np.isfinite(features).all()
    assert (features_by_name["area"], features_by_name["solidity"], features_by_name["extent"]) == (
        np.prod(size),
        1,
        1,
    )


@given(SEEDS, st.booleans())
def test_compute_haralick_features_matches_mahotas(seed, use_mask):
    image = np.random.default_rng(seed).integers(1, 3 + seed % 254, (37, 52), dtype=np.uint8)
    mask = create_blob_mask(seed) if use_mask else None
    reference = mahotas.features.haralick(
        image * mask if use_mask else image, ignore_zeros=True, return_mean=True, use_x_minus_y_variance=True
    )
    actual = haralick.compute_haralick_features(image.astype(np.float32), mask)
    np.testing.assert_allclose(actual, reference, atol=1e-6)
    features_by_name = dict(zip(haralick.FEATURE_NAMES, actual, strict=True))
    assert features_by_name["sum_variance"] + features_by_name["contrast"] == pytest.approx(
        4 * features_by_name["variance"]
    )


def test_compute_haralick_features_accepts_constant_image_and_rejects_single_pixel():
    features = haralick.compute_haralick_features(np.full((5, 5), 7, np.uint8))
    np.testing.assert_array_equal(features, [1, 0, 1, 0, 1, 14, 0, 0, 0, 0, 0, 0, 0])
    with pytest.raises(UnusableImageError):
        haralick.compute_haralick_features(np.zeros((1, 1), np.uint8))
