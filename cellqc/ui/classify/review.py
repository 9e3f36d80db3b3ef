"""The review view of one result, which is accepted or corrected with the Label page's shortcuts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from cellqc.classification.model import Model
from cellqc.core.record_types import Batch
from cellqc.core.types import FinalGrade, format_confidence
from cellqc.io.previews import encode_jpeg
from cellqc.io.region import ObjectMask
from cellqc.pipeline.measurement_result import Measured
from cellqc.reports.captions import shorten_file_names
from cellqc.reports.colors import GRAY, REVIEW, VERMILION
from cellqc.services.actions.receipts import Receipt
from cellqc.services.actions.schemas import Action, LabelSamples
from cellqc.services.grading.batches import get_final_grade, get_final_grades, get_object_masks
from cellqc.services.grading.config import get_batch_load_settings, load_batch_model
from cellqc.services.grading.explain import find_similar_examples, render_saliency_overlay
from cellqc.services.grading.mosaic_grades import MosaicGrade, get_mosaic_grade
from cellqc.services.grading.review import (
    count_final_grades,
    get_review_page,
    is_grade_hidden,
    mark_field_unusable,
)
from cellqc.services.grading.specimen_previews import (
    get_visible_description,
    get_visible_findings,
    sort_fields,
)
from cellqc.services.inputs.previews import load_sample_region
from cellqc.services.labeling.previews import render_large_preview
from cellqc.services.labeling.session import REVIEW_VIEW
from cellqc.services.measurement.overlays import format_measurements
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.projects.images import get_field_sample_id, get_sample
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.training.models import get_model_class_names
from cellqc.ui.classify import descriptors
from cellqc.ui.classify.gallery import describe_review_reason, format_grade_status
from cellqc.ui.classify.measurement_widgets import build_field_layers
from cellqc.ui.classify.mosaic import (
    build_mosaic_scene,
    format_specimen_title,
    show_field_selector,
    show_membership_controls,
)
from cellqc.ui.common.progress import show_progress_bar
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_nonbreaking, format_timestamp
from cellqc.ui.label.class_descriptions import show_class_descriptions
from cellqc.ui.labeler.component import Capability, Labeler, LabelerItem
from cellqc.ui.viewer.layers import Layer, build_finding_layer, build_number_layer, build_outline_layer
from cellqc.ui.viewer.viewer import BaseImageLayer, build_scene

_CURSOR_KEY, _SALIENCY_CACHE_KEY = "review-cursor", "review-saliency"
_IMAGE_VIEW, _FIELD_VIEW, _SALIENCY_VIEW = "Picture", "Whole field", "What drove the grade"
_SALIENCY_SIDE_PIXELS = 1100


@dataclass
class _ReviewCursor:
    """The results to navigate, in their order at the time that review was opened."""

    batch_id: int
    result_ids: list[int]
    current_id: int | None
    # The id of a mosaic's result, and the image id of its field that is shown in place of the mosaic.
    open_field: tuple[int | None, int | None] = (None, None)

    def get_open_image_id(self) -> int | None:
        result_id, image_id = self.open_field
        return image_id if result_id == self.current_id else None

    def set_open_image_id(self, image_id: int | None) -> None:
        self.open_field = self.current_id, image_id


@dataclass(frozen=True)
class _ReviewSubject:
    """The result under review, and the image that is shown for it, which may be any field of its mosaic."""

    final_grade: FinalGrade
    image_id: int
    sample_id: int
    mosaic_grade: MosaicGrade | None = None
    shows_mosaic: bool = False

    @property
    def field_grade(self) -> FinalGrade | None:
        """The shown image's own result. None for a field of the mosaic that is in another batch."""
        final_grades = self.mosaic_grade.final_grades if self.mosaic_grade else [self.final_grade]
        return next((grade for grade in final_grades if grade.result.image_id == self.image_id), None)


def open_review(batch: Batch, result_ids: Sequence[int], result_id: int) -> None:
    st.session_state[_CURSOR_KEY] = _ReviewCursor(
        batch.id, [*result_ids] if result_id in result_ids else [result_id, *result_ids], result_id
    )


def is_reviewing(batch: Batch) -> bool:
    cursor: _ReviewCursor | None = st.session_state.get(_CURSOR_KEY)
    return bool(cursor and cursor.batch_id == batch.id and cursor.current_id)


