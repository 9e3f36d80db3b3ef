import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from cellqc.demo.synthetic.cells import LOCATIONS, generate_cell_field
from cellqc.features.compartments import describe_compartments
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, Region, extract_object_masks
from cellqc.papers.piro.rate_histograms import compute_contrast, compute_firing_rate, compute_rate_histograms

FIELD = generate_cell_field(LOCATIONS, 0)
TWO_STAIN_IMAGE = ImageData(np.dstack([FIELD.nuclear_stain, FIELD.protein_stain]), "pair")
CELLS = extract_object_masks(FIELD.cell_labels, FIELD.nucleus_labels)


def test_firing_rate_is_monotonic_and_bounded():
    assert compute_firing_rate(np.array([0, 0.1, -0.1])) == pytest.approx([0, 100, 100])
    rates = compute_firing_rate(np.linspace(0, 1, 500))
    assert (np.diff(rates) > 0).all() and rates.max() < 200


def test_contrast_matches_scipy():
    image = TWO_STAIN_IMAGE.gray / 255
    assert compute_contrast(image, 5) == pytest.approx(
        gaussian_filter(image, 8) - gaussian_filter(image, 24), abs=1e-4
    )


def test_rate_histograms_of_constant_image_fill_first_bin():
    vector = compute_rate_histograms(Region(ImageData.from_array(np.full((60, 80), 200, np.uint8))))
    assert len(vector) == 64 and vector[0] == vector[32] == vector.sum() / 2 == 1


def test_rate_histograms_match_numpy_for_each_region():
    rates = compute_firing_rate(compute_contrast(TWO_STAIN_IMAGE.gray / 255, 5))
    for label, cell in enumerate(CELLS, 1):
        region_masks = (
            FIELD.nucleus_labels == label,
            (FIELD.cell_labels == label) & (FIELD.nucleus_labels == 0),
        )
        expected = [
            np.histogram(rates[region_mask], 32, (0, 200))[0] / region_mask.sum()
            for region_mask in region_masks
        ]
        assert compute_rate_histograms(Region(TWO_STAIN_IMAGE, cell)) == pytest.approx(
            np.concatenate(expected), abs=1e-3
        )


def test_rate_histograms_intersection_distance_is_quarter_of_cityblock():
    first, second = (compute_rate_histograms(Region(TWO_STAIN_IMAGE, cell)) for cell in CELLS[:2])
    assert 1 - np.minimum(first, second).sum() / 2 == pytest.approx(np.abs(first - second).sum() / 4)


def test_describe_compartments_ignores_gain_and_offset():
    dimmed_image = ImageData((TWO_STAIN_IMAGE.pixels * [0.5, 0.1] + [3, 20]).astype(np.float32), "pair")
    for cell in CELLS:
        assert describe_compartments(Region(dimmed_image, cell)) == pytest.approx(
            describe_compartments(Region(TWO_STAIN_IMAGE, cell)), abs=1e-4
        )


def test_describe_compartments_of_nuclear_protein():
    nuclear_image = ImageData(np.dstack([FIELD.nucleus_labels > 0] * 2).astype(np.uint8) * 100, "pair")
    vector = describe_compartments(Region(nuclear_image, CELLS[0]))
    assert len(vector) == 19
    assert vector[6:17] == pytest.approx([0] * 9 + [1, 1], abs=1e-5)


@pytest.mark.parametrize("describe", [describe_compartments, compute_rate_histograms])
@pytest.mark.parametrize("side", [1, 5])
@pytest.mark.parametrize("is_all_nucleus", [True, False])
def test_cell_descriptors_are_finite_with_empty_compartment(describe, side, is_all_nucleus):
    cell = ObjectMask(0, 0, np.ones((side, side), bool), np.full((side, side), is_all_nucleus))
    assert np.isfinite(describe(Region(TWO_STAIN_IMAGE, cell))).all()
