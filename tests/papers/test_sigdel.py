import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion, median_filter
from skimage import filters, measure

from cellqc.demo.synthetic.drops import OUTCOMES, generate_drop_field
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.papers.sigdel.features import compute_sigdel_features, render_binary_images


def make_region(pixels):
    return Region(ImageData.from_array(pixels))


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("shape", [(1, 1), (500, 300, 3)])
def test_compute_sigdel_features_is_finite_for_blank_image(level, shape):
    features = compute_sigdel_features(make_region(np.full(shape, level, np.uint8)))
    assert features.shape == (45,) and np.isfinite(features).all()


def test_compute_sigdel_features_measures_rectangle():
    # Edge to edge, since the median filter would round its corners.
    image = np.zeros((240, 320), np.uint8)
    image[:, 100:140] = 200
    otsu_features = compute_sigdel_features(make_region(image))[:15]
    assert otsu_features[1:10].tolist() == [9600, 200, 0, 0, 0, 1, 9600, 1, 2 * 240 + 2 * 38]
    assert otsu_features[12:].tolist() == [1, 0, 0]


def test_compute_sigdel_features_measures_disk():
    otsu_features = compute_sigdel_features(
        make_region(cv2.circle(np.zeros((240, 320), np.uint8), (150, 110), 60, 200, -1))
    )
    assert otsu_features[8] == pytest.approx(np.pi / 4, abs=0.02)
    assert otsu_features[10] == 1 and otsu_features[11] < 0.02


@given(st.sampled_from(OUTCOMES), st.integers(0, 29))
@example("crystals", 615)
def test_compute_sigdel_features_matches_scikit_image(outcome, seed):
    pixels = generate_drop_field(outcome, seed, (240, 320))
    smoothed = median_filter(pixels, (3, 3, 1), mode="nearest")
    gray, green = cv2.cvtColor(smoothed, cv2.COLOR_RGB2GRAY), smoothed[..., 1]
    thresholds = filters.threshold_otsu(gray), *np.percentile(green, [90, 99])
    feature_rows = compute_sigdel_features(make_region(pixels)).reshape(3, 15)
    rendered_masks = render_binary_images(make_region(pixels)).values()
    for image, threshold, features, binary in zip(
        (gray, green, green), thresholds, feature_rows, rendered_masks, strict=True
    ):
        mask = image > threshold
        assert np.array_equal(binary > 0, mask)
        if not mask.any():  # Saturated crystals leave nothing above the percentile.
            assert not features[6:].any()
            continue
        blobs = sorted(measure.regionprops(measure.label(mask)), key=lambda blob: -blob.area)
        largest, inside, outside = blobs[0], image[mask], image[~mask]
        boundary_length = largest.area - binary_erosion(largest.image).sum()
        expected = [
            threshold,
            mask.sum(),
            inside.mean(),
            inside.std(),
            outside.mean(),
            outside.std(),
            len(blobs),
        ]
        assert features[:10] == pytest.approx([*expected, largest.area, largest.extent, boundary_length])
        assert features[13] == pytest.approx(np.mean([blob.area for blob in blobs[1:6]] or 0))


def test_compute_sigdel_features_is_equal_for_float_pixels():
    pixels = generate_drop_field("crystals", 0, (240, 320))
    assert np.array_equal(
        compute_sigdel_features(make_region(pixels)),
        compute_sigdel_features(make_region(pixels.astype(np.float32))),
    )
