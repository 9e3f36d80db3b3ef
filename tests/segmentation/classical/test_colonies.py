import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc.core.errors import InvalidParameterError
from cellqc.demo.synthetic.colonies import generate_colony_field, generate_mixed_field
from cellqc.features.measurements import COLUMNS, measure_field
from cellqc.io.image_data import ImageData
from cellqc.papers.kavitha.thresholds import compute_isodata_thresholds, segment_by_thresholds
from cellqc.preprocessing.artifacts import detect_field_of_view, detect_scale_bars
from cellqc.preprocessing.morphology import remove_small_objects
from cellqc.segmentation.classical.colonies import find_colonies
from cellqc.services.measurement.files import render_label_image
from tests.image_loading import load_first_field
from tests.monolayers import create_monolayer_field

SHAPE = (360, 480)
ROW_INDICES, COLUMN_INDICES = np.indices(SHAPE)


def segment_to_labels(pixels, segment=find_colonies, **settings):
    return render_label_image(segment(ImageData.from_array(pixels), **settings), pixels.shape[:2])


def compute_iou(first, second):
    return ((first > 0) & (second > 0)).sum() / ((first > 0) | (second > 0)).sum()


def create_disk_mask(x, y, radius):
    return np.hypot(COLUMN_INDICES - x, ROW_INDICES - y) < radius


def render_cells(mask):
    sheet = create_monolayer_field(1, SHAPE, confluence=1).pixels
    return np.where(mask, sheet, cv2.blur(sheet, (61, 61)) + np.random.default_rng(0).normal(0, 1.5, SHAPE))


def measure_colonies(pixels):
    image = ImageData.from_array(pixels)
    measurements = measure_field(image, find_colonies(image))
    return dict(zip(COLUMNS, measurements.values.T, strict=True)), measurements.confluence


@pytest.mark.parametrize(("feeders", "min_iou"), [(False, 0.9), (True, 0.8)])
@pytest.mark.parametrize("grade", ["good", "bad"])
def test_find_colonies_matches_true_masks(grade, feeders, min_iou):
    field = generate_colony_field(grade, 7, SHAPE, colony_count=2, has_feeders=feeders)
    labels = segment_to_labels(field.pixels)
    assert labels.max() == 2
    assert compute_iou(labels, field.labels) > min_iou


@pytest.mark.parametrize(
    "pixels",
    [
        generate_mixed_field([], 3, SHAPE, has_feeders=False).pixels,
        generate_mixed_field([], 3, SHAPE, has_feeders=True).pixels,
        np.random.default_rng(0).normal(120, 25, SHAPE),
        COLUMN_INDICES / 2,
        np.zeros(SHAPE),
        np.full(SHAPE, 255),
    ],
    ids=["debris", "feeders", "noise", "ramp", "black", "white"],
)
def test_find_colonies_returns_nothing_for_empty_field(pixels):
    assert not segment_to_labels(pixels).any()


def test_find_colonies_covers_confluent_field_with_faint_patch():
    columns, confluence = measure_colonies(
        create_monolayer_field(2, SHAPE, has_flat_patch=True, confluence=1).pixels
    )
    assert confluence > 0.99
    assert columns["cut_by_frame"].tolist() == [1]


def test_find_colonies_keeps_gaps_and_splits_touching_colonies():
    assert (
        segment_to_labels(render_cells(create_disk_mask(240, 180, 150) & ~create_disk_mask(240, 180, 30)))[
            180, 240
        ]
        == 0
    )
    pair_labels = segment_to_labels(
        render_cells(create_disk_mask(160, 180, 90) | create_disk_mask(325, 180, 90))
    )
    assert {pair_labels[180, 225], pair_labels[180, 260]} == {1, 2}
    assert (
        segment_to_labels(render_cells(create_disk_mask(210, 180, 90) | create_disk_mask(270, 180, 90))).max()
        == 1
    )


@pytest.mark.parametrize("overlay_level", [0, 255])
@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_find_colonies_ignores_scale_bar_and_label(overlay_level, quarter_turns):
    pixels = render_cells(create_disk_mask(150, 150, 90)).astype(np.uint8)
    pixels[335:340, 320:450] = overlay_level
    cv2.putText(pixels, "888 um", (335, 328), cv2.FONT_HERSHEY_SIMPLEX, 0.9, overlay_level, 2)
    assert segment_to_labels(np.rot90(pixels, quarter_turns)).max() == 1


def test_detect_scale_bars_ignores_saturated_area():
    assert not detect_scale_bars(np.where(create_disk_mask(240, 180, 90), 255.0, 120.0)).any()


def test_find_colonies_distinguishes_tiny_cells_from_noise():
    field = generate_colony_field("good", 3, (900, 1200), has_feeders=False)
    downscaled = cv2.resize(field.pixels, SHAPE[::-1], interpolation=cv2.INTER_AREA)
    assert (
        compute_iou(segment_to_labels(downscaled), cv2.resize(field.labels.astype(np.uint8), SHAPE[::-1]))
        > 0.9
    )


def test_measure_field_excludes_dark_corners():
    field_mask = create_disk_mask(240, 180, 200)
    _, confluence = measure_colonies(render_cells(create_disk_mask(240, 180, 100)) * field_mask)
    assert confluence == pytest.approx(create_disk_mask(240, 180, 100).sum() / field_mask.sum(), abs=0.03)


@pytest.mark.parametrize("gradient", [0, 50])
def test_detect_field_of_view_excludes_gray_corners(gradient):
    field_mask = create_disk_mask(250, 170, 235)
    pixels = (
        0.7 * render_cells(create_disk_mask(240, 180, 100)) * field_mask
        + 45
        + gradient * COLUMN_INDICES / SHAPE[1]
    )
    assert compute_iou(detect_field_of_view(pixels), field_mask) > 0.95


