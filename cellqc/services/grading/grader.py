"""Grading into a project's batch, an image at a time, so that an interruption loses nothing finished."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch
from cellqc.core.types import GradingResult
from cellqc.extraction.extractor import READING_STAGE
from cellqc.io.source import ImageSource
from cellqc.pipeline.analysis import AnalysisInput, AnalysisPipeline, AnalysisResult
from cellqc.services.grading.config import build_batch_config
from cellqc.services.grading.specimen_results import grade_in_mosaics, regrade_outdated_results
from cellqc.services.grading.threshold_rule import describe_rule
from cellqc.services.inputs.importing import store_sources
from cellqc.services.inputs.project_data import get_or_create_samples, get_stored_source
from cellqc.services.measurement.project import MeasurementService, get_stored_masks
from cellqc.services.placement.synchronization import discard_unreadable_image
from cellqc.services.projects.settings import get_segmenter_key
from cellqc.services.specimens.membership import get_mosaic, list_mosaics
from cellqc.services.specimens.previews import load_mosaic_preview
from cellqc.services.specimens.update import update_specimens
from cellqc.storage.project import Project
from cellqc.storage.results import SINGLE_IMAGE_KEY

# Sources are copied and graded in chunks. The first is smaller, so that results appear quickly.
CHUNK_SIZE, _FIRST_CHUNK_SIZE = 64, 8


def get_grader_name(project: Project, batch: Batch) -> str:
    """Return the name of the batch's model, a description of its rule, or "" if it has neither."""
    if batch.rule_id:
        return describe_rule(project.rules.get(batch.rule_id))
    return project.models.get(batch.model_id).name if batch.model_id else ""


