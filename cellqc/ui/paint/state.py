"""One session's state on the Paint page."""

import uuid
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from cellqc.services.actions.receipts import Receipt
from cellqc.services.actions.schemas import Action
from cellqc.services.annotation.field_selection import (
    get_recent_image_ids,
    select_initial_image,
    select_most_uncertain_image,
)
from cellqc.services.annotation.session import AnnotationSession
from cellqc.services.projects import Project
from cellqc.services.projects.images import list_images
from cellqc.ui.outbox.receiver import OutboxReceiver
from cellqc.ui.viewer.viewer import BaseImageLayer

PAINT_VIEW, DIFFERENTIATED_AREA_VIEW = "Paint", "Shares"
_STATE_KEY, _URL_IMAGE_KEY = "paint-state", "paint-url-image"


@dataclass
class AnnotationPageState:
    session: AnnotationSession
    receiver: OutboxReceiver
    image_id: int
    tool: str
    view: str = PAINT_VIEW
    notification: dict[str, str] | None = None
    # The open image's base layer by image id, cached between strokes.
    base_layers: dict[int, BaseImageLayer] = field(default_factory=dict)
    has_prefetched: bool = False
    # The job that this session last started to fit the anomaly reference.
    reference_job_id: int | None = None

    @property
    def project(self) -> Project:
        return self.session.project

    def receive_actions(self) -> list[str]:
        """Process the painter's latest message, and return the ids to acknowledge."""
        return self.receiver.receive_actions(self, self.session)

    def handle_transient(self, action: dict[str, Any]) -> None:
        match action["kind"]:
            case "selectTool":
                self.tool, self.reference_job_id = action["tool"], None
            case "openImage":
                self.image_id = action["imageId"]
            case "navigate":
                image_ids = sorted({*get_recent_image_ids(self.project), self.image_id})
                index = image_ids.index(self.image_id) + action["offset"]
                self.image_id = image_ids[min(max(index, 0), len(image_ids) - 1)]
            case "suggestImage":
                if (
                    image_id := select_most_uncertain_image(
                        self.project, self.session.get_pixel_classifier(), self.image_id
                    )
                ) is None:
                    self.show_message("Every other field has strokes already.")
                self.image_id = image_id or self.image_id
            case "evaluate":
                self.session.get_score()
            case "save":
                self.session.save_pixel_classifier(action["author"])
                self.view = DIFFERENTIATED_AREA_VIEW

    def handle_applied(self, action: Action, receipt: Receipt) -> None:
        """Nothing changes here, because the view is rendered from the stored annotations."""

    def show_message(self, message: str) -> None:
        if message:
            self.notification = {"id": uuid.uuid4().hex, "text": message}


def has_page_state() -> bool:
    return _STATE_KEY in st.session_state


def get_page_state(project: Project) -> AnnotationPageState:
    """Return this session's state. It opens the image that the URL names, if it names one."""
    url_image_id = st.query_params.get("image", "")
    requested_images = list_images(project, [int(url_image_id)] if url_image_id.isdecimal() else [])
    state: AnnotationPageState | None = st.session_state.get(_STATE_KEY)
    if state is None or not list_images(project, [state.image_id]):
        session = AnnotationSession(project)
        image_id = requested_images[0].id if requested_images else select_initial_image(project)
        tool = "brush" if image_id in session.get_annotated_image_ids() else "areas"
        receiver = OutboxReceiver.get_for_component(project, f"painter-{project.id}")
        state = st.session_state[_STATE_KEY] = AnnotationPageState(session, receiver, image_id, tool)
    elif requested_images and url_image_id != st.session_state.get(_URL_IMAGE_KEY):
        state.image_id, state.view = requested_images[0].id, PAINT_VIEW
    update_url(state)
    return state


def update_url(state: AnnotationPageState) -> None:
    """Put the open image's id in the URL, so that a reload returns to it."""
    st.session_state[_URL_IMAGE_KEY] = str(state.image_id)
    if st.query_params.get("image") != str(state.image_id):
        st.query_params["image"] = str(state.image_id)
