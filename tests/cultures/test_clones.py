import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from cellqc.cultures.clones.fragments import is_fragment
from cellqc.cultures.clones.lineage import SiteScan, trace_lineages
from cellqc.cultures.clones.ranking import rank_colonies
from cellqc.cultures.clones.tracking import find_parents
from cellqc.cultures.clones.traits import measure_colony_traits
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, extract_object_masks

SHAPE = (240, 320)
CENTERS = np.array([(70, 80), (75, 190), (160, 130), (160, 166), (175, 240), (120, 255)])


def make_disk_masks(centers, radius):
    rows, columns = np.indices(SHAPE)
    foreground = np.any([np.hypot(rows - y, columns - x) < radius for y, x in centers], axis=0)
    return extract_object_masks(ndimage.label(foreground)[0])


def find_nearest_mask(object_masks, center):
    return int(cdist([center[::-1]], [object_mask.centroid for object_mask in object_masks]).argmin())


@given(st.integers(-45, 45), st.integers(-50, 50))
def test_find_parents_corrects_for_stage_shift(row_shift, column_shift):
    shifted_centers = CENTERS + (row_shift, column_shift)
    earlier_masks, later_masks = make_disk_masks(CENTERS, 10), make_disk_masks(shifted_centers, 21)
    expected = [set() for _ in later_masks]
    for earlier_center, later_center in zip(CENTERS, shifted_centers, strict=True):
        expected[find_nearest_mask(later_masks, later_center)].add(
            find_nearest_mask(earlier_masks, earlier_center)
        )
    assert list(map(set, find_parents(earlier_masks, later_masks, SHAPE))) == expected
    assert sorted(map(len, expected)) == [1, 1, 1, 1, 2]


@given(st.integers(0, 999))
def test_find_parents_rejects_scans_of_different_sites(seed):
    first_centers, second_centers = np.random.default_rng(seed).uniform(0, SHAPE, (2, 40, 2))
    assert find_parents(make_disk_masks(first_centers, 7), make_disk_masks(second_centers, 11), SHAPE) is None


def test_find_parents_returns_none_for_empty_scan():
    assert (
        find_parents([], make_disk_masks(CENTERS, 9), SHAPE)
        is find_parents(make_disk_masks(CENTERS, 9), [], SHAPE)
        is None
    )


def test_find_parents_ignores_overgrown_debris():
    earlier_masks = [*make_disk_masks(CENTERS[:2], 12), ObjectMask(70, 96, np.ones((2, 2), bool))]
    assert find_parents(earlier_masks, make_disk_masks(CENTERS[:2], 22), SHAPE) == [[0], [1]]


def make_site_scan(areas, parents=None, hours=None, truncated_indices=()):
    return SiteScan(np.array(areas), np.isin(range(len(areas)), truncated_indices), parents, hours)


def test_trace_lineages_records_merges_and_needs_one_whole_parent_for_growth():
    first, second = (
        make_site_scan([1] * 5),
        make_site_scan([5, 10, 10, 10], [[0, 1], [2], [3], [4]], 24, truncated_indices=[2]),
    )
    last = make_site_scan([9, 40, 40, 9, 9, 3], [[0], [1], [2], [3], [3], []], 72)
    merged, simple, previously_truncated, split, _, new = trace_lineages([first, second, last])
    assert merged.is_merged and merged.ancestors == ((0,), (0,), (0, 1))
    assert (simple.is_merged, simple.growth_ratio, simple.doubling_hours) == (False, 4, 24)
    assert previously_truncated.growth_ratio is split.growth_ratio is new.growth_ratio is None


@pytest.mark.parametrize(
    ("top", "size", "expected"),
    [
        (50, (9, 9), True),
        (50, (40, 40), False),
        (0, (30, 200), True),
        (50, (30, 200), False),
        (0, (99, 500), False),
    ],
)
def test_is_fragment_detects_small_and_thin_masks(top, size, expected):
    assert is_fragment(ObjectMask(top, 50, np.ones(size, bool)), (900, 1100)) == expected


@given(st.integers(0, 999))
def test_measure_colony_traits_gap_is_minimum_pixel_distance(seed):
    object_masks = make_disk_masks(np.random.default_rng(seed).uniform(20, 220, (8, 2)), 9)
    coordinate_arrays = [
        np.argwhere(object_mask.mask) + (object_mask.top, object_mask.left) for object_mask in object_masks
    ]
    expected = [
        min(
            cdist(coordinates, other_coordinates).min()
            for other_coordinates in coordinate_arrays
            if other_coordinates is not coordinates
        )
        for coordinates in coordinate_arrays
    ]
    assert measure_colony_traits(ImageData.from_array(np.ones(SHAPE)), object_masks)[:, 2] == pytest.approx(
        expected
    )


def test_measure_colony_traits_rates_dark_core_patchier_than_noise():
    pixels = np.random.default_rng(0).normal(120, 25, SHAPE)
    pixels[60:80, 70:90] -= 50
    with_core, without_core = measure_colony_traits(
        ImageData.from_array(pixels), make_disk_masks(CENTERS[:2], 35)
    )[:, 1]
    assert with_core > 4 * without_core


TYPICAL_COLONY = {
    "width": 100,
    "scale": 1,
    "circularity": 0.65,
    "edge_sharpness": 0.05,
    "patchiness": 0.03,
    "gap": 30,
}
TYPICAL_COLONY |= {
    "differentiated": np.nan,
    "cut": False,
    "merged": False,
    "unusable": False,
    "grade": "",
    "grade_worth": 1,
}
WORSE_VALUES = {
    "width": 60,
    "scale": 0.5,
    "circularity": 0.45,
    "edge_sharpness": 0.02,
    "patchiness": 0.09,
    "gap": 5,
}
WORSE_VALUES |= {"differentiated": 0.2, "grade_worth": 0.3}


@pytest.mark.parametrize("trait", WORSE_VALUES)
def test_rank_colonies_lowers_score_and_changes_reason_for_each_defect(trait):
    table = rank_colonies(
        pd.DataFrame([TYPICAL_COLONY | {trait: WORSE_VALUES[trait]}, TYPICAL_COLONY, TYPICAL_COLONY])
    )
    assert table[trait].iloc[-1] == WORSE_VALUES[trait]
    assert table.score.iloc[-1] < table.score.iloc[0]
    assert trait == "grade_worth" or table.reason.iloc[-1] != table.reason.iloc[0]


def test_rank_colonies_excludes_unpickable_colonies_without_changing_scores():
    exclusions = [{"cut": True}, {"merged": True}, {"gap": 1}, {"unusable": True}]
    table = rank_colonies(
        pd.DataFrame(
            [TYPICAL_COLONY | {"width": 900} | exclusion for exclusion in exclusions] + [TYPICAL_COLONY]
        )
    )
    assert table.left_out.tolist() == ["", "cut", "merged", "touching", "unusable"]
    assert table.score[0] == rank_colonies(pd.DataFrame([TYPICAL_COLONY])).score[0]
    assert rank_colonies(pd.DataFrame([TYPICAL_COLONY | {"cut": True, "gap": np.inf}])).score.isna().all()
