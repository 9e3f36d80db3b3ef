"""The server's side of `outbox.js`: applies each message's actions in order, and acknowledges them."""

import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

import streamlit as st

from cellqc.core.errors import CellQCError
from cellqc.services.actions.delivery import RETRYABLE_ERRORS, apply_action
from cellqc.services.actions.receipts import Receipt
from cellqc.services.actions.schemas import Action, parse_action
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author

if TYPE_CHECKING:
    from cellqc.services.annotation.session import AnnotationSession


class ActionListener(Protocol):
    """The view that an outbox belongs to."""

    def handle_transient(self, action: dict[str, Any]) -> None:
        """Handle an action that is not stored in the browser, such as navigation."""

    def handle_applied(self, action: Action, receipt: Receipt) -> None:
        """Update the view after an action that this outbox queued has been processed."""

    def show_message(self, message: str) -> None:
        """Show an action's outcome. An empty `message` means that there is nothing to report."""


class OutboxReceiver:
    """The state of one component's outbox in one session.

    It is a plain object, because Streamlit can stop a script at any access to `st.session_state`, including
    between applying an action and recording that it was applied.
    """

    def __init__(self, project: Project, key: str) -> None:
        self.project, self.key = project, key
        self.session_id = uuid.uuid4().hex
        # A rerun can start while the previous run is still working in another thread.
        self.lock = threading.RLock()
        self._processed_ids: set[str] = set()

    @staticmethod
    def get_for_component(project: Project, key: str) -> "OutboxReceiver":
        """Return this session's receiver for the component that is mounted with `key`."""
        return st.session_state.setdefault(f"{key}-receiver", OutboxReceiver(project, key))

    def receive_actions(
        self, listener: ActionListener, annotation_session: "AnnotationSession | None" = None
    ) -> list[str]:
        """Process the component's latest message, and return the ids to acknowledge."""
        message = st.session_state.get(self.key, {}).get("outbox") or {}
        return self.process_message(message, listener, get_author(), annotation_session)

    def create_callback(
        self, listener: ActionListener, annotation_session: "AnnotationSession | None" = None
    ) -> Callable[[], None]:
        """Return an `on_outbox_change` callback, which runs even if the component is not rendered again."""

        def receive_ignoring_errors() -> None:
            # The action stays unacknowledged, so the script's own `receive_actions` call raises the error
            # again.
            with suppress(CellQCError, OSError):
                self.receive_actions(listener, annotation_session)

        return receive_ignoring_errors

    def process_message(
        self,
        message: dict[str, Any],
        listener: ActionListener,
        author: str,
        annotation_session: "AnnotationSession | None" = None,
    ) -> list[str]:
        """Process each new action in order. A retryable error propagates, and holds back those after it."""
        # After a restart Streamlit replays the last message, whose transient actions are out of date.
        if message.get("sessionId") != self.session_id:
            return []
        with self.lock:
            for fields in message["actions"]:
                if fields["id"] in self._processed_ids:
                    continue
                # Recorded first, so that an action that hits a bug does not block the queue forever.
                self._processed_ids.add(fields["id"])
                try:
                    if fields.get("transient"):
                        listener.handle_transient(fields)
                        continue
                    action = parse_action(fields)
                    receipt = apply_action(self.project, action, author, annotation_session)
                    listener.show_message(receipt.message)
                    if action.sender_id == message["senderId"]:
                        listener.handle_applied(action, receipt)
                except RETRYABLE_ERRORS:
                    self._processed_ids.remove(fields["id"])
                    raise
                except CellQCError as error:
                    listener.show_message(str(error))
        return [fields["id"] for fields in message["actions"]]

    def get_client_config(self, acknowledged_ids: list[str]) -> dict[str, Any]:
        """Return the first argument of `Outbox.update`. The component's data must reflect `acknowledged_ids`."""
        return {
            "sessionId": self.session_id,
            "projectId": str(self.project.id),
            "author": get_author(),
            "acknowledgedIds": acknowledged_ids,
        }
