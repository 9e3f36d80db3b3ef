import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cellqc.io.region import ObjectMask


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=20)), st.integers(0, 10**6), st.booleans())
def test_object_mask_round_trips_without_literal_eval(monkeypatch, mask, top, has_core):
    monkeypatch.delattr("ast.literal_eval", raising=False)
    restored = ObjectMask.from_bytes(ObjectMask(top, 3, mask, ~mask if has_core else None).to_bytes())
    assert (restored.top, restored.left) == (top, 3) and np.array_equal(restored.mask, mask)
    assert np.array_equal(restored.nucleus_mask, ~mask) if has_core else restored.nucleus_mask is None
