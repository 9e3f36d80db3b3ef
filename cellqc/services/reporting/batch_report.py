"""One printable HTML file about a project's batch, or about files that are in no project."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cellqc.core.errors import InvalidParameterError, UnreadableImageError
from cellqc.core.filesystem import compute_file_hash
from cellqc.core.final_grade import create_final_grade
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch
from cellqc.core.types import FinalGrade, infer_bad_classes
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.specimens import find_layouts
from cellqc.io.discovery import discover_images
from cellqc.io.source import ImageSource
from cellqc.pipeline.analysis import AnalysisInput, AnalysisPipeline, AnalysisResult
from cellqc.pipeline.config import build_analysis_config
from cellqc.pipeline.graders import create_model_grader
from cellqc.reports.colors import assign_class_colors
from cellqc.services.grading.config import build_directory_config, get_batch_load_settings, load_batch_model
from cellqc.services.grading.grader import get_grader_name
from cellqc.services.grading.mosaic_grades import list_mosaic_grades, sort_by_precedence
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.previews import open_image
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.measurement.project import MeasurementService, get_measurement_settings
from cellqc.services.placement.synchronization import get_image_details
from cellqc.services.projects.classes import get_bad_classes, get_class_colors
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.reporting.batch_table import describe_incomplete_batch
from cellqc.services.reporting.batch_wells import render_batch_wells, render_file_wells
from cellqc.services.reporting.report_page import (
    OverlayInputs,
    Report,
    ReportField,
    ReportMosaic,
    format_report_time,
    render_report,
)
from cellqc.services.specimens.previews import load_mosaic_preview, render_mosaic_preview
from cellqc.services.training.card import apply_current_class_names
from cellqc.services.writes import write_service
from cellqc.storage.model_file import load_model
from cellqc.storage.project import Project

_NO_ENCODER_NOTICE = "The images are not measured, because the image encoder is not installed."
_NOT_MEASURED_NOTICE = "Some images are not measured, as happens when the image encoder is not installed."


@write_service
def measure_batch(
    project: Project, batch: Batch, author: str, progress: ProgressCallback = ignore_progress
) -> None:
    """Measure the batch's outdated images for its report, if the project is of cultures.

    As in grading, they stay unmeasured if the encoder is missing and cannot or may not be downloaded.
    """
    measurement_service = MeasurementService(project)
    if not (is_culture_project(project) and (image_ids := measurement_service.get_outdated_image_ids(batch))):
        return
    grader = create_model_grader(load_batch_model(project, batch))
    config = build_analysis_config(
        grader, measurement_service.config.load_settings, get_measurement_settings(project)
    )
    sources = [
        get_stored_source(project, image_record) for image_record in project.samples.list_images(image_ids)
    ]
    if AnalysisPipeline(config, measurement_service.cache).install_measurement_encoder(sources, progress):
        measurement_service.measure_and_store(image_ids, progress)


def render_batch_report(project: Project, batch: Batch) -> str:
    """Return the HTML report on a batch. It shows only current measurements, so call `measure_batch` first."""
    measurement_service, image_ids = MeasurementService(project), project.results.list_image_ids(batch.id)
    outdated_ids = measurement_service.get_outdated_image_ids(batch)
    notices = [
        describe_incomplete_batch(project, batch),
        _NOT_MEASURED_NOTICE if outdated_ids and is_culture_project(project) else "",
    ]
    measurements = measurement_service.get_field_measurements(set(image_ids) - set(outdated_ids))
    metadata_by_image_id, load_settings = (
        dict(zip(image_ids, get_image_details(project, image_ids), strict=True)),
        get_batch_load_settings(project, batch),
    )
    grades_by_input: dict[object, list[FinalGrade]] = defaultdict(list)
    for final_grade in project.grades.list_for_batch(batch.id):
        grades_by_input[final_grade.result.image_id or (final_grade.result.id,)].append(final_grade)

    def load_overlay_inputs(final_grades: Sequence[FinalGrade]) -> OverlayInputs:
        if not (image_id := final_grades[0].result.image_id):
            raise UnreadableImageError("A row of a table has no picture.")
        graded_masks = {
            final_grade.object_number: project.samples.get_mask(final_grade.result.sample_id or 0) or b""
            for final_grade in final_grades
            if final_grade.object_number
        }
        return OverlayInputs(
            open_image(project, image_id, load_settings),
            measurement_service.get_stored_masks(image_id),
            graded_masks,
        )

    fields = [
        ReportField(
            input_grades,
            partial(load_overlay_inputs, input_grades),
            measurements.get(image_id),
            metadata_by_image_id.get(image_id, {}),
        )
        for input_grades in grades_by_input.values()
        for image_id in [input_grades[0].result.image_id or 0]
    ]
    model = load_batch_model(project, batch)
    report = Report(
        f"Batch {batch.id}: {batch.name}",
        f"{project.name}. Added by {batch.author} on {format_report_time(batch.created)}.",
        fields,
        {name: get_class_colors(project)[name] for name in project.classes.list_names()},
        get_bad_classes(project),
        measurement_service.config,
        render_batch_wells(project, batch),
        model and apply_current_class_names(project, batch.model_id or 0, model),
        get_grader_name(project, batch),
        project.models.get(batch.model_id).content_hash if batch.model_id else "",
        project.settings.synthetic,
        list(filter(None, notices)),
        [
            ReportMosaic(
                mosaic_grade.final_grades, partial(load_mosaic_preview, project, mosaic_grade.layout)
            )
            for mosaic_grade in list_mosaic_grades(project, batch.id)
        ],
    )
    return render_report(report)


def get_batch_or_latest(project: Project, batch_id: int | None = None) -> Batch:
    """Return the batch with `batch_id`, or the newest if it is None."""
    batches = project.results.list_batches()
    for batch in batches:
        if batch_id in (None, batch.id):
            return batch
    available_batches = (
        ", ".join(f"{batch.id} ({batch.name})" for batch in batches[:20]) or "none yet; classify some images"
    )
    raise InvalidParameterError(f"{project.name} has no such batch. Its batches: {available_batches}.")


def render_files_report(
    paths: Sequence[Path], model_path: Path | None, progress: ProgressCallback = ignore_progress
) -> str:
    """Return the HTML report on images that are in no project. Without a model they are only measured."""
    model = load_model(model_path) if model_path else None
    config, classes = build_directory_config(model), model.classes if model else []
    sources, pipeline = (
        discover_images(paths, config.load_settings),
        AnalysisPipeline(config, get_feature_cache()),
    )
    if config.measurement_config and not model:
        # The report would be empty without measurements, so a failed download is an error.
        config.measurement_config.install_encoders(sources, progress)

    def load_overlay_inputs(source: ImageSource, masks: tuple[bytes, ...]) -> OverlayInputs:
        return OverlayInputs(
            CachedImage(source, config.load_settings, pipeline.cache), None, dict(enumerate(masks, 1))
        )

    fields, well_inputs, is_synthetic = [], [], False
    inputs, grade_by_index = [AnalysisInput(source) for source in sources], {}
    layouts = (
        find_layouts(sources, config.load_settings, pipeline.cache, progress)
        if pipeline.grades_specimens
        else []
    )
    analyses = (
        pipeline.run_specimens(inputs, progress, layouts=layouts)
        if layouts
        else enumerate(pipeline.run(inputs, progress))
    )
    for index, analysis in analyses:
        extracted_features, measured = analysis.field.extracted_features, analysis.field.measurements
        measurements = measured.field_measurements if measured else None
        for final_grades in _group_final_grades(analysis):
            fields.append(
                ReportField(
                    final_grades,
                    partial(load_overlay_inputs, extracted_features.source, analysis.object_masks),
                    measurements,
                )
            )
            grade_by_index[index] = final_grades[0]
            well_inputs.append((extracted_features.source, measurements, final_grades))
        is_synthetic |= bool(extracted_features.properties and extracted_features.properties.is_synthetic)
    measurement_config = None if pipeline.encoder_missing else config.measurement_config
    if all(field.final_grades[0].state in ("unreadable", "skipped") for field in fields):
        reasons = (f" {field.name}: {field.final_grades[0].result.reason}" for field in fields[:1])
        raise UnreadableImageError(f"There is no image to report on.{''.join(reasons)}")
    critical_error = model.targets.feared if model else None
    bad_names = infer_bad_classes(classes) or list(critical_error or ())[:1]
    colors = {name: assign_class_colors(classes, bad_names)[name] for name in classes}
    report = Report(
        ", ".join(path.absolute().name for path in paths[:3]),
        "These files are in no project.",
        fields,
        colors,
        bad_names,
        measurement_config,
        render_file_wells(
            well_inputs,
            colors,
            bad_names,
            bool(measurement_config and measurement_config.object_type == "colonies"),
        ),
        model,
        model_path.stem if model_path else "",
        compute_file_hash(model_path) if model_path else "",
        is_synthetic,
        [_NO_ENCODER_NOTICE] if pipeline.encoder_missing else [],
        [
            ReportMosaic(
                sort_by_precedence([grade_by_index[member] for member in layout.members]),
                partial(
                    render_mosaic_preview,
                    layout,
                    {member: sources[member] for member in layout.members},
                    config.load_settings,
                    pipeline.cache,
                ),
            )
            for layout in layouts
            if grade_by_index[layout.members[0]].result.field_count > 1
        ],
    )
    return render_report(report)


def _group_final_grades(analysis: AnalysisResult) -> list[list[FinalGrade]]:
    """Return a list for each row of the report. A field's objects share a row, and a table's rows do not."""
    if analysis.object_masks:
        return [
            [
                create_final_grade(result, object_number)
                for object_number, result in enumerate(analysis.results, 1)
            ]
        ]
    return [[create_final_grade(result)] for result in analysis.results]
