import numpy as np
import pytest
from scipy.ndimage import binary_dilation, label

from cellqc.core.errors import InvalidParameterError
from cellqc.demo.synthetic.colonies import GRADES, generate_colony_field, generate_mixed_field
from tests.monolayers import create_monolayer_field


def test_generate_colony_field_is_determined_by_seed():
    first, repeated, other = (generate_colony_field("good", seed, (120, 160)).pixels for seed in (1, 1, 2))
    assert first.dtype == np.uint8
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("colony_count", [0, 1, 2, 5])
def test_generate_mixed_field_makes_connected_separate_colonies(colony_count):
    field = generate_mixed_field((GRADES * 2)[:colony_count], colony_count, (300, 400))
    assert label(field.labels)[1] == field.labels.max() == len(field.grades) == colony_count
    assert not field.differentiated_mask[field.labels == 0].any()


def test_generate_colony_field_differentiates_more_at_worse_grades():
    good, semigood, bad = (
        np.mean(
            [generate_colony_field(grade, seed, (120, 160)).differentiated_mask.mean() for seed in range(8)]
        )
        for grade in GRADES
    )
    assert good < semigood < bad


@pytest.mark.parametrize("seed", range(3))
def test_generate_monolayer_field_differs_only_at_patch(seed):
    unpatched, patched = (create_monolayer_field(seed, (300, 400), patch) for patch in (False, True))
    assert np.array_equal(unpatched.labels, patched.labels)
    assert 0.012 < patched.differentiated_mask.mean() < 0.028
    is_changed = np.abs(unpatched.pixels.astype(int) - patched.pixels) > 2
    assert is_changed[patched.differentiated_mask].mean() > 0.5
    assert not is_changed[~binary_dilation(patched.differentiated_mask, iterations=25)].any()


def test_generate_colony_field_rejects_unknown_grade():
    with pytest.raises(InvalidParameterError, match="superb"):
        generate_colony_field("superb", 0)
