"""The overlay layers of the image viewer."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cellqc.core.types import Finding
from cellqc.io.region import ObjectMask
from cellqc.reports.colors import VERMILION, YELLOW, hex_to_rgb
from cellqc.reports.overlays import (
    FINDING_COLOR,
    FINDING_RADIUS_FRACTION,
    MAX_NUMBERED_OBJECTS,
    find_innermost_point,
)
from cellqc.reports.segmentation_colors import assign_segmentation_colors
from cellqc.segmentation.semantic.result import SemanticSegmentation

# A screen resolves no more, and a larger raster is slower to send.
_MAX_RASTER_SIDE_PIXELS = 1536
_FILL_ALPHA, _EDGE_ALPHA, _MAX_HEATMAP_ALPHA = 42, 235, 170


@dataclass(frozen=True)
class Layer:
    """An overlay that the user can toggle. `raster_png` is stretched over the whole image."""

    name: str
    is_visible: bool = True
    raster_png: bytes | None = None
    shapes: list[dict[str, Any]] = field(default_factory=list)
    markers: list[dict[str, Any]] = field(default_factory=list)
    # (text, color) pairs.
    legend: Sequence[tuple[str, str]] = ()


def build_segmentation_layer(
    segmentation: SemanticSegmentation, name: str = "Map", *, is_visible: bool = True
) -> Layer:
    """Return `segmentation` as translucent fills with stronger edges. The first background class is
    transparent.
    """
    colors = assign_segmentation_colors(segmentation.classes)
    class_colors = list(zip(segmentation.classes, colors, strict=True))
    background_class = next(
        (map_class for map_class in segmentation.classes if map_class.role == "ground"), None
    )
    raster_png = encode_label_overlay(
        segmentation.labels,
        [None if map_class is background_class else color for map_class, color in class_colors],
    )
    return Layer(
        name,
        is_visible,
        raster_png,
        legend=[
            (map_class.name, color) for map_class, color in class_colors if map_class is not background_class
        ],
    )


def encode_label_overlay(
    labels: np.ndarray, colors: Sequence[str | None], fill_alpha: int = _FILL_ALPHA, edge_color: str = ""
) -> bytes:
    """Encode the uint8 image `labels` as a PNG in which label n has `colors[n - 1]`.

    Label 0 and a color of None are transparent. `fill_alpha` is in 0 to 255. An edge has its region's
    color unless `edge_color` is given.
    """
    if (scale := _MAX_RASTER_SIDE_PIXELS / max(labels.shape)) < 1:
        size = [max(1, round(side * scale)) for side in labels.shape[::-1]]
        labels = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    kernel = np.ones((5, 5) if max(labels.shape) > 1000 else (3, 3), np.uint8)
    edge_mask = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, kernel) > 0
    # Palette entries from 128 are the edge colors of the entries below 128.
    palette = np.zeros((256, 4), np.uint8)
    for label, color in enumerate(colors, 1):
        if color:
            palette[label], palette[label + 128] = (
                (*hex_to_rgb(color), fill_alpha),
                (*hex_to_rgb(edge_color or color), _EDGE_ALPHA),
            )
    return _encode_palette_png(labels | edge_mask.view(np.uint8) * np.uint8(128), palette)


def build_heatmap_layer(
    values: np.ndarray, name: str, color: str = VERMILION, *, is_visible: bool = True
) -> Layer:
    """Return a heatmap of `values`, from 0 (transparent) to 1, on a regular grid of any size that covers
    the image.
    """
    palette = np.full((256, 4), (*hex_to_rgb(color), 0), np.uint8)
    palette[:, 3] = np.linspace(0, _MAX_HEATMAP_ALPHA, 256)
    levels = (255 * np.clip(np.nan_to_num(values), 0, 1)).astype(np.uint8)
    return Layer(name, is_visible, _encode_palette_png(levels, palette), legend=[(name.lower(), color)])


def build_outline_layer(
    object_masks: Sequence[ObjectMask],
    colors: Sequence[str] | str = YELLOW,
    name: str = "Outlines",
    *,
    tooltips: Sequence[str] = (),
    selected_indices: Collection[int] = (),
    legend: Sequence[tuple[str, str]] = (),
    is_visible: bool = True,
    line_width: float = 2,
) -> Layer:
    """Return the contours of `object_masks`, with a constant `line_width` at any zoom."""
    colors = [colors] * len(object_masks) if isinstance(colors, str) else colors
    shapes = [
        {
            "id": index,
            "rings": _find_contours(object_mask),
            "color": colors[index],
            "tooltip": tooltips[index] if tooltips else "",
            "weight": line_width,
            "selected": index in selected_indices,
        }
        for index, object_mask in enumerate(object_masks)
    ]
    return Layer(name, is_visible, shapes=shapes, legend=legend)


def build_number_layer(
    object_masks: Sequence[ObjectMask], labels: Sequence[int | str] = (), name: str = "Numbers"
) -> Layer:
    """Return a label on each mask: 1, 2, 3 by default. Over 100 labels start hidden, as they would cover
    the image.
    """
    markers = [
        {"position": find_innermost_point(object_mask).tolist(), "text": str(label)}
        for object_mask, label in zip(object_masks, labels or range(1, len(object_masks) + 1), strict=True)
    ]
    return Layer(name, len(markers) <= MAX_NUMBERED_OBJECTS, markers=markers)


def build_rectangle_layer(
    windows: Sequence[tuple[slice, slice]], color: str, name: str, *, is_visible: bool = True
) -> Layer:
    """Return a thin rectangle, numbered from 1, for each (rows, columns) in `windows`."""
    shapes, markers = [], []
    for index, (rows, columns) in enumerate(windows):
        left, top, right, bottom = columns.start, rows.start, columns.stop, rows.stop
        ring = [[left, top], [right, top], [right, bottom], [left, bottom]]
        shapes.append({"id": index, "rings": [ring], "color": color, "weight": 1})
        margin = 0.08 * (bottom - top)
        markers.append({"position": [left + margin, top + margin], "text": str(index + 1)})
    return Layer(name, is_visible, shapes=shapes, markers=markers)


def build_finding_layer(findings: Sequence[Finding], shape: tuple[int, int]) -> Layer:
    """Return a captioned circle around each of `findings`, on a specimen whose (height, width) is `shape`."""
    radius, angles = FINDING_RADIUS_FRACTION * max(shape), np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    shapes: list[dict[str, Any]] = []
    markers: list[dict[str, Any]] = []
    for finding in findings:
        center = np.multiply(finding.location, shape[::-1])
        shapes.append({"id": -1, "rings": [(center + circle).tolist()], "color": FINDING_COLOR, "weight": 2})
        # The caption is above its circle, unless that would put it outside the image or on an earlier one.
        caption_x = float(np.clip(center[0], 0.12 * shape[1], 0.88 * shape[1]))
        for caption_y in (center[1] - 1.3 * radius, center[1] + 1.3 * radius, center[1]):
            is_free = all(
                abs(caption_x - x) > 4 * radius or abs(caption_y - y) > radius / 2
                for x, y in (marker["position"] for marker in markers)
            )
            if is_free and radius / 3 < caption_y < shape[0] - radius / 3:
                break
        markers.append({"position": [caption_x, float(caption_y)], "text": finding.text})
    return Layer("Findings", shapes=shapes, markers=markers)


def _find_contours(object_mask: ObjectMask) -> list[list[list[float]]]:
    polygons = []
    for mask in (object_mask.mask, object_mask.nucleus_mask):
        if mask is not None:
            offset = (object_mask.left, object_mask.top)
            contours, _ = cv2.findContours(
                mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=offset
            )
            polygons += [(cv2.approxPolyDP(contour, 0.8, True)[:, 0] + 0.5).tolist() for contour in contours]
    return polygons


def _encode_palette_png(palette_indices: np.ndarray, palette: np.ndarray) -> bytes:
    image, buffer = Image.fromarray(palette_indices), io.BytesIO()
    image.putpalette(palette.tobytes(), "RGBA")
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
