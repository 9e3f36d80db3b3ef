import json

import cv2
import numpy as np
import pytest

from cellqc import registry
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.demo.synthetic.cultures import BACKGROUND, COLONY, generate_culture_field
from cellqc.encoders.field_tokens import FieldTokens, get_field_tokens
from cellqc.io.image_data import ImageData
from cellqc.registry import Part
from cellqc.segmentation.dispatch import segment_objects
from cellqc.segmentation.semantic import upsampling
from cellqc.segmentation.semantic.instances import extract_colonies
from cellqc.segmentation.semantic.pretrained import (
    PatchLogits,
    get_pretrained_encoder,
    load_pretrained_segmenter,
)
from cellqc.segmentation.semantic.result import CELL_ROLES
from tests import image_edits
from tests.image_loading import load_first_field

pytestmark = pytest.mark.usefixtures("encoder")
SHAPE = (210, 280)
# No training field had a seed this high.
SEED = 70_000
FIELD = generate_culture_field(SEED, SHAPE, confluence=0.4, colony_spacing=130, cell_spacing=5.5)


def segment_pixels(pixels, sensitivity=0.0):
    return load_pretrained_segmenter(sensitivity).segment(ImageData.from_array(pixels))


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_bundled_weights_match_recorded_versions():
    """These versions invalidate saved models and caches, so increment them whenever the hashes change."""
    head, edges = (digest[:8] for digest in load_pretrained_segmenter().provenance["built_in"])
    assert (head, registry.get_entry("finder", "colonies").version) == ("4af7ff72", 4)
    assert (edges, upsampling.VERSION) == ("38db128e", 3)
    assert json.dumps(load_pretrained_segmenter(0.5).provenance) != json.dumps(
        load_pretrained_segmenter().provenance
    )


@pytest.mark.parametrize(
    "options", [{}, {"illumination": "oblique"}, {"color": True, "differentiated_fraction": 0.3}]
)
def test_segment_matches_ground_truth(options):
    field = generate_culture_field(
        SEED, SHAPE, confluence=0.4, colony_spacing=130, cell_spacing=5.5, **options
    )
    segmentation = segment_pixels(field.pixels)
    assert compute_iou(segmentation.get_role_mask(*CELL_ROLES), field.class_labels != BACKGROUND) > 0.92
    assert not segmentation.is_uncertain


def test_segment_counts_feeders_in_confluence_but_not_as_colony():
    field = generate_culture_field(SEED, SHAPE, confluence=0.25, feeder_density=0.7, cell_spacing=5.5)
    segmentation = segment_pixels(field.pixels)
    assert segmentation.confluence == pytest.approx((field.class_labels != BACKGROUND).mean(), abs=0.06)
    # The border between two kinds of cell is only as exact as a patch.
    assert compute_iou(segmentation.get_role_mask("colony"), field.class_labels == COLONY) > 0.75


@pytest.mark.parametrize("cover", [0, 1])
def test_segment_measures_empty_and_confluent_fields(cover):
    segmentation = segment_pixels(generate_culture_field(SEED, SHAPE, confluence=cover).pixels)
    assert segmentation.confluence == pytest.approx(cover, abs=0.03)
    assert not segmentation.is_uncertain


@pytest.mark.parametrize(
    "change", ["stretch_contrast", "compress_as_jpeg", "double_size", "add_scale_bar", "add_banner"]
)
def test_segment_confluence_is_invariant_to_image_edits(change):
    assert segment_pixels(getattr(image_edits, change)(FIELD.pixels)).confluence == pytest.approx(
        0.4, abs=0.04
    )


@pytest.mark.parametrize(
    "pixels",
    [np.zeros(SHAPE), np.full(SHAPE, 255), cv2.GaussianBlur(FIELD.pixels, (0, 0), 4)],
    ids=["black", "white", "out of focus"],
)
def test_segment_marks_unreadable_field_uncertain(pixels):
    assert segment_pixels(pixels).is_uncertain


def test_segment_confluence_increases_with_sensitivity():
    image = ImageData.from_array(FIELD.pixels)
    low_confluence, default_confluence, high_confluence = (
        load_pretrained_segmenter(sensitivity).segment(image).confluence for sensitivity in (-1, 0, 1)
    )
    assert low_confluence < default_confluence < high_confluence


def test_segment_encodes_once_and_accepts_serialized_intermediates(monkeypatch):
    image, segmenter = ImageData.from_array(FIELD.pixels), load_pretrained_segmenter()
    tokens = get_field_tokens(image, get_pretrained_encoder())
    monkeypatch.setattr(type(get_pretrained_encoder()), "encode", None)
    labels, image_copy = segmenter.segment(image).labels, ImageData.from_array(FIELD.pixels)
    assert np.array_equal(
        segmenter.segment(image_copy, FieldTokens.from_bytes(tokens.to_bytes())).labels, labels
    )
    assert np.array_equal(
        segmenter.decode_logits(
            image_copy, PatchLogits.from_bytes(segmenter.predict_logits(tokens).to_bytes())
        ).labels,
        labels,
    )
    assert np.exp(segmenter.predict_log_probabilities(tokens)).sum(axis=2) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 2), (15, 33)])
@pytest.mark.parametrize(
    ("kind", "channel_count"), [("grey", 1), ("colour", 3), ("pair", 2), ("channels", 5)]
)
def test_segment_accepts_any_small_image(shape, kind, channel_count):
    image = ImageData(
        np.random.default_rng(0).uniform(0, 255, (*shape, channel_count)).astype(np.float32), kind
    )
    segmentation = load_pretrained_segmenter().segment(image)
    assert segmentation.labels.shape == shape
    assert np.isfinite(segmentation.uncertainty).all()
    assert all(
        image.gray[object_mask.box].shape == object_mask.mask.shape
        for object_mask in extract_colonies(image, segmentation)
    )


@pytest.mark.parametrize("feeders", [False, True])
def test_segment_objects_keeps_differentiated_colonies_whole(feeders):
    field = generate_colony_field("bad", SEED, (300, 400), colony_count=2, has_feeders=feeders)
    object_masks = segment_objects(ImageData.from_array(field.pixels), Part("colonies"))
    true_areas = np.bincount(field.labels.ravel())[1:]
    assert sorted(object_mask.mask.sum() for object_mask in object_masks) == pytest.approx(
        sorted(true_areas), rel=0.15
    )


def test_segment_detects_unseen_sheet_of_flat_cells(shared_data):
    image = load_first_field(shared_data / "livecell-masks/images/SKOV3_Phase_E4_1_02d12h00m_2.tif")
    assert load_pretrained_segmenter().segment(image).confluence > 0.85


@pytest.mark.slow
def test_segment_real_colony_on_feeders_is_robust_to_cropping_and_upscaling(shared_data):
    gray = load_first_field(shared_data / "colony-examples-zhuang/example5_original.JPG").gray
    for pixels in (gray, gray[8:-8, 10:-10], image_edits.double_size(gray)):
        assert 0.35 < segment_pixels(pixels).colony_fraction < 0.7
