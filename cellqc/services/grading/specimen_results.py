"""Keeping the stored results of specimens in step with the project's membership."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cellqc.classification.specimen_grading import compute_specimen_id
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import IncompatibleModelError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch
from cellqc.core.types import GradingResult
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.extraction.extractor import READING_STAGE
from cellqc.features.morphology_description import describe_morphology, list_findings
from cellqc.features.normalization import computes_field_tokens, get_field_encoder
from cellqc.features.specimen import MAX_FIELD_COUNT, form_specimens
from cellqc.pipeline.analysis import AnalysisInput, AnalysisPipeline, AnalysisResult
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.grading.config import build_batch_config
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.projects.settings import get_load_settings, get_project_recipe
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.specimens.membership import get_indexed_layouts, list_mosaics
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.results import SINGLE_IMAGE_KEY

_CONFLICT_MESSAGE = "A person has given another field of this colony a different grade."


def compute_layout_key(layout: MosaicLayout) -> str:
    """Return a key that changes with the members or the offsets of a `layout` over image ids."""
    return build_cache_key(layout.members, layout.offsets)[:16]


def _get_layout_keys(layouts: Sequence[MosaicLayout]) -> dict[int, str]:
    keys = map(compute_layout_key, layouts)
    return {member: key for layout, key in zip(layouts, keys, strict=True) for member in layout.members}


def grade_in_mosaics(
    project: Project,
    batch: Batch,
    pipeline: AnalysisPipeline,
    inputs: Sequence[AnalysisInput],
    image_ids: Sequence[int | None],
    progress: ProgressCallback,
) -> Iterator[AnalysisResult]:
    """Yield a result for each of `inputs`, graded with all the fields of its stored mosaic, from any batch."""
    # One transaction, so that the keys describe the layouts that are graded.
    with project.database.transaction():
        mosaics = list_mosaics(project, filter(None, image_ids))
        context_ids = sorted({member for layout in mosaics for member in layout.members} - set(image_ids))
        layouts = get_indexed_layouts(project, [*context_ids, *image_ids])
    key_by_image = _get_layout_keys(mosaics)
    answers_by_image: dict[int, set[str | None]] = {}
    answers = get_field_answers(project, [member for layout in mosaics for member in layout.members])
    for layout in mosaics:
        class_names = {answers.get(member) for member in layout.members} - {None}
        answers_by_image |= dict.fromkeys(set(layout.members) - answers.keys(), class_names)
    current_class_names = project.models.get_current_class_names(batch.model_id or 0)
    context_inputs = [
        AnalysisInput(get_stored_source(project, image)) for image in project.samples.list_images(context_ids)
    ]

    def report_progress(stage: str, done_count: int, total_count: int) -> None:
        progress("Grading images" if stage == READING_STAGE else stage, done_count, total_count)

    for index, analysis in pipeline.run_specimens(
        [*context_inputs, *inputs], report_progress, context_count=len(context_ids), layouts=layouts
    ):
        if index < len(context_ids):
            continue
        image_id = image_ids[index - len(context_ids)] or 0
        result = replace(analysis.results[0], layout_key=key_by_image.get(image_id, SINGLE_IMAGE_KEY))
        is_contradicted = answers_by_image.get(image_id, set()) - {current_class_names.get(result.grade)}
        if result.status == "graded" and result.field_count > 1 and is_contradicted:
            reason = f"{_CONFLICT_MESSAGE} {result.reason}"
            result = replace(result, status="review", cause="undescribed", reason=reason)
        yield replace(analysis, results=[result])


def get_field_answers(project: Project, image_ids: Sequence[int]) -> dict[int, str | None]:
    """Return the class that a person gave each whole field, or None if it is unusable, by image id."""
    image_by_sample = {
        sample.id: sample.image_id for sample in project.samples.list_by_segmenter(image_ids=image_ids)
    }
    return {
        image_by_sample[sample_id]: label.name
        for sample_id, label in project.labels.get_answers(image_by_sample).items()
    }


def list_outdated_results(project: Project, batch_id: int | None = None) -> dict[int, list[int]]:
    """Return, by batch id, the ids of the results whose mosaic has changed since they were graded."""
    key_by_image = _get_layout_keys(list_mosaics(project))
    outdated_ids = defaultdict(list)
    for result_id, result_batch_id, image_id, layout_key in project.results.list_layout_keys(batch_id):
        if layout_key != key_by_image.get(image_id, SINGLE_IMAGE_KEY):
            outdated_ids[result_batch_id].append(result_id)
    return outdated_ids


@write_service
def regrade_outdated_results(
    project: Project, author: str, progress: ProgressCallback = ignore_progress
) -> None:
    """Grade again, with each batch's own model, the fields whose mosaic has gained or lost a field."""
    for batch_id in list_outdated_results(project):
        # An earlier batch whose model no longer opens must not fail new work. Its page shows that it is outdated.
        with suppress(IncompatibleModelError):
            regrade_outdated_batch(project, project.results.get_batch(batch_id), author, progress)


