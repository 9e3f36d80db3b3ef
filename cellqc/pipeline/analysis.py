"""The one pipeline that analyzes an input, in a directory or a project. An image is decoded and encoded once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from cellqc.core.cache import DiskCache
from cellqc.core.errors import WeightsUnavailableError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import GradingResult
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.cell_maps import get_cell_map
from cellqc.extraction.extractor import (
    READING_STAGE,
    ExtractedFeatures,
    extract_image_features,
    install_encoders,
)
from cellqc.extraction.mosaic_features import MosaicFeatures, extract_mosaic_features
from cellqc.extraction.specimens import find_layouts
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.pipeline.config import AnalysisConfig
from cellqc.pipeline.extracted_field import ExtractedField
from cellqc.pipeline.graders import MosaicGrader
from cellqc.pipeline.measurement import IMAGE_ERRORS, MEASURING_STAGE, MeasurementConfig, StoredMasks
from cellqc.pipeline.measurement_result import UNCERTAIN_SEGMENTATION_MESSAGE, Measured
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Recipe


@dataclass(frozen=True, eq=False)
class AnalysisInput:
    source: ImageSource
    # Object masks to measure instead of the segmenter's.
    stored_masks: StoredMasks | None = None
    # Called in the worker, while the image is open. It must pickle, to run on a cluster.
    on_measured: Callable[[CachedImage, Measured], None] | None = None
    # The pipeline sets it for a field of a mosaic, if the recipe describes mosaics.
    mosaic_features: MosaicFeatures | None = None


@dataclass(frozen=True, eq=False)
class AnalysisResult:
    """One input's results: one for the field, or one for each object or table row."""

    field: ExtractedField
    results: list[GradingResult]

    @property
    def object_masks(self) -> tuple[bytes, ...]:
        """The mask of each result, or none unless objects were graded."""
        return self.field.extracted_features.object_masks if self.results and self.results[0].grade else ()


class AnalysisPipeline:
    """Extracts each input's features and measurements, and then grades them."""

    def __init__(self, config: AnalysisConfig, cache: DiskCache) -> None:
        self.config, self.cache = config, cache
        # Set once inputs could not be segmented for lack of the encoder. The download is not tried again.
        self.encoder_missing = False

    def run(
        self, inputs: Sequence[AnalysisInput], progress: ProgressCallback = ignore_progress
    ) -> Iterator[AnalysisResult]:
        """Yield a result for each input, in order, holding only a few in memory."""
        if self.grades_specimens:
            return (analysis for _, analysis in self.run_specimens(inputs, progress))
        return self.grade(self.extract(inputs, progress))

    @property
    def grades_specimens(self) -> bool:
        """Whether a result depends on other inputs, so that a batch must not be run in chunks."""
        return isinstance(self.config.grader, MosaicGrader)

    def run_specimens(
        self,
        inputs: Sequence[AnalysisInput],
        progress: ProgressCallback = ignore_progress,
        *,
        context_count: int = 0,
        layouts: Sequence[MosaicLayout] | None = None,
    ) -> Iterator[tuple[int, AnalysisResult]]:
        """Yield the index and result of each input, in order. Only one mosaic's features are held at a time.

        The first `context_count` inputs were graded earlier, and are skipped unless they share a mosaic with a
        later one. `layouts`, whose members index `inputs`, replace the membership that is found from the pixels.
        """
        sources = [analysis_input.source for analysis_input in inputs]
        if layouts is None:
            layouts = find_layouts(sources, self.config.load_settings, self.cache, progress)
        layouts = [layout for layout in layouts if max(layout.members) >= context_count]
        layout_by_member = {member: layout for layout in layouts for member in layout.members}
        mosaic_features = extract_mosaic_features(
            sources, layouts, self.config.grader.recipe, self.config.load_settings, self.cache, progress
        )
        inputs = [
            replace(analysis_input, mosaic_features=mosaic_features.get(index))
            for index, analysis_input in enumerate(inputs)
        ]
        indices = [
            index for index in range(len(inputs)) if index >= context_count or index in layout_by_member
        ]
        # An unreadable input is in no layout.
        member_groups = dict.fromkeys(
            layout_by_member[index].members if index in layout_by_member else (index,) for index in indices
        )
        fields = self.extract([inputs[member] for members in member_groups for member in members], progress)
        pending_indices = deque(indices)
        finished_by_index: dict[int, AnalysisResult] = {}
        for members in member_groups:
            group_fields = {member: next(fields) for member in members}
            if layout := layout_by_member.get(members[0]):
                finished_by_index |= self._grade_mosaic(layout, group_fields)
            else:
                finished_by_index |= dict(zip(members, self.grade(group_fields.values()), strict=True))
            while pending_indices and pending_indices[0] in finished_by_index:
                index = pending_indices.popleft()
                yield index, finished_by_index.pop(index)
        # Lets the extraction report its completion.
        next(fields, None)

    def extract(
        self, inputs: Sequence[AnalysisInput], progress: ProgressCallback = ignore_progress
    ) -> Iterator[ExtractedField]:
        """Yield each input's features and measurements, in order. None depends on another input."""
        config, sources = self.config, [analysis_input.source for analysis_input in inputs]
        if not config.grader.reads_images:
            return (ExtractedField(ExtractedFeatures(source)) for source in sources)
        install_encoders(config.grader.recipe, sources, progress)
        extract_field = partial(
            _extract_field,
            recipe=config.grader.recipe,
            load_settings=config.load_settings,
            measurement_config=self._prepare_measurement_config(sources, progress),
            include_measurements=config.include_measurements,
            include_cell_map=config.grader.requires_cell_maps,
            cache=self.cache,
        )
        return map_parallel(extract_field, inputs, READING_STAGE, progress)

    def grade(self, fields: Iterable[ExtractedField]) -> Iterator[AnalysisResult]:
        """Yield each field's results, in order."""
        for field in fields:
            results = self.config.grader.grade(field)
            yield AnalysisResult(
                field,
                [self._apply_field_checks(result, field, field.uncertain_segmentation) for result in results],
            )

    def install_measurement_encoder(
        self, sources: Sequence[ImageSource], progress: ProgressCallback = ignore_progress
    ) -> bool:
        """Return whether `sources` can be measured, after downloading the encoder if the grader allows it."""
        measurement_config, grader = self.config.measurement_config, self.config.grader
        if measurement_config is None or self.encoder_missing:
            return False
        if not (
            grader.allows_download
            or all(encoder.is_installed() for encoder in measurement_config.list_required_encoders(sources))
        ):
            self.encoder_missing = True
            return False
        try:
            measurement_config.install_encoders(sources, progress)
        except WeightsUnavailableError:
            if grader.requires_measurements:
                raise
            self.encoder_missing = True
        return not self.encoder_missing

    def _prepare_measurement_config(
        self, sources: Sequence[ImageSource], progress: ProgressCallback
    ) -> MeasurementConfig | None:
        measurement_config = self.config.measurement_config
        if not self.install_measurement_encoder(sources, progress):
            return None
        is_needed = self.config.include_measurements or (
            measurement_config and measurement_config.semantic_segmenter and self._grades_cultures
        )
        return measurement_config if is_needed else None

    @cached_property
    def _grades_cultures(self) -> bool:
        return self.config.grader.grades_cultures(self.cache)

    def _grade_mosaic(
        self, layout: MosaicLayout, fields: dict[int, ExtractedField]
    ) -> dict[int, AnalysisResult]:
        assert isinstance(self.config.grader, MosaicGrader)
        analyses = {}
        for results in self.config.grader.grade_mosaic(layout, fields):
            is_uncertain = any(fields[member].uncertain_segmentation for member in results)
            for member, result in results.items():
                field = fields[member]
                # A result may be buffered until earlier ones are yielded, so drop its arrays.
                extracted_features = replace(field.extracted_features, features=None, patches=None)
                analyses[member] = AnalysisResult(
                    replace(field, extracted_features=extracted_features, cell_map=None),
                    [self._apply_field_checks(result, field, is_uncertain)],
                )
        return analyses

    def _apply_field_checks(
        self, result: GradingResult, field: ExtractedField, is_uncertain: bool
    ) -> GradingResult:
        if is_uncertain and result.status != "review" and self._grades_cultures:
            return replace(result, status="review", reason=UNCERTAIN_SEGMENTATION_MESSAGE, cause="unsure_map")
        note = field.extracted_features.source.note if result.status == "graded" or not result.reason else ""
        return replace(result, reason=f"{result.reason} {note}".strip())


