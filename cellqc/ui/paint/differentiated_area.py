"""Every field with its segmentation and differentiated fraction, in descending order."""

from functools import partial

import streamlit as st

from cellqc.services.annotation.differentiated_area import get_differentiated_fractions
from cellqc.services.grading.batches import get_batch_image_ids, list_batches
from cellqc.services.measurement.overlays import format_fraction, get_overlay_legend
from cellqc.services.measurement.project import MeasurementService, export_fields_csv
from cellqc.services.projects import Project
from cellqc.services.projects.images import count_images, get_image_names
from cellqc.services.segmenters.pixel_classifiers import (
    get_active_pixel_classifier,
    get_active_segmenter_title,
)
from cellqc.ui.classify.measurement_widgets import ensure_measured
from cellqc.ui.common.cards import Card, show_cards
from cellqc.ui.common.page import get_title_row
from cellqc.ui.common.text import (
    escape_markdown,
    format_count,
    format_nonbreaking,
    format_swatch,
    format_timestamp,
)
from cellqc.ui.labeler.component import show_pagination
from cellqc.ui.paint.state import PAINT_VIEW, AnnotationPageState

_PAGE_SIZE = 20
_MAX_IMAGES_MEASURED_BY_DEFAULT = 100


def show_differentiated_area(state: AnnotationPageState) -> None:
    project = state.project
    image_ids = _show_batch_filter(project)
    with st.container():
        ensure_measured(project, image_ids)
    measurement_service = MeasurementService(project)
    fractions = get_differentiated_fractions(measurement_service, image_ids)
    if not fractions:
        return
    legend = " ".join(
        f"{format_swatch(color)} {escape_markdown(name)}"
        for name, color in get_overlay_legend(measurement_service.config).items()
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        description = f"Measured with {escape_markdown(get_active_segmenter_title(project))}. Click a field to correct its map."
        st.markdown(
            f"**{_format_headline(list(fractions.values()))}**  \n:gray[{description}]  \n{legend}",
            width="stretch",
        )
        st.download_button(
            "Download the table",
            partial(export_fields_csv, project, image_ids),
            "shares.csv",
            "text/csv",
            on_click="ignore",
        )
        st.page_link("pages/classify.py", label="Grade by these shares", icon=":material/arrow_forward:")
    if (
        (saved_classifier := get_active_pixel_classifier(project))
        and saved_classifier.agreement is None
        and not saved_classifier.imported
    ):
        st.warning(
            "This map could not be checked, because no class is painted on two fields. "
            "Click a field that looks wrong, correct it, and save again."
        )
    ranked_ids = sorted(fractions, key=lambda image_id: (-(fractions[image_id] or 0), image_id))
    gallery_container = st.container()
    page_ids = ranked_ids[show_pagination(len(ranked_ids), "paint-shares-page", _PAGE_SIZE)]
    overlays, image_names = measurement_service.render_overlays(page_ids), get_image_names(project, page_ids)

    def open_field(image_id: int) -> None:
        state.image_id, state.view = image_id, PAINT_VIEW

    with gallery_container:
        show_cards(
            [
                Card(image_id, image_names[image_id], jpeg, [format_nonbreaking(caption)])
                for image_id, (jpeg, caption) in overlays.items()
            ],
            open_field,
        )


def _show_batch_filter(project: Project) -> list[int] | None:
    """Return the selected batch's image ids, or None for all. A large project defaults to its latest
    batch, so that it is remeasured in full only on request.
    """
    batches = list_batches(project)
    if len(batches) < 2:
        return None
    titles = {0: "All images"} | {
        batch.id: f"{batch.id}. {batch.name}, {format_timestamp(batch.created)}" for batch in batches
    }
    default_id = max(titles) if count_images(project) > _MAX_IMAGES_MEASURED_BY_DEFAULT else 0
    with get_title_row():
        selected_id = st.selectbox(
            "Batch",
            titles,
            list(titles).index(default_id),
            titles.__getitem__,
            label_visibility="collapsed",
            width=240,
        )
    return get_batch_image_ids(project, selected_id) if selected_id else None


def _format_headline(fractions: list[float | None]) -> str:
    if not (known_fractions := [fraction for fraction in fractions if fraction is not None]):
        return "There is no differentiated share yet. Paint some differentiated cells, and save the map."
    return f"In the average field, {format_fraction(sum(known_fractions) / len(known_fractions))} of the cells have differentiated ({format_count(len(known_fractions), 'field')})."
