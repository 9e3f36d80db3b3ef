"""A batch's Measurements view: one field with its masks, the segmenter settings, and the measurement
table.
"""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from cellqc import registry
from cellqc.core.record_types import Batch
from cellqc.pipeline.measurement import MeasurementConfig
from cellqc.pipeline.measurement_result import UNCERTAIN_SEGMENTATION_MESSAGE, Measured
from cellqc.registry import Part
from cellqc.segmentation.dispatch import list_adjustable_parameters
from cellqc.services.grading.batches import get_batch_image_ids
from cellqc.services.measurement.overlays import format_measurements
from cellqc.services.measurement.project import (
    MeasurementService,
    get_colony_segmenter_name,
    save_segmenter_settings,
    set_colony_segmenter,
)
from cellqc.services.projects import Project
from cellqc.services.projects.images import get_image_names
from cellqc.ui.classify.calibration import is_scale_bar_mode, show_calibration
from cellqc.ui.classify.measurement_widgets import (
    build_field_base_layer,
    build_measurement_layers,
    ensure_measured,
    show_measurement_table,
)
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_nonbreaking
from cellqc.ui.viewer.viewer import LineEvent, show_viewer

# A longer menu makes the browser slow.
_MAX_LISTED_IMAGES = 2000


def show_measurements(project: Project, batch: Batch) -> None:
    measurement_service, image_ids = MeasurementService(project), get_batch_image_ids(project, batch.id)
    if not image_ids:
        st.info("This batch has no image to measure.")
        return
    # A container that is always present, so that the widgets below keep their position when the job ends.
    with st.container():
        ensure_measured(project, batch)
    with handle_errors():
        _show_field(measurement_service, batch, image_ids)
    st.markdown("**Every image**")
    show_measurement_table(project, image_ids, f"cellqc-batch-{batch.id}")


def _show_field(measurement_service: MeasurementService, batch: Batch, image_ids: Sequence[int]) -> None:
    project, object_noun = measurement_service.project, measurement_service.config.object_type
    viewer_column, controls_column = st.columns([3, 2])
    with controls_column:
        if batch.model_id or batch.rule_id:
            st.markdown(escape_markdown(measurement_service.describe_batch(batch)))
        image_names = get_image_names(project, image_ids[:_MAX_LISTED_IMAGES])
        # Numbered, since a selectbox identifies its options by their labels.
        titles = {
            image_id: f"{position}. {name}"
            for position, (image_id, name) in enumerate(image_names.items(), 1)
        }
        image_id = st.selectbox("Image", titles, format_func=titles.__getitem__, key=f"preview-{batch.id}")
        summary_container, calibration_container, settings_container = (
            st.container(),
            st.container(),
            st.container(),
        )
    with settings_container:
        preview_config = _show_segmenter_settings(measurement_service) if object_noun == "colonies" else None
    cached_image, base_layer = (
        measurement_service.open_image(image_id),
        build_field_base_layer(measurement_service, image_id),
    )
    config, stored_masks = (
        preview_config or measurement_service.config,
        None if preview_config else measurement_service.get_stored_masks(image_id),
    )
    measurement_result = (
        preview_config.measure_image(cached_image)
        if preview_config
        else measurement_service.load_current_result(image_id)
    )
    if measurement_result:
        measurement_result = replace(measurement_result, pixel_size_um=base_layer.pixel_size_um)
        summary_container.markdown(
            f"**{format_nonbreaking(format_measurements(measurement_result.field_measurements, object_noun))}**"
        )
        if measurement_result.field_measurements.unsure:
            summary_container.warning(UNCERTAIN_SEGMENTATION_MESSAGE)
    with viewer_column:
        layers = (
            build_measurement_layers(config, cached_image, measurement_result, stored_masks)
            if measurement_result and not is_scale_bar_mode()
            else []
        )
        event = show_viewer(
            base_layer,
            layers,
            key="measured",
            tool="line" if is_scale_bar_mode() else "pan",
            reserved_height=330,
        )
    with calibration_container:
        show_calibration(
            project, image_ids, image_id, base_layer, event if isinstance(event, LineEvent) else None
        )
    if measurement_result:
        _show_object_table(measurement_result, object_noun)


def _show_object_table(measurement_result: Measured, object_noun: str) -> None:
    if rows := measurement_result.object_rows():
        with st.expander(f"The {object_noun} of this image"):
            hidden_columns = dict.fromkeys(("file", "field_confluence", "pixel_size_um", "settings"))
            st.dataframe(rows, column_config=hidden_columns, height=min(250, 35 * len(rows) + 38))


def _show_segmenter_settings(measurement_service: MeasurementService) -> MeasurementConfig | None:
    """Show the segmenter settings. Return the resulting config if it differs from the saved one, or else
    None.
    """
    project, config = measurement_service.project, measurement_service.config
    with st.expander("How colonies are found"):
        current_segmenter = get_colony_segmenter_name(project)
        labels = {
            entry.name: entry.selection_label for entry in registry.list_segmenters() if entry.selection_label
        }
        selected_segmenter = st.radio(
            "Find colonies by",
            labels,
            list(labels).index(current_segmenter),
            labels.__getitem__,
            key=f"finder-{current_segmenter}",
            horizontal=True,
            help="The map also finds flat cells, and can be taught on the Paint page. Texture needs no download.",
        )
        if selected_segmenter != current_segmenter:
            st.caption(
                "Every image will be measured again, and its figures may change. Grades stay as they are."
            )
            st.button(
                "Measure in this way",
                type="primary",
                on_click=set_colony_segmenter,
                args=(project, selected_segmenter, get_author()),
            )
            return None
        preview_segmenter = _show_parameter_sliders(config)
        if preview_segmenter == config.segmenter:
            st.caption(escape_markdown(f"The tables name these settings: {config.description}."))
            return None
        st.warning("This is a preview of one image. The tables keep the saved settings until you use these.")
        st.button(
            "Use for this project",
            type="primary",
            on_click=save_segmenter_settings,
            args=(project, preview_segmenter, get_author()),
        )
        st.caption("Colonies that are already graded, labelled or corrected keep their outlines.")
    return config.replace_segmenter(preview_segmenter)


def _show_parameter_sliders(config: MeasurementConfig) -> Part:
    """Return the segmenter with the sliders' values as its settings. Values at their default are omitted."""
    parameters = list_adjustable_parameters(config.segmenter, config.semantic_segmenter)
    settings = dict(config.segmenter.settings)
    for parameter in parameters:
        saved_value = type(parameter.default)(settings.pop(parameter.name, parameter.default))
        value = st.slider(
            parameter.label,
            parameter.minimum,
            parameter.maximum,
            saved_value,
            parameter.step,
            help=parameter.help_text,
        )
        if value != parameter.default:
            settings[parameter.name] = value
    return Part(config.segmenter.name, settings)
