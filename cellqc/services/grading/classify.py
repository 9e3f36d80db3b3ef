"""Grading of images into table rows or into a project's batch."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from cellqc.classification.model import Model
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch
from cellqc.io.discovery import discover_images
from cellqc.io.source import ImageSource
from cellqc.pipeline.analysis import run_analysis
from cellqc.reports.results import build_result_row
from cellqc.services.grading.config import build_directory_config
from cellqc.services.grading.grader import BatchGrader
from cellqc.services.grading.threshold_rule import get_active_rule, save_rule
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.importing import discover_sources
from cellqc.services.placement.synchronization import sync_cultures
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

_PROBLEM_BY_STATUS: dict[str, Literal["unreadable", "skipped"]] = {
    "unreadable": "unreadable",
    "skipped": "skipped",
}


def classify_paths(
    model: Model, paths: Sequence[Path], progress: ProgressCallback = ignore_progress
) -> Iterator[dict[str, Any]]:
    """Yield a table row for each input, or for each colony or cell if the model grades those."""
    config = build_directory_config(model, include_measurements=False)
    sources = discover_images([Path(path) for path in paths], config.load_settings)
    for analysis in run_analysis(config, sources, get_feature_cache(), progress):
        for object_number, (result, mask) in enumerate(
            zip_longest(analysis.results, analysis.object_masks), 1
        ):
            yield build_result_row(result, object_number, mask)


@write_service
def create_batch(project: Project, name: str, author: str) -> Batch:
    """Create a batch for the active rule or model, or for neither, since measuring and labeling need none."""
    if rule := get_active_rule(project):
        return project.results.add_batch(name, None, author, save_rule(project, rule, author).id)
    active_model = project.models.get_active()
    return project.results.add_batch(name, active_model.id if active_model else None, author)


def classify_batch(
    project: Project, progress: ProgressCallback = ignore_progress, *, batch: int, paths: Sequence[str | Path]
) -> dict[str, Any]:
    """Store the images and their results in the batch with id `batch`. A second run resumes an interrupted
    one.
    """
    grader = BatchGrader(project, project.results.get_batch(batch))
    with discover_sources(project, paths, grader.config.load_settings) as sources:
        grader.grade_remaining(sources, progress)
    sync_cultures(project)
    return {"batch": batch}


def regrade_batch(
    project: Project, progress: ProgressCallback = ignore_progress, *, batch: int, earlier: int
) -> dict[str, Any]:
    """Grade the images of the batch with id `earlier` with the model or rule of the batch with id `batch`."""
    finished_names = project.results.get_file_names(batch)
    remaining_sources = {
        result.file: (
            ImageSource(result.file, Path(), problem=problem, reason=result.reason),
            result.image_id,
        )
        for result in project.results.list_for_batch(earlier)
        if result.file not in finished_names
        for problem in [_PROBLEM_BY_STATUS.get(result.status)]
        if problem or result.image_id
    }
    project.results.set_input_count(batch, len(finished_names) + len(remaining_sources))
    BatchGrader(project, project.results.get_batch(batch)).grade_stored_sources(
        remaining_sources.values(), len(remaining_sources), progress
    )
    return {"batch": batch}
