import io

import numpy as np
from PIL import Image, ImageDraw

from cellqc.io.region import ObjectMask
from cellqc.reports.colors import BLUE, hex_to_rgb
from cellqc.reports.segmentation_colors import assign_segmentation_colors
from cellqc.segmentation.semantic.result import SegmentationClass, SemanticSegmentation
from cellqc.ui.viewer.layers import build_heatmap_layer, build_outline_layer, build_segmentation_layer


def decode_raster(layer):
    return np.asarray(Image.open(io.BytesIO(layer.raster_png)).convert("RGBA"))


def test_build_segmentation_layer_hides_background_and_shows_debris_and_edges():
    classes = (
        SegmentationClass("ground", "ground"),
        SegmentationClass("colony", "colony"),
        SegmentationClass("debris", "ground"),
    )
    labels = np.repeat(np.arange(4, dtype=np.uint8), 1000)[None].repeat(40, axis=0)
    layer = build_segmentation_layer(SemanticSegmentation(classes, labels, np.zeros((1, 1))))
    row = decode_raster(layer)[0]
    unlabeled, background, colony, debris = row[len(row) // 8 :: len(row) // 4]
    assert unlabeled[3] == background[3] == 0 and tuple(colony[:3]) == hex_to_rgb(BLUE) and debris[3]
    assert row[len(row) // 2, 3] > colony[3] > 0
    assert [name for name, _ in layer.legend] == ["colony", "debris"] and len(
        set(assign_segmentation_colors(classes))
    ) == 3


def test_build_heatmap_layer_is_transparent_at_zero_and_nan():
    alpha = decode_raster(build_heatmap_layer(np.array([[np.nan, 0, 0.5, 1, 7]]), "Heat"))[0, :, 3]
    assert alpha[0] == alpha[1] == 0 < alpha[2] < alpha[3] == alpha[4]


def test_build_outline_layer_preserves_position_and_holes():
    distance = np.hypot(*np.indices((81, 81)) - 40)
    object_mask = ObjectMask(10, 100, (distance <= 40) & (distance > 15))
    actual_mask, expected_mask = np.zeros((2, 100, 200), bool)
    for ring in build_outline_layer([object_mask]).shapes[0]["rings"]:
        polygon_image = Image.new("1", (200, 100))
        ImageDraw.Draw(polygon_image).polygon([(x - 0.5, y - 0.5) for x, y in ring], 1)
        actual_mask ^= np.asarray(polygon_image)
    expected_mask[object_mask.box] = object_mask.mask
    assert (actual_mask & expected_mask).sum() / (actual_mask | expected_mask).sum() > 0.93
