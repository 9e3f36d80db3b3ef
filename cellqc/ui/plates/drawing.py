"""The component for a plate map or chart with clickable wells."""

from collections.abc import Callable

import streamlit as st

_SCRIPT = """
export default function ({data, parentElement, setTriggerValue}) {
  const container = parentElement.querySelector(".well-chart");
  const focused = parentElement.activeElement?.dataset?.well;
  container.innerHTML = data.html;
  if (focused) container.querySelector(`[data-well="${focused}"]`)?.focus({preventScroll: true});
  container.onclick = (event) => {
    const well = event.target.closest("[data-well]")?.dataset.well;
    // The second click of a double click would hit the content that the first one loaded.
    if (well && event.detail < 2) setTriggerValue("clicked", {well, subject: data.subject});
  };
}
"""


def show_well_chart(
    html: str, key: str, on_click: Callable[[str], object] | None = None, context_key: str = ""
) -> None:
    """Show `html` from `reports.plates`, which has escaped users' text.

    A click is ignored unless the clicked chart had the same `context_key` as the latest one.
    """

    def handle_click() -> None:
        event = st.session_state[key].get("clicked")
        if on_click and event and event["subject"] == context_key:
            on_click(event["well"])

    mount = st.components.v2.component("cellqc_wells", html='<div class="well-chart"></div>\n', js=_SCRIPT)
    mount(key=key, data={"html": html, "subject": context_key}, on_clicked_change=handle_click)
