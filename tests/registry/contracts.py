"""The assertions that every registered encoder and segmenter must satisfy."""

import json
from functools import cache

import numpy as np
import pytest

from cellqc import registry
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.encoders.base import get_encoder
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.registry import Part
from cellqc.segmentation.dispatch import (
    segment_objects,
    select_semantic_segmenter,
    validate_segmenter_settings,
)
from cellqc.segmentation.semantic.result import SemanticSegmentation


def assert_encoder_contract(name):
    encoder = get_encoder(name)
    assert json.loads(json.dumps(encoder.provenance)) == encoder.provenance
    assert [
        other_name
        for other_name in registry.get_entries("encoder")
        if get_encoder(other_name).provenance == encoder.provenance
    ] == [name]
    if not encoder.is_installed():
        pytest.skip(f"the encoder is not installed: cellqc weights --size {name}")
    assert encoder.install().is_file()
    side = encoder.patch_size
    view = np.full((4 * side, 7 * side, 3), 120, np.float32)
    view[side : 2 * side, 5 * side : 6 * side] = np.random.default_rng(0).uniform(0, 255, (side, side, 1))
    tokens = encoder.encode(view)
    assert tokens.dtype == np.float32 and np.isfinite(tokens).all()
    assert tokens.shape[:2] == (encoder.layer_count, 1 + 4 * 7)
    # The noisy patch is the outlier, at its row-major index.
    patch_tokens = tokens[0, 1:]
    assert np.linalg.norm(patch_tokens - np.median(patch_tokens, axis=0), axis=1).argmax() == 1 * 7 + 5
    encoder.encode(255 - view)
    assert np.array_equal(encoder.encode(view), tokens)


@cache
def _create_field():
    return ImageData.from_array(
        generate_colony_field("good", 0, (120, 160), colony_count=1, has_feeders=False).pixels
    )


def assert_segmenter_contract(name):
    entry, field = registry.get_segmenter(name), _create_field()
    object_masks = segment_objects(field, Part(name))
    assert object_masks
    for object_mask in object_masks:
        assert object_mask.mask.dtype == bool and object_mask.mask.any()
        assert field.gray[object_mask.box].shape == object_mask.mask.shape
    serialized_masks = list(map(ObjectMask.to_bytes, object_masks))
    default_settings = {parameter.name: parameter.default for parameter in entry.adjustable_parameters}
    assert (
        list(map(ObjectMask.to_bytes, segment_objects(field, Part(name, default_settings))))
        == serialized_masks
    )
    for parameter in entry.adjustable_parameters:
        values = parameter.minimum, parameter.default, parameter.maximum, parameter.step
        assert len(set(map(type, values))) == 1 and values[0] <= values[1] <= values[2]
        for value in parameter.minimum, parameter.maximum:
            validate_segmenter_settings(Part(name, {parameter.name: value}))
            assert isinstance(segment_objects(field, Part(name, {parameter.name: value})), list)
    assert entry.selection_label is None or entry.object_type == "colonies"
    semantic_segmenter = select_semantic_segmenter(Part(name))
    assert (semantic_segmenter is None) == (entry.semantic is None)
    if semantic_segmenter:
        assert semantic_segmenter.encoder == (entry.encoder and get_encoder(entry.encoder))
        assert (
            semantic_segmenter.title
            and not semantic_segmenter.is_pixel_classifier
            and json.dumps(semantic_segmenter.provenance)
        )
        segmentation = SemanticSegmentation.from_bytes(semantic_segmenter.segment(field).to_bytes())
        assert segmentation.labels.shape == field.shape and segmentation.classes == semantic_segmenter.classes
        assert (
            list(map(ObjectMask.to_bytes, segment_objects(field, Part(name), segmentation)))
            == serialized_masks
        )
