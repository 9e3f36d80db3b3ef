"""Selects the images whose colonies are ranked: a scan of a plate or well, or a batch."""

from dataclasses import dataclass

import streamlit as st

from cellqc.services.cultures.clones import MAX_FIELD_COUNT
from cellqc.services.cultures.vessels import list_placed_images, list_vessels
from cellqc.services.grading.batches import get_batch_image_ids, list_batches
from cellqc.services.projects import Project
from cellqc.ui.common.page import get_title_row

ALL_WELLS = "All wells"


@dataclass(frozen=True)
class RankingScope:
    title: str
    image_ids: list[int]


def show_scope_menu(project: Project) -> RankingScope | None:
    """Return the selected scope, or None if the project has no plates and no batches."""
    source_titles: dict[str | int, str] = {
        vessel.key: vessel.name or "Plate" for vessel in list_vessels(project)
    }
    source_titles |= {batch.id: f"Batch {batch.id}: {batch.name}" for batch in list_batches(project)}
    if not source_titles:
        return None
    with get_title_row():
        source = st.selectbox(
            "Plate or batch",
            source_titles,
            format_func=source_titles.__getitem__,
            key="clones-source",
            width=210,
            label_visibility="collapsed",
        )
        if isinstance(source, int):
            return RankingScope(source_titles[source], get_batch_image_ids(project, source))
        placements = [
            placement
            for placement in list_placed_images(project, source)
            if placement.counted and placement.scan
        ]
        if not placements:
            return RankingScope(source_titles[source], [])
        wells = sorted({placement.well for placement in placements})
        exceeds_max_fields = (
            sum(placement.scan == placements[-1].scan for placement in placements) > MAX_FIELD_COUNT
        )
        well_options = wells if exceeds_max_fields or len(wells) == 1 else [ALL_WELLS, *wells]
        well = st.selectbox(
            "Well", well_options, key=f"clones-well-{source}", width=120, label_visibility="collapsed"
        )
        placements = [placement for placement in placements if well in (ALL_WELLS, placement.well)]
        scan_titles = {
            placement.rank: placement.time or placement.clock for placement in reversed(placements)
        }
        scan_rank = st.selectbox(
            "Scan",
            scan_titles,
            format_func=scan_titles.__getitem__,
            key=f"clones-scan-{source}-{len(scan_titles)}",
            width=170,
            label_visibility="collapsed",
        )
    return RankingScope(
        f"{source_titles[source]}, {well.replace(ALL_WELLS, 'all wells')}, {scan_titles[scan_rank]}",
        [placement.image for placement in placements if placement.rank == scan_rank],
    )
