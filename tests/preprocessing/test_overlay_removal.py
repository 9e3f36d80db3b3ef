import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.encoders.view import compute_token_grid, get_field_view
from cellqc.io.image_data import ImageData
from cellqc.preprocessing.overlay_removal import inpaint_hidden_pixels, remove_artifacts
from cellqc.segmentation.semantic.edge_refinement import VIEW_PATCH_SIZE
from tests.image_edits import add_banner, add_scale_bar, add_timestamp, compress_as_jpeg

SHAPE = (450, 600)
FIELD = generate_culture_field(1, SHAPE, confluence=0.5, colony_spacing=150).pixels
ROWS, COLUMNS = np.indices(SHAPE)


def compute_visibility(pixels, **options):
    return remove_artifacts(ImageData.from_array(pixels), **options)[1]


@pytest.mark.parametrize(
    "compress", [np.copy, lambda pixels: compress_as_jpeg(pixels, 85)], ids=["png", "jpeg"]
)
@pytest.mark.parametrize("overlay_level", [0, 255])
@pytest.mark.parametrize("add_overlay", [add_scale_bar, add_timestamp])
def test_remove_artifacts_hides_overlay_and_little_else(add_overlay, overlay_level, compress):
    with_overlay = add_overlay(FIELD, overlay_level)
    visible_mask = compute_visibility(compress(with_overlay))
    assert visible_mask[np.abs(with_overlay.astype(int) - FIELD) > 40].mean() < 0.2
    assert visible_mask.mean() > 0.95


@pytest.mark.parametrize("overlay_level", [0, 255])
@pytest.mark.parametrize("text", ["B07  2026-03-14 09:45", "2026 - 03 - 14"])
def test_remove_artifacts_hides_thin_antialiased_text(text, overlay_level):
    with_overlay = Image.fromarray(FIELD.copy())
    ImageDraw.Draw(with_overlay).text((20, 12), text, overlay_level, ImageFont.load_default(14))
    with_overlay = np.asarray(with_overlay)
    assert compute_visibility(with_overlay)[np.abs(with_overlay.astype(int) - FIELD) > 40].mean() < 0.2


def test_remove_artifacts_hides_vertical_yellow_bar():
    rgb = np.dstack([FIELD] * 3)
    rgb[100:200, 560:565] = 255, 255, 0
    assert not compute_visibility(rgb)[100:200, 560:565].any()


@pytest.mark.parametrize("banner_level", [0, 60, 255])
def test_remove_artifacts_hides_banner_and_its_text(banner_level):
    visible_mask = compute_visibility(compress_as_jpeg(add_banner(FIELD, banner_level), 85))
    assert visible_mask[SHAPE[0] + 3 :].mean() < 0.01
    assert visible_mask[: SHAPE[0] - 8].all()


def test_remove_artifacts_hides_missing_tiles():
    acquired_mask = np.kron([[0, 1, 1, 0], [1, 1, 0, 1], [0, 1, 1, 1]], np.ones((150, 150), np.uint8)) > 0
    visible_mask = compute_visibility(FIELD * acquired_mask)
    assert not visible_mask[~acquired_mask].any()
    assert visible_mask[acquired_mask].mean() > 0.93


def test_remove_artifacts_hides_dark_corners_unless_disabled():
    field_mask = np.hypot(ROWS - 225, COLUMNS - 300) < 290
    assert (compute_visibility(FIELD * field_mask) == field_mask).mean() > 0.95
    assert compute_visibility(FIELD * field_mask, hide_corners=False).all()


@pytest.mark.parametrize(
    "pixels",
    [
        FIELD,
        compress_as_jpeg(generate_culture_field(2, SHAPE, confluence=0.1).pixels, 30),
        generate_culture_field(3, SHAPE, confluence=0, feeder_density=1).pixels,
        np.where(np.hypot(ROWS - 200, COLUMNS - 300) < 90, 255, FIELD).astype(np.uint8),
        (200 * (np.hypot(ROWS % 70 - 35, COLUMNS % 90 - 45) < 14)).astype(np.uint8),
    ],
    ids=["colonies", "blocky background", "spindles", "burnt-out clump", "nuclei on black"],
)
def test_remove_artifacts_never_hides_culture(pixels):
    assert compute_visibility(pixels).all()


def test_get_field_view_contrast_ignores_overlays():
    faint = (110 + FIELD // 8).astype(np.uint8)
    without_overlay, with_overlay = (
        get_field_view(ImageData.from_array(pixels), VIEW_PATCH_SIZE).gray
        for pixels in (faint, add_scale_bar(faint))
    )
    assert np.abs(without_overlay - with_overlay)[:400].max() < 3


@given(st.integers(0, 999))
def test_inpaint_hidden_pixels_copies_only_visible_pixels(seed):
    rng = np.random.default_rng(seed)
    visible_mask = cv2.blur(rng.random((20, 30)), (5, 5)) > 0.5
    pixels = np.arange(visible_mask.size).reshape(visible_mask.shape)
    inpainted = inpaint_hidden_pixels(pixels, visible_mask)
    assert np.array_equal(inpainted[visible_mask], pixels[visible_mask])
    assert np.isin(inpainted, pixels[visible_mask]).all() or not visible_mask.any()


def test_compute_token_grid_is_scale_invariant_below_mosaic_size():
    assert (
        compute_token_grid((768, 1024), VIEW_PATCH_SIZE)
        == compute_token_grid((1536, 2048), VIEW_PATCH_SIZE)
        == compute_token_grid((3072, 4096), VIEW_PATCH_SIZE)
        == (45, 60)
    )
    assert compute_token_grid((10_000, 10_000), VIEW_PATCH_SIZE) == (286, 286)
