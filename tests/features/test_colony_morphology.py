import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

from cellqc.features.colony_morphology import PIXELS_PER_PATCH, measure_morphology
from cellqc.features.morphology_description import describe_morphology, list_findings
from cellqc.features.specimen import BACKGROUND, COMPACT, form_specimens, measure_specimen
from cellqc.registration.mosaic import MosaicLayout

SHAPE = (300, 400)
NO_CELLS, FULL_COVERAGE = np.zeros(SHAPE, bool), np.ones(SHAPE, bool)


def draw_ellipse(center=(200, 150), axes=(120, 110), angle=0):
    return cv2.ellipse(np.zeros(SHAPE, np.uint8), center, axes, angle, 0, 360, 1, -1).view(bool)


def draw_serrated_disk():
    rows, columns = np.indices(SHAPE) - np.array([150, 200])[:, None, None]
    return np.hypot(rows, columns) < 110 + 7 * np.sin(24 * np.arctan2(rows, columns))


def cut_fields(cells, offsets, repeats=()):
    cell_map = np.where(cells, COMPACT, BACKGROUND).astype(np.uint8)
    cell_maps = {index: cell_map[:, x : x + 250] for index, x in enumerate(offsets)}
    shapes = ((300, 250),) * len(offsets)
    return MosaicLayout(
        tuple(cell_maps), tuple((x, 0) for x in offsets), shapes, frozenset(repeats)
    ), cell_maps


@given(st.lists(st.tuples(st.integers(0, 240), st.integers(60, 300)), min_size=1, max_size=6))
def test_measure_morphology_finds_no_defect_in_a_disk_wherever_the_frames_end(corners):
    coverage = NO_CELLS.copy()
    for top, left in [(20, 60), *corners]:
        coverage[top : top + 110, left : left + 140] = True
    morphology = measure_morphology(draw_ellipse(), NO_CELLS, coverage)
    assert morphology.concavity < 0.02
    assert morphology.indentation_depth < 1
    assert not morphology.edge_roughness > 0.03


def test_measure_morphology_counts_no_frame_edge_as_true_edge():
    morphology = measure_morphology(FULL_COVERAGE, NO_CELLS, FULL_COVERAGE)
    assert morphology.true_edge_fraction == 0
    assert np.isnan([morphology.edge_roughness, morphology.elongation]).all()


@given(st.integers(30, 120), st.integers(0, 180))
def test_measure_morphology_elongation_matches_regionprops(minor_axis, angle):
    cells = draw_ellipse(axes=(130, minor_axis), angle=angle)
    expected = regionprops(cells.astype(int))[0]
    assert measure_morphology(cells, NO_CELLS, FULL_COVERAGE).elongation == pytest.approx(
        1 - expected.axis_minor_length / expected.axis_major_length, abs=1e-6
    )


def test_measure_morphology_locates_an_indentation_and_a_loose_region():
    cells = draw_ellipse()
    cells[135:165, 260:] = False
    morphology = measure_morphology(cells, draw_ellipse((140, 120), (25, 25)), FULL_COVERAGE)
    assert morphology.indentation_depth == pytest.approx(60 / PIXELS_PER_PATCH, abs=1)
    assert [finding.location for finding in list_findings(morphology)] == [
        pytest.approx((140 / 400, 120 / 300), abs=0.01),
        pytest.approx((260 / 400, 150 / 300), abs=0.05),
    ]


def test_measure_morphology_bridges_a_scale_bar():
    coverage = FULL_COVERAGE.copy()
    coverage[200:208] = False
    morphology = measure_morphology(draw_ellipse(), NO_CELLS, coverage)
    assert morphology.largest_region_fraction == 1
    assert morphology.indentation_depth < 1


@pytest.mark.parametrize(
    ("cells", "loose_cells", "expected"),
    [
        (draw_ellipse(), NO_CELLS, "Compact, rounded, with a smooth edge."),
        (draw_ellipse(axes=(150, 50)), NO_CELLS, "Compact, elongated, with a smooth edge."),
        (draw_serrated_disk(), FULL_COVERAGE, "Mostly loose cells, rounded, with a ragged edge."),
        (FULL_COVERAGE, NO_CELLS, "Compact. Only part of the colony was photographed."),
        (NO_CELLS, NO_CELLS, "No colony was found."),
    ],
)
def test_describe_morphology_names_the_measured_features(cells, loose_cells, expected):
    assert describe_morphology(measure_morphology(cells, loose_cells, FULL_COVERAGE)) == expected


def test_measure_specimen_matches_the_uncut_colony():
    cells = draw_serrated_disk()
    specimen = measure_specimen(*cut_fields(cells, [0, 150]))
    assert specimen.morphology == measure_morphology(cells, NO_CELLS, FULL_COVERAGE)
    assert specimen.photographed_area == pytest.approx(cells.size / PIXELS_PER_PATCH**2)


def test_compute_vector_counts_overlap_once_and_ignores_repeats():
    specimen = measure_specimen(*cut_fields(FULL_COVERAGE, [0, 10, 150, 150], repeats=[3]))
    # Columns 0-10 are in one field, 10-150 in two, 150-250 in three, 250-260 in two and the rest in one.
    expected = np.array([10 + 70 + 100 / 3, 70 + 100 / 3 + 5, 100 / 3 + 5 + 140, 0]) / 400
    assert specimen.compute_vector(np.eye(4))[:4] == pytest.approx(expected, abs=1e-5)


def test_form_specimens_keeps_the_fields_of_a_scan_of_several_colonies():
    two_colonies = draw_ellipse((90, 150), (60, 60)) | draw_ellipse((310, 150), (60, 60))
    assert [specimen.layout.members for specimen in form_specimens(*cut_fields(two_colonies, [0, 150]))] == [
        (0,),
        (1,),
    ]
    assert [
        specimen.layout.members for specimen in form_specimens(*cut_fields(draw_ellipse(), [0, 150]))
    ] == [(0, 1)]
