import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc.demo.synthetic.rpe import generate_rpe_field
from cellqc.io.image_data import ImageData
from cellqc.segmentation.classical.subwindows import find_subwindows
from tests.image_loading import load_first_field


def find_window_corners(pixels, **settings):
    return {(window.top, window.left) for window in find_subwindows(ImageData.from_array(pixels), **settings)}


def degrade_two_windows(field, window_shape):
    """Blur the first window and empty the one below it. Both keep the camera noise."""
    noise = np.random.default_rng(0).normal(0, 1, window_shape)
    field = field.astype(np.float32)
    field[: window_shape[0], : window_shape[1]] = (
        cv2.GaussianBlur(field[: window_shape[0], : window_shape[1]], (0, 0), 6) + noise
    )
    field[window_shape[0] : 2 * window_shape[0], : window_shape[1]] = field.mean() + noise
    return field


@given(st.integers(1, 300), st.integers(1, 300))
def test_find_subwindows_tiles_field(height, width):
    coverage_counts = np.zeros((height, width))
    windows = find_subwindows(ImageData.from_array(coverage_counts), smallest=32, drop=False)
    for window in windows:
        coverage_counts[window.box] += window.mask
    assert (coverage_counts == 1).all()
    assert len(windows) == np.clip(min(height, width) // 32, 1, 4) ** 2


@pytest.mark.parametrize("gain", [1, 0.3])
def test_find_subwindows_drops_empty_and_blurred_windows(gain):
    field = ImageData.from_array(generate_rpe_field("cobblestone", 0, (768, 768))).gray
    assert len(find_window_corners(gain * field)) == 9
    assert find_window_corners(gain * field) - find_window_corners(
        gain * degrade_two_windows(field, (256, 256))
    ) == {(0, 0), (256, 0)}


def test_find_subwindows_returns_nothing_for_empty_field():
    assert not find_window_corners(np.full((600, 600), 90))
    assert not find_window_corners(np.random.default_rng(0).normal(90, 4, (600, 600)))


def test_find_subwindows_drops_only_empty_or_blurred_real_windows(shared_data):
    directory = shared_data / "rpe-biomeditech-full"
    sparse_field = load_first_field(directory / "fusiform" / "1_00001_gray.png").gray
    assert find_window_corners(sparse_field, drop=False) - find_window_corners(sparse_field) == {(960, 1920)}
    confluent_field = load_first_field(directory / "cobblestone" / "3_00001_gray.png").gray
    assert find_window_corners(confluent_field, drop=False) - find_window_corners(
        degrade_two_windows(confluent_field, (480, 640))
    ) == {(0, 0), (480, 0)}
