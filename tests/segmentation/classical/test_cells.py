import numpy as np
import pytest

from benchmarks.nuclei import compute_f1, count_matches
from cellqc.demo.synthetic.cells import LOCATIONS, generate_cell_field
from cellqc.io.image_data import ImageData
from cellqc.segmentation.classical.cells import compute_inner_core, find_cells


def create_two_stain_image(nuclear_stain, protein_stain):
    return ImageData(np.dstack([nuclear_stain, protein_stain]), "pair")


@pytest.mark.parametrize("location", LOCATIONS)
@pytest.mark.parametrize("zoom", [1, 3])
def test_find_cells_matches_true_cells_and_nuclei(location, zoom):
    field = generate_cell_field([location], 3)
    nuclear, protein, true_cells, true_nuclei = (
        image.repeat(zoom, 0).repeat(zoom, 1)
        for image in (field.nuclear_stain, field.protein_stain, field.cell_labels, field.nucleus_labels)
    )
    cells, nuclei = np.zeros((2, *nuclear.shape), int)
    for label, cell in enumerate(find_cells(create_two_stain_image(nuclear, protein)), 1):
        assert not (cell.nucleus_mask & ~cell.mask).any()
        assert not cells[cell.box][cell.mask].any()
        cells[cell.box][cell.mask] = nuclei[cell.box][cell.nucleus_mask] = label
    assert compute_f1([count_matches(true_nuclei, nuclei)]) == 1
    assert compute_f1([count_matches(true_cells, cells)]) > 0.9


def test_find_cells_adds_outer_region_without_protein_signal():
    field = generate_cell_field(LOCATIONS, 0)
    cells = find_cells(create_two_stain_image(field.nuclear_stain, np.zeros_like(field.nuclear_stain)))
    assert len(cells) == len(field.locations)
    assert all(cell.mask.sum() > 1.5 * cell.nucleus_mask.sum() for cell in cells)


def test_find_cells_returns_nothing_without_nuclei():
    protein = generate_cell_field(LOCATIONS, 0).protein_stain
    assert find_cells(create_two_stain_image(np.zeros_like(protein), protein)) == []


def test_find_cells_splits_single_channel_objects_into_core_and_ring():
    field = generate_cell_field(["diffuse"], 0)
    cells = find_cells(ImageData.from_array(field.protein_stain))
    assert len(cells) == pytest.approx(len(field.locations), abs=1)
    # Half the radius is a quarter of the area.
    assert np.median([cell.nucleus_mask.sum() / cell.mask.sum() for cell in cells]) == pytest.approx(
        0.27, abs=0.06
    )


def test_compute_inner_core_of_square():
    assert np.array_equal(compute_inner_core(np.ones((7, 7), bool)), np.pad(np.ones((3, 3), bool), 2))
