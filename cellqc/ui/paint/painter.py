"""The component that holds the image, its annotation tools and the thumbnails of neighboring images."""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

from cellqc.core.errors import CellQCError, UnreadableImageError, UnusableImageError
from cellqc.core.record_types import ImageRecord
from cellqc.reports.segmentation_colors import assign_segmentation_colors
from cellqc.services.annotation.field_selection import get_recent_image_ids
from cellqc.services.inputs.previews import open_image
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.projects import Project
from cellqc.services.projects.images import get_image, get_label_revision, list_images
from cellqc.services.segmenters.anomaly_reference import (
    get_healthy_class,
    get_healthy_image_ids,
    is_labeled_included,
)
from cellqc.services.segmenters.classes import get_segmentation_classes
from cellqc.services.segmenters.pixel_classifiers import (
    compute_classifier_digest,
    get_active_pixel_classifier,
)
from cellqc.ui.classify.measurement_widgets import build_field_base_layer
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import format_count
from cellqc.ui.outbox.component import read_outbox_js
from cellqc.ui.paint.jobs import update_background_jobs
from cellqc.ui.paint.state import PAINT_VIEW, AnnotationPageState, update_url
from cellqc.ui.paint.tool_layers import (
    CLICKABLE_LAYERS,
    TOOL_HINTS,
    build_tool_layers,
    format_field_measurements,
    get_tool_hints,
)
from cellqc.ui.viewer.viewer import build_scene, read_viewer_css, read_viewer_js, register_media

_MEDIA_KEY = "painter"
_THUMBNAIL_COUNT = 9


@cache
def _read_sources() -> dict[str, Any]:
    html, css, js = (
        files(__package__).joinpath(f"painter.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    return {"html": html, "css": read_viewer_css() + css, "js": read_viewer_js() + read_outbox_js() + js}


@st.fragment
def show_painter(state: AnnotationPageState) -> None:
    """Show the component. Strokes, tool changes and navigation rerun only this fragment. While a job runs,
    the browser polls.
    """
    receiver = state.receiver
    with handle_errors():
        acknowledged_ids = state.receive_actions()
        if state.view != PAINT_VIEW:
            st.rerun()
        update_url(state)
        with receiver.lock:
            # The scene is built first, since a job that starts would slow it.
            data = _build_scene_data(state) | _build_panel_data(state)
            job_status = update_background_jobs(state)
        data["job"] = {"statusText": job_status.text, "isRunning": job_status.is_running}
        data["outbox"] = receiver.get_client_config(acknowledged_ids)
        st.components.v2.component("cellqc_painter", **_read_sources())(
            key=receiver.key, data=data, on_outbox_change=receiver.create_callback(state, state.session)
        )


def _build_scene_data(state: AnnotationPageState) -> dict[str, Any]:
    """Return the scene, measurements and hints. An unreadable image gets an empty scene, so that the user
    can navigate past it.
    """
    try:
        if state.image_id not in state.base_layers:
            state.base_layers = {
                state.image_id: build_field_base_layer(MeasurementService(state.project), state.image_id)
            }
        return {
            "scene": build_scene(state.base_layers[state.image_id], build_tool_layers(state), _MEDIA_KEY),
            "measurements": format_field_measurements(state),
            "hints": get_tool_hints(state),
        }
    except (UnreadableImageError, UnusableImageError) as error:
        return {
            "scene": {"url": "", "width": 1, "height": 1},
            "measurements": [],
            "hints": dict.fromkeys(TOOL_HINTS, str(error)),
        }


def _build_panel_data(state: AnnotationPageState) -> dict[str, Any]:
    project, is_anomaly_tool = state.project, state.tool == "unusual"
    image_record, image_ids = (
        get_image(project, state.image_id),
        sorted({*get_recent_image_ids(project), state.image_id}),
    )
    classes, annotated_ids = get_segmentation_classes(project), state.session.get_annotated_image_ids()
    healthy_ids = get_healthy_image_ids(project) if is_anomaly_tool else set()
    notes = (
        dict.fromkeys(healthy_ids, "healthy") if is_anomaly_tool else dict.fromkeys(annotated_ids, "painted")
    )
    start_index = max(
        0, min(image_ids.index(image_record.id) - _THUMBNAIL_COUNT // 2, len(image_ids) - _THUMBNAIL_COUNT)
    )
    colors = assign_segmentation_colors(list(classes.values()))
    return {
        "notification": state.notification,
        "tool": state.tool,
        "clickableLayer": CLICKABLE_LAYERS.get(state.tool),
        "classes": [
            {"id": class_id, "name": map_class.name, "role": map_class.role, "color": color}
            for (class_id, map_class), color in zip(classes.items(), colors, strict=True)
        ],
        "image": {
            "id": image_record.id,
            "contentHash": image_record.content_hash,
            "name": image_record.name,
            "isHealthy": image_record.id in healthy_ids,
            "isFirst": image_record.id == image_ids[0],
            "isLast": image_record.id == image_ids[-1],
        },
        "thumbnails": [
            _build_thumbnail(project, neighbor, notes.get(neighbor.id, ""), index)
            for index, neighbor in enumerate(
                list_images(project, image_ids[start_index : start_index + _THUMBNAIL_COUNT])
            )
        ],
        "healthyClassName": get_healthy_class(project) if get_label_revision(project) else None,
        "includesLabeled": is_labeled_included(project),
        "canUndo": state.session.can_undo(image_record.id, state.tool, get_author()),
        "score": _build_score(state, len(annotated_ids)),
        "saveText": _get_save_text(state) if annotated_ids else "",
    }


def _build_thumbnail(project: Project, image_record: ImageRecord, note: str, index: int) -> dict[str, Any]:
    try:
        jpeg = open_image(project, image_record.id).get_thumbnail()
        url = register_media(jpeg, "image/jpeg", f"{_MEDIA_KEY}/thumbnails/{index}")
    except CellQCError:
        url = ""
    return {"imageId": image_record.id, "title": image_record.name, "url": url, "note": note}


def _build_score(state: AnnotationPageState, annotated_count: int) -> dict[str, Any]:
    if not annotated_count and (active_classifier := get_active_pixel_classifier(state.project)):
        text = f"Strokes start from the built-in map, not from {active_classifier.title}."
    elif annotated_count > 1 and not state.session.is_scored:
        return {"text": f"The map learns from {format_count(annotated_count, 'field')}.", "canEvaluate": True}
    elif annotated_count > 1 and (score := state.session.get_score()):
        text = f"With each field's own strokes held out, the map got {score.agreement:.0%} of them right."
    else:
        text = "Paint a class on two fields, and the map can check itself." if annotated_count else ""
    return {"text": text, "canEvaluate": False}


def _get_save_text(state: AnnotationPageState) -> str:
    active_classifier = get_active_pixel_classifier(state.project)
    is_active = active_classifier and active_classifier.digest == compute_classifier_digest(
        state.session.get_pixel_classifier()
    )
    return "Saved. See the shares" if is_active else "Save the map and measure"
