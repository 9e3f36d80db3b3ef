import cv2
import numpy as np
import pytest

from cellqc.core.errors import LimitExceededError
from cellqc.registration import links
from cellqc.registration.context import AcquisitionContext
from cellqc.registration.features import FieldFeatures
from cellqc.registration.keypoint_index import find_descriptor_matches
from cellqc.registration.verification import verify_translation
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


def find_offsets(*arrays):
    fields, textures = extract_fields(arrays)
    return [np.abs(link.offset) for link in links.find_links(fields, textures.__getitem__)]


def test_find_descriptor_matches_agrees_with_brute_force():
    generator = np.random.default_rng(0)
    bits = generator.random((200, 256)) < 0.5
    bits = np.vstack([bits, bits[:50] ^ (generator.random((50, 256)) < 0.02)])
    expected = np.argwhere(np.triu((bits[:, None] != bits).sum(axis=2) <= 50, 1))
    assert sorted(find_descriptor_matches(np.packbits(bits, axis=1), 32, 16).tolist()) == expected.tolist()


def test_field_features_survive_serialization():
    ((features, _),), _ = extract_fields([crop_field(SCENE, 0, 0)], pixel_sizes=[0.5])
    restored = FieldFeatures.from_bytes(features.to_bytes())
    assert (restored.fingerprint, restored.shape, restored.pixel_size_um) == (
        features.fingerprint,
        (192, 256),
        0.5,
    )
    assert len(restored.keypoints) > 100 and np.array_equal(restored.keypoints, features.keypoints)


@pytest.mark.parametrize("x, y", [(220, 0), (0, 160), (150, 110), (9, 5), (0, 0)])
def test_find_links_recovers_the_translation_despite_exposure(x, y):
    (offset,) = find_offsets(crop_field(SCENE, 0, 0), crop_field(0.6 * SCENE, x, y, seed=1))
    assert offset == pytest.approx((x, y), abs=0.3)


def test_find_links_gives_full_resolution_offsets_for_downsampled_fields():
    scene = cv2.resize(SCENE, None, fx=3, fy=3).clip(0, 255).astype(np.uint8)
    (offset,) = find_offsets(scene[:900, :1601], scene[431:1331, 702:2303])
    assert offset == pytest.approx((702, 431), abs=0.5)


@pytest.mark.parametrize("magnification", [1.08, 1.25, 2])
def test_find_links_rejects_another_magnification(magnification):
    magnified = cv2.resize(SCENE, None, fx=magnification, fy=magnification)
    assert find_offsets(crop_field(SCENE, 0, 0), crop_field(magnified, 40, 30)) == []


def test_find_links_rejects_an_overlap_that_partly_changed():
    changed = SCENE.copy()
    changed[:, 180:] = make_scene(1)[:, 180:]
    assert find_offsets(crop_field(SCENE, 0, 0), crop_field(changed, 40, 10)) == []


@pytest.mark.parametrize("cell_contrast", [0, 0.2, 1])
def test_find_links_ignores_dust_vignetting_and_scale_bars(cell_contrast):
    rows, columns = np.indices((HEIGHT, WIDTH))
    shading = 1 - 0.4 * ((rows / HEIGHT - 0.5) ** 2 + (columns / WIDTH - 0.5) ** 2)
    for x, y in np.random.default_rng(0).integers(0, (WIDTH, HEIGHT), (15, 2)):
        shading *= 1 - 0.6 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 12)
    arrays = []
    for seed in range(4):
        scene = np.full((HEIGHT, WIDTH), 110.0)
        scene[40 * seed : 40 * seed + 40, 50:100] += cell_contrast * (make_scene(seed, (40, 50)) - 110)
        arrays.append(crop_field(scene * shading, 0, 0, seed))
        arrays[-1][170:175, 150:240] = 255
    assert find_offsets(*arrays) == []


def test_find_links_rejects_one_round_cell_on_bare_background():
    rows, columns = np.indices(SCENE.shape)
    scene = 110 + 60 * np.exp(-((np.hypot(rows - 90, columns - 210) - 12) ** 2) / 8)
    scene[:, :120], scene[:, 300:] = SCENE[:, :120], SCENE[:, 300:]
    fields, textures = extract_fields([crop_field(scene, 0, 0), crop_field(scene, 160, 0)])
    assert verify_translation(*textures, (160, 0)) is None
    assert links.find_links(fields, textures.__getitem__) == []


def test_find_links_rejects_a_periodic_pattern():
    grid = np.tile(make_scene(2, (40, 40)), (10, 10))
    assert find_offsets(crop_field(grid, 0, 0), crop_field(grid, 13, 22)) == []


@pytest.mark.parametrize(
    "contexts, pixel_sizes",
    [
        ([AcquisitionContext(frozenset({("well", well)})) for well in ("A01", "A02")], None),
        ([AcquisitionContext(clock_hours=hours) for hours in (1000, 1024)], None),
        (None, [0.5, 1.0]),
    ],
)
def test_find_links_respects_metadata(contexts, pixel_sizes):
    arrays = [crop_field(SCENE, 0, 0), crop_field(SCENE, 100, 0)]
    assert list_mosaics(stitch_arrays(arrays, contexts, pixel_sizes)) == []


def test_find_links_skips_blank_and_small_images():
    blank, small = np.zeros((HEIGHT, WIDTH), np.uint8), crop_field(SCENE, 0, 0)[:60, :60]
    assert find_offsets(blank, blank, small, small) == find_offsets() == []


def test_find_links_rejects_too_many_fields(monkeypatch):
    monkeypatch.setattr(links, "MAX_FIELD_COUNT", 1)
    with pytest.raises(LimitExceededError, match="2 fields"):
        find_offsets(crop_field(SCENE, 0, 0), crop_field(SCENE, 100, 0))
