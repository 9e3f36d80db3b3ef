import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_fill_holes
from skimage.morphology import reconstruction

from benchmarks.nuclei import TARGET_F1, compute_f1, count_matches, iter_labeled_fields
from cellqc.core.errors import UnusableImageError
from cellqc.demo.synthetic.cells import generate_cell_field
from cellqc.io.image_data import ImageData
from cellqc.segmentation.classical.fluorescence import fill_holes
from cellqc.segmentation.classical.nuclei import _suppress_shallow_maxima, find_nuclei, label_nuclei


def render_disks(centers, radius, levels=None, shape=(300, 400)):
    stain, truth = np.full(shape, 10, np.float32), np.zeros(shape, np.int32)
    for label, center in enumerate(centers, 1):
        cv2.circle(stain, center, radius, levels[label - 1] if levels else 80, -1)
        cv2.circle(truth, center, radius, label, -1)
    noise = np.random.default_rng(0).normal(0, 1, shape).astype(np.float32)
    return cv2.GaussianBlur(stain, (0, 0), 1) + noise, truth


def compute_object_f1(truth, stain):
    return compute_f1([count_matches(truth, label_nuclei(stain))])


def test_object_f1_matches_worked_example():
    truth = np.array([[1, 1, 1, 0, 2, 2, 2, 2, 0, 0]])
    predicted = np.array([[1, 1, 0, 0, 2, 2, 0, 0, 3, 3]])
    assert compute_f1([count_matches(truth, predicted)]) == pytest.approx(2 / 5)


@pytest.mark.parametrize("radius", [6, 14, 45])
def test_label_nuclei_splits_touching_nuclei(radius):
    stain, truth = render_disks([(100, 150), (100 + round(1.75 * radius), 150), (320, 80)], radius)
    assert compute_object_f1(truth, stain) == 1


def test_label_nuclei_keeps_elongated_nucleus_whole():
    stain = cv2.ellipse(np.zeros((200, 200), np.float32), ((100, 100), (120, 45), 30), 90, -1)
    assert label_nuclei(stain).max() == 1


def test_label_nuclei_finds_dim_nuclei_beside_bright_ones():
    centers = [(x, y) for x in range(50, 400, 75) for y in (60, 150, 240)]
    stain, truth = render_disks(centers, 18, [250, 25, 25] * 5)
    assert compute_object_f1(truth, stain) == 1


@given(
    st.integers(0, 49),
    st.sampled_from([0.02, 0.3, 1]),
    st.sampled_from([0, 40]),
    st.sampled_from([0.5, 1, 2]),
)
def test_label_nuclei_is_invariant_to_exposure_and_magnification(seed, gain, offset, zoom):
    field = generate_cell_field(["membrane"], seed, (168, 252))
    stain = cv2.resize(field.nuclear_stain.astype(np.float32) * gain + offset, None, fx=zoom, fy=zoom)
    truth = cv2.resize(field.nucleus_labels, stain.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    assert compute_object_f1(truth, stain) == 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64), (900, 900)])
def test_find_nuclei_returns_nothing_for_empty_field(shape):
    noise = np.random.default_rng(0).normal(20, 1, shape)
    for stain in (np.zeros(shape), np.full(shape, 255), noise, noise + np.linspace(0, 30, shape[1])):
        assert find_nuclei(ImageData.from_array(stain)) == []


def test_find_nuclei_rejects_unassigned_channels():
    with pytest.raises(UnusableImageError, match="which is the nucleus"):
        find_nuclei(ImageData(np.zeros((20, 20, 3), np.uint8), "channels"))


@given(st.integers(0, 999))
def test_fill_holes_matches_scipy(seed):
    mask = np.random.default_rng(seed).random((15, 20)) < 0.6
    assert np.array_equal(fill_holes(mask, np.inf), binary_fill_holes(mask))
    assert np.array_equal(fill_holes(mask, 0), mask)


@pytest.mark.parametrize("dataset_name", TARGET_F1)
def test_label_nuclei_matches_published_masks(shared_data, dataset_name):
    counts = [count_matches(truth, label_nuclei(stain)) for stain, truth in iter_labeled_fields(dataset_name)]
    assert compute_f1(counts) >= TARGET_F1[dataset_name]


def test_label_nuclei_splits_packed_sheet_along_seams():
    rng = np.random.default_rng(0)
    grid = [(x + 13 * (row % 2), 12 + 22.6 * row) for row in range(13) for x in range(12, 390, 26)]
    centers = (grid + rng.normal(0, 0.7, (len(grid), 2))).round().astype(int).tolist()
    stain, truth = render_disks(centers, 12, rng.uniform(70, 110, len(grid)).tolist())
    assert compute_object_f1(truth, stain) > 0.8


@given(st.integers(0, 999))
def test_suppress_shallow_maxima_matches_scikit_image(seed):
    heights = np.random.default_rng(seed).integers(40, size=(12, 15), dtype=np.uint8)
    assert np.array_equal(
        _suppress_shallow_maxima(heights, 10), reconstruction(np.maximum(heights, 10) - 10, heights)
    )