def run_analysis(
    config: AnalysisConfig,
    sources: Sequence[ImageSource],
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[AnalysisResult]:
    """Yield a result for each of `sources`, in order."""
    return AnalysisPipeline(config, cache).run([AnalysisInput(source) for source in sources], progress)


def run_measurement(
    measurement_config: MeasurementConfig,
    inputs: Sequence[AnalysisInput],
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Measured]:
    """Run only the pipeline's measurement stage. Raises `WeightsUnavailableError` if it lacks the encoder."""
    measurement_config.install_encoders([analysis_input.source for analysis_input in inputs], progress)
    return map_parallel(
        partial(_open_and_measure, measurement_config=measurement_config, cache=cache),
        inputs,
        MEASURING_STAGE,
        progress,
    )


def _extract_field(
    analysis_input: AnalysisInput,
    recipe: Recipe,
    load_settings: LoadSettings,
    measurement_config: MeasurementConfig | None,
    include_measurements: bool,
    include_cell_map: bool,
    cache: DiskCache,
) -> ExtractedField:
    with CachedImage(analysis_input.source, load_settings, cache) as image:
        extracted_features = extract_image_features(image, recipe, analysis_input.mosaic_features)
        cell_map = get_cell_map(image, recipe) if include_cell_map and extracted_features.features else None
        if not (measurement_config and extracted_features.properties):
            return ExtractedField(extracted_features, cell_map=cell_map)
        if not include_measurements:
            return ExtractedField(
                extracted_features, None, _is_segmentation_uncertain(image, measurement_config), cell_map
            )
        # Measure the graded objects, so that object numbers match between grades and measurements.
        if (
            extracted_features.object_masks
            and recipe.regions
            and recipe.regions.name == measurement_config.segmenter.name
        ):
            analysis_input = replace(
                analysis_input,
                stored_masks=analysis_input.stored_masks or StoredMasks(extracted_features.object_masks),
            )
        measured = _measure_image(image, analysis_input, measurement_config)
        return ExtractedField(extracted_features, measured, measured.field_measurements.unsure, cell_map)


def _is_segmentation_uncertain(image: CachedImage, measurement_config: MeasurementConfig) -> bool:
    with suppress(*IMAGE_ERRORS):
        segmentation = measurement_config.get_segmentation(image)
        return bool(segmentation and segmentation.is_uncertain)
    return False


def _open_and_measure(
    analysis_input: AnalysisInput, measurement_config: MeasurementConfig, cache: DiskCache
) -> Measured:
    with CachedImage(analysis_input.source, measurement_config.load_settings, cache) as image:
        return _measure_image(image, analysis_input, measurement_config)


def _measure_image(
    image: CachedImage, analysis_input: AnalysisInput, measurement_config: MeasurementConfig
) -> Measured:
    callback = partial(analysis_input.on_measured, image) if analysis_input.on_measured else None
    return measurement_config.measure_image(image, analysis_input.stored_masks, callback)
