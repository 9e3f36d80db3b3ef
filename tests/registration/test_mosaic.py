import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellqc.core.errors import LimitExceededError
from cellqc.registration.mosaic import MosaicLayout, blend_fields

FIELD_SHAPE = (30, 40)


def make_layout(offsets, repeats=()):
    offsets = tuple(map(tuple, (np.array(offsets) - np.min(offsets, axis=0)).tolist()))
    return MosaicLayout(
        tuple(range(len(offsets))), offsets, (FIELD_SHAPE,) * len(offsets), frozenset(repeats)
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1, max_size=5),
    st.sampled_from([(), (1,), (6,)]),
    st.floats(0.001, 2),
)
def test_blend_fields_reconstructs_the_cropped_scene(offsets, channel_shape, scale):
    layout = make_layout(offsets)
    scene = np.random.default_rng(0).random(layout.shape + channel_shape)
    expected_coverage = np.zeros(layout.shape, bool)
    for x, y in layout.offsets:
        expected_coverage[y : y + 30, x : x + 40] = True

    def load_field(member):
        x, y = layout.offsets[member]
        return scene[y : y + 30, x : x + 40], None

    mosaic, coverage = blend_fields(layout, load_field)
    assert np.array_equal(coverage, expected_coverage)
    assert np.allclose(mosaic[coverage], scene[coverage], atol=1e-5) and not mosaic[~coverage].any()
    assert blend_fields(layout, load_field, scale)[0].shape == layout.get_scaled_shape(scale) + channel_shape


def test_blend_fields_excludes_invalid_pixels_and_repeats():
    layout = make_layout([(0, 0), (20, 0), (0, 0)], repeats=[2])
    valid = np.ones(FIELD_SHAPE, bool)
    valid[21:27, 11:35] = False
    fields = [(np.where(valid, 10, 255), valid), (np.full((3, 4), 10), None)]
    mosaic, coverage = blend_fields(layout, fields.__getitem__, 0.5)
    assert np.allclose(mosaic[coverage], 10)
    assert coverage[12, 12] and not coverage[12, 7]


def test_blend_fields_rejects_a_mosaic_above_the_limit():
    with pytest.raises(LimitExceededError, match="100,040 x 100,030"):
        blend_fields(make_layout([(0, 0), (100_000, 100_000)]), lambda _: (np.ones(FIELD_SHAPE), None))