class _ReviewLabeler(Labeler):
    def __init__(self, project: Project, batch: Batch, cursor: _ReviewCursor) -> None:
        super().__init__(project, REVIEW_VIEW)
        self.batch, self.cursor = batch, cursor

    def handle_transient(self, action: dict[str, Any]) -> None:
        cursor = self.cursor
        self.show_message("")
        match action["kind"]:
            case "navigate" if cursor.current_id in cursor.result_ids:
                index = cursor.result_ids.index(cursor.current_id) + action["offset"]
                cursor.current_id = cursor.result_ids[min(max(index, 0), len(cursor.result_ids) - 1)]
            case "selectObject" if current_grade := get_final_grade(self.project, cursor.current_id or 0):
                if mosaic_grade := get_mosaic_grade(self.project, current_grade):
                    image_ids = dict(enumerate(sort_fields(mosaic_grade.layout)))
                    cursor.set_open_image_id(image_ids.get(action["objectIndex"]))
                else:
                    final_grades = get_final_grades(
                        self.project, self.batch.id, current_grade.result.image_id
                    )
                    self._go_to_first(
                        final_grades[action["objectIndex"] :] if current_grade.object_number else []
                    )
            case "finish":
                cursor.current_id = None

    def handle_applied(self, action: Action, receipt: Receipt) -> None:
        """Open the next waiting result after a waiting one is labeled. Any other result stays open, with
        its label.
        """
        if isinstance(action, LabelSamples) and action.was_waiting:
            self._go_to_first(get_review_page(self.project, self.batch, 0, 1, "waiting"))
        elif receipt.restored_sample_ids:
            sample = get_sample(self.project, receipt.restored_sample_ids[0])
            final_grades = get_final_grades(self.project, self.batch.id, sample.image_id)
            self._go_to_first(
                [grade for grade in final_grades if grade.result.sample_id == sample.id] or final_grades
            )

    def open_image(self, image_id: int) -> None:
        """Go to the image's result, if it has one in this batch."""
        self._go_to_first(get_final_grades(self.project, self.batch.id, image_id))

    def _go_to_first(self, final_grades: Sequence[FinalGrade]) -> None:
        if final_grades:
            cursor, result_id = self.cursor, final_grades[0].result.id or 0
            if result_id not in cursor.result_ids:
                cursor.result_ids.insert(
                    cursor.result_ids.index(cursor.current_id) + 1 if cursor.current_id else 0, result_id
                )
            cursor.current_id, cursor.open_field = result_id, (None, None)


@st.fragment
def show_review(project: Project, batch: Batch) -> None:
    with handle_errors():
        cursor: _ReviewCursor = st.session_state[_CURSOR_KEY]
        labeler = _ReviewLabeler(project, batch, cursor)
        labeler.receive_actions()
        if (final_grade := get_final_grade(project, cursor.current_id or 0)) is None:
            cursor.current_id = None
            st.rerun()
        with st.spinner("Opening the model"):
            model = (
                load_batch_model(project, batch)
                if final_grade.suggestion and not is_grade_hidden(final_grade)
                else None
            )
        subject = _load_subject(project, cursor, final_grade)
        final_grade, measurement_service = subject.final_grade, MeasurementService(project)
        measurement_result = measurement_service.load_results([subject.image_id]).get(subject.image_id)
        image_column, details_column = st.columns([5, 2], gap="medium")
        with details_column:
            view = _show_result_details(project, batch, subject, model, measurement_result)
        with image_column:
            _show_result_image(labeler, subject, model, view, measurement_service, measurement_result)
        with details_column, handle_errors():
            if final_grade.result.layout_key:
                show_membership_controls(
                    project,
                    final_grade,
                    subject.image_id,
                    not subject.shows_mosaic,
                    lambda: labeler.open_image(subject.image_id),
                )
            if model and not subject.shows_mosaic:
                _show_similar_examples(project, batch, model, subject.sample_id)
            show_class_descriptions(project, collapsed=True)
        if model and not subject.shows_mosaic:
            with image_column, handle_errors():
                descriptors.show_descriptor_views(
                    model.recipe, lambda: load_sample_region(project, subject.sample_id, model.load_settings)
                )


def _load_subject(project: Project, cursor: _ReviewCursor, final_grade: FinalGrade) -> _ReviewSubject:
    if (mosaic_grade := get_mosaic_grade(project, final_grade)) is None:
        return _ReviewSubject(
            final_grade, final_grade.result.image_id or 0, final_grade.result.sample_id or 0
        )
    final_grade, open_image_id = mosaic_grade.final_grades[0], cursor.get_open_image_id()
    is_field_open = open_image_id in mosaic_grade.layout.members
    image_id = (open_image_id if is_field_open else final_grade.result.image_id) or 0
    return _ReviewSubject(
        final_grade, image_id, get_field_sample_id(project, image_id), mosaic_grade, not is_field_open
    )


