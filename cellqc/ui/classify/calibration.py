"""Pixel size calibration, from a scale bar or an entered value."""

from collections.abc import Sequence

import streamlit as st

from cellqc.services.measurement.calibrations import (
    apply_calibration,
    compute_pixel_size,
    list_calibrations,
    save_calibration,
)
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.viewer.viewer import BaseImageLayer, LineEvent

_SCALE_BAR_KEY, _SAVE_COUNT_KEY = "scale-bar", "scales-saved"


def is_scale_bar_mode() -> bool:
    """Return whether the viewer should offer the line tool."""
    return st.session_state.get(_get_method_key()) == "bar"


def _get_method_key() -> str:
    """Return a widget key that changes after each save, since only a new widget shows as cleared."""
    return f"{_SCALE_BAR_KEY}-method-{st.session_state.get(_SAVE_COUNT_KEY, 0)}"


def show_calibration(
    project: Project,
    image_ids: Sequence[int],
    image_id: int,
    base_layer: BaseImageLayer,
    line: LineEvent | None,
) -> None:
    """Show the pixel size of `image_id`, and the controls that set it for `image_ids`. `line` was just
    dragged on the image.
    """
    if line:
        st.session_state[_SCALE_BAR_KEY] = image_id, line.length_pixels
    pixel_size_um, calibrations = base_layer.pixel_size_um, list_calibrations(project)
    title = (
        f"Scale: {pixel_size_um:.4g} µm per pixel"
        if pixel_size_um
        else "Scale: not known, so sizes are in pixels"
    )
    with st.expander(title, expanded=is_scale_bar_mode()):
        method_titles = {"bar": "Scale bar", "typed": "Type it"} | (
            {"saved": "Saved set-ups"} if calibrations else {}
        )
        method = st.segmented_control(
            "Set the scale",
            method_titles,
            format_func=method_titles.__getitem__,
            key=_get_method_key(),
            label_visibility="collapsed",
        )
        with handle_errors():
            if method == "saved":
                _show_saved_calibrations(project, image_ids)
            elif method == "typed":
                entered_size_um = st.number_input(
                    "Micrometres per pixel", 0.0, value=None, step=0.05, format="%g"
                )
                _show_save_form(project, image_ids, entered_size_um, None)
            elif method == "bar":
                _show_save_form(project, image_ids, _show_scale_bar_input(image_id), base_layer.shape[1])


def _show_scale_bar_input(image_id: int) -> float | None:
    line_image_id, length_pixels = st.session_state.get(_SCALE_BAR_KEY, (None, 0))
    if line_image_id != image_id:
        st.write("On the picture, drag from one end of its scale bar to the other.")
        return None
    length_um = st.number_input(
        f"The line is {length_pixels:,.0f} pixels long. How many µm is the bar?", 0.0, value=None, format="%g"
    )
    return compute_pixel_size(length_pixels, length_um) if length_um else None


def _show_save_form(
    project: Project, image_ids: Sequence[int], pixel_size_um: float | None, image_width: int | None
) -> None:
    if pixel_size_um is None:
        return
    if image_width:
        st.caption(f"It will apply to pictures that are {image_width:,} pixels wide, like this one.")
    with st.form("save-setup", border=False):
        name = st.text_input(f"Name this set-up of {pixel_size_um:.4g} µm per pixel", placeholder="EVOS 4×")
        if st.form_submit_button("Use for this batch and later images", type="primary"):
            save_calibration(project, name, pixel_size_um, image_ids, get_author(), image_width)
            _reset_form()


def _show_saved_calibrations(project: Project, image_ids: Sequence[int]) -> None:
    calibrations = {
        f"{saved_calibration.name} ({saved_calibration.pixel_size_um:.4g} µm per pixel)": saved_calibration
        for saved_calibration in list_calibrations(project)
    }
    selected_title = st.selectbox("Set-up", [*calibrations, "None: use the size in each file"])
    if (calibration := calibrations.get(selected_title)) and calibration.image_width:
        st.caption(f"It applies to pictures that are {calibration.image_width:,} pixels wide.")
    if st.button("Use for this batch and later images", type="primary"):
        apply_calibration(project, calibration, image_ids, get_author())
        _reset_form()


def _reset_form() -> None:
    st.session_state.pop(_SCALE_BAR_KEY, None)
    st.session_state[_SAVE_COUNT_KEY] = st.session_state.get(_SAVE_COUNT_KEY, 0) + 1
    st.rerun()
