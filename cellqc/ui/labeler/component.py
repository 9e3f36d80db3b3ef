"""The component that shows images, singly or as a grid, and takes labels from the keyboard."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import streamlit as st

from cellqc.core.cache import build_cache_key
from cellqc.core.types import format_confidence
from cellqc.services.actions.receipts import Receipt
from cellqc.services.actions.schemas import Action, UndoLabel
from cellqc.services.inputs.previews import load_thumbnails
from cellqc.services.labeling.previews import (
    load_specimen_thumbnail,
    render_large_preview,
    render_specimen_preview,
)
from cellqc.services.labeling.session import LabelingSession, get_answered_sample_ids
from cellqc.services.projects import Project
from cellqc.services.projects.classes import (
    get_class_colors,
    get_class_descriptions,
    get_class_names,
    resolve_class_name,
)
from cellqc.services.projects.images import get_sample
from cellqc.ui.common.session import get_author
from cellqc.ui.outbox.component import read_outbox_js
from cellqc.ui.outbox.receiver import OutboxReceiver
from cellqc.ui.viewer.viewer import BaseImageLayer, build_scene, read_viewer_css, read_viewer_js

Capability = Literal["skip", "reject", "acceptAll", "navigate", "selectObject"]

# The number of images that are sent at full size before they are needed.
_PRELOAD_COUNT = 3
# One shortcut for each of the first classes. The letters that are missing are commands.
_CLASS_SHORTCUTS = "1234567890QWETYIOPDFHJKLZCVBNM"


@dataclass(frozen=True)
class LabelerItem:
    sample_id: int
    note: str = ""
    suggestion: str | None = None
    confidence: float | None = None
    # A file's name or directory can reveal its class.
    hides_name: bool = False
    # For a mosaic, the samples of all its fields. One answer labels them all.
    field_sample_ids: Sequence[int] = ()

    @property
    def sample_ids(self) -> list[int]:
        """The samples that an action on this item names, starting with `sample_id`."""
        return list(dict.fromkeys([self.sample_id, *self.field_sample_ids]))


@dataclass
class LabelerState:
    """What the component's actions change in one session."""

    open_sample_id: int | None = None
    open_field_id: int | None = None
    status_message: str = ""
    # It stays set through interrupted runs, until the view clears it.
    finish_requested: bool = False


