import numpy as np

from cellqc.io.region import ObjectMask
from cellqc.reports.overlays import draw_outlines


def test_draw_outlines_uses_object_color_and_preview_scale():
    preview, square = np.zeros((100, 100, 3), np.uint8), np.ones((60, 60), bool)
    overlay = draw_outlines(
        preview, [ObjectMask(20, 20, square), ObjectMask(120, 100, square)], ["#ff0000", "#0000ff"], 0.5
    )
    assert overlay[11, 25, 0] > 200
    assert overlay[75, 51, 2] > 200
    assert not overlay[25, 25].any()
    assert not preview.any()


def test_draw_outlines_does_not_overdraw_adjacent_objects():
    windows = [ObjectMask(0, left, np.ones((600, 600), bool)) for left in (0, 600)]
    overlay = draw_outlines(np.zeros((300, 600, 3)), windows, ["#ff0000", "#0000ff"], 0.5)
    assert overlay[150, 297:299].max(axis=0).tolist() == [255, 0, 0]
    assert overlay[150, 302:304].max(axis=0).tolist() == [0, 0, 255]
