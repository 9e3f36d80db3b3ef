import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cellqc.core.errors import InvalidParameterError, UnreadableImageError, UnusableImageError
from cellqc.segmentation.trainable.annotations import decode_annotations, encode_annotations_png
from cellqc.segmentation.trainable.classes import parse_classes
from cellqc.segmentation.trainable.training_patches import compute_annotation_coverage

ANNOTATIONS = np.random.default_rng(0).integers(0, 4, (12, 20), np.uint8)


def encode_png(pixels, palette=None, **options):
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(buffer, "PNG", **options)
    return buffer.getvalue()


VALID_FILES = {
    "8 bits": encode_annotations_png(ANNOTATIONS),
    "16 bits": encode_png(ANNOTATIONS.astype(np.uint16)),
    "palette": encode_png(ANNOTATIONS, [0, 0, 0, 255, 0, 0, 0, 255, 0, 9, 9, 200], transparency=0),
    "grey as colour": encode_png(np.dstack([ANNOTATIONS] * 3)),
    "with opacity": encode_png(
        np.dstack([np.where(ANNOTATIONS, ANNOTATIONS, 255), 255 * (ANNOTATIONS > 0)]).astype(np.uint8)
    ),
}


@pytest.mark.parametrize("data", VALID_FILES.values(), ids=VALID_FILES)
def test_decode_annotations_accepts_every_label_image_encoding(data):
    assert np.array_equal(decode_annotations(data, ANNOTATIONS.shape, 3, "a.png"), ANNOTATIONS)


INVALID_FILES = {
    "transposed": (encode_png(ANNOTATIONS.T), UnusableImageError),
    "a fourth class": (encode_png(ANNOTATIONS + 1), UnusableImageError),
    "past 8 bits": (encode_png(ANNOTATIONS.astype(np.uint16) + 256), UnusableImageError),
    "color rendering": (
        encode_png(np.dstack([ANNOTATIONS, 0 * ANNOTATIONS, ANNOTATIONS])),
        UnusableImageError,
    ),
    "truncated": (encode_png(ANNOTATIONS)[:60], UnreadableImageError),
    "text": (b"ground,colony", UnreadableImageError),
}


@pytest.mark.parametrize(("data", "error_type"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_decode_annotations_rejects_invalid_file(data, error_type):
    with pytest.raises(error_type):
        decode_annotations(data, ANNOTATIONS.shape, 3, "a.png")


@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 7), st.integers(0, 99))
def test_compute_annotation_coverage_matches_patch_means(row_count, column_count, side, seed):
    annotations = np.random.default_rng(seed).integers(
        0, 17, (row_count * side, column_count * side), np.uint8
    )
    expected = (
        (annotations[..., None] == np.arange(1, 17))
        .reshape(row_count, side, column_count, side, 16)
        .mean(axis=(1, 3))
    )
    assert np.allclose(compute_annotation_coverage(annotations, (row_count, column_count)), expected)


NAMES_BY_ROLE = {
    "ground": ["Background", "bg", "dead cells", "debris"],
    "colony": ["Colonies", "hiPSC", "undifferentiated", "non-differentiated colony"],
    "differentiated": ["Differentiated colony", "spont_diff", "rosette = Differentiated"],
    "feeder": ["MEFs", "feeders"],
    "other": ["rosette", "other cells", "system"],
}


@pytest.mark.parametrize("role", NAMES_BY_ROLE)
def test_parse_classes_infers_role_from_name(role):
    assert {pixel_class.role for pixel_class in parse_classes(NAMES_BY_ROLE[role])} == {role}


@pytest.mark.parametrize("names", [["colony"], ["a", "A"], ["a", " "], ["a", "b=blue"], "abcdefghijklmnopq"])
def test_parse_classes_rejects_invalid_class_lists(names):
    with pytest.raises(InvalidParameterError):
        parse_classes(names)
