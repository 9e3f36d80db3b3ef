import numpy as np
import pytest

from cellqc.demo.synthetic.cells import LOCATIONS, generate_cell_field
from cellqc.demo.synthetic.drops import OUTCOMES, generate_drop_field
from cellqc.demo.synthetic.rpe import STAGES, generate_rpe_field

SHAPE = (120, 170)


@pytest.mark.parametrize(
    ("generate_field", "classes"),
    [
        (generate_rpe_field, STAGES),
        (generate_drop_field, OUTCOMES),
        (lambda name, seed, shape: generate_cell_field([name], seed, shape).protein_stain, LOCATIONS),
    ],
)
def test_generate_field_is_determined_by_class_and_seed(generate_field, classes):
    images = [generate_field(name, seed, SHAPE) for name in classes for seed in (0, 1)]
    assert all(image.dtype == np.uint8 and image.shape[:2] == SHAPE for image in images)
    assert len({image.tobytes() for image in images}) == len(images)
    assert np.array_equal(images[0], generate_field(classes[0], 0, SHAPE))


def test_generate_cell_field_gives_each_cell_one_nucleus_and_location():
    field = generate_cell_field(LOCATIONS, 0)
    expected_labels = list(range(len(field.locations) + 1))
    assert (
        np.unique(field.cell_labels).tolist() == np.unique(field.nucleus_labels).tolist() == expected_labels
    )
    assert np.array_equal(
        field.cell_labels[field.nucleus_labels > 0], field.nucleus_labels[field.nucleus_labels > 0]
    )
