"""The outbox's script, and the invisible component that delivers stored actions from any page."""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

from cellqc.services.actions.receipts import Receipt
from cellqc.services.actions.schemas import Action
from cellqc.services.projects import Project
from cellqc.ui.common.session import handle_errors
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.outbox.receiver import OutboxReceiver

_HIDDEN_STYLE = "<style>[class*=st-key-page-outbox] {display: none}</style>"


@cache
def read_outbox_js() -> str:
    """Return the JavaScript that defines `Outbox`, to prepend to a component's own."""
    return files(__package__).joinpath("outbox.js").read_text("utf-8")


@cache
def _read_component_js() -> str:
    return read_outbox_js() + files(__package__).joinpath("component.js").read_text("utf-8")


class _MessageCollector:
    """The listener of an outbox that has no view, and so queues no actions of its own."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def handle_transient(self, action: dict[str, Any]) -> None:
        pass

    def handle_applied(self, action: Action, receipt: Receipt) -> None:
        pass

    def show_message(self, message: str) -> None:
        if message and message not in self.messages:
            self.messages.append(message)


def mount_page_outbox(project: Project) -> None:
    """Deliver the actions that this browser has stored for `project`. Call it before the page reads any data."""
    receiver = OutboxReceiver.get_for_component(project, f"page-outbox-{project.id}")
    collector, acknowledged_ids = _MessageCollector(), []
    # The sidebar holds errors, so that they do not change the position of the page's own elements.
    with st.sidebar, handle_errors():
        acknowledged_ids = receiver.receive_actions(collector)
    for message in collector.messages:
        st.toast(escape_markdown(message))
    st.html(_HIDDEN_STYLE)
    mount = st.components.v2.component(
        "cellqc_outbox", html='<div class="outbox"></div>\n', js=_read_component_js()
    )
    mount(
        key=receiver.key,
        data={"outbox": receiver.get_client_config(acknowledged_ids)},
        on_outbox_change=lambda: None,
    )
