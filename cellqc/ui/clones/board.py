"""The field viewer, the selected colony and the ranked list, side by side."""

from typing import Any

import pandas as pd
import streamlit as st

from cellqc.core.types import UNUSABLE
from cellqc.io.region import ObjectMask
from cellqc.reports.colors import GRAY, GREEN, VERMILION, YELLOW
from cellqc.reports.tables import to_csv
from cellqc.services.cultures import clone_sheets
from cellqc.services.cultures.clones import (
    CloneCandidates,
    label_colony,
    open_colony_labeling_session,
    shortlist_colony,
)
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.projects.classes import get_class_names
from cellqc.services.projects.settings import get_settings
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.viewer.layers import build_number_layer, build_outline_layer, build_segmentation_layer
from cellqc.ui.viewer.viewer import BaseImageLayer, ClickEvent, show_viewer

_SELECTION_KEY, _LAYER_NAME = "clones-selection", "Colonies"
_LEGEND = [("shortlisted", GREEN), ("ranked", YELLOW), ("merged", VERMILION), ("left out", GRAY)]
_MAX_LISTED_COLONIES = 30
_STYLE = """<style>
.st-key-ranked {row-gap: 0.25rem !important}
.st-key-ranked button {min-height: 0}
.st-key-ranked button > div {justify-content: flex-start; text-align: left}
.st-key-ranked p {font-size: 0.87rem; line-height: 1.3; white-space: normal}
.st-key-colony {row-gap: 0.4rem !important}
.st-key-colony [data-testid=stColumn] {min-width: 0}
.st-key-colony p {font-size: 0.92rem; line-height: 1.35}
</style>"""


def show_board(clones: CloneCandidates, table: pd.DataFrame, title: str) -> None:
    colonies: list[Any] = list(table.itertuples())
    selected_colony = next(
        (
            colony
            for colony in colonies
            if (colony.image, colony.place) == st.session_state.get(_SELECTION_KEY)
        ),
        colonies[0],
    )
    # A label or a new scan may change the ranking, and the buttons must still refer to the displayed colony.
    _select_colony(selected_colony.image, selected_colony.place)
    st.html(_STYLE)
    viewer_column, details_column = st.columns([3, 2])
    with viewer_column:
        # Sorted in mask order, so that a click identifies the same colony even if the ranks have changed.
        column = "specimen" if selected_colony.spans_fields else "image"
        visible_rows = table[table[column] == getattr(selected_colony, column)]
        _show_scene(clones, list(visible_rows.sort_values("object_number").itertuples()), selected_colony)
    with details_column:
        _show_colony(clones, selected_colony)
        _show_ranking(clones, table, title)


def _select_colony(image_id: int, object_index: int) -> None:
    st.session_state[_SELECTION_KEY] = image_id, object_index


def _get_outline_color(colony: Any) -> str:
    return GREEN if colony.listed_by else VERMILION if colony.merged else GRAY if colony.left_out else YELLOW


def _show_scene(clones: CloneCandidates, colonies: list[Any], selected_colony: Any) -> None:
    """Show the field of `selected_colony` or, if it spans fields, its mosaic."""
    image_id, as_mosaic = selected_colony.image, selected_colony.spans_fields
    object_masks = [clone_sheets.get_scene_mask(clones, colony, as_mosaic) for colony in colonies]
    numbered_indices = [
        index for index, colony in enumerate(colonies) if colony.listed_by or not colony.left_out
    ]
    layers = [
        build_outline_layer(
            object_masks,
            [_get_outline_color(colony) for colony in colonies],
            _LAYER_NAME,
            tooltips=[colony.reason for colony in colonies],
            selected_indices=[[colony.number for colony in colonies].index(selected_colony.number)],
            legend=_LEGEND,
        ),
        build_number_layer(
            [object_masks[index] for index in numbered_indices],
            [colonies[index].number for index in numbered_indices],
        ),
    ]
    if (
        not as_mosaic
        and pd.notna(selected_colony.differentiated)
        and (segmentation := clones.measurement_service.get_segmentation(image_id))
    ):
        layers.insert(0, build_segmentation_layer(segmentation, is_visible=False))
    click = show_viewer(
        BaseImageLayer(*clone_sheets.load_scene(clones, image_id, as_mosaic)),
        layers,
        key="clones-viewer",
        tool="click",
        reserved_height=150,
    )
    scene_title = clone_sheets.describe_scene(clones, image_id, as_mosaic)
    st.caption(f"{escape_markdown(scene_title)}. Click a colony to open it.")
    if isinstance(click, ClickEvent) and click.layer_name == _LAYER_NAME and click.shape_index is not None:
        clicked_colony = colonies[min(click.shape_index, len(colonies) - 1)]
        _select_colony(clicked_colony.image, clicked_colony.place)
        st.rerun()


