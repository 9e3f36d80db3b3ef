"""The overlay layers, hint and measurements of each annotation tool."""

from dataclasses import replace

import cv2
import numpy as np

from cellqc.anomaly.detector import MIN_FIELD_COUNT, AnomalyMap
from cellqc.core.annotation_types import MASK_EDIT_KINDS
from cellqc.reports.colors import PURPLE, SKY, YELLOW
from cellqc.reports.segmentation_colors import assign_segmentation_colors
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.segmenters.annotations import get_working_shape
from cellqc.services.segmenters.anomaly_reference import get_healthy_image_ids
from cellqc.services.segmenters.classes import get_segmentation_classes
from cellqc.ui.common.text import format_count
from cellqc.ui.paint.state import AnnotationPageState
from cellqc.ui.viewer.layers import (
    Layer,
    build_heatmap_layer,
    build_number_layer,
    build_outline_layer,
    build_segmentation_layer,
    encode_label_overlay,
)

# By tool, the name of the layer whose shapes can be clicked and assigned a class.
CLICKABLE_LAYERS = {"areas": "Areas", "unusual": "Unusual areas"}
TOOL_HINTS = {
    "areas": "Areas that look alike are grouped. Click one, and say what it is. Then use the brush to correct.",
    "brush": "Paint a short stroke where the map is wrong. Scroll to zoom. Hold Shift and drag to move.",
    "erase": "Rub out strokes. The map then forgets what they taught.",
    "unusual": "Whatever is unlike your healthy fields will be outlined.",
    "split": "Draw right across a colony to part it in two.",
    "join": "Draw from inside one colony to inside another to make them one.",
    "delete": "Click an outline that is not a colony.",
}
_MISSING_DIFFERENTIATED_HINT = (
    "To get a share, find some cells that have differentiated, pick that class, and paint a stroke on them."
)
_MISSING_COLONY_HINT = (
    "Now paint some healthy colony too, here or on another field, so that the map learns the difference."
)
# None of these is the first color of a class, so an unlabeled cluster does not look labeled.
_CLUSTER_COLORS = ("#FFFFFF", YELLOW, PURPLE, SKY)
_ANNOTATION_FILL_ALPHA = 120


def build_tool_layers(state: AnnotationPageState) -> list[Layer]:
    session, image_id, tool = state.session, state.image_id, state.tool
    if tool in MASK_EDIT_KINDS:
        object_masks = MeasurementService(state.project).get_object_masks(image_id)
        return [build_outline_layer(object_masks), build_number_layer(object_masks)]
    segmentation, field = session.get_segmentation(image_id), session.load_field(image_id)
    # A class keeps its color on this page, although the segmentation gives it another role until it has
    # annotations.
    classes = tuple(get_segmentation_classes(state.project).values())
    segmentation_layer = build_segmentation_layer(
        replace(segmentation, classes=classes + segmentation.classes[len(classes) :])
    )
    annotation_layer = Layer(
        "Strokes",
        raster_png=encode_label_overlay(
            session.get_label_image(image_id),
            assign_segmentation_colors(classes),
            _ANNOTATION_FILL_ALPHA,
            edge_color="#FFFFFF",
        ),
    )
    uncertainty_layer = build_heatmap_layer(
        cv2.medianBlur(segmentation.uncertainty, 3) * field.tokens.visible, "Unsure", YELLOW, is_visible=False
    )
    if tool == "unusual":
        return [
            replace(segmentation_layer, is_visible=False),
            annotation_layer,
            _build_anomaly_layer(session.detect_anomalies(image_id)),
        ]
    if tool != "areas":
        return [segmentation_layer, annotation_layer, uncertainty_layer]
    cluster_layer = build_outline_layer(field.cluster_masks, "#FFFFFF", CLICKABLE_LAYERS[tool], line_width=1)
    if session.get_pixel_classifier().field_count:
        return [segmentation_layer, cluster_layer, annotation_layer, uncertainty_layer]
    cluster_layer = replace(
        cluster_layer, raster_png=encode_label_overlay(field.smoothed_cluster_labels, _CLUSTER_COLORS, 50)
    )
    return [replace(segmentation_layer, is_visible=False), cluster_layer, annotation_layer, uncertainty_layer]


def _build_anomaly_layer(anomalous_areas: AnomalyMap | None) -> Layer:
    name = CLICKABLE_LAYERS["unusual"]
    if anomalous_areas is None:
        return Layer(name)
    layer = build_outline_layer(anomalous_areas.to_object_masks(), PURPLE, name, legend=[("unusual", PURPLE)])
    return replace(
        layer,
        raster_png=encode_label_overlay(
            anomalous_areas.to_mask(get_working_shape(anomalous_areas.shape)).view(np.uint8), [PURPLE], 70
        ),
    )


def get_tool_hints(state: AnnotationPageState) -> dict[str, str]:
    """Return a hint for each tool. The active tool's hint gives the next step."""
    if state.tool == "unusual":
        return TOOL_HINTS | {"unusual": _get_anomaly_hint(state)}
    if state.tool in ("areas", "brush") and (roles := state.session.get_annotated_roles()):
        if "differentiated" not in roles:
            return TOOL_HINTS | dict.fromkeys(("areas", "brush"), _MISSING_DIFFERENTIATED_HINT)
        if "colony" not in roles:
            return TOOL_HINTS | dict.fromkeys(("areas", "brush"), _MISSING_COLONY_HINT)
    return TOOL_HINTS


def _get_anomaly_hint(state: AnnotationPageState) -> str:
    anomalous_areas, healthy_count = (
        state.session.detect_anomalies(state.image_id),
        len(get_healthy_image_ids(state.project)),
    )
    if anomalous_areas is None and healthy_count < MIN_FIELD_COUNT:
        return (
            f"Mark {MIN_FIELD_COUNT} or more fields as healthy, and whatever is unlike them will be outlined. "
            f"You have {healthy_count}."
        )
    if anomalous_areas is None:
        return TOOL_HINTS["unusual"]
    if not anomalous_areas.anomalous_fraction:
        return f"Nothing here is unlike your {format_count(healthy_count, 'healthy field')}."
    return f"The outlined areas are unlike your {format_count(healthy_count, 'healthy field')}. Click one to say what it is."


def format_field_measurements(state: AnnotationPageState) -> list[tuple[str, str]]:
    """Return the open field's measurements as (name, formatted value) pairs."""
    session, image_id = state.session, state.image_id
    if state.tool in MASK_EDIT_KINDS:
        measurement_service = MeasurementService(state.project)
        return [
            (
                measurement_service.config.object_type,
                f"{len(measurement_service.get_object_masks(image_id)):,}",
            )
        ]
    segmentation = session.get_segmentation(image_id)
    fractions = {"confluent": segmentation.confluence, "differentiated": segmentation.differentiated_fraction}
    if state.tool == "unusual" and (anomalous_areas := session.detect_anomalies(image_id)):
        fractions = {
            "unusual": anomalous_areas.anomalous_fraction,
            "differentiated": segmentation.differentiated_fraction,
        }
    return [(name, "–" if fraction is None else f"{fraction:.0%}") for name, fraction in fractions.items()]
