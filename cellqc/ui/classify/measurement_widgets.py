"""Measurement widgets for several pages: the job, a field's viewer layers, and the measurement table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from cellqc.core.errors import WeightsUnavailableError
from cellqc.core.record_types import ImageSelection
from cellqc.extraction.cached_image import CachedImage
from cellqc.pipeline.measurement import MeasurementConfig, StoredMasks
from cellqc.pipeline.measurement_result import FRACTION_COLUMNS, Measured
from cellqc.registry import TEXTURE_SEGMENTER
from cellqc.reports.colors import SKY, YELLOW
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.services.jobs import is_grading
from cellqc.services.measurement.jobs import MEASURE_JOB, get_measurement_backlog, start_measurement_job
from cellqc.services.measurement.overlays import ANOMALY_COLOR, format_fraction, render_base_image
from cellqc.services.measurement.project import (
    MeasurementService,
    export_fields_csv,
    export_objects_csv,
    set_colony_segmenter,
)
from cellqc.services.projects import Project
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import format_count
from cellqc.ui.viewer.layers import Layer, build_number_layer, build_outline_layer, build_segmentation_layer
from cellqc.ui.viewer.viewer import BaseImageLayer

_MAX_ROWS = 1000


def ensure_measured(project: Project, image_ids: ImageSelection = None) -> bool:
    """Start measuring the outdated images among `image_ids` (default: all), and show the job's progress.

    Return whether all are measured with the current settings.
    """
    backlog = get_measurement_backlog(project, image_ids)
    if not backlog.image_ids:
        return True
    if is_grading(project):
        return False
    label = f"Measure {format_count(len(backlog.image_ids), 'image')}"
    if backlog.starts_automatically or (backlog.awaits_request and st.button(label, key="measure-the-rest")):
        start_measurement_job(project, backlog, get_author())
    job = show_job(project, MEASURE_JOB)
    if job and job.has_failed_with(WeightsUnavailableError) and not get_pretrained_encoder().is_installed():
        st.button(
            "Outline colonies by their texture instead",
            help="This needs no download. It misses flat cells, and gives no differentiated share.",
            on_click=set_colony_segmenter,
            args=(project, TEXTURE_SEGMENTER, get_author()),
        )
    return False


def build_field_base_layer(measurement_service: MeasurementService, image_id: int) -> BaseImageLayer:
    """Return a field's base layer for the viewer, with its calibrated pixel size."""
    cached_image = measurement_service.open_image(image_id)
    properties, measurement_result = (
        cached_image.get_properties(),
        measurement_service.load_results([image_id]).get(image_id),
    )
    return BaseImageLayer(
        render_base_image(cached_image), properties.shape, (measurement_result or properties).pixel_size_um
    )


def build_field_layers(
    measurement_service: MeasurementService, image_id: int, include_outlines: bool = True
) -> list[Layer]:
    """Return the layers of a field's segmentation, masks and anomalous areas. An unmeasured field has
    none.
    """
    if not (measurement_result := measurement_service.load_current_result(image_id)):
        return []
    return build_measurement_layers(
        measurement_service.config,
        measurement_service.open_image(image_id),
        measurement_result,
        measurement_service.get_stored_masks(image_id),
        include_outlines,
    )


def build_measurement_layers(
    config: MeasurementConfig,
    cached_image: CachedImage,
    measurement_result: Measured,
    stored_masks: StoredMasks | None,
    include_outlines: bool = True,
) -> list[Layer]:
    if measurement_result.confluence is None:
        return []
    layers = []
    if segmentation := config.get_segmentation(cached_image):
        layers.append(build_segmentation_layer(segmentation))
    if include_outlines:
        object_masks = config.get_object_masks(cached_image, stored_masks)
        if len(object_masks) != len(measurement_result.object_values):
            # Training has stored different masks since the field was measured.
            measurement_result = replace(
                config.measure_image(cached_image, stored_masks),
                pixel_size_um=measurement_result.pixel_size_um,
            )
        colors = [SKY if is_truncated else YELLOW for is_truncated in measurement_result.is_cut_by_frame]
        legend = [("whole", YELLOW), ("cut by the frame", SKY)]
        layers.append(
            build_outline_layer(
                object_masks, colors, tooltips=_build_tooltips(measurement_result), legend=legend
            )
        )
        layers.append(replace(build_number_layer(object_masks), is_visible=False))
    if anomalous_areas := config.detect_anomalies(cached_image):
        layers.append(
            build_outline_layer(
                anomalous_areas.to_object_masks(),
                ANOMALY_COLOR,
                "Unusual areas",
                legend=[("unusual", ANOMALY_COLOR)],
            )
        )
    return layers


def show_measurement_table(
    project: Project, image_ids: Sequence[int] | None = None, file_prefix: str = "cellqc"
) -> None:
    """Show the measurements of `image_ids` (default: all), with downloads whose names start with
    `file_prefix`.
    """
    measurement_service = MeasurementService(project)
    listed_ids = list(measurement_service.get_field_measurements()) if image_ids is None else image_ids
    with st.spinner("Measuring mosaics…"):
        measurement_results = list(measurement_service.load_counted_results(listed_ids[:_MAX_ROWS]).values())
    if not measurement_results:
        return
    object_noun = measurement_service.config.object_type
    with st.container(horizontal=True):
        for label, build_csv in (("images", export_fields_csv), (object_noun, export_objects_csv)):
            download = partial(build_csv, project, image_ids)
            st.download_button(
                f"Download the table of {label}",
                download,
                f"{file_prefix}-{label}.csv",
                "text/csv",
                on_click="ignore",
            )
    rows = [
        result.field_row() | {"unit": "µm²" if result.pixel_size_um else "pixels"}
        for result in measurement_results
    ]
    titles = {"file": "Image", "confluence": "Confluence", "differentiated": "Differentiated"}
    titles |= {"unusual": "Unusual", "colony_share": "Compact colony", "count": object_noun.capitalize()}
    titles |= {"median_area": "Median area", "unit": "Unit", "reason": "Note"}
    progress_column = partial(
        st.column_config.ProgressColumn, format="percent", step=0.001, min_value=0, max_value=1
    )
    st.dataframe(
        rows,
        column_order=[column for column in titles if any(row[column] not in (None, "") for row in rows)],
        column_config={
            column: progress_column(title) if column in FRACTION_COLUMNS else title
            for column, title in titles.items()
        }
        | {"median_area": st.column_config.NumberColumn("Median area", format="%.0f")},
    )
    if any(result.specimen for result in measurement_results):
        st.caption("A colony that several fields show is counted in the one that shows most of it.")
    if len(listed_ids) > _MAX_ROWS:
        st.caption(f"These are the first {_MAX_ROWS:,} images. The downloads have them all.")


def _build_tooltips(measurement_result: Measured) -> list[str]:
    unit = "µm" if measurement_result.pixel_size_um else "pixels"
    return [
        f"Number {row['object']}: {row['equivalent_diameter']:,.0f} {unit} across"
        + (
            ""
            if row["differentiated"] is None
            else f", {format_fraction(row['differentiated'])} differentiated"
        )
        for row in measurement_result.object_rows()
    ]