def _show_colony(clones: CloneCandidates, colony: Any) -> None:
    project, image_id = clones.project, colony.image
    object_mask = clones.get_masks(image_id)[colony.place]
    colony_key = f"{image_id}-{colony.place}"
    with st.container(border=True, key="colony"):
        lines = [
            f"**Colony {colony.number}.** {escape_markdown(colony.reason)}",
            escape_markdown(
                f"{clone_sheets.format_colony_width(colony)} across. {clone_sheets.describe_growth(clones, colony)}"
            ),
        ]
        st.markdown("  \n".join(lines))
        columns = st.columns(clone_sheets.MAX_CLOSE_UP_COUNT)
        for column, (caption, jpeg) in zip(
            columns, clone_sheets.render_colony_close_ups(clones, colony), strict=False
        ):
            column.image(jpeg, escape_markdown(caption), width="stretch", output_format="JPEG")
        with st.container(horizontal=True, vertical_alignment="center"):
            # Adding and removing are separate buttons, so a double click cannot undo itself.
            is_shortlisted, button_text = (
                bool(colony.listed_by),
                "Shortlisted" if colony.listed_by else "Shortlist",
            )
            st.button(
                button_text,
                f"shortlist-{colony_key}",
                help=f"By {escape_markdown(colony.listed_by)}" if is_shortlisted else None,
                on_click=_set_shortlisted,
                args=(clones, image_id, object_mask, True),
                type="primary",
                icon=":material/star:",
                disabled=is_shortlisted,
                width=130,
            )
            with st.popover("Label", key=f"label-{colony_key}"):
                if get_settings(project).object_segmenter != clones.measurement_service.config.segmenter.name:
                    st.caption(
                        "This project grades whole fields, so its model does not learn from this label."
                    )
                for label in [*get_class_names(project), None]:
                    st.button(
                        escape_markdown(label or UNUSABLE),
                        f"label-{colony_key}-{label!r}",
                        on_click=_set_label,
                        args=(clones, image_id, object_mask, label),
                        type="primary" if label and label == colony.label else "secondary",
                        width="stretch",
                    )
                session = open_colony_labeling_session(project, get_author())
                st.button(
                    "Undo my last label",
                    on_click=_undo_label,
                    args=(session,),
                    type="tertiary",
                    disabled=not session.can_undo(),
                )
            if is_shortlisted:
                arguments = clones, image_id, object_mask, False
                st.button(
                    "Take off the list",
                    f"unlist-{colony_key}",
                    on_click=_set_shortlisted,
                    args=arguments,
                    type="tertiary",
                )


def _set_shortlisted(
    clones: CloneCandidates, image_id: int, object_mask: ObjectMask, is_shortlisted: bool
) -> None:
    with handle_errors():
        shortlist_colony(clones.project, image_id, object_mask, is_shortlisted, get_author())


def _set_label(
    clones: CloneCandidates, image_id: int, object_mask: ObjectMask, class_name: str | None
) -> None:
    with handle_errors():
        label_colony(clones.project, image_id, object_mask, class_name, get_author())


def _undo_label(session: LabelingSession) -> None:
    with handle_errors():
        session.undo_step()


def _show_ranking(clones: CloneCandidates, table: pd.DataFrame, title: str) -> None:
    is_shortlisted, is_ranked = table.listed_by != "", table.left_out == ""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{is_ranked.sum():,} ranked**, {is_shortlisted.sum():,} shortlisted", width="stretch")
        acting_user = get_author()
        st.download_button(
            "Pick map",
            lambda: clone_sheets.render_pick_map(clones, table, title, acting_user),
            "pick-map.html",
            "text/html",
            help=f"A page to print, with the shortlist or else the best {clone_sheets.DEFAULT_PICK_COUNT}.",
            on_click="ignore",
            icon=":material/print:",
            disabled=not (is_shortlisted | is_ranked).any(),
        )
        st.download_button(
            "Table",
            lambda: to_csv(clone_sheets.iter_colony_rows(clones, table)),
            "clones.csv",
            "text/csv",
            on_click="ignore",
        )
    # Every field has an entry, so that each can be opened.
    is_first_in_image = ~table.image.duplicated() & (table.image.nunique() <= _MAX_LISTED_COLONIES)
    listed_rows = table[
        is_shortlisted | is_ranked & (table.number <= _MAX_LISTED_COLONIES) | is_first_in_image
    ]
    with st.container(height=270, border=False, key="ranked"):
        if not is_ranked.any():
            st.write("No colony here is whole and on its own. Try an earlier scan, or another well.")
        colony: Any
        for colony in listed_rows.itertuples():
            location_text = (
                f" :gray[{escape_markdown(clones.describe_location(colony.image))}]"
                if len(clones.histories) > 1
                else ""
            )
            button_text = f"**{colony.number}** {':green[★] ' * bool(colony.listed_by)}{escape_markdown(colony.reason)}{location_text}"
            st.button(
                button_text,
                f"open-{colony.image}-{colony.place}",
                on_click=_select_colony,
                args=(colony.image, colony.place),
                type="tertiary",
                width="stretch",
            )
        if unlisted_count := int(is_ranked.sum() - (listed_rows.left_out == "").sum()):
            st.caption(f"The table has {format_count(unlisted_count, 'more row')}.")