@cache
def _read_sources() -> dict[str, Any]:
    html, css, js = (
        files(__package__).joinpath(f"labeler.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    return {"html": html, "css": read_viewer_css() + css, "js": read_viewer_js() + read_outbox_js() + js}


def _to_data_url(jpeg: bytes | None) -> str:
    return "data:image/jpeg;base64," + b64encode(jpeg).decode() if jpeg else ""


class Labeler:
    """The labeling component of one view. Call `receive_actions` before reading the labels for
    `show_items`.
    """

    def __init__(self, project: Project, view: str) -> None:
        self.project, self.session = project, LabelingSession(project, get_author(), view)
        self.key = f"labeler-{view}-{build_cache_key(project.id, get_author())[:12]}"
        self.state: LabelerState = st.session_state.setdefault(f"{self.key}-state", LabelerState())
        self._receiver = OutboxReceiver.get_for_component(project, self.key)
        self._acknowledged_ids: list[str] = []

    def receive_actions(self) -> None:
        self._acknowledged_ids = self._receiver.receive_actions(self)

    def handle_transient(self, action: dict[str, Any]) -> None:
        self.state.status_message = ""
        if action["kind"] == "openSample":
            self.state.open_sample_id = action["sampleId"]
        elif action["kind"] == "openField":
            self.state.open_field_id = action["sampleId"]
        elif action["kind"] == "finish":
            self.state.finish_requested = True

    def handle_applied(self, action: Action, receipt: Receipt) -> None:
        if isinstance(action, UndoLabel):
            self.state.open_sample_id = next(iter(receipt.restored_sample_ids), None)

    def show_message(self, message: str) -> None:
        self.state.status_message = message

    def show_items(
        self,
        items: Sequence[LabelerItem],
        *,
        start_as_grid: bool = True,
        capabilities: Sequence[Capability] = (),
        scenes: Mapping[int, dict[str, Any]] | None = None,
        **extra_data: Any,
    ) -> None:
        """Show `items`. `scenes` replace the plain images, by sample id. `extra_data` is passed to the
        script unchanged.
        """
        project = self.project
        colors, descriptions = get_class_colors(project), get_class_descriptions(project)
        data = {
            "items": self._serialize_items(items, scenes, 1 if start_as_grid else _PRELOAD_COUNT),
            "classes": [
                {
                    "name": name,
                    "color": colors[name],
                    "shortcut": _CLASS_SHORTCUTS[index : index + 1],
                    "description": descriptions[name],
                }
                for index, name in enumerate(get_class_names(project))
            ],
            "outbox": self._receiver.get_client_config(self._acknowledged_ids),
            "view": self.session.view,
            "undoSampleIds": self.session.get_undo_sample_ids(),
            "openSampleId": self.state.open_sample_id,
            "statusMessage": self.state.status_message,
            "startsAsGrid": start_as_grid,
            "capabilities": capabilities,
        }
        mount = st.components.v2.component("cellqc_labeler", **_read_sources())
        mount(key=self.key, data=data | extra_data, on_outbox_change=self._receiver.create_callback(self))

    def _serialize_items(
        self, items: Sequence[LabelerItem], scenes: Mapping[int, dict[str, Any]] | None, preload_count: int
    ) -> list[dict[str, Any]]:
        project, sample_ids = self.project, [item.sample_id for item in items]
        thumbnails_by_id = {} if scenes else load_thumbnails(project, sample_ids)
        if not scenes:
            thumbnails_by_id |= {
                item.sample_id: jpeg
                for item in items
                if (jpeg := load_specimen_thumbnail(project, item.sample_ids))
            }
        scenes = scenes or {
            item.sample_id: build_scene(BaseImageLayer(*preview), (), f"{self.key}-{item.sample_id}")
            for item in items
            if item.sample_id in (self.state.open_sample_id, *sample_ids[:preload_count])
            and (preview := render_specimen_preview(project, item.sample_ids))
        }
        answered_ids = get_answered_sample_ids(project, sample_ids)
        return [
            {
                "sampleId": item.sample_id,
                "sampleIds": item.sample_ids,
                "fields": self._serialize_fields(item) if item.sample_id in scenes else [],
                "note": item.note,
                # The suggested class may have been renamed, merged or deleted since.
                "suggestion": item.suggestion and resolve_class_name(project, item.suggestion),
                "title": "" if item.hides_name else get_sample(project, item.sample_id).title,
                "confidenceText": "" if item.confidence is None else format_confidence(item.confidence),
                "isAnswered": item.sample_id in answered_ids,
                "thumbnailUrl": _to_data_url(thumbnails_by_id.get(item.sample_id)),
                "scene": scenes.get(item.sample_id),
            }
            for item in items
        ]

    def _serialize_fields(self, item: LabelerItem) -> list[dict[str, Any]]:
        """Return the fields of a mosaic. Only the open one is sent at full size."""
        if len(item.sample_ids) < 2:
            return []
        thumbnails_by_id, open_id = load_thumbnails(self.project, item.sample_ids), self.state.open_field_id
        scenes = {
            sample_id: build_scene(BaseImageLayer(*preview), (), f"{self.key}-field-{sample_id}")
            for sample_id in item.sample_ids
            if sample_id == open_id and (preview := render_large_preview(self.project, sample_id))
        }
        return [
            {
                "sampleId": sample_id,
                "title": "" if item.hides_name else get_sample(self.project, sample_id).title,
                "thumbnailUrl": _to_data_url(thumbnails_by_id.get(sample_id)),
                "scene": scenes.get(sample_id),
            }
            for sample_id in item.sample_ids
        ]


def show_pagination(item_count: int, key: str, page_size: int = 24) -> slice:
    """Show a page selector for `item_count` items, and return the selected page's slice."""
    page_count = -(-item_count // page_size)
    page_number = (
        st.pagination(page_count, key=f"{key}-{page_count}", max_visible_pages=5) if page_count > 1 else 1
    )
    return slice((page_number - 1) * page_size, page_number * page_size)