@pytest.mark.parametrize(
    "illumination",
    [
        200 - 110 * (np.hypot(COLUMN_INDICES - 240, ROW_INDICES - 180) / 300) ** 2,
        np.where(np.abs(COLUMN_INDICES - 240) < 170, 200, 90),
        np.where(create_disk_mask(240, 180, 150), 200, 90),
    ],
    ids=["vignette", "bright band", "bright colony"],
)
def test_detect_field_of_view_keeps_dim_background(illumination):
    assert detect_field_of_view(illumination.astype(np.float32)).all()


def test_measure_field_flags_cut_colonies_and_locates_centroids():
    columns, _ = measure_colonies(render_cells(create_disk_mask(20, 70, 80) | create_disk_mask(300, 220, 70)))
    assert columns["cut_by_frame"].tolist() == [1, 0]
    assert (columns["x"][1], columns["y"][1]) == pytest.approx((300, 220), abs=2)
    assert columns["circularity"][1] > 0.8


def test_measure_field_edge_sharpness_decreases_with_blur():
    image = ImageData.from_array(generate_colony_field("good", 1, SHAPE, has_feeders=False).pixels)
    object_masks, column = find_colonies(image), COLUMNS.index("edge_sharpness")
    blurred = ImageData.from_array(cv2.GaussianBlur(image.gray, (0, 0), 3))
    assert (
        measure_field(blurred, object_masks).values[0, column]
        < 0.6 * measure_field(image, object_masks).values[0, column]
    )


def test_find_colonies_applies_size_and_sensitivity_settings():
    pixels = render_cells(create_disk_mask(120, 180, 90) | create_disk_mask(360, 180, 30))
    assert [segment_to_labels(pixels, smallest=width).max() for width in (0, 100)] == [2, 1]
    low_area, high_area = (
        np.count_nonzero(segment_to_labels(pixels, sensitivity=sensitivity)) for sensitivity in (-1, 1)
    )
    assert low_area < high_area


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 99))
def test_colony_segmenters_keep_masks_inside_any_small_image(height, width, seed):
    rng = np.random.default_rng(seed)
    pixels = cv2.blur(rng.uniform(0, 255, (height, width)), (3, 3)) * (rng.random(width) < seed / 50)
    image = ImageData.from_array(pixels)
    for segment in (find_colonies, segment_by_thresholds):
        object_masks = segment(image)
        assert all(pixels[object_mask.box].shape == object_mask.mask.shape for object_mask in object_masks)
        assert 0 <= measure_field(image, object_masks).confluence <= 1


def test_find_colonies_is_robust_to_rotation_and_uneven_illumination(shared_data):
    gray = load_first_field(
        shared_data / "allen-ipsc-colonies/AICS-13-210/Main_cell_line_morphology.jpg"
    ).gray
    transformed = np.rot90(gray * np.linspace(0.3, 0.8, gray.shape[1]))
    original_labels = segment_to_labels(gray)
    assert 0.3 < (original_labels > 0).mean() < 0.5
    assert compute_iou(original_labels, np.rot90(segment_to_labels(transformed), -1)) > 0.9


@pytest.mark.parametrize(
    ("example_index", "min_fraction", "max_fraction"), [(1, 0.06, 0.16), (3, 0.1, 0.17), (5, 0.35, 0.55)]
)
def test_find_colonies_separates_real_colonies_from_feeders(
    shared_data, example_index, min_fraction, max_fraction
):
    labels = segment_to_labels(
        load_first_field(shared_data / f"colony-examples-zhuang/example{example_index}_original.JPG").gray
    )
    assert labels[labels.shape[0] // 2, labels.shape[1] // 2]
    assert min_fraction < (labels > 0).mean() < max_fraction


def test_find_colonies_ignores_real_feeders(shared_data):
    gray = load_first_field(shared_data / "colony-examples-zhuang/example3_original.JPG").gray
    assert not segment_to_labels(gray[round(0.76 * len(gray)) :]).any()


def test_find_colonies_ignores_feeders_under_stray_light(shared_data):
    gray = load_first_field(shared_data / "colony-examples-zhuang/example1_original.JPG").gray
    assert (
        compute_iou(
            segment_to_labels(gray), segment_to_labels(0.8 * gray + np.linspace(0, 60, gray.shape[1]))
        )
        > 0.85
    )


@pytest.mark.parametrize(
    ("class_name", "min_fraction", "max_fraction"), [("epithelioid", 0.92, 1), ("fusiform", 0.75, 0.9)]
)
def test_find_colonies_covers_sheet_of_large_cells_except_gaps(
    shared_data, class_name, min_fraction, max_fraction
):
    gray = load_first_field(min((shared_data / "rpe-biomeditech-full" / class_name).glob("*.png"))).gray
    assert min_fraction < (segment_to_labels(gray) > 0).mean() < max_fraction


def test_kavitha_thresholds_and_size_filter_match_paper():
    assert compute_isodata_thresholds(np.array([0, 120, 240], np.uint8)) == (60, 180)
    mask = np.zeros((3, 9000), bool)
    mask[0], mask[2, 1:] = True, True
    assert remove_small_objects(mask, 9000).sum(axis=1).tolist() == [9000, 0, 0]


def test_find_by_thresholds_segments_bright_disk():
    pixels = np.where(create_disk_mask(240, 180, 100) & ~create_disk_mask(240, 180, 20), 200, 40)
    assert (
        compute_iou(segment_to_labels(pixels, segment_by_thresholds), create_disk_mask(240, 180, 100)) > 0.95
    )
    with pytest.raises(InvalidParameterError, match="above-t2"):
        segment_to_labels(pixels, segment_by_thresholds, colony="bright")
