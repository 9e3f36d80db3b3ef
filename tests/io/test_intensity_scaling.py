"""A small change in exposure, or an outlier pixel, changes the scaled image only slightly."""

import numpy as np
import pytest
import tifffile

from cellqc.io.intensity_scaling import to_working_range
from cellqc.io.loader import load_image
from cellqc.io.source import FIRST_READER_VERSION, ImageSource, LoadSettings

SCENE = np.random.default_rng(0).uniform(0.2, 1, (64, 64))


def write_and_load(directory, values, settings=None, **options):
    tifffile.imwrite(directory / "a.tif", values, **options)
    return load_image(ImageSource("a.tif", directory / "a.tif"), settings or LoadSettings()).gray


@pytest.mark.parametrize(
    ("dtype", "min_exposure", "max_exposure"), [("u2", 100, 65535), ("i4", 100, 10**6), ("f4", 0.3, 10**6)]
)
def test_to_working_range_is_continuous_in_exposure(dtype, min_exposure, max_exposure):
    exposures = np.exp(np.arange(np.log(min_exposure), np.log(max_exposure), np.log(1.05)))
    standard_deviations = np.array(
        [to_working_range((SCENE * max_value).astype(dtype)).std() for max_value in exposures]
    )
    assert np.abs(np.diff(np.log(standard_deviations))).max() < np.log(1.07)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize(("max_value", "offset"), [(250, 0), (4000, 0), (9000, 0), (4000, 32768)])
@pytest.mark.parametrize("hot_pixel_value", [16383, 65535])
def test_load_image_scale_ignores_hot_pixel(tmp_path, max_value, offset, hot_pixel_value, photometric):
    values = (SCENE * max_value + offset).astype("u2")
    expected = write_and_load(tmp_path, values, photometric=photometric)
    values[0, 0] = hot_pixel_value
    np.testing.assert_allclose(
        write_and_load(tmp_path, values, photometric=photometric)[1:], expected[1:], atol=1
    )


def test_load_image_scales_by_declared_bit_depth(tmp_path):
    values = (SCENE * 9000).astype("u2")
    micro_manager = {"extratags": [(51123, "s", 0, '{"BitDepth": 14, "PixelSizeUm": 0}', True)]}
    for pixels in (
        write_and_load(tmp_path, values, LoadSettings(bit_depth=14)),
        write_and_load(tmp_path, values, **micro_manager),
    ):
        np.testing.assert_allclose(pixels, values * (255 / 16383), atol=1e-3)


@pytest.mark.parametrize(("max_value", "white"), [(250, 255), (400, 4095), (4000, 4095), (4300, 65535)])
def test_load_image_keeps_white_levels_of_first_reader_version(tmp_path, max_value, white):
    values = (SCENE * max_value).astype("u2")
    pixels = write_and_load(tmp_path, values, LoadSettings(reader_version=FIRST_READER_VERSION))
    np.testing.assert_allclose(pixels, values * (255 / white), atol=1e-3)


def test_load_image_ignores_imagej_inverted_lookup_table(tmp_path):
    values = (SCENE * 255).astype("u1")
    options = {"photometric": "miniswhite", "metadata": None, "description": "ImageJ=1.54f\n"}
    np.testing.assert_array_equal(write_and_load(tmp_path, values, **options), values)
    first_version_pixels = write_and_load(
        tmp_path, values, LoadSettings(reader_version=FIRST_READER_VERSION), **options
    )
    np.testing.assert_array_equal(first_version_pixels, 255 - values)


def test_load_image_ignores_imagej_lookup_table_but_applies_palette(tmp_path):
    values, ramp = (SCENE * 255).astype("u1"), np.arange(256, dtype="u2")
    false_colors = np.stack([255 - ramp, ramp // 2, 0 * ramp]) * 256
    np.testing.assert_array_equal(
        write_and_load(tmp_path, values, imagej=True, colormap=false_colors), values
    )
    shuffled = np.random.default_rng(0).permutation(ramp)
    pixels = write_and_load(tmp_path, values, imagej=True, colormap=np.stack([shuffled * 256] * 3))
    np.testing.assert_array_equal(pixels, shuffled[values])
