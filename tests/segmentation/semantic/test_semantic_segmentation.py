import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellqc.demo.synthetic.cultures import COLONY, generate_culture_field
from cellqc.encoders.view import compute_token_grid, resize_pixels
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.segmentation.semantic.edge_refinement import VIEW_PATCH_SIZE
from cellqc.segmentation.semantic.instances import extract_colonies
from cellqc.segmentation.semantic.result import ROLES, SegmentationClass, SemanticSegmentation
from cellqc.segmentation.semantic.upsampling import upsample_segmentation

CLASSES = tuple(SegmentationClass(f"{role} µ", role) for role in ROLES)
BACKGROUND, COMPACT, DIFFERENTIATED, FEEDER, OTHER = range(1, 6)
SHAPE = (420, 560)
ROWS, COLUMNS = np.indices(SHAPE)
BLANK_IMAGE = ImageData.from_array(np.zeros(SHAPE, np.uint8))


def create_segmentation(labels, classes=CLASSES):
    return SemanticSegmentation(classes, np.asarray(labels, np.uint8), np.zeros((1, 1), np.float32))


def create_disk_mask(x, y, radius):
    return np.hypot(COLUMNS - x, ROWS - y) < radius


def measure_colony_areas(labels):
    return [
        object_mask.mask.sum() for object_mask in extract_colonies(BLANK_IMAGE, create_segmentation(labels))
    ]


def test_semantic_segmentation_measurements_match_worked_example():
    segmentation = create_segmentation([[0, 0, 1, 1, 2, 2, 2, 3, 4, 4, 4, 5]])
    assert (segmentation.confluence, segmentation.colony_fraction, segmentation.differentiated_fraction) == (
        8 / 10,
        3 / 10,
        1 / 5,
    )
    assert (
        segmentation.compute_differentiated_fraction(ObjectMask(0, 5, np.array([[True, False, True, True]])))
        == 1 / 2
    )
    assert create_segmentation([[1, 2]], CLASSES[:2]).differentiated_fraction is None
    assert create_segmentation([[0, 0]]).confluence == 0


@given(st.integers(1, 20), st.integers(1, 20), st.booleans())
def test_semantic_segmentation_round_trips_through_bytes(height, width, is_uncertain):
    rng = np.random.default_rng(height)
    original = SemanticSegmentation(
        CLASSES, rng.integers(0, 6, (height, width), np.uint8), rng.random((2, 3), np.float32), is_uncertain
    )
    restored = SemanticSegmentation.from_bytes(original.to_bytes())
    assert (restored.classes, restored.is_uncertain) == (CLASSES, is_uncertain)
    assert np.array_equal(restored.labels, original.labels)
    assert np.array_equal(restored.uncertainty, original.uncertainty)


@pytest.fixture(scope="module")
def field():
    return generate_culture_field(70_001, SHAPE, confluence=0.35, colony_spacing=110)


def test_upsample_segmentation_improves_on_interpolated_edges(field):
    truth = field.class_labels == COLONY
    blurred = resize_pixels(truth.astype(np.float32), (15, 20))
    cell_probability = resize_pixels(blurred, compute_token_grid(SHAPE, VIEW_PATCH_SIZE)).clip(0, 1)
    segmentation = upsample_segmentation(
        ImageData.from_array(field.pixels), np.dstack([1 - cell_probability, cell_probability]), CLASSES[:2]
    )
    assert (segmentation.get_role_mask("colony") != truth).sum() < 0.8 * (
        (resize_pixels(cell_probability, SHAPE) > 0.5) != truth
    ).sum()


@pytest.mark.parametrize(
    ("classes", "probabilities", "expected_label"),
    [
        (CLASSES[:4], [0.02, 0.3, 0.38, 0.3], 3),
        (CLASSES[1:3], [0.2, 0.8], 2),
        ((CLASSES[1], CLASSES[0], SegmentationClass("debris", "ground")), [0, 0.1, 0.9], 3),
        (CLASSES[:1], [1], 1),
    ],
)
def test_upsample_segmentation_accepts_any_class_set(field, classes, probabilities, expected_label):
    grid_probabilities = np.tile(probabilities, (*compute_token_grid(SHAPE, VIEW_PATCH_SIZE), 1))
    segmentation = upsample_segmentation(ImageData.from_array(field.pixels), grid_probabilities, classes)
    assert np.unique(segmentation.labels).tolist() == [expected_label]
    assert not segmentation.is_uncertain


def test_upsample_segmentation_marks_ambiguous_field_uncertain(field):
    segmentation = upsample_segmentation(
        ImageData.from_array(field.pixels),
        np.full((*compute_token_grid(SHAPE, VIEW_PATCH_SIZE), 2), 0.5),
        CLASSES[:2],
    )
    assert segmentation.is_uncertain
    assert segmentation.uncertainty.mean() > 0.4


@pytest.mark.parametrize("class_id", [DIFFERENTIATED, OTHER])
def test_extract_colonies_includes_flattened_parts(class_id):
    colony_mask = create_disk_mask(280, 210, 120)
    labels = np.where(colony_mask, np.where(COLUMNS > 300, class_id, COMPACT), BACKGROUND)
    assert measure_colony_areas(labels) == pytest.approx([colony_mask.sum()], rel=0.02)


@pytest.mark.parametrize("class_id", [FEEDER, OTHER])
def test_extract_colonies_excludes_feeder_layer(class_id):
    colony_mask = create_disk_mask(280, 210, 170)
    assert measure_colony_areas(np.where(colony_mask, COMPACT, class_id)) == pytest.approx(
        [colony_mask.sum()], rel=0.02
    )


def test_extract_colonies_keeps_flattened_colony_and_drops_stray_cell():
    colony_mask = create_disk_mask(200, 210, 110)
    assert measure_colony_areas(
        np.where(colony_mask | create_disk_mask(450, 100, 18), OTHER, BACKGROUND)
    ) == pytest.approx([colony_mask.sum()], rel=0.02)


def test_extract_colonies_splits_touching_colonies_and_bridges_scale_bar():
    labels = np.where(create_disk_mask(190, 210, 90) | create_disk_mask(355, 210, 90), COMPACT, BACKGROUND)
    labels[205:215, 50:230] = 0
    assert measure_colony_areas(labels) == pytest.approx([np.pi * 90**2] * 2, rel=0.03)
