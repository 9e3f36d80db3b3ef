from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellqc.registration.context import AcquisitionContext
from cellqc.registration.layouts import build_layouts
from cellqc.registration.links import attach_fields, find_links
from cellqc.registration.types import Link
from tests.registration.scenes import (
    HEIGHT,
    WIDTH,
    crop_field,
    extract_fields,
    list_mosaics,
    make_scene,
    stitch_arrays,
)

SCENE = make_scene(0)
OFFSETS = [(0, 0), (180, 10), (170, 140), (5, 130), (360, 150)]


@cache
def extract_example():
    """Five fields of one scene, a repeat photograph of the second, two fields of another, and a lone field."""
    arrays = [crop_field(SCENE, *offset) for offset in OFFSETS] + [crop_field(SCENE, 182, 11)]
    arrays += [crop_field(make_scene(1), x, 0) for x in (0, 100)] + [crop_field(make_scene(2), 0, 0)]
    fields, textures = extract_fields(arrays)
    return fields, textures, find_links(fields, textures.__getitem__)


def test_build_layouts_recovers_offsets_and_repeats():
    fields, _, links = extract_example()
    layouts = sorted(build_layouts(fields, links), key=lambda layout: -len(layout.members))
    assert list_mosaics(layouts) == [dict(enumerate([*OFFSETS, (182, 11)])), {6: (0, 0), 7: (100, 0)}]
    assert layouts[0].repeats in ({1}, {5}) and layouts[2].members == (8,)


@settings(max_examples=10)
@given(st.permutations(range(9)), st.integers(0, 9))
def test_build_layouts_is_independent_of_order_and_batches(order, first_batch_size):
    fields, textures, links = extract_example()
    shuffled = [fields[index] for index in order]
    load_texture = [textures[index] for index in order].__getitem__
    batched_links = find_links(shuffled[:first_batch_size], load_texture)
    batched_links += find_links(shuffled, load_texture, first_batch_size)
    layouts = [
        replace(x, members=tuple(order[m] for m in x.members), repeats=frozenset(order[m] for m in x.repeats))
        for x in build_layouts(shuffled, batched_links)
    ]
    assert len(batched_links) == len(links) and layouts == build_layouts(fields, links)


def test_build_layouts_adds_nothing_for_many_copies():
    arrays = [crop_field(SCENE, *offset) for offset in OFFSETS[:2]]
    (layout,) = stitch_arrays(arrays + arrays[:1] * 20)
    assert sorted(layout.distinct_members) == [0, 1] and set(layout.offsets) == set(OFFSETS[:2])


def test_build_layouts_rejects_an_inconsistent_loop():
    links = [Link(0, 1, (200, 0), 0.9), Link(1, 2, (0, 150), 0.8), Link(0, 2, (0, 150), 0.7)]
    assert list_mosaics(build_layouts(extract_example()[0][:3], links)) == [{0: (0, 0), 1: (200, 0)}]


def test_build_layouts_rejects_a_large_overlap_without_a_link():
    links = [Link(0, 1, (200, 0), 0.9), Link(2, 1, (200, 10), 0.8)]
    assert list_mosaics(build_layouts(extract_example()[0][:3], links)) == [{0: (0, 0), 1: (200, 0)}]


def test_build_layouts_does_not_bridge_two_days():
    labels = [{("time", "day 2")}, set(), {("time", "day 3")}]
    arrays = [crop_field(SCENE, x, 0) for x in (0, 180, 360)]
    (mosaic,) = list_mosaics(stitch_arrays(arrays, [AcquisitionContext(frozenset(x)) for x in labels]))
    assert len(mosaic) == 2


def test_build_layouts_detaches_a_field():
    fields, _, links = extract_example()
    members = {frozenset(layout.members) for layout in build_layouts(fields, links, detached={4, 7})}
    assert members == set(map(frozenset, [{0, 1, 2, 3, 5}, {4}, {6}, {7}, {8}]))


def test_attach_fields_registers_an_overlap_that_partly_changed():
    changed = SCENE.copy()
    changed[:, 180:] = make_scene(1)[:, 180:]
    fields, textures = extract_fields([crop_field(SCENE, 0, 0), crop_field(changed, 120, 10)])
    layouts = build_layouts(fields, [attach_fields(fields, textures.__getitem__, 0, 1)], detached={1})
    assert list_mosaics(layouts) == [{0: (0, 0), 1: (120, 10)}] and layouts[0].is_registered


def test_attach_fields_places_unrelated_fields_side_by_side():
    fields, textures, links = extract_example()
    layouts = build_layouts(fields, [*links, attach_fields(fields, textures.__getitem__, 8, 6)])
    (layout,) = [layout for layout in layouts if 8 in layout.members]
    assert set(layout.members) == {6, 7, 8} and not layout.is_registered
    assert layout.shape[1] > 100 + 2 * WIDTH and not layout.repeats


def stitch_scan(arrays, positions):
    contexts = [AcquisitionContext(stage_position_um=tuple(position)) for position in positions]
    return list_mosaics(stitch_arrays(arrays, contexts, [0.5] * len(arrays)))


def test_build_layouts_places_abutting_tiles_by_stage_position():
    offsets = [(x, y) for x in (0, WIDTH, 2 * WIDTH) for y in (0, HEIGHT)]
    arrays = [crop_field(SCENE, *offset) for offset in offsets]
    assert stitch_scan(arrays, 0.505 * np.array(offsets) - 3000) == [dict(enumerate(offsets))]


@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1)])
def test_build_layouts_refines_stage_positions_and_places_a_blank_tile(signs):
    offsets = [(x, y) for x in (0, 236, 472) for y in (0, 172)]
    arrays = [crop_field(SCENE, *offset) for offset in offsets]
    arrays[-1] = np.full_like(arrays[-1], 110)
    errors = np.random.default_rng(0).uniform(-3, 3, (6, 2))
    (mosaic,) = stitch_scan(arrays, 0.5 * (offsets + errors) * signs)
    assert [mosaic[index] for index in range(5)] == offsets[:5]
    assert mosaic[5] == pytest.approx(offsets[5], abs=6)


@pytest.mark.parametrize("pitch", [0, 20, 200, 300])
def test_build_layouts_ignores_stage_positions_of_unrelated_images(pitch):
    arrays = [crop_field(make_scene(seed), 0, 0) for seed in range(3)]
    assert stitch_scan(arrays, [(0.5 * pitch * index, 0) for index in range(3)]) == []
