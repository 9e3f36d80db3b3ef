"""Rendering of a report, for a project's batch or for files that are in no project."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from cellqc.classification.model import Model
from cellqc.core.errors import CellQCError
from cellqc.core.record_types import FieldMeasurements
from cellqc.core.timestamps import get_utc_timestamp, to_local_time
from cellqc.core.types import FinalGrade
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.previews import THUMBNAIL_SIDE_PX
from cellqc.pipeline.measurement import MeasurementConfig, StoredMasks
from cellqc.reports import card
from cellqc.reports.colors import GRAY, REVIEW
from cellqc.reports.html import render_page
from cellqc.services.grading.specimen_previews import (
    get_visible_description,
    get_visible_findings,
    mark_findings,
)
from cellqc.services.inputs.previews import render_thumbnails
from cellqc.services.measurement.overlays import (
    format_measurements,
    get_overlay_legend,
    render_mask_overlay,
    render_measurement_overlay,
)
from cellqc.services.measurement.summary import format_summary, summarize_measurements
from cellqc.services.specimens.previews import MosaicPreview

# Further results are listed without an image, so that the file is small enough to email.
MAX_FLAGGED_THUMBNAILS, MAX_GALLERY_FIELDS = 60, 24
MAX_COLONY_IMAGES = 100
FIELD_SIDE_PX, MOSAIC_SIDE_PX = 640, 480
WAITING_TEXT = "waiting for review"
_STATE_TITLES = {
    "waiting": WAITING_TEXT,
    "unusable": "unusable",
    "ungraded": "not graded",
    "unreadable": "not readable",
}
_METADATA_KEYS = ("well", "line", "passage", "operator")
_FRACTION_TITLES = {"confluence": "Confluence", "differentiated": "Differentiated", "unusual": "Unusual"}


@dataclass(frozen=True, eq=False)
class OverlayInputs:
    """An image, the stored masks that it was measured with, and the masks of its graded objects by number."""

    cached_image: CachedImage
    stored_masks: StoredMasks | None
    graded_masks: Mapping[int, bytes]


@dataclass(frozen=True, eq=False)
class ReportField:
    """One input. `load_overlay_inputs` is called only if the report includes its image."""

    final_grades: Sequence[FinalGrade]
    load_overlay_inputs: Callable[[], OverlayInputs]
    measurements: FieldMeasurements | None = None
    # The known values of `_METADATA_KEYS`.
    metadata: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.final_grades[0].result.file


@dataclass(frozen=True, eq=False)
class ReportMosaic:
    """A colony of several fields. `load_preview` is called only if the report includes its image."""

    # The results of its fields. The first stands for them all.
    final_grades: Sequence[FinalGrade]
    load_preview: Callable[[int], MosaicPreview | None]


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    # A sentence on where the images came from.
    origin: str
    fields: Sequence[ReportField]
    # A colour for every class, in their order, and the classes that count as bad.
    class_colors: Mapping[str, str]
    bad_classes: Sequence[str]
    measurement_config: MeasurementConfig | None
    # The plate maps and the table of wells, as HTML.
    wells_html: str
    model: Model | None = None
    # The name of the model or the rule, and the hash of the model's file.
    grader_name: str = ""
    model_hash: str = ""
    is_synthetic: bool = False
    notices: Sequence[str] = ()
    mosaics: Sequence[ReportMosaic] = ()

    @cached_property
    def _mosaics_by_field(self) -> dict[tuple[str, str], ReportMosaic]:
        # A watched file that was overwritten has two results under one name.
        return {
            (grade.result.file, grade.result.specimen): mosaic
            for mosaic in self.mosaics
            for grade in mosaic.final_grades
        }

    def get_mosaic(self, final_grade: FinalGrade) -> ReportMosaic | None:
        return self._mosaics_by_field.get((final_grade.result.file, final_grade.result.specimen))

    def is_counted(self, final_grade: FinalGrade) -> bool:
        """Return False if another field of its mosaic stands for `final_grade`."""
        mosaic = self.get_mosaic(final_grade)
        return mosaic is None or mosaic.final_grades[0].result.file == final_grade.result.file

    def get_title(self, final_grade: FinalGrade) -> str:
        result = final_grade.result
        if mosaic := self.get_mosaic(final_grade):
            first_name = min(grade.result.file for grade in mosaic.final_grades)
            return f"{first_name} (colony of {result.field_count:,} fields)"
        return f"{result.file} #{final_grade.object_number}" if final_grade.object_number else result.file


def render_report(report: Report) -> str:
    final_grades = [
        final_grade
        for report_field in report.fields
        for final_grade in report_field.final_grades
        if report.is_counted(final_grade)
    ]
    image_fields = [
        report_field
        for report_field in report.fields
        if report_field.final_grades[0].state not in ("unreadable", "skipped")
    ]
    measured_fields = [
        (report_field, report_field.measurements)
        for report_field in image_fields
        if report_field.measurements and report.measurement_config
    ]
    measurement_config, model, table = (
        report.measurement_config,
        report.model,
        _build_image_table(report, image_fields),
    )
    return render_page(
        "batch.html",
        report=report,
        written=format_report_time(get_utc_timestamp()),
        synthetic=report.is_synthetic or bool(model and model.synthetic),
        totals=_compute_totals(report, final_grades),
        summary=format_summary(
            summarize_measurements([measurements for _, measurements in measured_fields]),
            measurement_config.object_type,
        )
        if measurement_config and measured_fields
        else "",
        key=get_overlay_legend(measurement_config) if measurement_config else {},
        gallery=_build_gallery(measurement_config, measured_fields) if measurement_config else [],
        measured=len(measured_fields),
        table=list(table),
        rows=zip(*table.values(), strict=True),
        colonies=_build_colony_items(report),
        colony_count=len(_list_colonies(report)),
        flagged=_build_flagged_items(report),
        outlined=_build_flagged_overlays(report),
        legend={**report.class_colors, "for review": REVIEW},
        unreadable=[final_grade.result for final_grade in final_grades if final_grade.state == "unreadable"],
        skipped=[final_grade.result.file for final_grade in final_grades if final_grade.state == "skipped"],
        card=card.describe_model_card(model) if model else [],
        with_interval=card.format_with_interval,
        reviews=[
            _build_review_row(report, final_grade) for final_grade in final_grades if final_grade.answer
        ],
    )


def format_report_time(timestamp: str) -> str:
    return to_local_time(timestamp).strftime("%Y-%m-%d %H:%M %Z")


def _count_grades(report: Report, final_grades: Iterable[FinalGrade]) -> dict[str, int]:
    """Return the count of each class in order, then of each state without a class."""
    counts: Counter[tuple[str, str]] = Counter(
        (final_grade.grade, final_grade.state if not final_grade.grade else "")
        for final_grade in final_grades
    )
    ordered_keys = [*((name, "") for name in report.class_colors), *(("", state) for state in _STATE_TITLES)]
    all_keys = dict.fromkeys([*ordered_keys, *(key for key in counts if key[0])])
    return {
        grade or _STATE_TITLES[state]: counts[grade, state]
        for grade, state in all_keys
        if counts[grade, state]
    }


def _compute_totals(report: Report, final_grades: Sequence[FinalGrade]) -> list[tuple[str, int]]:
    """Return (title, count) pairs, the first being the sum of the others. Skipped files are not counted."""
    counts = _count_grades(report, final_grades)
    image_count = sum(report_field.final_grades[0].state != "skipped" for report_field in report.fields)
    total_title = "image" if image_count == 1 else "images"
    if report.mosaics:
        has_separate_fields = any(
            final_grade.state != "skipped" and not _is_colony(report, final_grade)
            for final_grade in final_grades
        )
        noun = (
            "colonies and fields"
            if has_separate_fields
            else "colony"
            if sum(counts.values()) == 1
            else "colonies"
        )
        total_title = f"{noun} in {image_count:,} {total_title}"
    elif any(final_grade.object_number for final_grade in final_grades):
        total_title = f"results in {image_count:,} {total_title}"
    return [
        (total_title, sum(counts.values())),
        *([] if [*counts] == [_STATE_TITLES["ungraded"]] else counts.items()),
    ]


def _describe_grades(report: Report, report_field: ReportField) -> str:
    counts = _count_grades(report, report_field.final_grades)
    return ", ".join(
        f"{count} {name}" if report_field.final_grades[0].object_number else name
        for name, count in counts.items()
    )


def _render_base64_jpeg(render_jpeg: Callable[[OverlayInputs], bytes], report_field: ReportField) -> str:
    # A missing image file must not fail the whole report.
    with suppress(CellQCError):
        return b64encode(render_jpeg(report_field.load_overlay_inputs())).decode()
    return ""


def _build_gallery(
    measurement_config: MeasurementConfig, measured_fields: Sequence[tuple[ReportField, FieldMeasurements]]
) -> list[dict[str, str]]:
    """Return the gallery items: uncertain segmentations first, then by differentiated and anomalous
    fraction.
    """

    def render_jpeg(overlay_inputs: OverlayInputs) -> bytes:
        return render_measurement_overlay(
            measurement_config, overlay_inputs.cached_image, overlay_inputs.stored_masks
        )

    def get_sort_key(measurements: FieldMeasurements) -> tuple[bool, float, float]:
        return not measurements.unsure, -(measurements.differentiated or 0), -(measurements.unusual or 0)

    return [
        {
            "title": report_field.name,
            "words": format_measurements(measurements, measurement_config.object_type),
            "jpeg": _render_base64_jpeg(render_jpeg, report_field),
        }
        for report_field, measurements in sorted(measured_fields, key=lambda pair: get_sort_key(pair[1]))[
            :MAX_GALLERY_FIELDS
        ]
    ]


def _build_image_table(report: Report, image_fields: Sequence[ReportField]) -> dict[str, list[Any]]:
    """Return columns by title, with a row for each image. Empty columns are omitted."""
    measurements_per_field = [
        report_field.measurements or FieldMeasurements() for report_field in image_fields
    ]
    columns: dict[str, list[Any]] = {"Image": [report_field.name for report_field in image_fields]}
    if report.mosaics:
        columns["Specimen"] = [
            report_field.final_grades[0].result.specimen or None for report_field in image_fields
        ]
    if report.measurement_config:
        columns[report.measurement_config.object_type.capitalize()] = [
            measurements.colonies for measurements in measurements_per_field
        ]
    for name, title in _FRACTION_TITLES.items():
        columns[title] = [
            None if (fraction := getattr(measurements, name)) is None else f"{fraction:.1%}"
            for measurements in measurements_per_field
        ]
    columns["Map"] = ["unsure" if measurements.unsure else None for measurements in measurements_per_field]
    columns |= {
        name.capitalize(): [report_field.metadata.get(name) for report_field in image_fields]
        for name in _METADATA_KEYS
    }
    columns["Grade"] = [
        None if report_field.final_grades[0].state == "ungraded" else _describe_grades(report, report_field)
        for report_field in image_fields
    ]
    return {title: cells for title, cells in columns.items() if any(cell is not None for cell in cells)}


def _is_flagged(report: Report, final_grade: FinalGrade) -> bool:
    return final_grade.state == "waiting" or final_grade.grade in report.bad_classes


def _is_colony(report: Report, final_grade: FinalGrade) -> bool:
    """Return whether the result is that of a whole specimen, in a report that has mosaics."""
    result = final_grade.result
    is_single_field = bool(report.mosaics and result.description and result.field_count == 1)
    return is_single_field or report.get_mosaic(final_grade) is not None


def _list_colonies(report: Report) -> list[ReportField]:
    """Return the field that stands for each colony: those that await review, then the bad, then the others."""
    report_fields = [
        report_field
        for report_field in report.fields
        if _is_colony(report, report_field.final_grades[0])
        and report.is_counted(report_field.final_grades[0])
    ]
    return sorted(
        report_fields,
        key=lambda report_field: (
            report_field.final_grades[0].state != "waiting",
            not _is_flagged(report, report_field.final_grades[0]),
        ),
    )


def _build_colony_items(report: Report) -> list[dict[str, str]]:
    def render_jpeg(final_grade: FinalGrade, overlay_inputs: OverlayInputs) -> bytes:
        if mosaic := report.get_mosaic(final_grade):
            preview = mosaic.load_preview(MOSAIC_SIDE_PX)
            jpeg = preview.jpeg if preview else b""
        else:
            jpeg = overlay_inputs.cached_image.get_thumbnail()
        return jpeg and mark_findings(jpeg, get_visible_findings(final_grade))

    return [
        {
            "title": report.get_title(final_grade),
            "specimen": final_grade.result.specimen,
            "grade": _describe_grades(report, report_field),
            "color": REVIEW
            if final_grade.state == "waiting"
            else report.class_colors.get(final_grade.grade, GRAY),
            "description": get_visible_description(final_grade),
            "jpeg": _render_base64_jpeg(partial(render_jpeg, final_grade), report_field),
        }
        for report_field in _list_colonies(report)[:MAX_COLONY_IMAGES]
        for final_grade in report_field.final_grades[:1]
    ]


def _build_flagged_items(report: Report) -> list[dict[str, str]]:
    """Return the results that await review, then those with a bad grade."""

    def render_thumbnail(
        report_field: ReportField, final_grade: FinalGrade, overlay_inputs: OverlayInputs
    ) -> bytes:
        if anomaly_masks := final_grade.result.anomaly_masks:
            return render_mask_overlay(
                overlay_inputs.cached_image,
                anomaly_masks,
                [REVIEW] * len(anomaly_masks),
                [],
                THUMBNAIL_SIDE_PX,
            )
        if report.measurement_config and report_field.measurements and not final_grade.object_number:
            return render_measurement_overlay(
                report.measurement_config, overlay_inputs.cached_image, overlay_inputs.stored_masks
            )
        return render_thumbnails(
            overlay_inputs.cached_image, [overlay_inputs.graded_masks.get(final_grade.object_number)]
        )[0]

    def get_reason(final_grade: FinalGrade) -> str:
        if final_grade.state == "waiting":
            return (
                "It was drawn at random as a spot check."
                if final_grade.result.spot_check
                else final_grade.result.reason
            )
        return f"By {final_grade.answer.author if final_grade.answer else 'the model' if report.model else 'the rule'}."

    flagged_pairs = [
        (report_field, final_grade)
        for report_field in report.fields
        for final_grade in report_field.final_grades
        if _is_flagged(report, final_grade) and report.is_counted(final_grade)
    ]
    flagged_pairs.sort(key=lambda pair: pair[1].state != "waiting")
    return [
        {
            "title": report.get_title(final_grade),
            "flag": final_grade.grade or WAITING_TEXT,
            "reason": get_reason(final_grade),
        }
        | {
            "jpeg": _render_base64_jpeg(partial(render_thumbnail, report_field, final_grade), report_field)
            if index < MAX_FLAGGED_THUMBNAILS and not _is_colony(report, final_grade)
            else ""
        }
        for index, (report_field, final_grade) in enumerate(flagged_pairs)
    ]


def _build_flagged_overlays(report: Report) -> list[dict[str, str]]:
    """Return overlays of the first fields that contain flagged objects, to show their positions."""

    def render_jpeg(final_grades: Sequence[FinalGrade], overlay_inputs: OverlayInputs) -> bytes:
        colors = [
            REVIEW if final_grade.state == "waiting" else report.class_colors.get(final_grade.grade, GRAY)
            for final_grade in final_grades
        ]
        object_numbers = [final_grade.object_number for final_grade in final_grades]
        return render_mask_overlay(
            overlay_inputs.cached_image,
            [overlay_inputs.graded_masks[object_number] for object_number in object_numbers],
            colors,
            object_numbers,
            FIELD_SIDE_PX,
        )

    flagged_fields = [
        report_field
        for report_field in report.fields
        if any(
            final_grade.object_number and _is_flagged(report, final_grade)
            for final_grade in report_field.final_grades
        )
    ]
    return [
        {
            "title": report_field.name,
            "words": _describe_grades(report, report_field),
            "jpeg": _render_base64_jpeg(partial(render_jpeg, report_field.final_grades), report_field),
        }
        for report_field in flagged_fields[:MAX_GALLERY_FIELDS]
    ]


def _build_review_row(report: Report, final_grade: FinalGrade) -> list[str]:
    label = final_grade.answer
    assert label
    if final_grade.labeled_before_grading:
        outcome = "training label" if final_grade.result.in_training else "labelled before grading"
    elif not final_grade.suggestion or label.unusable:
        outcome = "set aside" if label.unusable else "labelled"
    else:
        outcome = "agreed" if final_grade.grade == final_grade.suggestion else "corrected"
    return [
        report.get_title(final_grade),
        final_grade.suggestion,
        label.class_or_state,
        outcome,
        label.author,
        format_report_time(label.time),
        label.note,
    ]