def _show_result_details(
    project: Project,
    batch: Batch,
    subject: _ReviewSubject,
    model: Model | None,
    measurement_result: Measured | None,
) -> str:
    """Show a result's details beside its image, and return the selected image view."""
    final_grade = subject.final_grade
    result, class_names = final_grade.result, get_model_class_names(project, batch.model_id)
    waiting_count = count_final_grades(project, batch).get(("waiting", ""), 0)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "Back to the batch",
            icon=":material/arrow_back:",
            type="secondary" if waiting_count else "primary",
        ):
            st.session_state[_CURSOR_KEY].current_id = None
            st.rerun()
        st.caption(f"{waiting_count:,} waiting" if waiting_count else "None is waiting.", width="content")
    is_uncertain = result.cause == "uncertain"
    st.markdown(
        f"{format_grade_status(final_grade, get_class_colors(project))} {escape_markdown(describe_review_reason(final_grade, class_names)) * is_uncertain}"
    )
    noun, reason = (
        "colony" if subject.mosaic_grade else "image",
        result.reason.replace(result.description, "").strip(),
    )
    if description := get_visible_description(final_grade):
        st.markdown(f"**{escape_markdown(description)}**")
    if is_grade_hidden(final_grade):
        st.info(f"This {noun} was drawn at random to check the model. Grade it as you see it.")
    elif reason and not (is_uncertain and final_grade.answer):
        (st.caption if is_uncertain else st.warning)(escape_markdown(reason))
    if subject.mosaic_grade:
        cursor: _ReviewCursor = st.session_state[_CURSOR_KEY]
        open_image_id = None if subject.shows_mosaic else subject.image_id
        show_field_selector(subject.mosaic_grade.layout, open_image_id, cursor.set_open_image_id)
        st.caption(f"One answer grades all {len(subject.mosaic_grade.image_ids):,} fields.")
    elif result.field_count > 1:
        st.caption("People labelled this colony's fields differently, so an answer grades only this field.")
    if result.in_training and model:
        st.caption(f"The model was trained on this {noun}, so its grade is no test of the model.")
    if label := final_grade.answer:
        st.caption(escape_markdown(f"Answered on {format_timestamp(label.time)}. {label.note}"))
    if is_culture_project(project) and not (final_grade.object_number or subject.shows_mosaic):
        if measurement_result:
            st.markdown(format_nonbreaking(format_measurements(measurement_result.field_measurements)))
        st.page_link(
            "pages/paint.py",
            label="Correct the map",
            icon=":material/brush:",
            query_params={"image": str(subject.image_id)},
        )
    if model:
        for name, probability in sorted(result.probabilities.items(), key=lambda item: -item[1])[:4]:
            st.progress(
                probability,
                f"{escape_markdown(class_names.get(name, name))} {format_confidence(probability)}",
            )
    if final_grade.object_number and st.button(
        "The whole field is unusable", key=f"unusable-{result.image_id}", type="tertiary"
    ):
        mark_field_unusable(project, result.image_id or 0, get_author())
        st.rerun()
    # Saliency explains the grade of one field, and not that of a mosaic.
    has_saliency = bool(model) and result.field_count == 1
    views = [_IMAGE_VIEW] + [_FIELD_VIEW] * bool(final_grade.object_number) + [_SALIENCY_VIEW] * has_saliency
    return (
        st.radio("Show", views, horizontal=True, label_visibility="collapsed") if views[1:] else _IMAGE_VIEW
    )


def _show_result_image(
    labeler: _ReviewLabeler,
    subject: _ReviewSubject,
    model: Model | None,
    view: str,
    measurement_service: MeasurementService,
    measurement_result: Measured | None,
) -> None:
    project, cursor, sample_id = labeler.project, labeler.cursor, subject.final_grade.result.sample_id or 0
    final_grade = subject.final_grade
    load_settings = get_batch_load_settings(project, labeler.batch)
    preview = render_large_preview(project, subject.sample_id, load_settings, whole_field=view == _FIELD_VIEW)
    if preview is None:
        st.warning("This image's file can no longer be read.")
        return
    base_layer = BaseImageLayer(*preview)
    layers: list[Layer] = []
    if measurement_result:
        base_layer = replace(base_layer, pixel_size_um=measurement_result.pixel_size_um)
    if subject.mosaic_grade and subject.shows_mosaic:
        if (scene := build_mosaic_scene(project, subject.mosaic_grade, base_layer.pixel_size_um)) is None:
            st.warning("A field of this colony can no longer be read.")
            return
        base_layer, layers = scene
    elif model and view == _SALIENCY_VIEW:
        if (saliency_layer := _get_saliency_layer(project, final_grade, model)) is None:
            st.toast("No one part of this image changes the model's grade.")
        else:
            base_layer = replace(saliency_layer, pixel_size_um=base_layer.pixel_size_um)
    elif view == _FIELD_VIEW:
        layers = _build_object_layers(project, labeler.batch, final_grade)
    elif not final_grade.object_number:
        layers = _build_whole_field_layers(measurement_service, subject, base_layer.shape)
    index = cursor.result_ids.index(cursor.current_id or 0)
    suggestion = (
        final_grade.suggestion if final_grade.state != "answered" and not is_grade_hidden(final_grade) else ""
    )
    capabilities: list[Capability] = (
        ["navigate", "selectObject"] if view == _FIELD_VIEW or subject.shows_mosaic else ["navigate"]
    )
    # The item is named after the result that an answer applies to, so name the field that is shown.
    note = ""
    if subject.mosaic_grade and not is_grade_hidden(final_grade):
        field_count = len(subject.mosaic_grade.layout.members) if subject.shows_mosaic else 1
        note = format_specimen_title(get_sample(project, subject.sample_id).name, field_count)
    labeler.show_items(
        [
            LabelerItem(
                sample_id,
                note,
                suggestion or None,
                final_grade.result.confidence,
                hides_name=bool(note) or is_grade_hidden(final_grade),
            )
        ],
        start_as_grid=False,
        capabilities=capabilities,
        labelContext={"batchId": labeler.batch.id, "wasWaiting": final_grade.state == "waiting"},
        scenes={sample_id: build_scene(base_layer, layers, "review")},
        hasPrevious=index > 0,
        hasNext=index + 1 < len(cursor.result_ids),
    )