@write_service
def regrade_outdated_batch(
    project: Project, batch: Batch, author: str, progress: ProgressCallback = ignore_progress
) -> None:
    stored_results = project.results.list_by_ids(list_outdated_results(project, batch.id).get(batch.id, ()))
    if batch.model_id is None:
        results = _describe_ungraded(project, stored_results, progress)
    else:
        config = replace(build_batch_config(project, batch), include_measurements=False)
        pipeline = AnalysisPipeline(config, get_feature_cache(project.workspace_directory))
        image_ids = [result.image_id or 0 for result in stored_results]
        inputs = [
            AnalysisInput(get_stored_source(project, project.samples.get_image(image_id)))
            for image_id in image_ids
        ]
        analyses = grade_in_mosaics(project, batch, pipeline, inputs, image_ids, progress)
        results = [analysis.results[0] for analysis in analyses]
    _replace_results(project, batch, stored_results, results)


def _describe_ungraded(
    project: Project, stored_results: Sequence[GradingResult], progress: ProgressCallback
) -> list[GradingResult]:
    """Return the results of a batch that has no grader, with those of each colony's fields joined."""
    changes_by_image: dict[int | None, dict[str, Any]] = {}
    layouts = list_mosaics(project, [result.image_id or 0 for result in stored_results])
    for done_count, layout in enumerate(layouts):
        progress("Stitching colonies", done_count, len(layouts))
        changes = {"layout_key": compute_layout_key(layout)} | _describe_colony(project, layout)
        changes_by_image |= dict.fromkeys(layout.members, changes)
    return [
        replace(
            GradingResult(result.file, result.status, reason=result.reason, layout_key=SINGLE_IMAGE_KEY),
            **changes_by_image.get(result.image_id, {}),
        )
        for result in stored_results
    ]


def _describe_colony(project: Project, layout: MosaicLayout) -> dict[str, Any]:
    """Return attributes of `GradingResult`, or none unless the segmentation shows that `layout` is one colony."""
    recipe = get_project_recipe(project)
    if not (
        is_culture_project(project)
        and len(layout.distinct_members) <= MAX_FIELD_COUNT
        and all(computes_field_tokens(recipe, shape) for shape in layout.field_shapes)
        and get_field_encoder(recipe).is_installed()
    ):
        return {}
    images, cache = (
        project.samples.list_images(layout.members),
        get_feature_cache(project.workspace_directory),
    )
    sources = [get_stored_source(project, image) for image in images]
    cell_maps = load_cell_maps(sources, recipe, get_load_settings(project), cache)
    specimen, *others = form_specimens(layout, dict(zip(sorted(layout.members), cell_maps, strict=True)))
    if others:
        return {}
    fields = project.specimens.get_fields(layout.members).values()
    return {
        "specimen": compute_specimen_id(field.features.fingerprint for field in fields),
        "field_count": len(layout.members),
        "description": describe_morphology(specimen.morphology),
        "findings": tuple(list_findings(specimen.morphology)),
    }


def _replace_results(
    project: Project, batch: Batch, stored_results: Sequence[GradingResult], results: Sequence[GradingResult]
) -> None:
    pairs = list(zip(stored_results, results, strict=True))
    checked_specimens = {result.specimen for stored_result, result in pairs if stored_result.spot_check}
    # The field that has just joined may have drawn the specimen.
    layouts = list_mosaics(project, [result.image_id or 0 for result in stored_results])
    member_ids = [member for layout in layouts for member in layout.members]
    checked_specimens |= {
        result.specimen
        for result in project.results.list_for_model(batch.model_id, member_ids)
        if result.spot_check
    }
    with project.database.transaction():
        for stored_result, result in pairs:
            project.results.update(
                replace(
                    result,
                    id=stored_result.id,
                    file=stored_result.file,
                    image_id=stored_result.image_id,
                    sample_id=stored_result.sample_id,
                    spot_check=result.status == "graded" and result.specimen in checked_specimens,
                )
            )