class BatchGrader:
    """Grades into a batch and, for a culture project, measures in the same pass.

    `spot_check_fraction` of the automatic grades also go to blind review. `on_stored` is called in the
    transaction that stores a source's results.
    """

    def __init__(
        self,
        project: Project,
        batch: Batch,
        spot_check_fraction: float = 0,
        on_stored: Callable[[ImageSource], None] | None = None,
    ) -> None:
        self.project, self.batch, self.spot_check_fraction, self.on_stored = (
            project,
            batch,
            spot_check_fraction,
            on_stored,
        )
        self.measurement_service, self.config = (
            MeasurementService(project),
            build_batch_config(project, batch),
        )
        self.pipeline = AnalysisPipeline(self.config, self.measurement_service.cache)
        self._segmenter_name = get_segmenter_key(self.config.grader.recipe)
        self._spot_check_by_specimen: dict[str, bool] = {}

    def grade_remaining(
        self, sources: Sequence[ImageSource], progress: ProgressCallback = ignore_progress
    ) -> None:
        """Grade those of `sources` that have no result yet, so that an interrupted job can resume."""
        result_repository, finished_names = (
            self.project.results,
            self.project.results.get_file_names(self.batch.id),
        )
        if self.config.grader.reads_images:
            result_repository.set_input_count(
                self.batch.id, len(finished_names | {source.name for source in sources})
            )
            self.grade_sources([source for source in sources if source.name not in finished_names], progress)
        elif not finished_names:
            # Results are named after table rows and not after sources, so all are stored in one transaction.
            analyses = self.pipeline.run([AnalysisInput(source) for source in sources], progress)
            result_repository.add(
                self.batch.id, [result for analysis in analyses for result in analysis.results]
            )

    def grade_sources(
        self, sources: Sequence[ImageSource], progress: ProgressCallback = ignore_progress
    ) -> None:
        self.grade_stored_sources(
            store_sources(self.project, sources, batch_id=self.batch.id), len(sources), progress
        )

    def grade_stored_sources(
        self,
        stored_sources: Iterable[tuple[ImageSource, int | None]],
        total_count: int,
        progress: ProgressCallback,
    ) -> None:
        """Grade (source, image id) pairs. The id is None if the source has no copy in the project."""
        if self.pipeline.grades_specimens:
            self._grade_specimens(list(stored_sources), progress)
        else:
            self._grade_fields(stored_sources, total_count, progress)
            update_specimens(self.project, self.batch.author, progress)
        regrade_outdated_results(self.project, self.batch.author, progress)

    def _grade_fields(
        self,
        stored_sources: Iterable[tuple[ImageSource, int | None]],
        total_count: int,
        progress: ProgressCallback,
    ) -> None:
        remaining_sources, finished_count = iter(stored_sources), 0

        def report_overall_progress(stage: str, done_count: int, stage_total: int) -> None:
            if stage == READING_STAGE:
                stage = "Grading images" if self.batch.model_id or self.batch.rule_id else "Adding images"
                done_count, stage_total = finished_count + done_count, total_count
            progress(stage, done_count, stage_total)

        while chunk := list(islice(remaining_sources, CHUNK_SIZE if finished_count else _FIRST_CHUNK_SIZE)):
            inputs = [self._create_input(source, image_id) for source, image_id in chunk]
            for analysis, (_, image_id) in zip(
                self.pipeline.run(inputs, report_overall_progress), chunk, strict=True
            ):
                self._store_analysis(analysis, image_id)
            finished_count += len(chunk)

    def _grade_specimens(
        self, stored_sources: list[tuple[ImageSource, int | None]], progress: ProgressCallback
    ) -> None:
        project, image_ids = self.project, [image_id for _, image_id in stored_sources]
        update_specimens(project, self.batch.author, progress)
        inputs = [self._create_input(source, image_id) for source, image_id in stored_sources]
        earlier_draws = self._get_earlier_spot_checks(image_ids)
        analyses = grade_in_mosaics(project, self.batch, self.pipeline, inputs, image_ids, progress)
        for analysis, image_id in zip(analyses, image_ids, strict=True):
            result = analysis.results[0]
            is_first_field = result.field_count > 1 and result.specimen not in self._spot_check_by_specimen
            if is_first_field and (layout := get_mosaic(project, image_id or 0)):
                # Caches the preview, so that the page does not wait for it.
                load_mosaic_preview(project, layout)
            if is_first_field and image_id in earlier_draws:
                self._spot_check_by_specimen[result.specimen] = earlier_draws[image_id]
            self._store_analysis(analysis, image_id)

    def _get_earlier_spot_checks(self, image_ids: Sequence[int | None]) -> dict[int | None, bool]:
        """Return whether each image's mosaic is a spot check, if this model has already graded part of it.

        A second draw would favor the colonies whose fields arrive one by one.
        """
        mosaics = list_mosaics(self.project, filter(None, image_ids))
        member_ids = [member for layout in mosaics for member in layout.members]
        results = self.project.results.list_for_model(self.batch.model_id, member_ids)
        graded_ids = {result.image_id for result in results if result.status == "graded"}
        checked_ids = {result.image_id for result in results if result.spot_check}
        return {
            member: not checked_ids.isdisjoint(layout.members)
            for layout in mosaics
            if not graded_ids.isdisjoint(layout.members)
            for member in layout.members
        }

    def _create_input(self, source: ImageSource, image_id: int | None) -> AnalysisInput:
        if image_id is None:
            return AnalysisInput(source)
        project, measurement_config = self.project, self.config.measurement_config
        project_source = get_stored_source(project, project.samples.get_image(image_id), self._segmenter_name)
        masks = get_stored_masks(project, image_id, measurement_config) if measurement_config else None
        return AnalysisInput(replace(project_source, note=source.note), masks)

    def _store_analysis(self, analysis: AnalysisResult, image_id: int | None) -> None:
        extracted_features, results = analysis.field.extracted_features, analysis.results
        is_only_measured = analysis.field.measurements and not (self.batch.model_id or self.batch.rule_id)
        with self.project.database.transaction():
            if image_id is not None and extracted_features.properties:
                graded_features = replace(extracted_features, object_masks=analysis.object_masks)
                samples = get_or_create_samples(self.project, image_id, self._segmenter_name, graded_features)
                results = [
                    replace(
                        result,
                        image_id=image_id,
                        sample_id=sample.id,
                        spot_check=self._draw_spot_check(result),
                        # `regrade_outdated_results` joins an ungraded field to its mosaic.
                        layout_key=SINGLE_IMAGE_KEY if is_only_measured else result.layout_key,
                    )
                    for result, sample in zip(results, samples, strict=True)
                ]
                if analysis.field.measurements and self._has_current_measurement_config():
                    self.measurement_service.store_result(image_id, analysis.field.measurements)
            elif image_id is not None:
                discard_unreadable_image(self.project, image_id)
            self.project.results.add(self.batch.id, results)
            if self.on_stored:
                self.on_stored(extracted_features.source)

    def _has_current_measurement_config(self) -> bool:
        """Return False if a model that measures differently has been activated since the batch was created."""
        measurement_config = self.config.measurement_config
        return (
            measurement_config is not None
            and measurement_config.provenance == self.measurement_service.config.provenance
        )

    def _draw_spot_check(self, result: GradingResult) -> bool:
        """The fields of a mosaic share one draw."""
        is_eligible = result.status == "graded" and not result.in_training
        is_drawn = is_eligible and random.random() < self.spot_check_fraction
        if result.field_count > 1:
            is_drawn = self._spot_check_by_specimen.setdefault(result.specimen, is_drawn)
        return is_drawn and result.status == "graded"
