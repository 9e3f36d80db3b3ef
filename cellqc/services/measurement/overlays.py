"""Overlay images and captions for a measured field."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cellqc.core.record_types import FieldMeasurements
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.previews import THUMBNAIL_SIDE_PX, create_preview, encode_jpeg
from cellqc.io.region import ObjectMask
from cellqc.pipeline.measurement import MeasurementConfig, StoredMasks
from cellqc.reports.colors import REVIEW, YELLOW
from cellqc.reports.overlays import (
    MAX_NUMBERED_OBJECTS,
    draw_outlines,
    draw_segmentation,
    get_segmentation_legend,
)

ANOMALY_COLOR = REVIEW
_BASE_IMAGE_SIDE_PX = 4096
_SINGULAR_BY_OBJECT_TYPE = {"colonies": "colony", "nuclei": "nucleus", "cells": "cell", "objects": "object"}


def render_measurement_overlay(
    config: MeasurementConfig,
    cached_image: CachedImage,
    stored_masks: StoredMasks | None = None,
    side: int = THUMBNAIL_SIDE_PX,
) -> bytes:
    """Return a cached JPEG, `side` pixels long. At thumbnail size, a measured image is not decoded again."""

    def render_jpeg() -> bytes:
        if side == THUMBNAIL_SIDE_PX:
            rgb = np.asarray(Image.open(io.BytesIO(cached_image.get_thumbnail())).convert("RGB"))
        else:
            rgb = create_preview(cached_image.image, side, enlarge=True)
        scale = rgb.shape[1] / cached_image.get_properties().shape[1]
        if segmentation := config.get_segmentation(cached_image):
            rgb = draw_segmentation(rgb, segmentation)
        rgb = draw_outlines(rgb, config.get_object_masks(cached_image, stored_masks), YELLOW, scale)
        if anomalies := config.detect_anomalies(cached_image):
            rgb = draw_outlines(rgb, anomalies.to_object_masks(), ANOMALY_COLOR, scale)
        return encode_jpeg(rgb)

    return cached_image.get_or_compute(
        render_jpeg,
        "overlay",
        side,
        config.provenance,
        stored_masks and [mask.hex() for mask in stored_masks.masks],
    )


def render_mask_overlay(
    cached_image: CachedImage,
    masks: Sequence[bytes],
    colors: Sequence[str],
    object_numbers: Sequence[int],
    side: int,
) -> bytes:
    """Return a cached JPEG with each mask outlined in its color, and numbered unless there are too many."""
    object_numbers = object_numbers if len(object_numbers) <= MAX_NUMBERED_OBJECTS else []

    def render_jpeg() -> bytes:
        rgb = create_preview(cached_image.image, side, enlarge=True)
        scale = rgb.shape[1] / cached_image.image.shape[1]
        return encode_jpeg(
            draw_outlines(
                rgb, list(map(ObjectMask.from_bytes, masks)), colors, scale, object_numbers=object_numbers
            )
        )

    return cached_image.get_or_compute(
        render_jpeg, "outlined", side, [mask.hex() for mask in masks], colors, object_numbers
    )


def render_base_image(cached_image: CachedImage) -> bytes:
    """Return a cached JPEG of the image, with enough resolution for zooming."""
    return cached_image.get_or_compute(
        lambda: encode_jpeg(create_preview(cached_image.image, _BASE_IMAGE_SIDE_PX)),
        "backdrop",
        _BASE_IMAGE_SIDE_PX,
    )


def get_overlay_legend(config: MeasurementConfig) -> dict[str, str]:
    """Return the overlay's colors by legend text."""
    legend = {f"outline of a {_SINGULAR_BY_OBJECT_TYPE[config.object_type]}": YELLOW}
    legend |= get_segmentation_legend(config.semantic_segmenter.classes) if config.semantic_segmenter else {}
    return legend | ({"unusual": ANOMALY_COLOR} if config.anomaly_detector else {})


def format_fraction(fraction: float) -> str:
    """Format `fraction` as a percentage, without rounding a positive value to 0%."""
    return "under 1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def format_object_count(count: int, object_type: str) -> str:
    return f"{count:,} {_SINGULAR_BY_OBJECT_TYPE[object_type] if count == 1 else object_type}"


def format_measurements(measurements: FieldMeasurements, object_type: str = "colonies") -> str:
    """Return a caption such as "42% confluent · 12% differentiated · 7 colonies"."""
    if measurements.confluence is None:
        return f"Not measured. {measurements.problem}"
    parts = [
        f"{format_fraction(measurements.confluence)} {'confluent' if object_type == 'colonies' else 'covered'}"
    ]
    if measurements.differentiated is not None:
        parts.append(f"{format_fraction(measurements.differentiated)} differentiated")
    if measurements.unusual:
        parts.append(f"{format_fraction(measurements.unusual)} unusual")
    parts.append(format_object_count(measurements.colonies or 0, object_type))
    return ("Unsure: " if measurements.unsure else "") + " · ".join(parts)