def _get_saliency_layer(project: Project, final_grade: FinalGrade, model: Model) -> BaseImageLayer | None:
    """Return the saliency overlay. The latest is cached, so that a label or a note does not recompute it."""
    cache_key, cache = (
        (project.id, final_grade.batch_id, final_grade.result.sample_id),
        st.session_state.get(_SALIENCY_CACHE_KEY, {}),
    )
    if cache_key not in cache:
        with show_progress_bar("Finding what drove the grade") as progress:
            region = load_sample_region(project, final_grade.result.sample_id or 0, model.load_settings)
            overlay = render_saliency_overlay(
                model, region, final_grade.result.grade, _SALIENCY_SIDE_PIXELS, progress
            )
        saliency_layer = None if overlay is None else BaseImageLayer(encode_jpeg(overlay), region.image.shape)
        cache = st.session_state[_SALIENCY_CACHE_KEY] = {cache_key: saliency_layer}
    return cache[cache_key]


def _build_whole_field_layers(
    measurement_service: MeasurementService, subject: _ReviewSubject, shape: tuple[int, int]
) -> list[Layer]:
    final_grade, field_grade = subject.final_grade, subject.field_grade
    layers = (
        build_field_layers(measurement_service, subject.image_id)
        if is_culture_project(measurement_service.project)
        else []
    )
    if final_grade.suggestion:
        # A grade is judged on the cells themselves, so the overlays start hidden.
        layers = [replace(layer, is_visible=False) for layer in layers]
    if final_grade.result.field_count == 1 and (findings := get_visible_findings(final_grade)):
        layers.append(build_finding_layer(findings, shape))
    if field_grade and (area_masks := list(map(ObjectMask.from_bytes, field_grade.result.anomaly_masks))):
        layers.append(
            build_outline_layer(area_masks, VERMILION, "Unfamiliar areas", legend=[("unfamiliar", VERMILION)])
        )
    return layers


def _build_object_layers(project: Project, batch: Batch, final_grade: FinalGrade) -> list[Layer]:
    """Return layers that outline every colony or cell in a result's field, in its grade's color."""
    final_grades, class_colors = (
        get_final_grades(project, batch.id, final_grade.result.image_id),
        get_class_colors(project),
    )
    object_masks = get_object_masks(project, final_grades)
    colors = [
        REVIEW if object_grade.state == "waiting" else class_colors.get(object_grade.grade, GRAY)
        for object_grade in final_grades
    ]
    tooltips, legend = (
        [object_grade.class_or_state for object_grade in final_grades],
        [*class_colors.items(), ("for review", REVIEW)],
    )
    selected_indices = [
        index
        for index, object_grade in enumerate(final_grades)
        if object_grade.result.id == final_grade.result.id
    ]
    return [
        build_outline_layer(
            object_masks, colors, tooltips=tooltips, selected_indices=selected_indices, legend=legend
        ),
        build_number_layer(object_masks),
    ]


def _show_similar_examples(project: Project, batch: Batch, model: Model, sample_id: int) -> None:
    st.markdown("**Most similar training images**")
    class_names = get_model_class_names(project, batch.model_id)
    examples = find_similar_examples(project, model, sample_id)
    for column, example in zip(st.columns(4, gap="xxsmall"), examples, strict=False):
        if example.thumbnail:
            column.image(example.thumbnail, width="stretch", output_format="JPEG")
        column.caption(escape_markdown(class_names.get(example.label, example.label)))
    st.caption(escape_markdown(", ".join(shorten_file_names([example.name for example in examples]))))
