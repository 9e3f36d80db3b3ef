"""Assigns images whose file names contain no well, by clicks on a plate map."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import streamlit as st

from cellqc.cultures.types import VesselSummary
from cellqc.cultures.wells import PLATE_FORMATS, find_plate_sizes
from cellqc.metadata.well_locations import normalize_plate_name
from cellqc.reports import colors
from cellqc.reports.plates import WellStyle, render_plate_grid
from cellqc.services.cultures.vessels import list_placed_images, list_unplaced_images
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.corrections import assign_images_to_well
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.plates import history
from cellqc.ui.plates.drawing import show_well_chart

_SKIPPED_IDS_KEY, _MAX_UNPLACED_IMAGES = "photographs-skipped", 2000


def show_manual_placement(project: Project, vessels: Sequence[VesselSummary]) -> None:
    skipped_ids = st.session_state.setdefault(_SKIPPED_IDS_KEY, set())
    unplaced_images = [
        placement
        for placement in list_unplaced_images(project, _MAX_UNPLACED_IMAGES)
        if placement.image not in skipped_ids
    ]
    plate_column, image_column = st.columns(2, gap="medium")
    with plate_column.container(horizontal=True, wrap=False):
        plate_names = [vessel.name for vessel in vessels]
        help_text = "Choose a plate, or type a new name."
        # The options change with a new plate's first image, and the selection must survive that.
        previous_name = st.session_state.get("photographs-plate") or next(iter(plate_names), "Plate 1")
        options = list(dict.fromkeys([previous_name, *plate_names]))
        plate_name = (
            st.selectbox("Plate", options, accept_new_options=True, help=help_text, key="photographs-plate")
            or previous_name
        )
        placements = list_placed_images(project, normalize_plate_name(plate_name))
        plate_formats = (
            find_plate_sizes(placement.well for placement in placements)
            if placements
            else list(PLATE_FORMATS)
        )
        plate_format = st.selectbox("Wells", plate_formats, key="photographs-size", width=80)
        images_per_well = st.number_input("Photographs a well", 1, 25, key="photographs-each", width=140)
    next_images = unplaced_images[:images_per_well]
    day = (
        next_images[0].clock[:10]
        if next_images
        else max((placement.clock[:10] for placement in placements), default="")
    )
    counts_by_well = Counter(placement.well for placement in placements if placement.clock[:10] == day)
    well_styles = {
        placement.well: WellStyle(
            str(counts_by_well[placement.well] or ""),
            colors.SKY if counts_by_well[placement.well] else "#E6E8EB",
            placement.line,
        )
        for placement in placements
    }
    with plate_column:
        html = render_plate_grid(
            well_styles,
            plate_format,
            "Photographs",
            {f"placed on {day}": colors.SKY} if counts_by_well else {},
        )
        image_ids = [placement.image for placement in next_images]
        show_well_chart(
            html,
            "placing",
            partial(_assign_to_well, project, image_ids, plate_name),
            context_key=f"{plate_name} {image_ids}",
        )
        history.show_change_history(project, "correction", max_count=1)
    with image_column:
        if not next_images:
            st.success("No photograph is waiting for a well.")
            return
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**Click the well that this shows.** {format_count(len(unplaced_images), 'photograph')} to go."
            )
            st.button("Skip", on_click=skipped_ids.update, args=(image_ids,), key=f"skip-{image_ids[0]}")
        overlays = MeasurementService(project).render_overlays(image_ids, 640)
        columns = st.columns(min(len(image_ids), 2 if len(image_ids) < 5 else 3))
        for index, placement in enumerate(next_images):
            with columns[index % len(columns)]:
                if placement.image in overlays:
                    st.image(overlays[placement.image][0], width="stretch", output_format="JPEG")
                st.caption(
                    f"{escape_markdown(placement.name)} · {escape_markdown(placement.time or placement.clock[:16])}"
                )


def _assign_to_well(project: Project, image_ids: Sequence[int], plate_name: str, well: str) -> None:
    with handle_errors():
        assign_images_to_well(project, image_ids, plate_name, well, get_author())
